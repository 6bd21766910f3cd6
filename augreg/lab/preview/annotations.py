"""Finding the masks or objects that go with a folder of images, and declaring them to the pipeline."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from augreg.data.datasets import layout, listing
from augreg.data.datasets.coco import CocoDataset, read_document
from augreg.data.datasets.segmentation import SegmentationFolder
from augreg.data.datasets.table import find_file
from augreg.data.datasets.yolo import YoloFolder
from augreg.targets import Keypoints, Objects, Segmentation, Target
from augreg.targets.target import Declaration

Annotated = SegmentationFolder | CocoDataset | YoloFolder
_BESIDE_IMAGES = ("masks", "labels", "annotations")


def open_annotated(source: Path | None, annotations: Path | None) -> tuple[Annotated | None, list[str]]:
    """The data set that `source` stands for, or None if it has no annotations, and notes for the user."""
    if annotations is not None:
        if source is None or not source.is_dir():
            raise ValueError("--annotations goes with a folder of images. Give that folder first")
        return _opened(source, annotations), []
    if source is not None and source.is_file() and source.suffix.lower() == ".json":
        return CocoDataset(_images_of(source), source), []
    if source is None or not source.is_dir():
        return None, []
    for root in dict.fromkeys([source, layout.split_folders(source).get("train", source)]):
        folders = {name.lower(): path for name, path in listing.subfolders(root).items()}
        if "images" not in folders and any(map(listing.has_images, folders.values())):
            continue
        images = folders.get("images", root)
        found = [path for path in sorted(root.glob("*.json")) if _is_coco(path)]
        found += [
            folders[name] for name in _BESIDE_IMAGES if name in folders and _holds_annotations(folders[name])
        ]
        if found:
            others = f" To see {found[1].name}, pass it as --annotations." if len(found) > 1 else ""
            return _opened(images, found[0]), [f"The annotations are from {found[0]}.{others}"]
    return None, []


def declared_for(dataset: Annotated, given: Declaration | None) -> tuple[Target, list[str]]:
    """The config's target of the kind that the data has, with the data's formats, and notes for the user."""
    listed = list(given.values()) if isinstance(given, Mapping) else [given]
    if isinstance(dataset, SegmentationFolder):
        return next((one for one in listed if isinstance(one, Segmentation)), Segmentation()), []
    objects = next((one for one in listed if isinstance(one, Objects)), Objects(dataset.box_format))
    points = objects.keypoints or next((one for one in listed if isinstance(one, Keypoints)), None)
    notes = []
    if points is None:
        points = Keypoints(names := getattr(dataset, "keypoint_names", None))
        if not points.pairs():
            points = Keypoints(names, swap=())
            notes = ["The keypoints' names show no left and right pairs, so none swap."] if names else []
    changes: dict[str, Any] = {"box_format": dataset.box_format, "output_format": "xyxy", "keypoints": points}
    return dataclasses.replace(objects, **changes), notes


def _opened(images: Path, annotations: Path) -> Annotated:
    if annotations.is_file():
        return CocoDataset(images, annotations)
    return (SegmentationFolder if listing.has_images(annotations) else YoloFolder)(images, annotations)


def _holds_annotations(folder: Path) -> bool:
    return listing.has_images(folder) or any(folder.rglob("*.txt"))


def _is_coco(path: Path) -> bool:
    text = path.read_bytes()
    return b'"images"' in text and b'"categories"' in text


def _images_of(file: Path) -> Path:
    """The folder near a COCO file that has its first image: images/, or val2017/ beside annotations/."""
    listed = read_document(file)["images"]
    name = (
        str(listed[0].get("file_name"))
        if isinstance(listed, list) and listed and isinstance(listed[0], dict)
        else ""
    )
    here = file.absolute().parent
    near = [here, *listing.subfolders(here).values()]
    if "annot" in here.name.lower():
        near += [here.parent, *listing.subfolders(here.parent).values()]
    near += [
        inner for folder in near if folder.name == "images" for inner in listing.subfolders(folder).values()
    ]
    if found := next((folder for folder in near if find_file(folder, name)), None):
        return found
    raise FileNotFoundError(
        f"the images of {file} are not near it. Give their folder first, and the file as --annotations"
    )
