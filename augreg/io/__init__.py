"""Files: images, YAML, and atomic writes."""
