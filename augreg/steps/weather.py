"""Steps that imitate shadows and weather, as albumentations draws them. They work on values in 0..1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import integer, number, show
from augreg.core.rng import Floats, Stream
from augreg.ops import filters, weather
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import Range, WholeRange, around, ends, several, span
from augreg.steps.base import Action, DrawRequest, OperationStep, Step, Traits
from augreg.steps.blur import opencv_gaussian
from augreg.steps.noise import noise_keys

Region = tuple[float, float, float, float]
_ZONES = 10


def _region(value: Any) -> tuple[float, ...]:
    edges = several("region", value, 0, 1)
    if len(edges) != 4 or edges[0] > edges[2] or edges[1] > edges[3]:
        raise ValueError(f"region must be (left, top, right, bottom), not {show(value)}")
    return edges


def _color(value: Any) -> tuple[float, ...]:
    if len(color := several("color", value, 0, 1)) != 3:
        raise ValueError(f"color must be (red, green, blue), not {show(value)}")
    return color


@dataclass(frozen=True)
class Shadow(OperationStep):
    """Darken random polygons.

    Args:
        count: The number of polygons, as the value or a range.
        darkness: The fraction of the light that each takes away, as the value or a range.
        corners: The number of corners of each.
        region: Where the corners lie: (left, top, right, bottom) as fractions of the image.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Shadow(1, 0.25)])(np.ones((32, 32), np.float32)).unique()
        tensor([0.7500, 1.0000])
    """

    count: WholeRange = (1, 2)
    darkness: Range = 0.5
    corners: int = 5
    region: Region = (0.0, 0.5, 1.0, 1.0)
    p: float = 1.0
    operation = weather.shade

    def checked(self) -> dict[str, Any]:
        return {
            "count": span("count", self.count, 1, 100, check=integer),
            "darkness": span("darkness", self.darkness, 0, 1),
            "corners": integer("corners", self.corners, 3, 100),
            "region": _region(self.region),
        }

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        counts, most = rng.integers(*ends(self.count)), ends(self.count)[1]
        rng.note("shadows: {}", counts)
        darkness = rng.block(most, *ends(self.darkness)).T * (np.arange(most) < counts[:, None])
        low, high = np.floor(np.reshape(self.region, (2, 1, 1, 1, 2)) * size[:, None, None, ::-1])
        draws = rng.block(2 * most * self.corners).T.reshape(-1, most, self.corners, 2)
        return {"gains": 1 - darkness, "corners": low + np.floor((high - low) * draws)}


@dataclass(frozen=True)
class Fog(Step):
    """Lay faint white disks over the image, more of them toward its center, and blur it by 1/30 of its shorter side.

    Args:
        density: From 0 to 1, as the value or a range. Denser fog has larger and more opaque disks.
        opacity: That of one disk, at a density of 1.
        p: The chance that a sample gets the step.

    Examples:
        >>> bool(ar.Pipeline([ar.Fog(0.5)])(np.zeros((64, 64), np.uint8)).mean() > 0.02)
        True
    """

    density: Range = (0.3, 1.0)
    opacity: float = 0.08
    p: float = 1.0
    traits = Traits(actions=(weather.fog, filters.separable_convolution))

    def checked(self) -> dict[str, Any]:
        return {
            "density": span("density", self.density, 0, 1),
            "opacity": number("opacity", self.opacity, 0, 1),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        rng, size = request.rng, request.size
        keys, density = noise_keys(rng), rng.uniform(*ends(self.density))
        rng.note("fog {:.2f}", density)
        # Each zone is a tenth smaller than the last, and has ten disks for each square of `unit` at a density of 1.
        unit, sides = np.maximum((size[:, 1] // 3 * density).astype(np.int64), 1), size[:, ::-1].T
        center, count, zones = (sides - 1) // 2, np.zeros(len(size), np.int64), []
        for _ in range(_ZONES):
            count = count + (sides.prod(0) / unit**2 * density * 10).astype(np.int64) * (sides > unit).all(0)
            zones.append([count, *(center - sides // 2), *(sides // 2 * 2 + 1)])
            sides = (sides * 0.9).astype(np.int64)
        bound = np.maximum((size.min(1) * 0.1 * density).astype(np.int64), 2)
        disks = {"opacity": self.opacity * density, "count": count, "least": bound // 2, "most": bound - 1}
        kernels = np.maximum(size.min(1) // 30, 3) | 1
        weights = opencv_gaussian(np.zeros(len(size)), kernels, kernels.max())
        return [
            Effect(weather.fog, request.on, {**keys, **disks, "zones": np.array(zones).transpose(2, 0, 1)}),
            Effect(filters.separable_convolution, request.on, {"weights": weights}),
        ]


@dataclass(frozen=True)
class Rain(OperationStep):
    """Add thin slanted streaks, and darken the image.

    Args:
        density: The number of streaks for each row of the image.
        slant: How far a streak's lower end lies to the right, in pixels. One number x is −x..x.
        length: A streak's height in pixels. With `None`, it is an eighth of the image's.
        blur: The side of a box blur on the streaks, in pixels.
        brightness: The factor on the result.
        color: The streaks' red, green and blue, in 0..1.
        p: The chance that a sample gets the step.

    Examples:
        >>> bool(ar.Pipeline([ar.Rain()])(np.zeros((64, 64, 3), np.uint8)).max() > 0)
        True
    """

    density: float = 0.33
    slant: Range = 10.0
    length: int | None = None
    blur: int = 7
    brightness: float = 0.7
    color: tuple[float, float, float] = (0.8, 0.8, 0.8)
    p: float = 1.0
    operation = weather.rain

    def checked(self) -> dict[str, Any]:
        return {
            "density": number("density", self.density, 0, 100),
            "slant": span("slant", self.slant, -1000, 1000),
            "length": None if self.length is None else integer("length", self.length, 1, limits.MAX_SIDE),
            "blur": integer("blur", self.blur, 1, 100),
            "brightness": number("brightness", self.brightness, 0, 100),
            "color": _color(self.color),
        }

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, slant = noise_keys(rng), np.floor(rng.uniform(*around(self.slant)))
        rng.note("rain, slant {:+z.0f}", slant)
        return keys | {
            "count": np.floor(size[:, 0] * self.density + 1e-6),
            "length": self.length or np.maximum(size[:, 0] // 8, 1),
            "slant": slant,
            "gain": self.brightness,
            "weights": (np.arange(self.blur | 1) < self.blur)[None] / self.blur,
            "color": np.array([self.color]),
        }


@dataclass(frozen=True)
class Snow(OperationStep):
    """Bleach the darker parts of the image, so that the ground looks snowed on.

    Args:
        threshold: The lightness below which a pixel is bleached, in 0..1, as the value or a range.
        factor: The factor on those pixels' lightness.
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.Snow(0.5, 2)])(np.array([[0.25, 0.75]], np.float32))
        tensor([[[0.5000, 0.7500]]])
    """

    threshold: Range = (0.38, 0.48)
    factor: float = 2.5
    p: float = 1.0
    operation = weather.bleach

    def checked(self) -> dict[str, Any]:
        return {
            "threshold": span("threshold", self.threshold, 0, 1),
            "factor": number("factor", self.factor, 0, 100),
        }

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        threshold = rng.uniform(*ends(self.threshold))
        rng.note("snow {:.2f}", threshold)
        return {"threshold": threshold, "factor": self.factor}


@dataclass(frozen=True)
class SunFlare(Step):
    """Add a glaring sun, and a line of faint disks through it.

    Args:
        radius: The glare's radius in pixels.
        count: The number of disks, as the value or a range.
        turns: The line's angle, clockwise in turns of 360°, as the value or a range.
        region: Where the sun lies: (left, top, right, bottom) as fractions of the image.
        color: The sun's red, green and blue, in 0..1.
        p: The chance that a sample gets the step.

    Examples:
        >>> bool(ar.Pipeline([ar.SunFlare(30)])(np.zeros((64, 64, 3), np.uint8)).max() > 0)
        True
    """

    radius: int = 400
    count: WholeRange = (6, 10)
    turns: Range = (0.0, 1.0)
    region: Region = (0.0, 0.0, 1.0, 0.5)
    color: tuple[float, float, float] = (1.0, 1.0, 1.0)
    p: float = 1.0
    traits = Traits(actions=(weather.paint_disks,) * 2)

    def checked(self) -> dict[str, Any]:
        return {
            "radius": integer("radius", self.radius, 10, 5000),
            "count": span("count", self.count, 1, 100, check=integer),
            "turns": span("turns", self.turns, 0, 1),
            "region": _region(self.region),
            "color": _color(self.color),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        rng, (height, width), (left, top, right, bottom) = request.rng, request.size.T, self.region
        x, y = np.floor(width * rng.uniform(left, right)), np.floor(height * rng.uniform(top, bottom))
        rng.note("sun at {:.0f}, {:.0f}", x, y)
        angle, most = 2 * np.pi * rng.uniform(*ends(self.turns)), ends(self.count)[1]
        used = np.arange(most)[:, None] < rng.integers(*ends(self.count))
        spacing = np.maximum(np.hypot(height, width) // 100, 1)
        along = np.floor(rng.block(most) * np.ceil(width / spacing)) * spacing - x
        radii = np.floor(1 + rng.block(most) * np.maximum(height // 100, 2)) ** 3
        opacities = rng.block(most, 0.05, 0.2) * used
        colors = [rng.block(most, max(part - 0.2 * max(self.color), 0), part) for part in self.color]
        centers = np.trunc([x + along * np.cos(angle), y + along * np.sin(angle)])
        # The glare is rings, whose opacity falls outward from five times the disks' mean.
        rings, glare = (
            self.radius // 10,
            np.minimum(5 * (opacities * radii).sum(0) / (radii * used).sum(0), 1),
        )
        fading = (np.linspace(0, 1, rings)[::-1, None] * glare) ** 3
        sun = (x, y, np.floor(np.linspace(1, self.radius, rings))[:, None], fading, *self.color)
        return [
            Effect(weather.paint_disks, request.on, {"disks": _table(*columns)})
            for columns in ((*centers, radii, opacities, *colors), sun)
        ]


def _table(*columns: Floats | float) -> Floats:
    return np.array(np.broadcast_arrays(*columns)).T
