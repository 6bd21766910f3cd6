"""From a name in an annotation file, often written on another machine, to the image that it means."""

import contextlib
import os
import unicodedata
from pathlib import Path

from augreg.data.datasets import listing

_LONGEST_ENDING = 3  # parts of a path


class Finder:
    """Looks under each root in turn. A name may have backslashes or another letter case, or lack its suffix."""

    def __init__(self, *roots: Path) -> None:
        self.roots = roots
        self._prefixes = [os.path.join(root, "") for root in roots]  # noqa: PTH118 (a Path is slow to build)
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, name: str) -> str | None:
        for prefix in self._prefixes:
            if os.path.isfile(path := name if os.path.isabs(name) else prefix + name):  # noqa: PTH113, PTH117
                return path
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        starts = [os.sep] if name.startswith("/") else self._prefixes
        return next(filter(None, (self._loosely(start, parts) for start in starts)), None)

    def by_endings(self, names: list[str], found: list[str | None]) -> list[str | None]:
        """Fills the gaps in `found`. Tools often store the folders that an image was in on their own machine."""
        parts = [name.replace("\\", "/").split("/") for name in names]
        for length in range(min(max(map(len, parts)) - 1, _LONGEST_ENDING), 0, -1):
            endings = ["/".join(own[-length:]).lstrip("/") for own in parts]
            if None in found and len(set(endings)) == len(set(names)):
                found = [path or self.find(ending) for path, ending in zip(found, endings, strict=True)]
        return found

    def _loosely(self, path: str, parts: list[str]) -> str | None:
        for part in parts:
            names = [part] if part == ".." else self._listing(path).get(folded(part), [])
            # Two files that differ only in case or suffix leave it open which one is meant.
            if len(names := [part] if part in names else names) != 1:
                return None
            path = os.path.join(path, names[0])  # noqa: PTH118
        return path if os.path.isfile(path) else None  # noqa: PTH113

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = self._listings[folder] = dict[str, list[str]]()
            with contextlib.suppress(OSError, ValueError):
                for name in os.listdir(folder):  # noqa: PTH208
                    names.setdefault(key := folded(name), []).append(name)
                    if key.endswith(listing.EXTENSIONS):
                        names.setdefault(stem(key), []).append(name)
        return self._listings[folder]


def folders_with(root: Path, name: str) -> list[Path]:
    """The subfolders of `root` that have this file."""
    folders = listing.subfolders(root).values() if root.is_dir() else ()
    return [folder for folder in folders if Finder(folder).find(name)]


def folded(name: str) -> str:
    """Equal for names that Windows and macOS take for the same."""
    return unicodedata.normalize("NFC", name).casefold()


def stem(name: str) -> str:
    return os.path.splitext(name)[0]  # noqa: PTH122


def base_name(name: str) -> str:
    """The last part of a path from any system."""
    return name.replace("\\", "/").rpartition("/")[2]
