"""Steps that add noise or hide parts. They work in the units at their place in the pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, number
from augreg.core.rng import Stream
from augreg.ops import noise
from augreg.ops.stages import Effect, Parameter, Sizes
from augreg.steps.arguments import Range, WholeRange, around, ends, pair, span
from augreg.steps.base import Action, OperationStep, Request, Step, Traits
from augreg.steps.crops import fitting_box


def noise_keys(rng: Stream) -> dict[str, Parameter]:
    """Two keys for the per-pixel hash. With 24 bits each, they are exact as float32."""
    key_1, key_2 = np.floor(rng.block(2, 0, 2**24))
    return {"key_1": key_1, "key_2": key_2}


class Clipping(OperationStep):
    """A step for any range of values, unless `clip` has it clamp its result to 0..1."""

    clip: bool

    def checked(self) -> dict[str, Any]:
        return {"clip": flag("clip", self.clip)}

    @property
    def traits(self) -> Traits:
        return Traits(actions=(self.operation,), unit_range=self.clip)


@dataclass(frozen=True)
class GaussianNoise(Clipping):
    """Add independent noise to each pixel and channel. `std` is the value or a range; `clip` clamps to 0..1."""

    std: Range
    clip: bool = False
    p: float = 1.0
    operation = noise.gaussian_noise

    def checked(self) -> dict[str, Any]:
        return {"std": span("std", self.std, 0, 1e6)} | super().checked()

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, std = noise_keys(rng), rng.uniform(*ends(self.std))
        rng.note("noise {:.2g}", std)
        return keys | {"std": std, "clip": self.clip}


@dataclass(frozen=True)
class SpeckleNoise(Clipping):
    """Multiply each pixel and channel by 1 + Gaussian noise. `std` is the value or a range."""

    std: Range = 0.1
    clip: bool = False
    p: float = 1.0
    operation = noise.speckle_noise

    def checked(self) -> dict[str, Any]:
        return {"std": span("std", self.std, 0, 1e6)} | super().checked()

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, std = noise_keys(rng), rng.uniform(*ends(self.std))
        rng.note("speckle {:.2g}", std)
        return keys | {"std": std, "clip": self.clip}


@dataclass(frozen=True)
class PoissonNoise(Clipping):
    """Shot noise. `peak` is the mean photon count of the value 1, or a range of it; fewer photons are noisier."""

    peak: Range = 100.0
    clip: bool = False
    p: float = 1.0
    operation = noise.poisson_noise

    def checked(self) -> dict[str, Any]:
        return {"peak": span("peak", self.peak, 1e-6, 1e9)} | super().checked()

    @property
    def traits(self) -> Traits:
        return super().traits._replace(unit_range=True)  # a count has no meaning after Normalize

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, peak = noise_keys(rng), rng.uniform(*ends(self.peak))
        rng.note("poisson {:.3g}", peak)
        return keys | {"peak": peak, "clip": self.clip}


@dataclass(frozen=True)
class ChannelGain(Clipping):
    """Multiply each channel by a factor of its own. `ChannelGain(0.1)` is 0.9..1.1; a pair gives the factors."""

    gain: Range = 0.1
    clip: bool = False
    p: float = 1.0
    operation = noise.channel_gain

    def checked(self) -> dict[str, Any]:
        return {"gain": span("gain", self.gain, 0, 100, most=1)} | super().checked()

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        low, high = around(self.gain, 1)
        rng.note("gains in {:.2f}..{:.2f}", low, high)
        return noise_keys(rng) | {"low": low, "high": high, "clip": self.clip}


@dataclass(frozen=True)
class SaltAndPepper(OperationStep):
    """Set a fraction of the pixels to 0 or 1, half each. `amount` is the value or a range."""

    amount: Range = 0.02
    p: float = 1.0
    operation = noise.salt_and_pepper

    def checked(self) -> dict[str, Any]:
        return {"amount": span("amount", self.amount, 0, 1)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, amount = noise_keys(rng), rng.uniform(*ends(self.amount))
        rng.note("salt {:.0%}", amount)
        return keys | {"amount": amount}


@dataclass(frozen=True)
class Erase(Step):
    """Set a box to `value`, or with "random" to standard normal noise.

    The box takes a random fraction (`scale`) of the area, with a random aspect (`ratio`). As in timm, `count` is
    the greatest number of boxes, or a range, and each box's area is divided by the number drawn.
    """

    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float | str = 0.0
    p: float = 1.0
    count: WholeRange = 1

    def checked(self) -> dict[str, Any]:
        named = isinstance(self.value, str)
        return {
            "scale": pair("scale", self.scale, 0, 1),
            "ratio": pair("ratio", self.ratio, 1e-3, 1e3),
            "value": choice("value", self.value, ["random"])
            if named
            else number("value", self.value, -1e12, 1e12),
            "count": span("count", self.count, 1, 100, check=integer),
        }

    @property
    def _counts(self) -> tuple[int, int]:
        return self.count if isinstance(self.count, tuple) else (1, self.count)

    @property
    def traits(self) -> Traits:
        return Traits(
            actions=(noise.erase_with_noise if self.value == "random" else noise.erase,) * self._counts[1]
        )

    def act(self, request: Request) -> list[Action]:
        rng, size = request.rng, request.size
        fewest, most = self._counts
        counts = rng.integers(fewest, most) if most > 1 else None
        effects: list[Action] = []
        for index, operation in enumerate(self.traits.operations):
            # As in torchvision, this ratio is height over width.
            height, width = fitting_box(rng, size, self.scale, (1 / self.ratio[1], 1 / self.ratio[0]), counts)
            top, left = rng.integers(0, size[:, 0] - height), rng.integers(0, size[:, 1] - width)
            if index == 0 and counts is None:
                rng.note("erase {:.0f}×{:.0f}", height, width)
            elif index == 0:
                rng.note("erase {:.0f}×{:.0f} (box 1 of {})", height, width, counts)
            box: dict[str, Parameter] = {
                "left": left,
                "top": top,
                "right": left + width,
                "bottom": top + height,
            }
            content = noise_keys(rng) if isinstance(self.value, str) else {"value": self.value}
            on = request.on if counts is None else request.mask & (index < counts)
            effects.append(Effect(operation, on, box | content))
        return effects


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

    @property
    def traits(self) -> Traits:
        return Traits(actions=(noise.erase,) * self.count)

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
            parameters = dict(zip(noise.erase.parameters, (*box, self.value), strict=True))
            effects.append(Effect(noise.erase, request.on, parameters))
        return effects
