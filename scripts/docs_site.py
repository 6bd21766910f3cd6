"""MkDocs hooks that add the reference and the pages outside docs/, so that every link works in both forms."""

import inspect
import re
from pathlib import Path

import click
from mkdocs.structure.files import File

import augreg as ar
from augreg import cli, lab

ROOT = Path(__file__).parents[1]
# The public members of the classes that have any.
MEMBERS = {
    "Pipeline": "__call__ plan for_eval to_module collate save load changed steps classes guard seed",
    "DataLoader": "set_epoch state_dict load_state_dict",
    "Guard": "glyphs load save",
    "EarlyStopping": "update restore",
    "GeometricStep": "draw",
    "PixelStep": "draw apply",
    "RandAugment": "from_timm",
    "Target": "apply",
}
TITLES = {
    "pipelines": "Pipelines and conversion",
    "steps": "Steps",
    "targets": "Targets",
    "data": "Data sets and the loader",
    "presets": "augreg.presets",
    "regularize": "augreg.regularize",
    "lab": "augreg.lab",
}


def reference() -> dict[str, str]:
    pages = {page: f"# {title}\n" for page, title in TITLES.items()}
    for module in (ar, ar.presets, ar.regularize, lab):
        for name in sorted(module.__all__, key=str.lower):
            if inspect.ismodule(value := getattr(module, name)):
                continue
            layer = Path(inspect.getsourcefile(inspect.unwrap(value))).relative_to(ROOT).parts[1]
            page = (
                "data" if layer == "io" or name == "DataLoader" else layer if layer in pages else "pipelines"
            )
            members = MEMBERS.get(name, "").split() or "false"
            pages[page] += f"\n::: {module.__name__}.{name}\n    options:\n      members: {members}\n"
    pages["commands"] = "# Commands\n"
    for name in cli.COMMANDS:
        command = cli.main.get_command(None, name)
        usage = command.get_help(click.Context(command, info_name=f"augreg {name}"))
        pages["commands"] += f"\n## augreg {name}\n\n```text\n{usage}\n```\n"
    return {f"reference/{page}.md": text for page, text in pages.items()}


def on_files(files, config):
    pages = reference()
    for name in ("README.md", "CONTRIBUTING.md", "samples/README.md"):
        pages["index.md" if name == "README.md" else name] = (ROOT / name).read_text("utf-8")
    for path in ROOT.glob("examples/*.py"):
        pages[f"examples/{path.stem}.md"] = (
            f"# examples/{path.name}\n\n```python\n{path.read_text('utf-8')}```\n"
        )
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](examples/\1.md)", markdown)
    return re.sub(r"\]\((\.\./)?docs/", r"](\1", markdown)
