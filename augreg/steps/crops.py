"""Steps that set the output's size."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, number
from augreg.core.jit import kernel
from augreg.core.rng import Floats, Ints, Stream
from augreg.guard.poses import POSES
from augreg.ops.plan import CORNER, KEYPOINT, PIXEL, Regions
from augreg.ops.stages import Bools, Matrices, Sizes
from augreg.steps import arguments
from augreg.steps.arguments import Size, WholeRange, ends
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine

Box = tuple[Any, Any, Any, Any]  # left, top, width, height
_TRIES = 10
_MOST_AREA = 4  # a try that is larger than the image fails, and torchvision allows such ranges
_ASPECT_TOLERANCE = 1.1
_ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "even": lambda start: np.where(start < 0, np.trunc(start), np.rint(start)),
    "floor": np.floor,
    "trunc": np.trunc,
}


def shown(box: Box, size: Sizes, out: Sizes) -> Matrices:
    """The maps that stretch a box of each image over a canvas of `out`."""
    left, top, width, height = box
    across, down = out[:, 1] / width, out[:, 0] / height
    x, y = (size[:, 1] - width) / 2 - left, (size[:, 0] - height) / 2 - top
    return affine(len(out), xx=across, yy=down, x=x * across, y=y * down)


class SizedStep(Step):
    """A step whose first argument is a size. Other libraries take the height and the width as two arguments."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        two = args[:2] if args else (kwargs.get("height"), kwargs.get("width"))
        if len(two) == 2 and all(isinstance(side, int | np.integer) and side > 1 for side in two):
            name, (height, width) = cls.__name__, map(int, two)  # type: ignore[arg-type]
            advice = f"For a height and a width, give one pair: {name}(({height}, {width}))"
            second = [*cls.__dataclass_fields__, ""][1]  # type: ignore[attr-defined]
            if not args or second not in ("padding", "margin"):
                raise TypeError(f"{name}: the size is one argument. {advice}")
            if width > max(height / 4, 8):
                warnings.warn(f"{name}({height}, {width}) has a {second} of {width}. {advice}", stacklevel=2)
        return super().__new__(cls)


class CropOrResize(SizedStep):
    """Stretches a box of the image over the output. A sample that `p` leaves out gets the evaluation form."""

    size: Size
    traits = Traits(actions=(Move,))

    def checked(self) -> dict[str, Any]:
        return {"size": arguments.size("size", self.size)}

    def box(self, request: DrawRequest) -> Box:
        raise NotImplementedError

    def resized(self, size: Sizes) -> Sizes:
        out = np.empty_like(size)
        out[:, 0], out[:, 1] = ends(self.size)
        return out

    def for_eval(self) -> CropOrResize:
        return self

    def _matrices(self, request: DrawRequest, out: Sizes) -> Matrices:
        return shown(self.box(request), request.size, out)

    def act(self, request: DrawRequest) -> list[Action]:
        out = self.resized(request.size)
        matrices = self._matrices(request, out)
        if request.on is not None:
            silent = request._replace(rng=Stream(request.samples.keys[:0], 0))  # its captions are not for all
            matrices = np.where(request.on[:, None, None], matrices, self.for_eval()._matrices(silent, out))
        return [Move(matrices, out)]


@dataclass(frozen=True)
class Resize(CropOrResize):
    """Resize the whole image, with antialiasing. It is the same in evaluation.

    Args:
        size: (height, width), or one number for the shorter side.
        max_size: A cap on the longer side, where the aspect ratio is kept.
        fit: Keep the aspect ratio, and take the largest size that lies "inside" `size`, or the smallest that can
            "cover" it. One number is then a square, so `Resize(512, fit="inside")` sets the longer side.
        rounding: Where the aspect ratio is kept, sides are rounded down, as in torchvision's `Resize`. "even" and
            "floor" round their product with the factor instead, as other transforms do.

    Example:
        >>> ar.Pipeline([ar.Resize(80, max_size=100)])(np.zeros((30, 60), np.uint8)).shape
        torch.Size([1, 50, 100])
    """

    size: Size
    _: KW_ONLY
    max_size: int | None = None
    fit: str | None = None
    rounding: str | None = None
    traits = Traits(actions=(Move,), fills_canvas=True)

    def checked(self) -> dict[str, Any]:
        checked = super().checked()
        if self.max_size is not None:
            checked["max_size"] = integer("max_size", self.max_size, 1, limits.MAX_SIDE)
        for name, options in (("fit", ("inside", "cover")), ("rounding", ("even", "floor"))):
            if getattr(self, name) is not None:
                checked[name] = choice(name, getattr(self, name), options)
        if isinstance(checked["size"], tuple) and not self.fit and (self.max_size or self.rounding):
            raise ValueError(
                "max_size and rounding keep the aspect ratio, so size must be one number, or fit must be set"
            )
        return checked

    def resized(self, size: Sizes) -> Sizes:
        if isinstance(self.size, tuple) and not self.fit:
            return super().resized(size)
        wanted, longest = np.array(ends(self.size)), self.max_size or math.inf
        factors = wanted / size
        axis = (factors.argmin(1) if self.fit == "inside" else factors.argmax(1))[:, None]
        before = np.take_along_axis(size, axis, 1)
        if self.rounding:
            factor = np.minimum(wanted[axis] / before, longest / size.max(1, keepdims=True))
            return (
                (np.rint if self.rounding == "even" else np.floor)(size * factor).astype(np.int64).clip(min=1)
            )
        out = size * wanted[axis] // before
        if self.max_size:
            out = out * self.max_size // out.max(1, keepdims=True).clip(min=self.max_size)
        return out.clip(min=1)

    def box(self, request: DrawRequest) -> Box:
        request.rng.note("resize to {}×{}", *self.resized(request.size).T)
        return 0, 0, request.size[:, 1], request.size[:, 0]


@dataclass(frozen=True)
class SharpResize(Resize):
    """A resize before a crop that may pad. The image's edge stays sharp, as in libraries that resize first."""

    traits = Traits(actions=(Move,), fills_canvas=True, pads_with_fill=True)


@dataclass(frozen=True)
class ResizeKeepRatio(SharpResize):
    """timm's resize to the smallest size that covers `size`, or with `inside` to the largest that fits in it."""

    inside: bool = False

    def checked(self) -> dict[str, Any]:
        return super().checked() | {"inside": flag("inside", self.inside)}

    def resized(self, size: Sizes) -> Sizes:
        shrink = (np.max if self.inside else np.min)(size / ends(self.size), axis=1, keepdims=True)
        return np.rint(size / shrink).clip(min=1).astype(np.int64)


@dataclass(frozen=True)
class Letterbox(CropOrResize):
    """Resize to fit inside `size` without changing the aspect ratio, and pad with the pipeline's fill.

    It is the same in evaluation.

    Args:
        size: The canvas, in pixels: one side, or (height, width).
        anchor: Where the image lies on it: at the "center" or the "top_left".

    Example:
        >>> ar.Pipeline([ar.Letterbox(4, anchor="top_left")])(np.ones((1, 2), np.float32))[0, :, 0]
        tensor([1., 1., 0., 0.])
    """

    size: Size
    anchor: str = field(default="center", kw_only=True)
    traits = Traits(actions=(Move,), pads_with_fill=True)

    def checked(self) -> dict[str, Any]:
        return super().checked() | {"anchor": choice("anchor", self.anchor, ("center", "top_left"))}

    def box(self, request: DrawRequest) -> Box:
        canvas = np.array(ends(self.size))
        fitted = np.rint(request.size * (canvas / request.size).min(1, keepdims=True)).clip(1, canvas)
        request.rng.note("letterbox {:.0f}×{:.0f}", *fitted.T)
        per_pixel = request.size / fitted
        margins = (canvas - fitted) // 2 * (self.anchor == "center")
        (top, left), (height, width) = (-margins * per_pixel).T, (canvas * per_pixel).T
        return left, top, width, height


@dataclass(frozen=True)
class CenterCrop(CropOrResize):
    """Keep the center, padding if the image is smaller. What it cuts away never comes back.

    It is the same in evaluation.

    Args:
        size: The crop, in pixels: one side, or (height, width).
        rounding: Places a crop that would start on half a pixel: "even" as torchvision does, or "floor" and "trunc"
            as Hugging Face's Pillow and torchvision processors do.

    Example:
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

    Example:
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

    Example:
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


@dataclass(frozen=True)
class Orient(Step):
    """Set images upright by applying `pose`. It comes first, and the guard measures from its result.

    It is the same in evaluation.

    Args:
        pose: One of the guard's poses, such as "rot90" or "hflip". torchvision's EMNIST needs "transpose".

    Example:
        >>> ar.Pipeline([ar.Orient("transpose")])(np.zeros((3, 4), np.uint8)).shape
        torch.Size([1, 4, 3])
    """

    pose: str

    @property
    def traits(self) -> Traits:
        mirrors = bool(np.linalg.det(POSES[self.pose]) < 0)
        return Traits(
            actions=(Move,),
            can_mirror=mirrors,
            fills_canvas=True,
            copies=True,
            unconditional=True,
            comes_first=True,
        )

    def checked(self) -> dict[str, Any]:
        return {"pose": choice("pose", self.pose, POSES)}

    def act(self, request: DrawRequest) -> list[Action]:
        matrix = POSES[self.pose]
        request.rng.note("orient {}", self.pose)
        size = request.size if matrix[0, 0] else request.size[:, ::-1].copy()
        return [Move(affine(len(size), *matrix.ravel()), size)]

    def for_eval(self) -> Step:
        return self
