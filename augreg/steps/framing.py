"""Steps that set the canvas for detection, segmentation and keypoints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg.core.checks import choice, number
from augreg.core.rng import Floats, Ints
from augreg.ops.plan import CORNER, KEYPOINT
from augreg.steps import arguments
from augreg.steps.arguments import Range, Size, around, ends, span
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine
from augreg.steps.resizing import Box, CropOrResize, Resize, SizedStep, shown


@dataclass(frozen=True)
class RandomResize(Step):
    """Resize the whole image by a random factor, as scale jitter before a crop.

    Args:
        scale: A pair gives the factors, and 0.25 is 0.75..1.25.
        p: The chance that a sample gets the step.
        size: What a factor of 1 means: one number for the shorter side, or a (height, width) to fit inside. None is
            the image's own size.
        rounding: How the sides become whole pixels: "even" or "floor".

    Examples:
        >>> ar.Pipeline([ar.RandomResize((0.5, 0.5), size=(40, 40))])(np.zeros((30, 60), np.uint8)).shape
        torch.Size([1, 10, 20])
    """

    scale: Range
    p: float = 1.0
    _: KW_ONLY
    size: Size | None = None
    rounding: str = "even"
    traits = Traits(actions=(Move,), fills_canvas=True)

    def checked(self) -> dict[str, Any]:
        return {
            "scale": span("scale", self.scale, 0.01, 100, most=0.99),
            "size": None if self.size is None else arguments.size("size", self.size),
            "rounding": choice("rounding", self.rounding, ("even", "floor")),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        factor = request.rng.uniform(*around(self.scale, 1))
        if self.size is not None:
            factor *= (np.min if isinstance(self.size, tuple) else np.max)(
                np.array(self.size) / request.size, axis=1
            )
        sides = request.size * np.where(request.mask, factor, 1)[:, None]
        sizes = (np.rint if self.rounding == "even" else np.floor)(sides).astype(np.int64).clip(min=1)
        request.rng.note("resize to {}×{}", *sizes.T)
        down, across = (sizes / request.size).T
        return [Move(affine(len(sizes), xx=across, yy=down), sizes)]


def _bounds(request: DrawRequest, kinds: Sequence[int]) -> tuple[Floats, Floats, Ints]:
    """The least and the most (x, y) of each sample's targets, which are infinite if it has none, and their number."""
    count, regions = len(request.samples.keys), request.samples.regions
    boxes, rows = (np.zeros((0, 4)), np.zeros(0, np.int64)) if regions is None else regions.boxes(kinds)
    low, high = np.full((count, 2), np.inf), np.full((count, 2), -np.inf)
    np.minimum.at(low, rows, boxes[:, :2])
    np.maximum.at(high, rows, boxes[:, 2:])
    return request.select(low), request.select(high), request.select(np.bincount(rows, minlength=count))


@dataclass(frozen=True)
class CropAround(CropOrResize):
    """Crop around the sample's labeled keypoints or boxes, and resize to `size`. It is the same in evaluation.

    A sample with none is shown whole, and one with a single point at its own scale. It needs the pipeline's `targets`.

    Args:
        size: The output's size in pixels: one side, or (height, width).
        margin: The window is this many times their extent, and then widened to the shape of `size`.

    Examples:
        >>> pipeline = ar.Pipeline([ar.CropAround(32, margin=2)], targets=ar.Keypoints())
        >>> pipeline(np.zeros((99, 99, 3), np.uint8), [[40, 40], [50, 50]])[1][:, :2].tolist()
        [[8.0, 8.0], [24.0, 24.0]]
    """

    size: Size
    margin: float = 1.25
    traits = Traits(actions=(Move,), needs_regions=(CORNER, KEYPOINT))

    def checked(self) -> dict[str, Any]:
        return super().checked() | {"margin": number("margin", self.margin, 0.01, 100)}

    def box(self, request: DrawRequest) -> Box:
        (low, high, _), shape = _bounds(request, self.traits.needs_regions), np.array(ends(self.size)[::-1])
        found = np.isfinite(low)
        low, high = np.where(found, low, 0), np.where(found, high, request.size[:, ::-1])
        extent = high - low
        zoom = (extent * np.where(found, self.margin, 1) / shape).max(1, keepdims=True)
        window = np.where(extent.max(1, keepdims=True) < 1e-6, 1, zoom) * shape
        (left, top), (width, height) = ((low + high - window) / 2).T, window.T
        request.rng.note("crop {:.0f}×{:.0f} at {:z.0f},{:z.0f}", height, width, left, top)
        return left, top, width, height


@dataclass(frozen=True)
class BoxSafeCrop(SizedStep):
    """Crop at random, but keep all of the sample's boxes.

    Each side of the crop lies anywhere between the image's side and the bounds of the boxes.

    Args:
        size: Resize the crop to this size, and in evaluation the whole image. With None the crop keeps its own.
        erosion: By what fraction the bounds of several boxes may shrink. A sample with none is cropped by up to
            this fraction of its sides.
        p: The chance that a sample is cropped.

    Examples:
        >>> pipeline = ar.Pipeline([ar.BoxSafeCrop(32)], targets=ar.Objects("xyxy", min_visibility=1))
        >>> len(pipeline(np.zeros((60, 80, 3), np.uint8), {"boxes": [[20, 20, 40, 30]], "labels": [0]})[1]["boxes"])
        1
    """

    size: Size | None = None
    erosion: float = 0.0
    p: float = 1.0
    traits = Traits(actions=(Move,), needs_regions=(CORNER,), stays_inside=True)

    def checked(self) -> dict[str, Any]:
        size = None if self.size is None else arguments.size("size", self.size)
        return {"size": size, "erosion": number("erosion", self.erosion, 0, 1)}

    def act(self, request: DrawRequest) -> list[Action]:
        rng, sides = request.rng, request.size[:, ::-1]
        low, high, counts = _bounds(request, self.traits.needs_regions)
        low, high = low.clip(0, sides), high.clip(0, sides)
        eroded = (high - low) * (self.erosion / 2) * (counts > 1)[:, None]
        low, high, (before, after) = (
            low + eroded,
            high - eroded,
            rng.block(4).reshape(2, 2, -1).swapaxes(1, 2),
        )
        start, stop = np.floor(low * before), np.floor(high + (sides - high) * after + 1e-6)
        # With nothing to keep, a window of the image's shape lands anywhere.
        height = rng.integers((sides[:, 1] * (1 - self.erosion)).astype(np.int64), sides[:, 1])
        window = (height[:, None] * sides // sides[:, 1:]).clip(min=1)
        found = (low <= high).all(1, keepdims=True) & (self.erosion < 1)
        start = np.where(found, np.minimum(start, sides - 1), np.floor((sides - window + 1) * before))
        window = np.where(found, (stop - start).clip(min=1), window).astype(np.int64)
        start, window = np.where(request.mask, start.T, 0), np.where(request.mask, window.T, sides.T)
        rng.note("crop {}×{} at {:.0f},{:.0f}", *window[::-1], *start)
        out = window[::-1].T.copy() if self.size is None else np.tile(ends(self.size), (len(sides), 1))
        return [Move(shown((start[0], start[1], window[0], window[1]), request.size, out), out)]

    def for_eval(self) -> Step | None:
        return None if self.size is None else Resize(ends(self.size))
