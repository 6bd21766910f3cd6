"""Which columns of a CSV file hold the images and their labels, where its author chose other names."""

from pathlib import Path
from typing import NamedTuple

from augreg.data.datasets import csv_rows, listing
from augreg.data.datasets.csv_rows import column_key

# The likeliest first, and as `column_key` writes them.
_IMAGES = """image, filename, file name, filepath, file path, filepaths, image path, imagepath, img path, file, path,
    image name, imagename, img, img name, fname, images, image id, imageid, img id, id code, id, name"""
_LABELS = """label, labels, class, class name, classname, category, target, diagnosis, dx, species, breed, level, tags,
    choice, class id, classid, category id"""
_IMAGE_NAMES, _LABEL_NAMES = ([name.strip() for name in names.split(",")] for names in (_IMAGES, _LABELS))
_SHAPES = {
    **dict.fromkeys(
        ["xmin", "x min", "x1", "bbox", "boxes", "bbox x", "x center", "predictionstring"], "boxes"
    ),
    **dict.fromkeys(
        ["encodedpixels", "encoded pixels", "rle", "rle mask", "segmentation"], "run-length masks"
    ),
    **dict.fromkeys(["mask", "mask path", "masks"], "the names of masks"),
}
_ZERO_OR_ONE = {"0", "1", "0.0", "1.0", "0,0", "1,0", "true", "false"}


class Columns(NamedTuple):
    image: str
    label: (
        str | list[str] | None
    )  # one column, a column of 0 and 1 for each class, or None if that is unclear
    others: list[str]  # what the label could be
    shapes: str | None  # what the rows describe instead of whole images


def guessed(path: Path, image: str | None = None) -> Columns | None:
    """None if no column seems to name images."""
    header, rows = csv_rows.first_rows(path, [column_key(image)] if image else _IMAGE_NAMES)
    by_key = {column_key(name): name for name in header if name}
    values = {name: [row[at] for row in rows if at < len(row)] for at, name in enumerate(header) if name}
    files = [name for name, own in values.items() if own and own[0].lower().endswith(listing.EXTENSIONS)]
    named = [by_key[key] for key in ([column_key(image)] if image else _IMAGE_NAMES) if key in by_key]
    if not (found := named if image else [name for name in named if name in files] or files or named):
        return None
    others = [
        name
        for key, name in by_key.items()
        if name != found[0] and key not in ("split", "group", "unnamed: 0")
    ]
    binary = [name for name in others if {value.lower() for value in values[name]} <= _ZERO_OR_ONE]
    shapes = next((_SHAPES[key] for key in by_key if key in _SHAPES and binary != others), None)
    label: str | list[str] | None = next(
        (by_key[key] for key in _LABEL_NAMES if by_key.get(key) in others), None
    )
    is_one_hot = rows and len(others) > 1 and binary == others and column_key(str(label)) != "label"
    if is_one_hot or path.name.lower() == "_classes.csv":  # Roboflow's, which may have one class only
        label = others
    elif label is None and len(others) == 1 and len(set(values[others[0]])) <= max(20, len(rows) * 0.9):
        label = others[0]
    return Columns(found[0], label, others, shapes)


def is_set(cell: str) -> bool:
    """For a column of 0 and 1."""
    if cell and cell.lower() not in _ZERO_OR_ONE:
        raise ValueError(f"{cell!r} must be 0 or 1")
    return cell[:1] in ("1", "t", "T")
