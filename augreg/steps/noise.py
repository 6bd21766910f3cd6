"""Steps that add noise or hide parts. They work in the units at their place in the pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, number
from augreg.core.rng import Floats, Stream
from augreg.ops import plan
from augreg.steps.arguments import Range, WholeRange, ends, pair, span
from augreg.steps.base import Action, Effect, Request, Step
from augreg.steps.crops import fitting_box


def _keys(rng: Stream) -> Floats:
    """Two keys for the per-pixel hash. 24 bits each pass through a float32 table unharmed."""
    return np.floor(rng.block(2, 0, 2**24))


@dataclass(frozen=True)
class GaussianNoise(Step):
    """Add independent noise to each pixel and channel. `std` is the value or a range; `clip` clamps to 0..1."""

    std: Range
    clip: bool = False
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"std": span("std", self.std, 0, 1e6), "clip": flag("clip", self.clip)}

    @property
    def unit_range(self) -> bool:  # type: ignore[override]
        return self.clip

    def act(self, request: Request) -> list[Action]:
        keys, std = _keys(request.rng), request.rng.uniform(*ends(self.std))
        request.rng.note("noise {:.2g}", std)
        return [Effect(plan.NOISE, request.on, (keys[0], keys[1], std, self.clip))]


@dataclass(frozen=True)
class SaltAndPepper(Step):
    """Set a share of the pixels to 0 or 1, half each. `amount` is the value or a range."""

    amount: Range = 0.02
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"amount": span("amount", self.amount, 0, 1)}

    def act(self, request: Request) -> list[Action]:
        keys, amount = _keys(request.rng), request.rng.uniform(*ends(self.amount))
        request.rng.note("salt {:.0%}", amount)
        return [Effect(plan.SALT_AND_PEPPER, request.on, (keys[0], keys[1], amount))]


@dataclass(frozen=True)
class Erase(Step):
    """Set a box to `value`. It takes a random share (`scale`) of the area, with a random aspect (`ratio`)."""

    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float = 0.0
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {
            "scale": pair("scale", self.scale, 0, 1),
            "ratio": pair("ratio", self.ratio, 1e-3, 1e3),
            "value": number("value", self.value, -1e12, 1e12),
        }

    def act(self, request: Request) -> list[Action]:
        rng, size = request.rng, request.size
        # As in torchvision, this ratio is height over width.
        height, width = fitting_box(rng, size, self.scale, (1 / self.ratio[1], 1 / self.ratio[0]))
        top, left = rng.integers(0, size[:, 0] - height), rng.integers(0, size[:, 1] - width)
        rng.note("erase {:.0f}×{:.0f}", height, width)
        return [Effect(plan.ERASE, request.on, (left, top, left + width, top + height, self.value))]


@dataclass(frozen=True)
class Mask(Step):
    """Set `count` bands of a spectrogram to `value`: columns for "time", rows for "frequency".

    One number is the greatest `width`; a pair is its range.
    """

    axis: str
    width: WholeRange
    count: int = 1
    value: float = 0.0
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {
            "axis": choice("axis", self.axis, ("time", "frequency")),
            "width": span("width", self.width, 0, limits.MAX_SIDE, check=integer),
            "count": integer("count", self.count, 0, 100),
            "value": number("value", self.value, -1e12, 1e12),
        }

    def act(self, request: Request) -> list[Action]:
        rng, (rows, columns) = request.rng, request.size.T
        length = columns if self.axis == "time" else rows
        effects: list[Action] = []
        for _ in range(self.count):
            width = np.minimum(
                rng.integers(*(self.width if isinstance(self.width, tuple) else (0, self.width))), length
            )
            start = rng.integers(0, length - width)
            rng.note(self.axis + " mask {}+{}", start, width)
            box = (
                (start, 0, start + width, rows) if self.axis == "time" else (0, start, columns, start + width)
            )
            effects.append(Effect(plan.ERASE, request.on, (*box, self.value)))
        return effects
