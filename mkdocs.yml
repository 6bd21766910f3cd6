site_name: augreg
site_description: Fast, reproducible image augmentation for PyTorch that keeps labels true
use_directory_urls: false # so that the pages open from disk

nav:
  - Start: index.md
  - Switch from another library: [migrating.md, pipeline.md, steps.md, loader.md]
  - Fine-tune a classifier: [guide.md, pretrained.md, guard.md, regularizers.md]
  - Detect and segment: [data.md, targets.md]
  - Check and tune: [preview.md, audit.md, tune.md, study.md]
  - Reference:
      - reference/pipelines.md
      - reference/steps.md
      - reference/targets.md
      - reference/data.md
      - reference/presets.md
      - reference/regularize.md
      - reference/lab.md
      - reference/commands.md
  - Look inside: [performance.md, limits.md, architecture.md, CONTRIBUTING.md]
not_in_nav: |
  examples/*
  samples/*

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false # the pages then need no network
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

hooks: [scripts/docs_site.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
