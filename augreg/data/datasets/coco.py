"""A data set of images whose objects are listed in a COCO file."""

import collections
import json
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import flag, show
from augreg.data.datasets.annotated import BACKGROUND, AnnotatedImages
from augreg.data.datasets.image_files import absolute
from augreg.data.datasets.table import find_file, folders_with
from augreg.io.images import FilePath

Record = dict[str, Any]


class CocoDataset(AnnotatedImages):
    """Samples of (channels-last pixels, dict of objects), for `targets=ar.Objects("xywh")`.

    The dict has `boxes`, `labels`, `iscrowd`, `area` and `image_id`, and `polygons` and `keypoints` if the file has
    any. Labels are indexes into `classes`, and `category_ids` gives each one's id in the file. `background=True` puts
    a background class at 0, as torchvision's detectors need. `keypoint_names` is None if the file names none.
    """

    box_format = "xywh"

    def __init__(
        self, images: FilePath, annotations: FilePath, background: bool = False, *, mode: str | None = "RGB"
    ) -> None:
        super().__init__(images, mode)
        self.path = absolute(annotations)
        document = read_document(self.path)
        self._images = self._records(document, "images", "id", "file_name")
        categories = self._records(document, "categories", "id", "name")
        objects = self._records(document, "annotations", "image_id", "category_id")
        if not self._images:
            raise ValueError(f"{self.path} lists no images")
        categories.sort(key=lambda category: (len(key := _key(category["id"])), key))
        first = int(flag("background", background))
        self.classes = [BACKGROUND] * first + [str(category["name"]) for category in categories]
        self.category_ids = [None] * first + [category["id"] for category in categories]
        self._labels = {key: first + at for key, at in self._places(categories, "categories").items()}
        names = {
            tuple(map(str, category["keypoints"])) for category in categories if category.get("keypoints")
        }
        self._keypoint_count = max(map(len, names), default=0) or max(
            (len(one.get("keypoints") or ()) // 3 for one in objects), default=0
        )
        self.keypoint_names = list(names.pop()) if len(names) == 1 else None
        self._has_polygons = any(one.get("segmentation") not in (None, [], [[]]) for one in objects)
        self._objects = self._by_image(objects)
        self.paths = self._find_files()

    def target(self, index: int, size: tuple[int, int]) -> Record:
        image, objects = self._images[index], self._objects[index]
        stated = image.get("height"), image.get("width")
        if all(stated) and tuple(map(_key, stated)) != tuple(map(str, size)):
            hint = "It has been resized since it was annotated"
            if tuple(map(_key, stated)) == tuple(map(str, size[::-1])):
                hint = "It is read upright by its EXIF orientation, and was annotated as it is stored"
            raise ValueError(
                f"{self.paths[index]} is {size[0]}×{size[1]}, and {self.path} says {stated[0]}×{stated[1]}. {hint}"
            )
        boxes = np.zeros((len(objects), 4), np.float32)
        points = np.zeros((len(objects), self._keypoint_count, 3), np.float32)
        areas, crowds = np.zeros(len(objects), np.float32), np.zeros(len(objects), np.int64)
        for at, one in enumerate(objects):
            try:
                boxes[at], crowds[at] = _box(one, size), int(one.get("iscrowd") or 0)
                areas[at] = one.get("area") or boxes[at, 2] * boxes[at, 3]
                if own := one.get("keypoints"):
                    if len(own) % 3 or len(own) > points[at].size:
                        raise ValueError(
                            f"its {len(own)} keypoint values are not {self._keypoint_count} times x, y, v"
                        )
                    points[at].flat[: len(own)] = np.array(own, np.float32)
            except (ValueError, TypeError) as error:
                raise ValueError(f"{self._named(one, image)}: {error}") from None
        labels = np.array([self._labels[_key(one["category_id"])] for one in objects], np.int64)
        target = {"boxes": boxes, "labels": labels, "iscrowd": crowds, "area": areas, "image_id": image["id"]}
        if self._has_polygons:
            target["polygons"] = [one.get("segmentation") or [] for one in objects]
        return target | ({"keypoints": points} if self._keypoint_count else {})

    def _records(self, document: Record, section: str, *needed: str) -> list[Record]:
        records = document.get(section) or []
        for at, record in enumerate(records if isinstance(records, list) else [records]):
            if not isinstance(records, list) or not isinstance(record, dict):
                raise ValueError(
                    f"{self.path}: {section!r} must be a list of objects, and holds {show(record)}"
                )
            for key in needed:
                if record.get(key) is None:
                    raise ValueError(f"{self.path}: entry {at} of {section!r} has no {key!r}: {show(record)}")
        return records

    def _places(self, records: list[Record], section: str) -> dict[str, int]:
        places = {_key(record["id"]): at for at, record in enumerate(records)}
        if len(places) < len(records):
            twice = collections.Counter(_key(record["id"]) for record in records).most_common(1)[0][0]
            raise ValueError(
                f"{self.path}: two {section} have the id {twice}, so its annotations are ambiguous"
            )
        return places

    def _by_image(self, objects: list[Record]) -> list[list[Record]]:
        places, grouped = self._places(self._images, "images"), [list[Record]() for _ in self._images]
        for one in objects:
            if (at := places.get(_key(one["image_id"]))) is not None:
                grouped[at].append(one)
                if _key(one["category_id"]) not in self._labels:
                    raise ValueError(
                        f"{self._named(one, self._images[at])}: its category {one['category_id']} is not listed"
                    )
        if stray := len(objects) - sum(map(len, grouped)):
            warnings.warn(
                f"{self.path}: {stray:,} annotations are of unlisted images, and are left out", stacklevel=3
            )
        for image, own in zip(self._images, grouped, strict=True):
            if len(own) > limits.MAX_OBJECTS:
                raise ValueError(
                    f"{self.path}: {image['file_name']} has {len(own):,} objects, which is past the limit of "
                    f"{limits.MAX_OBJECTS:,}. Cut the image into tiles"
                )
        return grouped

    def _find_files(self) -> list[str]:
        names = [str(image["file_name"]) for image in self._images]
        found = [find_file(self.root, name) for name in names]
        # Annotation tools often store the folder that the image was in on their own machine.
        bare = [PureWindowsPath(name).name for name in names]
        if len(set(bare)) == len(set(names)):
            found = [path or find_file(self.root, name) for path, name in zip(found, bare, strict=True)]
        if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
            others = folders_with(self.root, missing[0])
            raise FileNotFoundError(
                f"{self.path} lists {missing[0]}, which is not in {self.root} ({len(missing):,} of {len(names):,} "
                "images are missing)" + (f". Did you mean {others[0]}?" if others else "")
            )
        return [path for path in found if path]

    def _named(self, annotation: Record, image: Record) -> str:
        return f"{self.path}, annotation {annotation.get('id', 'without an id')} of {image['file_name']}"

    def __repr__(self) -> str:
        objects = sum(map(len, self._objects))
        return f"CocoDataset({str(self.path)!r}: {objects:,} objects in {len(self):,} images)"


def read_document(path: Path) -> Record:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a JSON file: {error}") from None
    if not isinstance(document, dict) or "images" not in document:
        raise ValueError(
            f"{path} is not a COCO file, which has the lists 'images', 'annotations' and 'categories'"
        )
    return document


def _key(value: Any) -> str:
    """Tools write the same id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _box(annotation: Record, size: tuple[int, int]) -> np.ndarray:
    shape = annotation.get("segmentation")
    if not annotation.get("bbox") and isinstance(shape, dict):
        return np.array([0, 0, size[1], size[0]])  # ar.Objects takes the box from the mask
    if not annotation.get("bbox") and shape and len(points := np.hstack(shape).astype(float).reshape(-1, 2)):
        return np.concatenate([points.min(0), np.ptp(points, axis=0)])
    box = np.array(annotation.get("bbox") or (), np.float64)
    if box.shape != (4,) or not np.isfinite(box).all() or box[2:].min() < 0:
        raise ValueError(f"its bbox must be x, y, width and height, not {show(annotation.get('bbox'))}")
    return box
