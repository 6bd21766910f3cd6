"""The one place that knows layouts. Each format's reader says whether a path is its own, and why."""

import dataclasses
import fnmatch
import functools
import warnings
from pathlib import Path
from typing import Any

from augreg.core import checks
from augreg.data.datasets import coco_files, layout, listing, problems
from augreg.data.datasets.folder import LayoutWarning
from augreg.data.datasets.formats import coco, folders, masks, npz, tables, unsupported, voc, yolo
from augreg.data.datasets.formats.reading import SPLITS, AnyDataset, Evidence, Reading
from augreg.data.datasets.formats.tree import Tree
from augreg.data.datasets.image_files import absolute
from augreg.data.datasets.segmentation import SegmentationFolder
from augreg.data.datasets.voc import VocDataset
from augreg.data.datasets.yolo import YoloFolder
from augreg.io.images import FilePath

_READERS = {
    "coco": coco,
    "voc": voc,
    "masks": masks,
    "yolo": yolo,
    "csv": tables,
    "npz": npz,
    "folders": folders,
}
FORMATS = ("folders", "csv", "npz", "coco", "yolo", "yolo-obb", "voc", "masks")
CLASS_FORMATS = FORMATS[:3]


def open_dataset(
    path: FilePath, split: str | None = None, format: str | None = None, **options: Any
) -> AnyDataset:
    """Open a data set as it was exported or downloaded.

    The result is an `ImageFolder`, `ImageTable`, `ArrayDataset`, `CocoDataset`, `YoloFolder`, `VocDataset` or
    `SegmentationFolder`. Its `classes` are the same for all splits, and its `targets` are what a `Pipeline` needs, or
    None for class labels. Broken annotations raise one error that lists them, and each kind of doubt gives one warning.

    Args:
        path: The data set's folder, or its .csv, .npz, COCO or data.yaml file.
        split: "train", "val" or "test", whatever the folders call them. By default it is the training split, or
            all there is.
        format: "folders", "csv", "npz", "coco", "yolo", "yolo-obb", "voc" or "masks". It is needed only where the
            path can be read in two ways, or where nothing says that YOLO's boxes are oriented.
        **options: Those of the data set's class, such as `max_side` or `background`, and two more. `annotations`
            chooses among several files by a path or the start of a name, as in "person_keypoints", or names the
            annotations of a folder of images. `skip_broken=True` leaves out broken annotations, with a warning.

    Examples:
        >>> cells = ar.open_dataset("samples/blood", split="val")
        >>> pipeline = ar.Pipeline([ar.Flip()], classes=cells.classes, targets=cells.targets)
        >>> sorted(pipeline(*cells[0])[1])
        ['boxes', 'difficult', 'index', 'labels']
    """
    skip_broken = checks.flag("skip_broken", options.pop("skip_broken", False))
    return opened(path, chosen(path, readings_of(path, format, options)), split, options, skip_broken)


def opened(
    path: FilePath, reading: Reading, split: str | None, options: dict[str, Any], skip_broken: bool
) -> AnyDataset:
    name = _split_named(path, reading, split)
    with problems.collected() as found:
        reading.problems.report()
        dataset = reading.open(name, **options) if name else None
    found.report(skip_broken and bool(dataset))
    assert dataset is not None
    return dataset


def readings_of(path: FilePath, format: str | None, options: dict[str, Any]) -> list[Reading]:
    """All that are possible. The options that bear on finding the data are taken out of `options`."""
    if format is not None:
        checks.choice("format", format, FORMATS)
    if not (source := absolute(path)).exists():
        raise FileNotFoundError(f"{source} does not exist. Give a data set's folder, or its annotation file")
    if source.is_file() and (kind := unsupported.file_kind(source)):
        raise ValueError(f"{source} {kind}")
    tree, annotations = Tree(source), options.pop("annotations", None)
    columns = {name: options.pop(name) for name in tables.COLUMN_OPTIONS if name in options}
    if annotations is not None:
        found = _with_annotations(tree, annotations, columns)
    else:
        found = []
        for name, reader in _READERS.items():
            if (format or name).startswith(name) and (name == "csv" or not columns):
                found += reader.readings(tree, **columns)
    if format in ("yolo", "yolo-obb"):
        found = [_as_yolo(reading, format) for reading in found if reading.format.startswith("yolo")]
    if format is None and all(reading.format == "folders" for reading in found):
        _explain(tree, found)
    found = [reading for reading in found if format in (None, reading.format)]
    if not found and tree.is_file and format in (None, "npz"):
        return [npz.reading(source)]
    if not found:
        raise ValueError(
            f"{source} is no data set in the format {format!r}. Leave out the format to see what it is"
        )
    return found


def likeliest(readings: list[Reading]) -> list[Reading]:
    surest = max(reading.evidence for reading in readings)
    kept = [reading for reading in readings if reading.evidence > surest - 2]
    return [reading for reading in kept if reading.splits and surest >= 0] or kept[:1]


def chosen(path: FilePath, readings: list[Reading]) -> Reading:
    best, *rivals = likeliest(readings)
    if rivals:
        ways = "".join(f"\n  {choice_of(one, readings)}, since {one.why}" for one in (best, *rivals))
        raise ValueError(
            f"{path} can be read in {len(rivals) + 1} ways. Choose one (in a command, --format):{ways}"
        )
    others = (one for one in readings if one is not best and one.format not in CLASS_FORMATS and one.splits)
    best.problems.doubt(
        f"other annotations, which are left out since {best.why}",
        *(f"{one.why}, which {choice_of(one, readings)} opens" for one in others),
    )
    return best


def choice_of(reading: Reading, among: list[Reading]) -> str:
    """The argument that chooses it."""
    alike = sum(one.format == reading.format for one in among) > 1
    return f"annotations={reading.annotations!r}" if alike else f"format={reading.format!r}"


def _split_named(path: FilePath, reading: Reading, split: str | None) -> str | None:
    """None where there is no split at all, for which `reading.problems` has the cause."""
    name = None if split is None else checks.choice("split", layout.role_of(str(split)) or split, SPLITS)
    if not reading.splits or (reading.problems.broken and reading.unusable.keys() >= reading.splits.keys()):
        return None
    if name is None and ("train" in reading.splits or len(reading.splits) == 1):
        return next(iter(reading.splits))
    if name not in reading.splits:
        cause = f": {reading.unusable[name]}" if name in reading.unusable else ""
        raise ValueError(
            f"{path} has no {name or 'train'} split{cause}. Give split={' or '.join(map(repr, reading.splits))}"
        )
    return name


def _explain(tree: Tree, found: list[Reading]) -> None:
    """Where at most the fallback is left, say what else is there."""
    if about := next(unsupported.annotations_in(tree), None):
        if not found or found[0].evidence < Evidence.CLASS_FOLDERS:
            raise unsupported.UnsupportedError(about)
        warnings.warn(f"{about}. Only the folders' names are used", LayoutWarning, stacklevel=4)
    if tree.is_file and tree.path.suffix.lower() in (".json", ".xml", ".txt"):
        if tree.path.suffix.lower() == ".json":
            coco_files.read_document(tree.path)
        raise ValueError(f"{tree.path} describes no whole data set. Give the data set's folder")
    if not tree.is_file and not listing.has_images(tree.root) and (about := unsupported.without_images(tree)):
        raise ValueError(about)
    if found and found[0].evidence < Evidence.CLASS_FOLDERS and (files := tree.top_files(".json", ".csv")):
        warnings.warn(
            f"{files[0]} is left out, since no annotations of these images could be read from it. "
            "Give that file itself to see why",
            LayoutWarning,
            stacklevel=4,
        )


def _as_yolo(reading: Reading, format: str) -> Reading:
    return dataclasses.replace(
        reading, format=format, open=functools.partial(reading.open, oriented=format != "yolo")
    )


def _with_annotations(tree: Tree, annotations: FilePath, columns: dict[str, str]) -> list[Reading]:
    given = Path(annotations).expanduser()
    places = [
        absolute(place)
        for place in (tree.root / given, tree.root / "annotations" / given, given)
        if place.exists()
    ]
    if places and places[0].is_dir():
        return [_from_two_folders(tree.root, places[0])]
    pattern = f"{given.name}*"
    files = places[:1] or [
        one for one in tree.top_files(".json", ".csv") if fnmatch.fnmatch(one.name, pattern)
    ]
    if not files:
        raise FileNotFoundError(
            f"annotations is {str(annotations)!r}, and there is no such file in {tree.root}"
        )
    if files[0].suffix.lower() in (".yaml", ".yml"):
        return list(yolo.readings(Tree(files[0])))
    if files[0].suffix.lower() in (".csv", ".tsv"):
        return list(tables.readings(tree, files, **columns))
    if not (found := list(coco.readings(tree, files))):
        _explain(Tree(files[0]), [])
        raise ValueError(f"{files[0]} is not a COCO file, a CSV file or a data.yaml")
    return found


def _from_two_folders(images: Path, annotations: Path) -> Reading:
    kind: Any
    if any(listing.files(annotations, (".xml",))):
        format, kind = "voc", VocDataset
    elif listing.has_images(annotations) and annotations != images:
        format, kind = "masks", SegmentationFolder
    else:
        format, kind = "yolo", YoloFolder

    def open_split(split: str, **options: Any) -> AnyDataset:
        return kind(images, annotations, **options)

    return Reading(
        format, f"its annotations are in {annotations}", Evidence.DECLARED, {"train": str(images)}, open_split
    )
