"""Which folders can be classes, and which files are images."""

import math
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from augreg.core import limits
from augreg.data.datasets import own_files
from augreg.io.images import volumes

# HEIC is listed so that a phone's photos are reported as unreadable, not silently left out.
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
)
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


def files(folder: Path, suffixes: tuple[str, ...], depth: float = math.inf) -> Iterator[str]:
    """The files with these suffixes, in any letter case, found as `image_files` finds images."""
    for _, entries in folders_under(folder, depth=depth):
        yield from (entry.path for entry in entries if entry.name.lower().endswith(suffixes))


def folders_under(
    folder: Path, barred: set[tuple[int, int]] | None = None, depth: float = math.inf
) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """The folder and those up to `depth` below it, each with its visible files. Those in `barred` are not entered."""
    barred = _ancestors(folder.parent) if barred is None else barred
    seen: set[tuple[int, int]] = set()
    pending = [(os.fspath(folder), 0)]
    while pending:
        current, level = pending.pop()
        identity = _identity(current)
        if identity in seen or (seen and identity in barred):  # the first folder is always entered
            continue
        seen.add(identity)
        own, nested = _files_and_folders(current)
        yield current, own
        pending += [(path, level + 1) for path in reversed(nested) if level < depth]


def images_among(entries: list[os.DirEntry[str]]) -> list[str]:
    return own_files.without_pictures(
        [entry.path for entry in entries if entry.name.lower().endswith(EXTENSIONS)]
    )


def about_volumes(folder: Path) -> str:
    """The end of a message that says that the folder has no images."""
    if found := next(files(folder, volumes.SUFFIXES), None):
        return f", but {volumes.kind_of(found)} files such as {found}. {volumes.NOT_SUPPORTED}"
    return ""


def class_files(root: Path) -> dict[str, list[str]]:
    """Each class's images. A link from one class into another's folder is not followed."""
    folders = subfolders(root)
    barred = _ancestors(root) | set(map(_identity, folders.values()))
    files = {name: list(_walk(path, barred)) for name, path in folders.items()}
    return {name: paths for name, paths in files.items() if paths or not holds_outputs(folders[name])}


def holds_outputs(folder: Path) -> bool:
    """Whether the folder has files that augreg wrote, at any depth, and no other images."""
    found = False
    pending = [os.fspath(folder)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                found |= own_files.is_trace(entry.name)
                if not _is_visible(entry):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif _is_folder(entry) or _is_image(entry):
                    if not own_files.is_picture(entry.path):
                        return False
                    found = True
    return found


def has_images(folder: Path) -> bool:
    return any(image_files(folder))


def has_loose_images(folder: Path) -> bool:
    """Whether an image lies in the folder itself."""
    return bool(loose_images(folder))


def loose_images(folder: Path) -> list[str]:
    return images_among(_files_and_folders(folder)[0])


def _walk(folder: Path, barred: set[tuple[int, int]]) -> Iterator[str]:
    for _, entries in folders_under(folder, barred):
        yield from images_among(entries)


def _files_and_folders(folder: Path | str) -> tuple[list[os.DirEntry[str]], list[str]]:
    """A broken link counts as a file, so that it is reported. A pipe or a device does not."""
    own, folders = [], []
    for entry in _entries(folder):
        if _is_folder(entry):
            folders.append(entry.path)
        elif not Path(entry).exists() or Path(entry).is_file() if entry.is_symlink() else entry.is_file():
            own.append(entry)
    return own, folders


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(filter(_is_visible, entries), key=lambda entry: entry.name)


def _is_visible(entry: os.DirEntry[str]) -> bool:
    return entry.name[0] != "." and entry.name not in _CLUTTER


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(EXTENSIONS) and (entry.is_symlink() or entry.is_file())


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
