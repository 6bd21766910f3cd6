"""Telling what augreg wrote into a data folder, such as a run's results, from the data."""

import os
import re
from pathlib import Path

import numpy as np

from augreg.io.images import image_size, read_image

_TRACES = re.compile(
    r"metrics\.json|config\.yaml|checkpoint\.pt|audit\.json|results\.json|study\.json|study-runs|report\.html"
    r"|\.lock|\.partial-.*|[0-9a-f]{16}-\w+(-\d+)?\.(lock|index|\w+\.pixels)"
)
_PICTURE_NAME = re.compile("curves|[Gg]rid|[Pp]review|[Aa]ugment")
_PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
_MOST_NAMED_PREVIEWS = 32  # more files than this with such names are a data set's own


def is_trace(name: str) -> bool:
    """Whether a command or the cache writes a file of this name."""
    return bool(_TRACES.fullmatch(name))


def is_picture(path: str) -> bool:
    """Whether a command drew this picture."""
    return _is_curves(path) or _is_preview(path)


def without_pictures(images: list[str]) -> list[str]:
    """One folder's images, less those that a command drew. Usually only the first one is opened."""
    if all(map(is_picture, images)):
        return []
    start = images[0].rfind(os.sep)
    suspects = [path for path in images if _PICTURE_NAME.search(path, start)]
    drawn = set(filter(is_picture if len(suspects) <= _MOST_NAMED_PREVIEWS else _is_curves, suspects))
    return [path for path in images if path not in drawn] if drawn else images


def _is_curves(path: str) -> bool:
    if not path.endswith(f"{os.sep}curves.png"):
        return False
    return any(Path(path).with_name(name).exists() for name in ("metrics.json", "config.yaml"))


def _is_preview(path: str) -> bool:
    """A preview can have any name, so it is known by its width, its white margin and its gray rule."""
    if not path.lower().endswith(_PREVIEW_SUFFIXES):
        return False
    try:
        height, width = image_size(path)
        if height < 150 or not (width == 680 or (width > 236 and (width - 236) % 180 == 0)):
            return False
        corner = read_image(path, "L")[:100, :220, 0].astype(np.int64)
    except (OSError, Warning):
        return False
    rule, beside = corner[30:, 208], corner[30:, [202, 214]]
    return bool(corner[:16].min() > 245 and beside.min() > 235 and np.abs(rule - 201).max() < 25)
