"""What to preview: one image, a folder of images, or any data set."""

import warnings
from pathlib import Path

from augreg.data.datasets import formats, layout, listing
from augreg.data.datasets.formats.reading import AnyDataset
from augreg.data.datasets.formats.unsupported import UnsupportedError
from augreg.data.datasets.sources import DIGITS

_DATA_FILES = (
    ".npz",
    ".csv",
    ".tsv",
    ".json",
    ".yaml",
    ".yml",
    ".xml",
    ".zip",
    ".xlsx",
    ".xls",
    ".ods",
    ".numbers",
)


def open_source(
    source: Path | None, split: str | None, format: str | None, options: dict[str, object], skip_broken: bool
) -> tuple[AnyDataset | list[str], list[str]]:
    """A data set, or the paths of images that have no labels, and notes for the user.

    Where there are several readings the first is shown, and a note says how to see the others.
    """
    if "annotations" in options and (source is None or not source.is_dir()):
        raise ValueError("--annotations goes with a folder of images. Give that folder first")
    if source is not None and source.is_file() and source.suffix.lower() not in _DATA_FILES and not format:
        return [str(source)], []
    path = source or DIGITS
    try:
        readings = formats.readings_of(path, format, options)
    except UnsupportedError as error:
        if not path.is_dir():
            raise
        warnings.warn(f"{error}. Only the images are shown", stacklevel=2)
        return _images_in(path), []
    best, *others = formats.likeliest(readings)
    if best.format == "folders" and not layout.class_folders(Path(best.splits["train"]), most=1):
        return _images_in(path), []
    notes = [f"This is read as {best.format!r}, since {best.why}."] * (best.format not in ("folders", "npz"))
    for other in others:
        flag, _, value = formats.choice_of(other, readings).partition("=")
        notes.append(f"Also, {other.why}. To see that, pass --{flag} {value.strip(chr(39))}")
    split = split or next(iter(best.splits), None)
    return formats.opened(path, best, split, options, skip_broken), notes


def _images_in(folder: Path) -> list[str]:
    if not (paths := list(listing.image_files(folder))):
        raise ValueError(f"{folder} has no images. Give an image, a folder of images or a data set")
    return paths
