"""A data set of images whose objects are listed in YOLO's text files."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import flag, integer
from augreg.data.datasets import class_lists, listing, pairing, yolo_lines, yolo_yaml
from augreg.data.datasets.annotated import (
    BACKGROUND,
    OUTSIDE,
    AnnotatedImages,
    existing_folder,
    too_many_objects,
)
from augreg.data.datasets.frames import Size
from augreg.data.datasets.pairing import Pairs
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.yolo_lines import Line, LineFormat
from augreg.io.files import read_text
from augreg.io.images import FilePath
from augreg.targets import Keypoints, Objects
from augreg.targets.objects.reading import InPixels

_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


class YoloFolder(AnnotatedImages):
    """Samples of (channels-last pixels, dict of objects) from YOLO's label files.

    The dict has `boxes` and `labels`, and `polygons` or `keypoints`, in pixels, if the files have any. `targets` is
    what a pipeline needs to move them. A data.yaml in the labels' folder or the two above it names the classes, and
    declares keypoints with `kpt_shape` and `flip_idx`.

    Args:
        images: The folder of images.
        labels: The folder with a .txt file for each image. An image with none has no objects.
        background: Put a background class at 0, as torchvision's detectors need.
        classes: The classes' names. By default they come from data.yaml or classes.txt, or else are numbers.
        keypoints: How many keypoints follow each box, where no data.yaml says so.
        oriented: Take lines of four points as oriented boxes, and not as polygons. `boxes` then has their corners,
            as (n, 8) pixels.
        mode: As for `read_image`.
        cache: A folder for decoded pixels, as for `ImageFolder`.
        max_side: Images with a longer side, in pixels, are shrunk to it, and their annotations with them.

    Examples:
        >>> import pathlib, tempfile
        >>> labels = pathlib.Path(tempfile.mkdtemp())
        >>> _ = (labels / "chelsea.txt").write_text("0 0.5 0.5 0.75 1")
        >>> ar.YoloFolder("samples/photos", labels, classes=["cat"]).targets.box_format
        'yolo'
    """

    box_format = "yolo"
    keypoint_names: list[str] | None = None
    _swap: tuple[tuple[int, int], ...] | None = None

    def __init__(
        self,
        images: FilePath | Pairs,
        labels: FilePath | yolo_yaml.Config,
        background: bool = False,
        *,
        classes: Sequence[str] | None = None,
        keypoints: int | None = None,
        oriented: bool = False,
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        max_side: int | None = None,
    ) -> None:
        super().__init__(images.root if isinstance(images, Pairs) else images, mode, cache, max_side)
        self._first, problems = int(flag("background", background)), Problems()
        config: yolo_yaml.Config | None
        if isinstance(labels, yolo_yaml.Config):
            folder, config = labels.path.parent, labels
        else:
            folder = existing_folder(labels, "label files")
            config = _config_near(folder, needed=classes is None)
        if classes is None and config:
            found = class_lists.listed_in(config.path.parent, problems, config)
            if folder != config.path.parent and class_lists.files_in(folder):
                found = class_lists.listed_in(folder, problems, config)
        else:
            found = class_lists.given_or_found(classes, class_lists.near(folder), problems)
        _, self.paths, files = images if isinstance(images, Pairs) else self._paired(folder, problems)
        texts = [_read(file, problems) if file else {} for file in files]
        form = LineFormat(
            len(found.names) if found else limits.MAX_CLASSES, oriented=flag("oriented", oriented)
        )
        form = _completed(
            form, keypoints, config, [line for own in texts for line in own.values()], problems, folder
        )
        self._keypoints = form.keypoints
        if form.oriented:
            self.box_format = "xyxyxyxy"
        if config and form.keypoints:
            self._declare_keypoints(config, problems)
        self._lines = [
            _checked(str(file), own, form, problems) for file, own in zip(files, texts, strict=True)
        ]
        problems.note(
            "images with no label file, which are taken to have no objects",
            *(path for path, file in zip(self.paths, files, strict=True) if file is None),
        )
        every = [line for lines in self._lines for line in lines]
        self._has_polygons = not form.oriented and any(map(self._is_polygon, every))
        count = 1 + int(max((line[0] for line in every), default=0))
        self.classes = [BACKGROUND] * self._first + (found.names if found else list(map(str, range(count))))
        problems.report()
        self._open_own_cache(folder)

    @functools.cached_property
    def targets(self) -> Objects:
        names = tuple(self.keypoint_names or ()) or None
        points = Keypoints(names, self._swap) if self._keypoints else None
        return Objects(self.box_format, keypoints=points)

    def target(self, index: int, size: Size) -> dict[str, Any]:
        lines = list(map(np.asarray, self._lines[index]))
        polygons = [line[1:].reshape(-1, 2) if self._is_polygon(line) else None for line in lines]
        target: dict[str, Any] = {"labels": np.array([line[0] + self._first for line in lines], np.int64)}
        if self.box_format != "yolo":
            corners = [
                line[1:3] + line[3:5] * _CORNERS if points is None else points
                for line, points in zip(lines, polygons, strict=True)
            ]
            boxes = np.reshape(corners, (-1, 4, 2)) * size[::-1]
            return {"boxes": boxes.reshape(-1, 8).astype(np.float32), **target}
        upright = [
            line[1:5] if points is None else [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
            for line, points in zip(lines, polygons, strict=True)
        ]
        target = {"boxes": np.array(upright, np.float32).reshape(-1, 4), **target}
        if self._has_polygons:
            target["polygons"] = [
                [] if points is None else [(points * size[::-1]).view(InPixels)] for points in polygons
            ]
        if self._keypoints:
            keypoints = np.zeros((len(lines), self._keypoints, 3), np.float32)
            for line, own in zip(lines, keypoints, strict=True):
                points = line[5:].reshape(self._keypoints, -1)
                own[:, :2] = points[:, :2] * size[::-1]
                labeled = (points > 0).any(1) & (points >= 0).all(1)
                own[:, 2] = points[:, 2] if points.shape[1] == 3 else 2 * labeled
            target["keypoints"] = keypoints.view(InPixels)
        return target

    def _is_polygon(self, line: Sequence[float] | np.ndarray) -> bool:
        return len(line) > 6 and not self._keypoints

    def _paired(self, folder: Path, problems: Problems) -> Pairs:
        images = self._listed_images()
        files = filter(is_label_file, listing.files(folder, (".txt",)))
        if not any(found := pairing.by_name(self.root, images, folder, files, problems)):
            raise FileNotFoundError(
                f"none of the images has a label file, such as {folder / pairing.stem_under(self.root, images[0])}.txt"
            )
        return Pairs(self.root, images, found)

    def _declare_keypoints(self, config: yolo_yaml.Config, problems: Problems) -> None:
        if len(set(config.keypoint_names or ())) == len(config.keypoint_names or ()) == self._keypoints:
            self.keypoint_names = config.keypoint_names
        if (order := config.flip_order) is None:
            return
        if sorted(order) == list(range(self._keypoints)) and all(
            order[to] == at for at, to in enumerate(order)
        ):
            self._swap = tuple((at, to) for at, to in enumerate(order) if at < to)
        else:
            problems.doubt(
                f"flip_idx lists that are not pairs among {self._keypoints} keypoints", config.path
            )

    def __repr__(self) -> str:
        objects, empty = sum(map(len, self._lines)), sum(not lines for lines in self._lines)
        return f"YoloFolder({str(self.root)!r}: {objects:,} objects in {len(self):,} images, {empty:,} with none)"


def is_label_file(path: str) -> bool:
    """Not one of the other text files that exporters put among the labels."""
    name = Path(path).name.lower()
    others = ("readme", "license", "licence", "train.txt", "val.txt", "valid.txt", "test.txt", "trainval.txt")
    return not (class_lists.is_list(name) or name.startswith(others))


def _config_near(folder: Path, needed: bool) -> yolo_yaml.Config | None:
    try:
        return next(filter(None, map(yolo_yaml.found_in, class_lists.near(folder))), None)
    except ValueError:
        if needed:
            raise
        return None


def _read(file: str, problems: Problems) -> dict[int, Line]:
    """The numbers, by line."""
    try:
        texts = read_text(file).splitlines()
    except (OSError, ValueError) as error:
        problems.refuse(str(error))
        return {}
    lines = {}
    if len(texts) <= limits.MAX_OBJECTS or not too_many_objects(
        file, [text for text in texts if text.strip()], problems
    ):
        for number, text in enumerate(texts, 1):
            try:
                if line := yolo_lines.parsed(text):
                    lines[number] = line
            except ValueError as error:
                problems.refuse(f"{file}, line {number}: {error}")
    return lines


def _completed(
    form: LineFormat,
    keypoints: int | None,
    config: yolo_yaml.Config | None,
    lines: list[Line],
    problems: Problems,
    folder: Path,
) -> LineFormat:
    """By the argument, or else by data.yaml, or else by what the lines show."""
    if keypoints is not None:
        return form._replace(keypoints=integer("keypoints", keypoints, 1, limits.MAX_OBJECTS))
    if form.oriented:
        return form
    if config and config.keypoint_shape:
        return form._replace(keypoints=config.keypoint_shape[0], point_width=config.keypoint_shape[1])
    if count := yolo_lines.keypoints_shown(lines):
        problems.doubt(
            f"sets of label files that are taken to hold a box and {count} keypoints in each line, though nothing "
            f"declares that. To confirm it, give keypoints={count}, or kpt_shape: [{count}, 3] in data.yaml",
            folder,
        )
        return form._replace(keypoints=count, point_width=3)
    return form._replace(tracked=yolo_lines.are_tracked(lines))


def _checked(file: str, lines: dict[int, Line], form: LineFormat, problems: Problems) -> list[Line]:
    kept = []
    for number, given in lines.items():
        try:
            kept.append(line := form.checked(given))
        except ValueError as error:
            problems.refuse(f"{file}, line {number}: {error}")
            continue
        if yolo_lines.is_lost(line, is_box=len(line) == 5 or form.keypoints > 0):
            problems.doubt(OUTSIDE, f"{file}, line {number}")
        if len(line) < len(given):
            # After a box, nothing else could be meant. A polygon might instead have lost a coordinate.
            report = problems.note if len(given) == 6 or form.keypoints or form.oriented else problems.doubt
            report(
                "lines taken to end in a confidence or a track id, which is left out",
                f"{file}, line {number}",
            )
    return kept
