"""What the data sets with masks or objects share."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from augreg.core import checks, limits
from augreg.data.datasets import frames, listing
from augreg.data.datasets.frames import Size
from augreg.data.datasets.image_files import PixelFiles, absolute
from augreg.data.datasets.problems import Problems
from augreg.io.images import FilePath, exif_orientation, image_size
from augreg.targets import Target

BACKGROUND = "__background__"  # torchvision's name for it
OUTSIDE = "boxes that lie outside their image or have no area, so that a pipeline drops them"
MOST_SIZES_CHECKED = 2_000  # as a data set is built; a header can take milliseconds on a network drive


class AnnotatedImages(PixelFiles, Dataset[tuple[np.ndarray, Any]]):
    """Samples of (channels-last pixels, target). `paths` has one entry per image."""

    classes: list[str] | None

    def __init__(
        self, images: FilePath, mode: str | None, cache: FilePath | None = None, max_side: int | None = None
    ) -> None:
        super().__init__(mode, cache, max_side)
        self.root = existing_folder(images, "images")

    @functools.cached_property
    def targets(self) -> Target:
        """What a pipeline needs to move the annotations."""
        raise NotImplementedError

    def target(self, index: int, size: Size) -> Any:
        """For the image at `index`, whose file has this height and width."""
        raise NotImplementedError

    def _shrunk_target(self, index: int, size: Size) -> Any:
        """For the image at `index`, which `max_side` may have shrunk to this size."""
        return self.target(index, size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, Any]:
        index = range(len(self))[index]
        pixels = self.pixels(index)
        size = pixels.shape[0], pixels.shape[1]
        return pixels, (self._shrunk_target if max(size) == self.max_side else self.target)(index, size)

    def _listed_images(self, leaving_out: Iterable[str] = ()) -> list[str]:
        left_out = set(leaving_out)
        if not (paths := [path for path in listing.image_files(self.root) if path not in left_out]):
            raise ValueError(f"{self.root} has no images{listing.about_volumes(self.root)}")
        return paths

    def _open_own_cache(self, annotations: Path) -> None:
        # Splits may share both folders, and differ only in their images.
        self._open_cache(repr((str(self.root), str(annotations), self.paths[:1])))


class PixelObjects(AnnotatedImages):
    """Objects whose coordinates are pixels, in a file that also states each image's size."""

    box_format: str
    classes: list[str]
    _frame: str | None = None

    def _set_frame(self, frame: str | None) -> None:
        self._frame = frame and checks.choice("frame", frame, ("upright", "stored", "resized"))

    def _stated(self, index: int) -> tuple[Size | None, FilePath]:
        """The size that is stated for this image, and the file that states it."""
        raise NotImplementedError

    def _as_annotated(self, index: int) -> dict[str, Any]:
        raise NotImplementedError

    def target(self, index: int, size: Size) -> dict[str, Any]:
        target, stated = self._as_annotated(index), self._stated(index)[0]
        if self._frame == "stored":
            orientation = exif_orientation(self.paths[index])
            stored = frames.turned(size, orientation)
            if orientation != 1 and stated in (None, stored):
                return frames.moved_objects(target, self.box_format, stored, size, orientation)
        if stated is None or stated == size or self._frame == "upright":
            return target
        if self._frame == "resized":
            return frames.moved_objects(target, self.box_format, stated, size)
        raise ValueError(self._mismatch(index, stated, size, target["boxes"]))

    def _shrunk_target(self, index: int, size: Size) -> dict[str, Any]:
        full = image_size(self.paths[index])
        target = self.target(index, full)
        return target if full == size else frames.moved_objects(target, self.box_format, full, size)

    def _mismatch(self, index: int, stated: Size, size: Size, boxes: np.ndarray) -> str:
        path = self.paths[index]
        start = f"{path} is {size[0]}×{size[1]}, and {self._stated(index)[1]} says {stated[0]}×{stated[1]}. "
        if stated != size[::-1]:
            return start + (
                "If it has been resized since it was annotated, give frame='resized' to scale its annotations. If "
                "only the stated size is wrong, give frame='upright'"
            )
        if frames.turned(size, exif_orientation(path)) != stated:
            return start + (
                "It has no EXIF rotation, so it has been turned since it was annotated, or the two numbers are "
                "swapped. For the latter, give frame='upright'"
            )
        reach = (boxes[:, 2:] + (self.box_format == "xywh") * boxes[:, :2]).max(0, initial=0)[::-1]
        upright, stored = (bool((reach <= np.add(limit, 1)).all()) for limit in (size, stated))
        start += "That is its size as stored, before its EXIF rotation. "
        if upright == stored:
            return start + (
                "Give frame='upright' if it was annotated as a viewer shows it, or frame='stored' if without the "
                "rotation"
            )
        if upright:
            return start + "Its boxes fit only the upright image, so give frame='upright'"
        return start + "Its boxes fit only the stored image, so give frame='stored' to turn them with it"

    def _misfits(self, problems: Problems) -> set[int]:
        """The images whose size is not the stated one. Of very many, the others are checked as they are read."""
        found: set[int] = set()
        step = -(-len(self) // MOST_SIZES_CHECKED)
        for index in range(0, len(self), step or 1):
            if (stated := self._stated(index)[0]) is None:
                continue
            try:
                if (size := image_size(self.paths[index])) != stated:
                    self.target(index, size)
            except OSError:  # reported when the image is read
                pass
            except ValueError as error:
                problems.refuse(str(error))
                found.add(index)
        return found


def existing_folder(path: FilePath, holds: str) -> Path:
    if not (folder := absolute(path)).is_dir():
        problem = NotADirectoryError if folder.exists() else FileNotFoundError
        raise problem(f"{folder} is not a folder. Give the folder that holds the {holds}")
    return folder


def too_many_objects(place: str | os.PathLike[str], objects: Sequence[object], problems: Problems) -> bool:
    if len(objects) > limits.MAX_OBJECTS:
        problems.refuse(
            f"{place} has {len(objects):,} objects, which is past the limit of {limits.MAX_OBJECTS:,}. Cut the "
            "image into tiles"
        )
    return len(objects) > limits.MAX_OBJECTS
