"""Saying what a path holds where no reader can open it, so that its annotations are never passed over in silence."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from augreg.data.datasets import csv_columns, listing
from augreg.data.datasets.formats.tree import Tree
from augreg.io.images import volumes

_EXPORT = "Export the annotations as COCO, YOLO or Pascal VOC"
# A file's suffix, a pattern in its start, what it is, and what to do.
_KINDS = [
    (
        ".json",
        rb'"shapes"\s*:|"imagePath"',
        "labelme's own JSON",
        "Convert it with labelme2coco.py or labelme2voc.py",
    ),
    (".json", rb'"coordinates"\s*:', "CreateML's JSON", _EXPORT),
    (".json", rb'"(from_name|annotator|completed_by)"\s*:', "Label Studio's own JSON", _EXPORT),
    (".json", rb'"items"\s*:\s*\[|"dm_format_version"', "Datumaro's JSON", _EXPORT),
    (".json", rb'"shape_attributes"', "the VGG Image Annotator's JSON", _EXPORT),
    (".xml", rb"<annotations>", "CVAT's own XML", _EXPORT),
    (
        ".txt",
        rb"(?i)\A[^\n]+\.(jpe?g|png) (\d+,){4}\d+",
        "the list of boxes of YOLO v3 Keras or v4 PyTorch",
        _EXPORT,
    ),
    (".txt", rb"(?m)^(-?[\d.]+ ){8}[^\d\s]", "DOTA's oriented boxes", "Export them as YOLOv8 oriented boxes"),
    (".txt", rb"\A[A-Za-z_]+ (-?[\d.]+ ){13}", "KITTI's labels", _EXPORT),
    (".csv", rb"(?i)\A[^\n,]+\.(jpe?g|png)(,[\d.]+){4},", "RetinaNet's list of boxes", _EXPORT),
    (".jsonl", rb'"(prefix|messages)"', "prompts for a language model", _EXPORT),
    (".tfrecord", rb"", "TensorFlow's records", _EXPORT),
]


class UnsupportedError(ValueError):
    """The annotations are in a format that has no reader."""


def file_kind(path: Path) -> str | None:
    """The rest of a sentence that starts with the file's name."""
    name = path.name.lower()
    with path.open("rb") as file:
        head = file.read(volumes.HEAD)
    if volume := volumes.kind_of(name, head):
        return f"is a {volume} file. {volumes.NOT_SUPPORTED}"
    if name.endswith(listing.EXTENSIONS):
        return "is a single image. Give the folder of a data set"
    if name.endswith((".xlsx", ".xls", ".ods", ".numbers")):
        return "is a spreadsheet. Save it as 'CSV UTF-8'"
    if name.endswith((".zip", ".tar", ".tgz", ".tar.gz", ".rar", ".7z")) and b".npy" not in head:
        return "is an archive. Unpack it, and give the folder"
    return None


def annotations_in(tree: Tree) -> Iterator[str]:
    """Sentences about annotations in formats that have no reader."""
    for suffix in dict.fromkeys(kind[0] for kind in _KINDS):
        for files in list(tree.files(suffix).values())[:20]:
            for file in files[:5]:
                with contextlib.suppress(OSError), Path(file).open("rb") as content:
                    head = content.read(1 << 16)
                    for own, pattern, kind, advice in _KINDS:
                        if own == suffix and re.search(pattern, head):
                            yield f"{file} holds {kind}, which augreg does not read. {advice}"
    for path in tree.top_files(".csv", ".tsv"):
        if (found := csv_columns.guessed(path)) and found.shapes and "submission" not in path.name:
            yield f"{path} lists {found.shapes}, which augreg does not read from a CSV file. {_EXPORT}"


def without_images(tree: Tree) -> str | None:
    """Why a folder that has no images can't be opened, if more can be said than that."""
    if about := listing.about_volumes(tree.root):
        return f"{tree.root} has no images{about}"
    if files := next(iter(tree.files(".xml", ".txt", ".json", ".csv").values()), None):
        return f"{tree.root} has no images, only files such as {files[0]}. Export the images with their annotations"
    return None
