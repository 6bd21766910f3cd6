"""Which folders are classes or splits, and which files are images."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from augreg.core import limits

# HEIC is listed so that a phone's photos are reported as unreadable, not silently left out.
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
)
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def subfolders(root: Path) -> dict[str, Path]:
    """The visible subfolders by name, sorted. A link back to the root or above it is none."""
    entries = [entry for entry in _entries(root) if _is_folder(entry)]
    if len(entries) > limits.MAX_CLASSES:
        raise ValueError(
            f"{root} has {len(entries):,} class folders, over the limit of {limits.MAX_CLASSES:,}"
        )
    above = _ancestors(root)
    found = {_readable(entry.name): Path(entry) for entry in entries if _identity(entry.path) not in above}
    return dict(sorted(found.items()))


def image_files(folder: Path) -> Iterator[str]:
    """The images at any depth, in a fixed order. Links are followed, but no folder is entered twice."""
    return _walk(folder, _ancestors(folder.parent))


def class_files(root: Path) -> dict[str, list[str]]:
    """Each class's images. A link from one class into another's folder is not followed."""
    folders = subfolders(root)
    barred = _ancestors(root) | set(map(_identity, folders.values()))
    return {name: list(_walk(path, barred)) for name, path in folders.items()}


def split_folders(root: Path) -> dict[str, Path]:
    """The "train", "val" and "test" folders, or nothing if the root's subfolders are classes."""
    folders = subfolders(root)
    splits = {SPLITS[name.lower()]: path for name, path in folders.items() if name.lower() in SPLITS}
    if "train" not in splits:
        return {}
    others = (path for path in folders.values() if path != splits["train"])
    # Beside bus/ and car/, train/ is a class.
    return {} if len(splits) == 1 and any(any(image_files(path)) for path in others) else splits


def _walk(folder: Path, barred: set[tuple[int, int]]) -> Iterator[str]:
    seen: set[tuple[int, int]] = set()
    pending = [os.fspath(folder)]
    while pending:
        current = pending.pop()
        identity = _identity(current)
        if identity in seen or (seen and identity in barred):  # the first folder is always entered
            continue
        seen.add(identity)
        nested = []
        for entry in _entries(current):
            if _is_folder(entry):
                nested.append(entry.path)
            elif entry.name.lower().endswith(EXTENSIONS) and (entry.is_symlink() or entry.is_file()):
                yield entry.path
        pending += reversed(nested)


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if entry.name[0] != "." and entry.name not in _CLUTTER]
    return sorted(visible, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # DirEntry.is_dir() raises on a link to itself.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def _identity(path: Path | str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def _ancestors(folder: Path) -> set[tuple[int, int]]:
    real = folder.resolve()
    return {_identity(path) for path in (real, *real.parents)}


def _readable(name: str) -> str:
    """The name as a person would type it: macOS stores é as two characters, and old archives hold bytes."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
