"""Steps that show the whole image at a new size, and the base that they share with the crops."""

from __future__ import annotations

import math
import warnings
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag, integer
from augreg.core.rng import Stream
from augreg.ops.stages import Matrices, Sizes
from augreg.steps import arguments
from augreg.steps.arguments import Size, ends
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine

Box = tuple[Any, Any, Any, Any]  # left, top, width, height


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

    Examples:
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

    Examples:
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
