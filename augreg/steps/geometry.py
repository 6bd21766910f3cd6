"""Steps that move the whole picture."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, number
from augreg.core.rng import Stream
from augreg.guard.poses import POSES
from augreg.ops.stages import Matrices, Sizes
from augreg.steps.arguments import Range, WholeRange, around, span
from augreg.steps.base import (
    Action,
    Displacement,
    DrawRequest,
    GeometricStep,
    Move,
    Step,
    Traits,
    affine,
    moved,
)

_AXES = ("horizontal", "vertical")
_WAVES = 12


@dataclass(frozen=True)
class Shift(GeometricStep):
    """Move by whole pixels, each axis on its own. Positive is right and down.

    Args:
        pixels: The range for both axes. 2 is -2..2.
        x: A range in pixels for the horizontal axis alone.
        y: The same for the vertical axis.
        fraction: A range as a fraction of the width and the height, in place of `pixels`.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Shift(x=(1, 1))])(np.array([[1, 2, 3]], np.float32))
        tensor([[[0., 1., 2.]]])
    """

    pixels: WholeRange | None = None
    x: WholeRange | None = None
    y: WholeRange | None = None
    fraction: Range | None = None
    p: float = 1.0
    traits = Traits(actions=(Move,))

    def checked(self) -> dict[str, Any]:
        given = {name: value for name in ("pixels", "x", "y") if (value := getattr(self, name)) is not None}
        if self.fraction is None and not given:
            raise TypeError("give pixels, x, y or fraction")
        if self.fraction is not None and "pixels" in given:
            raise ValueError("give pixels or fraction, not both")
        if isinstance(self.pixels, float) and 0 < self.pixels < 1:
            raise ValueError(f"pixels must be a whole number; did you mean fraction={self.pixels}?")
        far = limits.MAX_SIDE
        checked = {name: span(name, value, -far, far, check=integer) for name, value in given.items()}
        return checked | (
            {} if self.fraction is None else {"fraction": span("fraction", self.fraction, -1, 1)}
        )

    def _reach(self, own: WholeRange | None, side: Any) -> tuple[Any, Any]:
        if own is not None or self.fraction is None:
            return around((self.pixels or 0) if own is None else own)
        low, high = around(self.fraction)
        return np.rint(low * side).astype(np.int64), np.rint(high * side).astype(np.int64)

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        x, y = rng.integers(*self._reach(self.x, size[:, 1])), rng.integers(*self._reach(self.y, size[:, 0]))
        rng.note("shift {:+d},{:+d}", x, y)
        return affine(len(rng), x=x, y=y)


@dataclass(frozen=True)
class Rotate(GeometricStep):
    """Rotate about the center.

    Args:
        degrees: The angle's range. 15 is -15..15. Positive is counter-clockwise.
        p: The chance that a sample gets the step.
        expand: Enlarge the canvas to hold the whole rotated image, as Pillow does.

    Examples:
        >>> ar.Pipeline([ar.Rotate((45, 45), expand=True)])(np.zeros((10, 10), np.uint8)).shape
        torch.Size([1, 16, 16])
    """

    degrees: Range
    p: float = 1.0
    expand: bool = field(default=False, kw_only=True)

    def checked(self) -> dict[str, Any]:
        return {"degrees": span("degrees", self.degrees, -720, 720), "expand": flag("expand", self.expand)}

    def act(self, request: DrawRequest) -> list[Action]:
        if not self.expand:
            return super().act(request)
        matrices, size = self.draw(request.rng, request.size), request.size
        extents = (np.abs(matrices[:, 1::-1, 1::-1]) @ size[..., None])[..., 0].round(6)
        # The canvas grows by whole pixels on each side, unless the turn is a quarter.
        grown = np.ceil((size + extents) / 2) - np.floor((size - extents) / 2)
        return moved(
            request, matrices, np.where(np.abs(matrices[:, :1, 0]) < 1e-12, extents, grown).astype(np.int64)
        )

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        degrees = rng.uniform(*around(self.degrees))
        rng.note("rotate {:+z.0f}°", degrees)
        radians = degrees * (math.pi / 180)
        cos, sin = np.cos(radians), np.sin(radians)
        return affine(len(rng), cos, sin, -sin, cos)


@dataclass(frozen=True)
class Rotate90(GeometricStep):
    """Rotate by 0°, 90°, 180° or 270°.

    Args:
        p: The chance that a sample gets the step.
        expand: With True the canvas turns too, so a 375×500 image may come out as 500×375. With False it keeps its
            size, and a quarter turn crops the image and adds the fill. None is False, with a warning when it does.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Rotate90(expand=True)], batching="list", seed=0)
        >>> sorted({image.shape[1:] for image in pipeline(np.zeros((8, 3, 4, 1), np.uint8))})
        [torch.Size([3, 4]), torch.Size([4, 3])]
    """

    p: float = 1.0
    expand: bool | None = field(default=None, kw_only=True)

    def checked(self) -> dict[str, Any]:
        return {"expand": None if self.expand is None else flag("expand", self.expand)}

    @property
    def traits(self) -> Traits:
        return super().traits._replace(fills_canvas=bool(self.expand), copies=bool(self.expand))

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        quarters = rng.integers(0, 3)
        rng.note("rotate {}°", quarters * 90)
        cos, sin = np.array([[1, 0, -1, 0], [0, 1, 0, -1]])[:, quarters]
        # With one odd side and one even, the rotated pixels would fall between the canvas's.
        nudge = 0 if self.expand else 0.5 * (quarters & (size[:, 0] + size[:, 1]) & 1)
        return affine(len(rng), cos, sin, -sin, cos, nudge, nudge)

    def act(self, request: DrawRequest) -> list[Action]:
        size = request.size
        if self.expand:
            matrices = self.draw(request.rng, size)
            return moved(request, matrices, np.where(matrices[:, :1, 0] == 0, size[:, ::-1], size))
        if self.expand is None and (size[:, 0] != size[:, 1]).any():
            warnings.warn(
                "Rotate90 keeps the canvas, and an image here is not square, so a quarter turn crops it and adds "
                "the fill. Set expand=True to turn the canvas too, or expand=False to keep it without this warning",
                stacklevel=1,
            )
        return super().act(request)


@dataclass(frozen=True)
class Flip(GeometricStep):
    """Mirror the image.

    Args:
        axis: "horizontal" swaps left and right, and "vertical" top and bottom. "diagonal" transposes the image, so
            its height and width swap too.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Flip("diagonal", p=1)])(np.zeros((3, 4), np.uint8)).shape
        torch.Size([1, 4, 3])
    """

    axis: str = "horizontal"
    p: float = 0.5
    traits = Traits(
        actions=(Move,), changes_orientation=True, can_mirror=True, fills_canvas=True, copies=True
    )

    def checked(self) -> dict[str, Any]:
        return {"axis": choice("axis", self.axis, (*_AXES, "diagonal"))}

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        if self.axis == "diagonal":
            rng.note("transpose")
            return affine(len(rng), 0, 1, 1, 0)
        rng.note(f"{self.axis[0]}flip")
        return affine(len(rng), xx=-1) if self.axis == "horizontal" else affine(len(rng), yy=-1)

    def act(self, request: DrawRequest) -> list[Action]:
        if self.axis != "diagonal":
            return super().act(request)
        return moved(request, self.draw(request.rng, request.size), request.size[:, ::-1].copy())


@dataclass(frozen=True)
class Scale(GeometricStep):
    """Zoom about the center. The canvas keeps its size.

    Args:
        factor: 0.1 is 0.9..1.1, and a pair gives the factors themselves.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Scale((0.5, 0.5))])(np.ones((4, 4), np.float32))[0, 1]
        tensor([0., 1., 1., 0.])
    """

    factor: Range
    p: float = 1.0
    traits = Traits(actions=(Move,))

    def checked(self) -> dict[str, Any]:
        return {"factor": span("factor", self.factor, 0.01, 100, most=0.99)}

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        factor = rng.uniform(*around(self.factor, 1))
        rng.note("scale {:.2f}", factor)
        return affine(len(rng), xx=factor, yy=factor)


@dataclass(frozen=True)
class Shear(GeometricStep):
    """Slant about the center.

    Args:
        degrees: The angle's range, within ±85.
        p: The chance that a sample gets the step.
        axis: With "horizontal", a positive angle moves the top to the right, and with "vertical" the left side down.

    Examples:
        >>> ar.Pipeline([ar.Shear((45, 45))])(np.ones((3, 3), np.float32))[0, 0]
        tensor([0., 1., 1.])
    """

    degrees: Range
    p: float = 1.0
    axis: str = "horizontal"

    def checked(self) -> dict[str, Any]:
        return {"degrees": span("degrees", self.degrees, -85, 85), "axis": choice("axis", self.axis, _AXES)}

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        degrees = rng.uniform(*around(self.degrees))
        rng.note("shear {:+z.0f}°", degrees)
        slope = -np.tan(np.radians(degrees))
        return affine(len(rng), xy=slope) if self.axis == "horizontal" else affine(len(rng), yx=slope)


@dataclass(frozen=True)
class Tilt(GeometricStep):
    """Rotate the picture in depth, about a line through its center, seen from twice its longer side away.

    This is exact only for flat things, such as documents and signs.

    Args:
        degrees: The angle's range, within ±80.
        p: The chance that a sample gets the step.
        axis: The line is "horizontal", "vertical" or in "any" direction.

    Examples:
        >>> ar.Pipeline([ar.Tilt(30)])(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """

    degrees: Range
    p: float = 1.0
    axis: str = "any"

    def checked(self) -> dict[str, Any]:
        return {
            "degrees": span("degrees", self.degrees, -80, 80),
            "axis": choice("axis", self.axis, ("any", *_AXES)),
        }

    def draw(self, rng: Stream, size: Sizes) -> Matrices:
        degrees = rng.uniform(*around(self.degrees))
        rng.note("tilt {:+z.0f}°", degrees)
        away = rng.uniform(
            *{"any": (0, 2 * math.pi), "horizontal": (-math.pi / 2,) * 2, "vertical": (0, 0)}[self.axis]
        )
        x, y = np.cos(away), np.sin(away)
        lost, depth = 1 - np.cos(np.radians(degrees)), np.sin(np.radians(degrees)) / (2 * size.max(1))
        matrices = affine(len(rng), 1 - lost * x * x, -lost * x * y, -lost * x * y, 1 - lost * y * y)
        matrices[:, 2, 0], matrices[:, 2, 1] = depth * x, depth * y
        return matrices


@dataclass(frozen=True)
class Elastic(Step):
    """Bend by a smooth random field, like uniform noise blurred by `sigma` pixels and multiplied by `alpha`.

    The field is a sum of twelve random waves with that field's spectrum, so the warp can evaluate it anywhere.
    The defaults move 28×28 digits by about 1.4 pixels.

    Args:
        alpha: The strength. A pixel's move along each axis has a deviation of about `alpha / (6 · sigma)` pixels.
        sigma: The smoothness, in pixels.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Elastic(34, 4)])(np.zeros((28, 28), np.uint8)).shape
        torch.Size([1, 28, 28])
    """

    alpha: float = 34.0
    sigma: float = 4.0
    p: float = 1.0
    traits = Traits(actions=(Displacement,))

    def checked(self) -> dict[str, Any]:
        return {"alpha": number("alpha", self.alpha, 0, 1e5), "sigma": number("sigma", self.sigma, 0.1, 1e4)}

    def act(self, request: DrawRequest) -> list[Action]:
        pixels = self.alpha / (math.sqrt(12 * math.pi) * self.sigma)  # the deviation along each axis
        request.rng.note("elastic {:.1f} px", pixels)
        length, heading, phase, push = request.rng.block(4 * _WAVES).reshape(4, _WAVES, -1)
        frequency = np.sqrt(-np.log1p(-length)) / (2 * math.pi * self.sigma)
        amplitude = 2 * pixels / math.sqrt(_WAVES) * request.mask
        # float32 sines are several times faster, and these are only directions.
        angles = (2 * math.pi * np.stack([heading, push])).astype(np.float32)
        cos, sin = np.cos(angles), np.sin(angles)
        waves = [frequency * cos[0], frequency * sin[0], phase, amplitude * cos[1], amplitude * sin[1]]
        return [Displacement(np.stack(waves).T)]


@dataclass(frozen=True)
class Orient(Step):
    """Set images upright by applying `pose`. It comes first, and the guard measures from its result.

    It is the same in evaluation.

    Args:
        pose: One of the guard's poses, such as "rot90" or "hflip". torchvision's EMNIST needs "transpose".

    Examples:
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
