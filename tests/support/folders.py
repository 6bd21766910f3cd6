"""Small data sets on disk."""

import hashlib
import os

from PIL import Image


def make(root, *names, color=None, mode="L"):
    """Without a color, each name gets an image of its own."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image = Image.frombytes("L", (4, 3), hashlib.md5(name.encode()).digest())
        (image if color is None else Image.new(mode, (4, 3), color)).save(root / name)


def listed(dataset):
    relative = [os.path.relpath(path, dataset.root) for path in dataset.paths]
    return {path: dataset.classes[label] for path, label in zip(relative, dataset.labels, strict=True)}
