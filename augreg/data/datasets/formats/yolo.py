"""YOLO: a text file for each image, as ultralytics, darknet, Roboflow, CVAT and Label Studio lay them out."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from augreg.core import limits
from augreg.data.datasets import class_lists, layout, listing, pairing, yolo_lines, yolo_yaml
from augreg.data.datasets.formats import per_image
from augreg.data.datasets.formats.per_image import Paired, Split
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.yolo import YoloFolder, is_label_file
from augreg.data.datasets.yolo_yaml import Config

_FILES_SAMPLED = 10


def readings(tree: Tree) -> Iterator[Reading]:
    if tree.is_file:
        if yolo_yaml.is_yaml(tree.path.name):
            yield from _reading(Tree(tree.path.parent), yolo_yaml.read(tree.path), insist=True)
        return
    folders = sorted(tree.files(".yaml", ".yml"), key=lambda folder: len(folder.parts))
    configs = next(filter(None, (yolo_yaml.all_in(one) for one in folders if len(tree.parts(one)) <= 2)), [])
    for config in configs:
        yield from _reading(tree, config)
    if not configs:
        yield from _reading(tree, None)


def _reading(tree: Tree, config: Config | None, insist: bool = False) -> Iterator[Reading]:
    problems = Problems()
    splits = _declared_splits(tree, config, problems) if config else {}
    paired = _beside(splits, problems)
    if not any(paired.values()):
        files = {
            folder: own
            for folder, texts in tree.files(".txt").items()
            if (own := list(filter(is_label_file, texts))) and _hold_labels(tree, folder, own)
        }
        paired = per_image.pair_up(tree, files, problems) if files else {}
        splits = splits or (per_image.splits_of(tree, paired, problems) if paired else {})
    splits, unusable = per_image.annotated_only(splits, paired)
    if not splits:
        if config and insist:
            raise FileNotFoundError(
                f"{config.path} leads to no images that have label files. Check its paths"
            )
        return
    if config:
        _report_other_folders(tree, paired, splits, problems)
    why = (
        f"{tree.name(config.path)} describes it" if config else "its images have label files in YOLO's format"
    )
    oriented = _says_oriented(tree, config)

    def open_split(split: str, **options: Any) -> YoloFolder:
        pairs = per_image.pairs_of(splits[split], paired)
        return YoloFolder(pairs, config or per_image.common_folder(pairs.files), **(defaults() | options))

    @functools.cache
    def defaults() -> dict[str, Any]:
        return {"oriented": bool(oriented)} | _numbered_classes(config, splits, paired)

    yield Reading(
        "yolo-obb" if oriented else "yolo",
        why + (f", and {oriented} says that its boxes are oriented" if oriented else ""),
        Evidence.DECLARED if config else Evidence.LAYOUT,
        {name: split.origin for name, split in splits.items()},
        open_split,
        problems,
        unusable,
        tree.name(config.path) if config else None,
    )


def _hold_labels(tree: Tree, folder: Path, files: list[str]) -> bool:
    """Text beside images may be captions. In a folder of its own, a line is checked later, with a message."""
    if (
        folder not in tree.images
        and folder.name.lower() != "labeltxt"
        and "labels" in map(str.lower, tree.parts(folder))
    ):
        return True
    for file in files[:: max(1, len(files) // _FILES_SAMPLED)]:
        with contextlib.suppress(OSError, ValueError), Path(file).open(encoding="utf-8-sig") as text:
            if len(line := yolo_lines.parsed(text.readline(1 << 16))) >= 5 and max(line[1:5]) < 2:
                return True
    return False


def _declared_splits(tree: Tree, config: Config, problems: Problems) -> dict[str, Split]:
    splits = {}
    for name, entries in config.splits.items():
        places = [_located(config, entry) for entry in entries]
        images = [image for place in places if place for image in _images_at(tree, place, problems)]
        if images:
            splits[name] = Split(
                list(dict.fromkeys(images)), layout.listed(map(str, filter(None, places))), True
            )
        if images or name == "train":  # Roboflow names all three splits, even those that it didn't export
            missing = (entry for entry, place in zip(entries, places, strict=True) if place is None)
            problems.doubt(f"paths in {config.path} that lead nowhere", *missing)
    return splits


def _located(config: Config, entry: str) -> Path | None:
    """The path as declared, or else as much of its end as lies beside the file, for a data set that has moved."""
    here, entry = config.path.parent, entry.replace("\\", "/")
    declared = Path(os.path.normpath(Path(config.base.replace("\\", "/"), entry).expanduser()))
    parts = [part for part in declared.parts[bool(declared.anchor) :] if part != ".."]
    # The end must keep the split's name, or a missing test/images would become images.
    last = max(
        (at for at, part in enumerate(parts) if layout.role_of(Path(part).stem)), default=len(parts) - 1
    )
    endings = [here.joinpath(*parts[start:]) for start in range(max(last, 0) + 1)]
    # Roboflow's ../train/images means the folder beside the file, even if another data set lies where it points.
    places = [endings[0]] * entry.startswith("../") + [Path(os.path.normpath(here / declared)), *endings]
    return next(
        (one for one in places if one.is_dir() or (one.suffix.lower() == ".txt" and one.is_file())), None
    )


def _images_at(tree: Tree, place: Path, problems: Problems) -> list[str]:
    if place.is_dir():
        return list(listing.image_files(place))
    images, index = [], None
    for number, line in per_image.lines_of(place):
        image: str | None = os.path.normpath(place.parent / line.replace("\\", "/"))
        if not (line.lower().endswith(listing.EXTENSIONS) and os.path.isfile(image or "")):  # noqa: PTH113
            index = index or per_image.Index(one for own in tree.images.values() for one in own)
            image = index.find(line)
        if image:
            images.append(image)
        else:
            problems.doubt(
                "names in a split's list that match no image, and are left out", f"{place}, line {number}"
            )
    return images


def _beside(splits: dict[str, Split], problems: Problems) -> Paired:
    """As in ultralytics, the last images/ in an image's path becomes labels/. Otherwise the file lies beside it."""
    paired = Paired()
    images = [image for split in splits.values() for image in split.images]
    for folder in map(Path, dict.fromkeys(map(os.path.dirname, images))):
        places = [folder]
        for at, part in enumerate(folder.parts):
            if part.lower() in ("images", "jpegimages"):
                above = Path(*folder.parts[:at])
                places += [
                    above.joinpath(name, *folder.parts[at + 1 :]) for name in ("LABELS", "Labels", "labels")
                ]
        for place in filter(Path.is_dir, reversed(places)):
            if files := list(filter(is_label_file, listing.files(place, (".txt",), depth=0))):
                images = listing.loose_images(folder)
                paired |= zip(images, pairing.by_name(folder, images, place, files, problems), strict=True)
                break
    return paired


def _report_other_folders(tree: Tree, paired: Paired, splits: dict[str, Split], problems: Problems) -> None:
    per_image.report_unused(paired, splits, problems)
    known = set(map(os.path.realpath, set(map(os.path.dirname, filter(None, paired.values())))))
    problems.doubt(
        "folders of label files that belong to no split, and are left out",
        *(
            folder
            for folder, files in tree.files(".txt").items()
            if "labels" in tree.parts(folder)
            and any(map(is_label_file, files))
            and str(folder.resolve()) not in known
        ),
    )


def _says_oriented(tree: Tree, config: Config | None) -> str | None:
    """What says so, if anything does."""
    if config and (config.oriented or re.search(r"(?i)(?<![a-z])(obb|dota)(?![a-u])", config.path.stem)):
        return config.path.name
    folder = config.path.parent if config else tree.root
    if re.search(r"(?i)^dota(v?[\d.]*)$|yolov?\d*[-_]obb$", folder.name):
        return f"the name {folder.name}"
    with contextlib.suppress(OSError):
        if re.search(rb"annotated in YOLO.* Oriented", (folder / "README.roboflow.txt").read_bytes()):
            return "README.roboflow.txt"
    return None


def _numbered_classes(config: Config | None, splits: dict[str, Split], paired: Paired) -> dict[str, Any]:
    """Where no file names the classes, all splits must still have equally many."""
    folders = [per_image.common_folder(map(paired.get, split.images)) for split in splits.values()]
    if config or len(splits) == 1:
        return {}
    near = (place for folder in folders for place in class_lists.near(folder))
    if found := class_lists.given_or_found(None, near, Problems()):
        return {"classes": found.names}
    highest = 0
    for file in filter(None, paired.values()):
        with contextlib.suppress(OSError, ValueError, OverflowError):  # reported when its split is opened
            labels = [int(float(line.split()[0])) for _, line in per_image.lines_of(file)]
            highest = max([highest, *(label for label in labels if label < limits.MAX_CLASSES)])
    return {"classes": highest + 1}
