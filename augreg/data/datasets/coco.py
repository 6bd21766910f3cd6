"""A data set of images whose objects are listed in a COCO file."""

import collections
import contextlib
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from augreg.core.checks import flag, show, suggest
from augreg.core.classes import class_names
from augreg.data.datasets import coco_files, coco_objects
from augreg.data.datasets.annotated import BACKGROUND, MOST_SIZES_CHECKED, PixelObjects, too_many_objects
from augreg.data.datasets.coco_files import Categories, Record, id_text
from augreg.data.datasets.finding import Finder, folders_with
from augreg.data.datasets.frames import Size
from augreg.data.datasets.image_files import absolute
from augreg.data.datasets.problems import Problems
from augreg.io.images import FilePath, image_size
from augreg.targets import Keypoints, Objects


class CocoDataset(PixelObjects):
    """Samples of (channels-last pixels, dict of objects) from a COCO file.

    The dict has `boxes` as x, y, width and height, `labels`, `iscrowd`, `area` and `image_id`, and `polygons` and
    `keypoints` if the file has any. Labels are indexes into `classes`, and `category_ids` gives each one's id in the
    file. `keypoint_names` is None if the file names none. `targets` is what a pipeline needs to move all of this.

    Args:
        images: The folder that the file's names are relative to.
        annotations: The JSON file.
        background: Put a background class at 0, as torchvision's detectors need.
        classes: The categories' names in the order of their labels, so that several files number them alike.
            By default they are in the order of their ids.
        frame: What the coordinates refer to, where an image's size is not the stated one: "upright" for the image as
            a viewer shows it, "stored" for the image without its EXIF rotation, or "resized" for a copy of the
            stated size.
        mode: As for `read_image`.
        cache: A folder for decoded pixels, as for `ImageFolder`.
        max_side: Images with a longer side, in pixels, are shrunk to it, and their annotations with them.

    Examples:
        >>> import json, pathlib, tempfile
        >>> file = pathlib.Path(tempfile.mkdtemp(), "cats.json")
        >>> _ = file.write_text(json.dumps({
        ...     "images": [{"id": 1, "file_name": "chelsea.jpg"}], "categories": [{"id": 5, "name": "cat"}],
        ...     "annotations": [{"image_id": 1, "category_id": 5, "bbox": [10, 20, 30, 40]}]}))
        >>> ar.CocoDataset("samples/photos", file)[0][1]["boxes"].tolist()
        [[10.0, 20.0, 30.0, 40.0]]
    """

    box_format = "xywh"

    def __init__(
        self,
        images: FilePath,
        annotations: FilePath,
        background: bool = False,
        *,
        classes: Sequence[str] | None = None,
        frame: str | None = None,
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        max_side: int | None = None,
    ) -> None:
        super().__init__(images, mode, cache, max_side)
        self._set_frame(frame)
        self.path, problems = absolute(annotations), Problems()
        document = coco_files.read_document(self.path)
        self._images = self._records(document, "images", "id", "file_name")
        categories = self._records(document, "categories", "id", "name")
        objects = self._records(document, "annotations", "image_id", "category_id")
        if not self._images:
            raise ValueError(f"{self.path} lists no images")
        self._check_ids(categories, "categories")
        self._check_ids(self._images, "images")
        self._number_classes(categories, classes, int(flag("background", background)), problems)
        point_counts = self._name_keypoints(categories, objects)
        self.paths = self._find_files(problems)
        self._objects = self._by_image(objects, problems)
        self._keep([at for at, path in enumerate(self.paths) if path])
        names = coco_files.in_id_order(categories)
        self._objects = [self._checked(at, names, point_counts, problems) for at in range(len(self))]
        self._has_polygons = any(one.get("segmentation") for own in self._objects for one in own)
        if misfits := self._misfits(problems):
            self._keep([at for at in range(len(self)) if at not in misfits])
        problems.report()
        self._open_own_cache(self.path)

    @functools.cached_property
    def targets(self) -> Objects:
        given = tuple(self.keypoint_names or ())
        names = given if 0 < len(set(given)) == len(given) else None
        return Objects("xywh", keypoints=Keypoints(names) if self._keypoint_count else None)

    def _stated(self, index: int) -> tuple[Size | None, Path]:
        try:
            size = int(float(self._images[index]["height"])), int(float(self._images[index]["width"]))
        except (KeyError, TypeError, ValueError, OverflowError):
            return None, self.path
        return size if min(size) > 0 else None, self.path

    def _as_annotated(self, index: int) -> Record:
        image, objects = self._images[index], self._objects[index]
        boxes = np.zeros((len(objects), 4), np.float32)
        points = np.zeros((len(objects), self._keypoint_count, 3), np.float32)
        areas, crowds = np.zeros(len(objects), np.float32), np.zeros(len(objects), np.int64)
        for at, one in enumerate(objects):
            # Only a data set from an old pickle can lack a box here.
            boxes[at] = one.get("bbox") or coco_objects.box_of(one, image_size(self.paths[index]))
            areas[at], crowds[at] = one.get("area") or boxes[at, 2] * boxes[at, 3], one.get("iscrowd") or 0
            if own := one.get("keypoints"):
                points[at].flat[: len(own)] = np.array(own, np.float32)
        labels = np.array([self._labels[id_text(one["category_id"])] for one in objects], np.int64)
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
                if not isinstance(record.get(key), int | str | float):
                    raise ValueError(f"{self.path}: entry {at} of {section!r} has no {key!r}: {show(record)}")
        return records

    def _check_ids(self, records: list[Record], section: str) -> None:
        counts = collections.Counter(id_text(record["id"]) for record in records)
        if len(counts) < len(records):
            raise ValueError(
                f"{self.path}: two {section} have the id {counts.most_common(1)[0][0]}, so its annotations are "
                "ambiguous"
            )

    def _number_classes(
        self, categories: list[Record], classes: Sequence[str] | None, first: int, problems: Problems
    ) -> None:
        own = coco_files.in_id_order(categories)
        names = list(own.values() if classes is None else class_names(classes))
        names = names[1:] if first and classes is not None and names[0] == BACKGROUND else names
        self.classes = [BACKGROUND] * first + names
        places = collections.defaultdict[str, list[int]](list)
        for label, name in enumerate(names, first):
            places[name].append(label)
        self._labels: dict[str, int] = {}
        for key, name in own.items():
            if left := places.get(name):  # Roboflow may list a name twice, once as the supercategory
                self._labels[key] = left.pop(0) if len(left) > 1 else left[0]
        ids = {self._labels.get(id_text(category["id"])): category["id"] for category in categories}
        self.category_ids = [ids.get(label) for label in range(len(self.classes))]
        for other in coco_files.other_splits(self.path) if classes is None else ():
            theirs = list(seen.categories.values()) if (seen := coco_files.glance(other)) else []
            if theirs[: len(names)] != names[: len(theirs)]:
                problems.doubt(
                    f"other splits whose categories differ from those of {self.path}, so that a label means "
                    "another class there. Give all of them the same classes=, or use ar.open_dataset",
                    other,
                )

    def _name_keypoints(self, categories: list[Record], objects: list[Record]) -> dict[str, int]:
        """How many keypoints each category names."""
        named = {
            id_text(one["id"]): tuple(map(str, one["keypoints"]))
            for one in categories
            if one.get("keypoints")
        }
        lists = set(named.values())
        self.keypoint_names = list(lists.pop()) if len(lists) == 1 else None
        self._keypoint_count = max(map(len, named.values()), default=0) or max(
            (coco_objects.keypoint_count(one["keypoints"]) for one in objects if one.get("keypoints")),
            default=0,
        )
        return {key: len(names) for key, names in named.items()}

    def _find_files(self, problems: Problems) -> list[str]:
        """With an empty string for each one that is missing."""
        names, finder = [str(image["file_name"]) for image in self._images], Finder(self.root)
        found = list(map(finder.find, names))
        found = finder.by_endings(names, found) if None in found else found
        if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
            others = folders_with(self.root, missing[0])
            more = f" ({len(missing):,} of {len(names):,} images are missing)"
            more += f". Did you mean {others[0]}?" if others else ""
            for name in missing:
                problems.refuse(
                    f"{self.path} lists {name}, which is not in {self.root}{more}", missing_file=True
                )
                more = ""
        return [path or "" for path in found]

    def _by_image(self, objects: list[Record], problems: Problems) -> list[list[Record]]:
        grouped = {id_text(image["id"]): list[Record]() for image in self._images}
        as_written = {image["id"]: own for image, own in zip(self._images, grouped.values(), strict=True)}
        for one in objects:
            if (own := as_written.get(one["image_id"])) is None:
                own = grouped.get(id_text(one["image_id"]))
            if own is None:
                problems.doubt(
                    f"annotations of unlisted images in {self.path}, which are left out",
                    f"annotation {one.get('id', 'without an id')} of image {one['image_id']}",
                )
            else:
                own.append(one)
        return list(grouped.values())

    def _checked(
        self, index: int, names: Categories, point_counts: dict[str, int], problems: Problems
    ) -> list[Record]:
        """The image's objects in their standard form, without the broken ones."""
        image, objects, stated = self._images[index], self._objects[index], self._stated(index)[0]
        if too_many_objects(f"{self.path}: {image['file_name']}", objects, problems):
            return []
        stated = None if self._frame == "upright" else stated
        if objects and stated is None and len(self) <= MOST_SIZES_CHECKED:
            with contextlib.suppress(OSError):  # reported when the image is read
                stated = image_size(self.paths[index])
        (height, width), kept = stated or (math.inf, math.inf), []
        for one in objects:
            key = id_text(one["category_id"])
            named = point_counts.get(key, 0)
            if key in self._labels and coco_objects.is_plain(
                one, height, width, named or self._keypoint_count
            ):
                kept.append(one)
                continue
            place = f"{self.path}, annotation {one.get('id', 'without an id')} of {image['file_name']}"
            try:
                if key not in names:
                    raise ValueError(f"its category {one['category_id']} is not listed")
                if key not in self._labels:
                    raise ValueError(
                        f"{names[key]!r} is not among the classes.{suggest(names[key], self.classes)}"
                    )
                stated = stated or image_size(self.paths[index])
                one, doubts = coco_objects.standardized(one, stated, named, self._keypoint_count)
            except (ValueError, TypeError, KeyError, OverflowError, OSError) as error:
                problems.refuse(f"{place}: {getattr(error, 'problem', error)}")
                continue
            kept.append(one)
            for kind in doubts:
                problems.doubt(kind, place)
        return kept

    def _keep(self, indexes: list[int]) -> None:
        self._images, self._objects = (
            [self._images[at] for at in indexes],
            [self._objects[at] for at in indexes],
        )
        self.paths = [self.paths[at] for at in indexes]

    def __repr__(self) -> str:
        objects = sum(map(len, self._objects))
        return f"CocoDataset({str(self.path)!r}: {objects:,} objects in {len(self):,} images)"
