"""Steps that blur. They take any range of values and any number of channels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.rng import Floats, Stream
from augreg.ops import filters
from augreg.ops.stages import Parameter, Sizes
from augreg.steps.arguments import Range, around, ends, span
from augreg.steps.base import OperationStep


@dataclass(frozen=True)
class Blur(OperationStep):
    """A Gaussian blur. `sigma` is the value or a range, in pixels."""

    sigma: Range = (0.1, 2.0)
    p: float = 1.0
    operation = filters.separable_convolution

    def checked(self) -> dict[str, Any]:
        return {"sigma": span("sigma", self.sigma, 0, 100)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        sigma = rng.uniform(*ends(self.sigma))
        rng.note("blur {:.1f}", sigma)
        return {"weights": gaussian_weights(sigma, ends(self.sigma)[1])}


def gaussian_weights(sigma: Floats, largest: float) -> Floats:
    """(N, k) weights out to 3σ, padded with zeros to the width that the `largest` sigma needs."""
    sigma = sigma.astype(np.float32).astype(np.float64)[:, None]
    widest = math.ceil(3 * float(np.float32(largest)))
    distances = np.abs(np.arange(-widest, widest + 1))
    weights = np.exp(-0.5 * (distances / np.maximum(sigma, 1e-6)) ** 2) * (distances <= np.ceil(3 * sigma))
    return weights / weights.sum(1, keepdims=True)


@dataclass(frozen=True)
class MotionBlur(OperationStep):
    """Average along a centered line of `length` pixels, which is the value or a range.

    The line's angle is drawn from `degrees`, counter-clockwise from the horizontal.
    """

    length: Range = (3.0, 9.0)
    degrees: Range = 90.0
    p: float = 1.0
    operation = filters.convolution

    def checked(self) -> dict[str, Any]:
        return {
            "length": span("length", self.length, 1, 63),
            "degrees": span("degrees", self.degrees, -180, 180),
        }

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        length, degrees = rng.uniform(*ends(self.length)), rng.uniform(*around(self.degrees))
        rng.note("motion blur {:.1f} px at {:+z.0f}°", length, degrees)
        radius = math.ceil((ends(self.length)[1] - 1) / 2)
        offsets = np.arange(-radius, radius + 1)
        x, y, radians = offsets, offsets[:, None], np.radians(degrees)[:, None, None]
        cos, sin = (
            np.cos(radians).round(12),
            np.sin(radians).round(12),
        )  # so that an axis has exact zeros beside it
        along, across = np.abs(x * cos - y * sin), np.abs(x * sin + y * cos)
        weights = ((length[:, None, None] + 1) / 2 - along).clip(0, 1) * (1 - across).clip(0, 1)
        return {"weights": weights / weights.sum((1, 2), keepdims=True)}
