"""Telling what augreg wrote into a data folder, such as a run's results, from the data."""

import collections
import os
import re
from pathlib import Path

from augreg.io.images import marks

_TRACES = re.compile(
    r"metrics\.json|config\.yaml|checkpoint\.pt|audit\.json|results\.json|study\.json|study-runs|report\.html"
    r"|\.lock|\.partial-.*|[0-9a-f]{16}-\w+(-\d+)?\.(lock|index|\w+\.pixels)"
)
_PICTURE_NAME = re.compile("curves|[Gg]rid|[Pp]review|[Aa]ugment|duplicates")
_MOST_OPENED = 32  # more files than this of one kind in a folder are a data set's own


def is_trace(name: str) -> bool:
    """Whether a command or the cache writes a file of this name."""
    return bool(_TRACES.fullmatch(name))


def is_picture(path: str) -> bool:
    """Whether a command drew this picture."""
    return _is_unmarked_curves(path) or marks.is_marked(path)


def without_pictures(images: list[str]) -> list[str]:
    """One folder's images, less those that a command drew. Only those whose suffix or name is rare are opened."""
    kinds = collections.defaultdict(list)
    start = images[0].rfind(os.sep) if images else 0
    for path in images:
        kinds[path[-4:], bool(_PICTURE_NAME.search(path, start))].append(path)
    drawn = {
        path for paths in kinds.values() if len(paths) <= _MOST_OPENED for path in paths if is_picture(path)
    }
    return [path for path in images if path not in drawn] if drawn else images


def _is_unmarked_curves(path: str) -> bool:
    """Earlier releases put no mark on a run's curves."""
    if not path.endswith(f"{os.sep}curves.png"):
        return False
    return any(Path(path).with_name(name).exists() for name in ("metrics.json", "config.yaml"))
