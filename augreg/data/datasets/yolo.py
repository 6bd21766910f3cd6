"""A data set of images whose objects are listed in YOLO's text files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import flag, integer, show
from augreg.data.datasets.annotated import (
    BACKGROUND,
    AnnotatedImages,
    existing_folder,
    given_or_found_classes,
    read_text,
    stem_under,
)
from augreg.io.images import FilePath
from augreg.targets.objects.reading import FRACTION_SLACK


class YoloFolder(AnnotatedImages):
    """Samples of (channels-last pixels, dict of objects), for `targets=ar.Objects("yolo")`.

    `labels` holds a .txt file with each image's name, and an image with none has no objects. A line is a class and a
    box or a polygon, or with `keypoints=K` a class, a box and K keypoints. The dict has `boxes` and `labels`, and
    `polygons` or `keypoints` if the files have any. `classes` holds the names that are given or found in a
    classes.txt or data.yaml, or else numbers. `background=True` puts a background class at 0.
    """

    box_format = "yolo"

    def __init__(
        self,
        images: FilePath,
        labels: FilePath,
        background: bool = False,
        *,
        classes: Sequence[str] | None = None,
        keypoints: int | None = None,
        mode: str | None = "RGB",
    ) -> None:
        super().__init__(images, mode)
        folder = existing_folder(labels, "label files")
        self._first = int(flag("background", background))
        self._keypoints = 0 if keypoints is None else integer("keypoints", keypoints, 1, limits.MAX_OBJECTS)
        self.paths = self._listed_images()
        names = given_or_found_classes(classes, folder)
        listed = {stem_under(folder, str(file)): file for file in folder.rglob("*.[tT][xX][tT]")}
        files = [listed.get(stem_under(self.root, path)) for path in self.paths]
        if not any(files):
            raise FileNotFoundError(
                f"none of the images has a label file, such as {folder / stem_under(self.root, self.paths[0])}.txt"
            )
        self._lines = [self._read(file, names) if file else [] for file in files]
        every = [line for lines in self._lines for line in lines]
        self._has_polygons = any(map(self._is_polygon, every))
        names = names or list(map(str, range(1 + int(max((line[0] for line in every), default=0)))))
        self.classes = [BACKGROUND] * self._first + names

    def target(self, index: int, size: tuple[int, int]) -> dict[str, Any]:
        lines = self._lines[index]
        polygons = [line[1:].reshape(-1, 2) if self._is_polygon(line) else None for line in lines]
        boxes = [
            line[1:5] if points is None else [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
            for line, points in zip(lines, polygons, strict=True)
        ]
        target: dict[str, Any] = {
            "boxes": np.array(boxes, np.float32).reshape(-1, 4),
            "labels": np.array([line[0] + self._first for line in lines], np.int64),
        }
        if self._has_polygons:
            target["polygons"] = [[] if points is None else [points * size[::-1]] for points in polygons]
        if self._keypoints:
            target["keypoints"] = np.zeros((len(lines), self._keypoints, 3), np.float32)
            for line, own in zip(lines, target["keypoints"], strict=True):
                points = line[5:].reshape(self._keypoints, -1)
                own[:, :2] = points[:, :2] * size[::-1]
                own[:, 2] = points[:, 2] if points.shape[1] == 3 else 2 * (points > 0).any(1)
        return target

    def _is_polygon(self, line: np.ndarray) -> bool:
        return len(line) > 6 and not self._keypoints

    def _read(self, file: Path, names: list[str] | None) -> list[np.ndarray]:
        texts = [(at, text) for at, text in enumerate(read_text(file).splitlines(), 1) if text.strip()]
        if len(texts) > limits.MAX_OBJECTS:
            raise ValueError(
                f"{file} has {len(texts):,} objects, which is past the limit of {limits.MAX_OBJECTS:,}"
            )
        lines = []
        for number, text in texts:
            try:
                lines.append(self._parsed(text, names))
            except ValueError as error:
                raise ValueError(f"{file}, line {number}: {error}") from None
        return lines

    def _parsed(self, text: str, names: list[str] | None) -> np.ndarray:
        try:
            line = np.array(text.split(), np.float64)
        except ValueError:
            raise ValueError(
                f"{show(text)} must be numbers, with spaces between and a point for decimals"
            ) from None
        count = len(names) if names else limits.MAX_CLASSES
        if not (line[0].is_integer() and 0 <= line[0] < count):
            raise ValueError(f"the class must be a whole number in 0..{count - 1}, not {line[0]:g}")
        if self._keypoints and len(line) - 5 not in (2 * self._keypoints, 3 * self._keypoints):
            raise ValueError(
                f"its {len(line)} numbers are not a class, a box and {self._keypoints} keypoints"
            )
        # A sixth number is a detector's confidence.
        if not self._keypoints and (len(line) < 5 or (len(line) > 6 and len(line) % 2 == 0)):
            raise ValueError(
                f"its {len(line)} numbers are not a class and a box or a polygon. For keypoints, give keypoints=K"
            )
        fractions = line[1:] if self._is_polygon(line) else line[1:5]
        if not (np.abs(fractions - 0.5) <= 0.5 + FRACTION_SLACK).all():
            hint = ". For keypoints, give keypoints=K" * self._is_polygon(line)
            raise ValueError(f"{show(text)} must be fractions of the image's size, in 0..1{hint}")
        if not self._is_polygon(line) and line[3:5].min() < 0:
            raise ValueError("the box has a negative width or height")
        return line

    def __repr__(self) -> str:
        objects, empty = sum(map(len, self._lines)), sum(not lines for lines in self._lines)
        return f"YoloFolder({str(self.root)!r}: {objects:,} objects in {len(self):,} images, {empty:,} with none)"
