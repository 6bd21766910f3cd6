"""Steps that draw a whole matrix at once, with the choices that other libraries make."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag
from augreg.core.rng import Floats
from augreg.ops.stages import Matrices, Sizes
from augreg.steps.arguments import Range, around, ends, several, span
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine, moved, normals

_ROUNDINGS = {"even": np.rint, "floor": np.floor, "trunc": np.trunc}
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])  # clockwise from the top left
_DEEPEST_CROP = 0.32  # of a side, so that the corners keep their order


@dataclass(frozen=True)
class Affine(Step):
    """Scale, rotate, shear and shift in one step, in that order.

    Args:
        degrees: The range of the rotation. Positive is counter-clockwise.
        scale: 0.1 is a zoom of 0.9..1.1, and a pair gives the factors themselves.
        shift: The range of the shift, as a fraction of the width, and drawn again of the height. Positive is right
            and down. It need not be whole pixels.
        shear: The range of the horizontal slant in degrees, as in `Shear`.
        p: The chance that a sample gets the step.
        scale_y: A range for the vertical factor, which is then drawn on its own.
        shift_y: A range for the vertical shift, in place of `shift`.
        shear_y: The range of the vertical slant.
        pixels: Whether shifts are in pixels.
        rounding: Rounds the shift to whole pixels: "even", "floor" or "trunc".
        balanced: Whether zooming in and zooming out are equally likely, whatever the range.
        shear_first: Slant horizontally, then vertically, and then rotate, as torchvision does.
        center: The point (x, y) that stays in place, in pixels from the top left corner. None is the image's center.
        canvas: "keep" keeps its size. "expand" enlarges it to hold the whole result, and "fit" squeezes the whole
            result into it. "crop" cuts it down to the largest rectangle that the rotation leaves full.

    Examples:
        >>> step = ar.Affine(degrees=15, scale=0.1, shift=0.0625)
        >>> ar.Pipeline([step])(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """

    degrees: Range = 0.0
    scale: Range = 0.0
    shift: Range = 0.0
    shear: Range = 0.0
    p: float = 1.0
    _: KW_ONLY
    scale_y: Range | None = None
    shift_y: Range | None = None
    shear_y: Range = 0.0
    pixels: bool = False
    rounding: str | None = None
    balanced: bool = False
    shear_first: bool = False
    center: tuple[float, float] | None = None
    canvas: str = "keep"
    traits = Traits(actions=(Move,), changes_orientation=True)

    def checked(self) -> dict[str, Any]:
        checked: dict[str, Any] = {
            name: flag(name, getattr(self, name)) for name in ("pixels", "balanced", "shear_first")
        }
        far = limits.MAX_SIDE if self.pixels else 2
        bounds: dict[str, Any] = {
            "degrees": (-720, 720),
            "scale": (0.01, 100, 0.99),
            "shift": (-far, far),
            "shear": (-85, 85),
        }
        for name in ("degrees", "scale", "shift", "shear", "scale_y", "shift_y", "shear_y"):
            if (value := getattr(self, name)) is not None or name not in ("scale_y", "shift_y"):
                checked[name] = span(name, value, *bounds[name.removesuffix("_y")])
        if self.rounding is not None:
            checked["rounding"] = choice("rounding", self.rounding, _ROUNDINGS)
        if self.center is not None:
            checked["center"] = several("center", self.center, -limits.MAX_SIDE, limits.MAX_SIDE)
            if len(checked["center"]) != 2:
                raise ValueError(f"center must be (x, y), not {len(checked['center'])} numbers")
        return checked | {"canvas": choice("canvas", self.canvas, ("keep", "expand", "fit", "crop"))}

    def _factor(self, scale: Range, unit: Floats) -> Floats:
        low, high = around(scale, 1)
        if self.balanced and low < 1 < high:
            return np.interp(unit, (0, 0.5, 1), (low, 1, high))
        return low + (high - low) * unit

    def act(self, request: DrawRequest) -> list[Action]:
        rng, size, units = request.rng, request.size, request.rng.block(7)
        ranges = (
            self.degrees,
            self.shear,
            self.shear_y,
            self.shift,
            self.shift if self.shift_y is None else self.shift_y,
        )
        low, high = np.array([around(one) for one in ranges]).T[..., None]
        drawn = low + (high - low) * units[:5]
        across = self._factor(self.scale, units[5])
        down = across if self.scale_y is None else self._factor(self.scale_y, units[6])
        shift = drawn[3:] if self.pixels else drawn[3:] * size.T[::-1]
        shift = shift if self.rounding is None else _ROUNDINGS[self.rounding](shift)
        rng.note("affine {:+z.0f}° ×{:.2f} {:+z.0f},{:+z.0f}", drawn[0], across, *shift)

        radians = np.radians(drawn[:3])
        cos, sin, (sx, sy) = np.cos(radians[0]), np.sin(radians[0]), -np.tan(radians[1:])
        if self.shear_first:
            a, b, c, d = (
                cos + sin * sy,
                cos * sx + sin * (1 + sx * sy),
                cos * sy - sin,
                cos * (1 + sx * sy) - sin * sx,
            )
        else:
            a, b, c, d = cos - sx * sin, sin + sx * cos, sy * cos - sin, sy * sin + cos
        matrices = affine(len(size), a * across, b * down, c * across, d * down, *shift)
        if self.center is not None:
            pivot = self.center - size[:, ::-1] / 2
            matrices[:, :2, 2] += pivot - (matrices[:, :2, :2] @ pivot[..., None])[..., 0]
        if self.canvas == "crop":
            size = _cropped(matrices, size, np.abs(cos), np.abs(sin))
        elif self.canvas != "keep":
            size = (_expanded if self.canvas == "expand" else _fitted)(matrices, size)
        return moved(request, matrices, size)


def _extents(matrices: Matrices, sides: Sizes) -> Floats:
    """The widths and heights of the moved images' bounds, from theirs."""
    return np.asarray(np.abs(matrices[:, :2, :2]) @ sides[..., None], float)[..., 0]


def _expanded(matrices: Matrices, size: Sizes) -> Sizes:
    """Each of these changes the matrices in place, and returns the canvas. Its bounds are albumentations'."""
    sides = size[:, ::-1]
    center, extents = matrices[:, :2, 2] + (sides - 1) / 2, _extents(matrices, sides)
    middle = center + matrices[:, :2, :2].sum(2) / 2
    low, high = np.floor((middle - extents / 2).round(6)), np.ceil((middle + extents / 2).round(6))
    unmoved = np.isclose(matrices, np.eye(3)).reshape(-1, 9).all(1, keepdims=True)
    matrices[:, :2, 2] = np.where(unmoved, 0, center - (low + high) / 2)
    return np.where(unmoved, sides, high - low + 1).astype(np.int64)[:, ::-1]


def _fitted(matrices: Matrices, size: Sizes) -> Sizes:
    sides = size[:, ::-1]
    matrices[:, :2, :2] *= (sides / np.floor(_extents(matrices, sides) + 1e-9).clip(min=1))[..., None]
    return size


def _cropped(matrices: Matrices, size: Sizes, cos: Floats, sin: Floats) -> Sizes:
    (height, width), short, long = size.T, size.min(1), size.max(1)
    # In a narrow image the rectangle touches only the two long sides, and otherwise all four.
    narrow = (short <= 2 * sin * cos * long) | (np.abs(sin - cos) < 1e-10)
    with np.errstate(divide="ignore", invalid="ignore"):
        touching_two = short / 2 / np.where(width >= height, [cos, sin], [sin, cos])
        touching_four = np.array([height * cos - width * sin, width * cos - height * sin]) / (cos**2 - sin**2)
    inner = np.where(narrow, touching_two, touching_four).T
    start = np.trunc((size - inner) / 2).clip(min=0)
    stop = np.maximum(np.minimum(np.trunc((size + inner) / 2), size), start + 1)
    matrices[:, :2, 2] += ((size - start - stop) / 2)[:, ::-1]
    return (stop - start).astype(np.int64)


@dataclass(frozen=True)
class Perspective(Step):
    """Change the perspective by moving each corner inward by a random amount.

    Args:
        scale: How far. This is the value, or a range that each sample draws it from.
        p: The chance that a sample gets the step.
        mode: With "shrink", as in torchvision, the image's corners move inward, by up to `scale` of half a side. With
            "crop", as in albumentations, the view zooms in on points that lie inside the corners, by a deviation of
            `scale` of a side. "whole" has the perspective of "crop", and shows all of the image.
        keep_size: With False, "crop" and "whole" give a canvas of the moved shape's size.

    Examples:
        >>> ar.Pipeline([ar.Perspective((0.05, 0.1), mode="crop")])(np.ones((32, 32), np.float32)).min().item() > 0.99
        True
    """

    scale: Range = 0.5
    p: float = 1.0
    _: KW_ONLY
    mode: str = "shrink"
    keep_size: bool = True
    traits = Traits(actions=(Move,), changes_orientation=True)

    def checked(self) -> dict[str, Any]:
        return {
            "scale": span("scale", self.scale, 0, 1),
            "mode": choice("mode", self.mode, ("shrink", "crop", "whole")),
            "keep_size": flag("keep_size", self.keep_size),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        rng, size, sides = request.rng, request.size, request.size[:, None, ::-1]
        scale = rng.uniform(*ends(self.scale))[:, None, None]
        rng.note("perspective {:.2f}", scale[:, 0, 0])
        if self.mode == "shrink":
            inward = np.floor(rng.block(8).T.reshape(-1, 4, 2) * (np.floor(scale * (sides // 2)) + 1))
            last = (sides - 1).clip(min=1)
            matrices, origin = _onto(_CORNERS * last + inward * (1 - 2 * _CORNERS), last), 0.0
        else:
            inward = np.abs(scale * normals(rng, 8).T.reshape(-1, 4, 2)) % _DEEPEST_CROP
            matrices, size = self._zoomed(np.abs(_CORNERS - inward) * sides, size)
            origin = 0.5  # albumentations counts from the first pixel's center
        (x, y), (out_x, out_y) = (each.T[::-1] / 2 - origin for each in (request.size, size))
        matrices = affine(len(size), x=-out_x, y=-out_y) @ matrices @ affine(len(size), x=x, y=y)
        return moved(request, matrices / np.abs(matrices[:, 2:, 2:]).clip(min=1e-6), size)

    def _zoomed(self, corners: Floats, size: Sizes) -> tuple[Matrices, Sizes]:
        sides = size[:, None, ::-1]
        matrices = np.linalg.inv(_onto(corners, sides)).astype(np.float64)
        edges = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2)
        canvas = np.maximum(edges[:, 1::-1], edges[:, :1:-1]).clip(min=2)
        if self.mode == "whole":
            shown = np.concatenate([_CORNERS * sides, np.ones((len(size), 4, 1))], 2) @ matrices.transpose(
                0, 2, 1
            )
            shown = shown[..., :2] / shown[..., 2:].clip(min=0.05)  # a corner may lie near the horizon
            shown = (shown - shown.min(1, keepdims=True)).round()
            matrices, canvas = _onto(shown, sides), shown.max(1).clip(min=1)
        if not self.keep_size:
            return matrices, canvas[:, ::-1].astype(np.int64)
        matrices[:, :2] *= (sides[:, 0] / np.floor(canvas))[..., None]
        return matrices, size


def _onto(corners: Floats, sides: Sizes) -> Matrices:
    """The maps of rectangles from the origin onto (N, 4, 2) corners. Where those lie on a line, the identity."""
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = corners.transpose(1, 2, 0)
    bend_x, bend_y = x0 - x1 + x2 - x3, y0 - y1 + y2 - y3
    area = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2)
    area = np.where(area == 0, np.inf, area)
    g, h = (bend_x * (y3 - y2) - (x3 - x2) * bend_y) / area, ((x1 - x2) * bend_y - bend_x * (y1 - y2)) / area
    matrices = affine(len(g), x1 - x0 + g * x1, x3 - x0 + h * x3, y1 - y0 + g * y1, y3 - y0 + h * y3, x0, y0)
    matrices[:, 2, 0], matrices[:, 2, 1] = g, h
    matrices[:, :, :2] /= sides
    matrices[np.abs(np.linalg.det(matrices)) < 1e-9] = np.eye(3)
    return matrices
