"""Steps that show a part of the image at a given size."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from augreg import _old_pickles
from augreg.core import limits
from augreg.core.checks import choice, flag, integer, number
from augreg.core.jit import kernel
from augreg.core.rng import Floats, Ints, Stream
from augreg.ops.plan import CORNER, KEYPOINT, PIXEL, Regions
from augreg.ops.stages import Bools, Sizes
from augreg.steps import arguments
from augreg.steps.arguments import Size, WholeRange, ends
from augreg.steps.base import DrawRequest, Move, Traits
from augreg.steps.resizing import Box, CropOrResize

_TRIES = 10
_MOST_AREA = 4  # a try that is larger than the image fails, and torchvision allows such ranges
_ASPECT_TOLERANCE = 1.1
_ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "even": lambda start: np.where(start < 0, np.trunc(start), np.rint(start)),
    "floor": np.floor,
    "trunc": np.trunc,
}


@dataclass(frozen=True)
class CenterCrop(CropOrResize):
    """Keep the center, padding if the image is smaller. What it cuts away never comes back.

    It is the same in evaluation.

    Args:
        size: The crop, in pixels: one side, or (height, width).
        rounding: Places a crop that would start on half a pixel: "even" as torchvision does, or "floor" and "trunc"
            as Hugging Face's Pillow and torchvision processors do.

    Examples:
        >>> ar.Pipeline([ar.CenterCrop((1, 2))])(np.array([[1, 2, 3, 4]], np.float32))
        tensor([[[2., 3.]]])
    """

    size: Size
    rounding: str = "even"
    traits = Traits(actions=(Move,), ends_warp=True, copies=True)

    def checked(self) -> dict[str, Any]:
        return super().checked() | {"rounding": choice("rounding", self.rounding, _ROUNDINGS)}

    def box(self, request: DrawRequest) -> Box:
        height, width = ends(self.size)
        spare = (request.size - (height, width)) / 2
        start = _ROUNDINGS[self.rounding](spare)
        request.rng.note("center crop {}×{}", height, width)
        return start[:, 1], start[:, 0], width, height


@dataclass(frozen=True)
class RandomCrop(CropOrResize):
    """Crop at a random place. In evaluation it is a `CenterCrop`.

    Args:
        size: The crop, in pixels: one side, or (height, width).
        padding: Pixels of the pipeline's `border` that are added first: one number, (sides, top and bottom) or
            (left, top, right, bottom).
        p: The chance that a sample gets the step. The others get a `CenterCrop`.
        pad_if_needed: Whether an image that is smaller than the crop lands at a random place inside it. Otherwise it
            is an error.
        foreground: The chance that the crop is placed to hold a random object or keypoint, or a mask's pixel that is
            not 0 or `ignore`. It needs the pipeline's `targets`.

    Examples:
        >>> mask = np.zeros((100, 100), np.uint8)
        >>> mask[70, 20] = 1
        >>> pipeline = ar.Pipeline([ar.RandomCrop(8, foreground=1)], targets=ar.Segmentation())
        >>> int(pipeline(np.zeros((100, 100, 3), np.uint8), mask)[1].sum())
        1
    """

    size: Size
    padding: int | tuple[int, ...] = 0
    p: float = 1.0
    pad_if_needed: bool = False
    foreground: float = field(default=0, kw_only=True)

    def checked(self) -> dict[str, Any]:
        return super().checked() | {
            "padding": arguments.sides("padding", self.padding),
            "pad_if_needed": flag("pad_if_needed", self.pad_if_needed),
            "foreground": number("foreground", self.foreground, 0, 1),
        }

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        pads = self.pad_if_needed or any(arguments.four_sides(self.padding))
        return Traits(
            actions=(Move,),
            needs_regions=(CORNER, KEYPOINT, PIXEL) if self.foreground else (),
            copies=True,
            stays_inside=not pads,
        )

    def box(self, request: DrawRequest) -> Box:
        height, width = ends(self.size)
        left, top, right, bottom = arguments.four_sides(self.padding)
        last_x, last_y = request.size[:, 1] + (right - width), request.size[:, 0] + (bottom - height)
        small = ((last_x < -left) | (last_y < -top)) & request.mask
        if not self.pad_if_needed and small.any():
            image = "×".join(map(str, request.size[small.argmax()]))
            raise ValueError(
                f"RandomCrop: a {height}×{width} crop is larger than a {image} image with padding {self.padding}. "
                "Set pad_if_needed=True, add padding, or put a Resize before it"
            )
        x, y = (
            request.rng.integers(np.minimum(first, last), np.maximum(first, last))
            if self.pad_if_needed
            else request.rng.integers(first, last)
            for first, last in ((-left, last_x), (-top, last_y))
        )
        if self.foreground and request.samples.regions is not None:
            places, found = self._on_foreground(request, request.samples.regions)
            x, y = (
                np.where(found, place.clip(np.minimum(first, last), np.maximum(first, last)), drawn)
                for place, drawn, first, last in ((places[0], x, -left, last_x), (places[1], y, -top, last_y))
            )
        request.rng.note("crop at {},{}", x, y)
        return x, y, width, height

    def _on_foreground(self, request: DrawRequest, regions: Regions) -> tuple[Ints, Bools]:
        """(2, N) lefts and tops of crops that hold a random target, or lie in it, and the samples that get one."""
        rng, own = request.rng, request.select(np.arange(len(request.samples.keys)))
        boxes, rows = regions.boxes(self.traits.needs_regions)
        limit = request.size[own.searchsorted(rows).clip(max=len(own) - 1), ::-1]
        seen = ((boxes[:, 2:] > 0) & (boxes[:, :2] < limit)).all(1)
        boxes, rows = np.vstack([boxes[seen].clip(0, np.tile(limit[seen], 2)), np.zeros(4)]), rows[seen]
        starts, stops = rows.searchsorted(own), rows.searchsorted(own, "right")
        picked = boxes[rng.integers(starts, np.maximum(stops - 1, starts))].T
        last = np.floor(picked[:2])
        first = np.maximum(np.ceil(picked[2:]), last + 1) - np.array(ends(self.size))[::-1, None]
        places = np.minimum(first, last) + np.floor((np.abs(last - first) + 1) * rng.block(2))
        return places.astype(np.int64), (stops > starts) & (rng.uniform() < self.foreground)

    def for_eval(self) -> CropOrResize:
        return CenterCrop(self.size)


def fitting_box(
    rng: Stream,
    size: Sizes,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    divisors: Ints | None = None,
) -> Floats:
    """(2, N) heights and widths with a random area and aspect: the first of ten tries that fits, else zeros.

    `divisors` divide each sample's area.
    """
    box, draws = np.zeros((2, len(size))), rng.block(2 * _TRIES)
    if divisors is not None:
        draws[:_TRIES] = (scale[0] + (scale[1] - scale[0]) * draws[:_TRIES]) / divisors
        scale = (0.0, 1.0)
    _first_fit(draws, size, *scale, math.log(ratio[0]) / 2, math.log(ratio[1]) / 2, box)
    return box


@kernel
def _first_fit(draws: Any, size: Any, least: float, most: float, low: float, high: float, box: Any) -> None:
    for n in range(len(size)):
        for attempt in range(_TRIES):
            side = math.sqrt((least + (most - least) * draws[attempt, n]) * (size[n, 0] * size[n, 1]))
            stretch = math.exp(low + (high - low) * draws[_TRIES + attempt, n])
            height, width = np.rint(side / stretch), np.rint(side * stretch)
            if 1 <= height <= size[n, 0] and 1 <= width <= size[n, 1]:
                box[0, n], box[1, n] = height, width
                break


@dataclass(frozen=True)
class RandomResizedCrop(CropOrResize):
    """Crop a random part of the image, and resize it.

    Args:
        size: The output's size in pixels: one side, or (height, width).
        scale: The range of the crop's share of the area.
        ratio: The range of the crop's width over its height.
        eval_fraction: Evaluation shows this fraction of the sides of the largest central window of the output's shape.
        p: The chance that a sample gets the step. The others get its evaluation form.
        heights: A range for the crop's height in pixels, in place of `scale`. The crop is cut down to the image.

    Examples:
        >>> ar.Pipeline([ar.RandomResizedCrop(16)])(np.zeros((30, 60, 3), np.uint8)).shape
        torch.Size([3, 16, 16])
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    eval_fraction: float = 0.875
    p: float = 1.0
    heights: WholeRange | None = field(default=None, kw_only=True)
    traits = Traits(actions=(Move,), stays_inside=True)

    def checked(self) -> dict[str, Any]:
        return super().checked() | {
            "heights": None
            if self.heights is None
            else arguments.span("heights", self.heights, 1, limits.MAX_SIDE, check=integer),
            "scale": arguments.pair("scale", self.scale, 1e-6, _MOST_AREA),
            "ratio": arguments.pair("ratio", self.ratio, 1e-3, 1e3),
            "eval_fraction": number("eval_fraction", self.eval_fraction, 0.01, 1),
        }

    def __post_init__(self) -> None:
        super().__post_init__()
        height, width = ends(self.size)
        (low, high), aspect = self.ratio, width / height
        if self.heights is None and not low / _ASPECT_TOLERANCE <= aspect <= high * _ASPECT_TOLERANCE:
            warnings.warn(
                f"RandomResizedCrop stretches crops with a width over height of {low:.2g}..{high:.2g} to "
                f"{height}×{width}, so training sees distorted shapes and evaluation does not. "
                f"Set ratio=({aspect * 3 / 4:.3g}, {aspect * 4 / 3:.3g})",
                stacklevel=3,
            )

    def box(self, request: DrawRequest) -> Box:
        rng, (full_height, full_width) = request.rng, request.size.T
        if self.heights is None:
            height, width = fitting_box(rng, request.size, self.scale, self.ratio)
        else:
            tall, (low, high) = rng.integers(*ends(self.heights)), self.ratio
            wide = np.floor(tall * (low * (high / low) ** rng.uniform()))
            height, width = np.minimum(tall, full_height), wide.clip(1, full_width)
        top, left = rng.integers(0, full_height - height), rng.integers(0, full_width - width)
        # As torchvision does, fall back to the largest central crop of an allowed aspect.
        if not height.all():
            failed = height == 0
            height = np.where(failed, np.rint(full_width / self.ratio[0]).clip(1, full_height), height)
            width = np.where(failed, np.rint(full_height * self.ratio[1]).clip(1, full_width), width)
            top = np.where(failed, (full_height - height) // 2, top)
            left = np.where(failed, (full_width - width) // 2, left)
        rng.note("crop {:.0f}×{:.0f} at {:.0f},{:.0f}", height, width, left, top)
        return left, top, width, height

    def for_eval(self) -> CropOrResize:
        return CenterResizedCrop(self.size, self.eval_fraction)


@dataclass(frozen=True)
class CenterResizedCrop(CropOrResize):
    """RandomResizedCrop in evaluation: `fraction` of the largest central window of the output's shape."""

    size: Size
    fraction: float
    traits = Traits(actions=(Move,), stays_inside=True)

    def checked(self) -> dict[str, Any]:
        return super().checked() | {"fraction": number("fraction", self.fraction, 0.01, 1)}

    def box(self, request: DrawRequest) -> Box:
        window = (request.size / ends(self.size)).min(1, keepdims=True) * self.fraction * ends(self.size)
        start = (request.size - window) / 2
        request.rng.note("center crop {:.0f}×{:.0f}", *window.T)
        return start[:, 1], start[:, 0], window[:, 1], window[:, 0]


__getattr__ = _old_pickles.module_getattr(__name__)
