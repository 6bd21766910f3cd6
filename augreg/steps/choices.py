"""Steps that choose among other steps."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import integer, number, show
from augreg.core.rng import Ints, Stream
from augreg.steps.arguments import several
from augreg.steps.base import Step
from augreg.steps.color import AutoContrast, ColorJitter, Equalize, Normalize, Posterize, Solarize
from augreg.steps.crops import Framing, Orient
from augreg.steps.geometry import Rotate, Shear, Shift
from augreg.steps.labels import LabelNoise, LabelSmoothing


def _each_factor(factor: Any) -> list[Step]:
    return [ColorJitter(**{name: factor}) for name in ("brightness", "contrast", "saturation", "sharpness")]


def checked_steps(steps: Any) -> tuple[Step, ...]:
    if isinstance(steps, str | dict | set) or not isinstance(steps, Iterable):
        raise TypeError(f"steps must be a list such as [ar.Rotate(15)], not {show(steps)}")
    steps = tuple(steps)
    if len(steps) > limits.MAX_STEPS:
        raise ValueError(f"{len(steps):,} steps are past the limit of {limits.MAX_STEPS:,}")
    for step in steps:
        if isinstance(step, type) and issubclass(step, Step):
            raise TypeError(f"{step.__name__} is a class, not a step. Call it: {step.__name__}(…)")
        if not isinstance(step, Step):
            foreign = any(kind.__module__.startswith("albumentations") for kind in type(step).__mro__)
            fix = (
                "Wrap it in ar.Albumentations(…)"
                if foreign
                else "Use augreg's steps, or subclass ar.PixelStep"
            )
            raise TypeError(f"{show(step)} is not an augreg step. {fix}")
    return steps


@dataclass(frozen=True)
class OneOf(Step):
    """One of `steps` for each sample, with chances in proportion to `weights`."""

    steps: tuple[Step, ...]
    weights: tuple[float, ...] | None = None
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        steps = checked_steps(self.steps)
        if not steps:
            raise ValueError("steps is empty, so there is nothing to choose")
        for step in steps:
            if isinstance(step, Normalize | Orient | LabelNoise | LabelSmoothing):
                raise ValueError(f"{type(step).__name__} holds for every sample, so it belongs outside")
        weights = None if self.weights is None else several("weights", self.weights, 0, 1e12)
        if weights is not None and (len(weights) != len(steps) or not any(weights)):
            raise ValueError(
                f"weights must be {len(steps)} numbers, one per step and not all 0, not {show(weights)}"
            )
        return {"steps": steps, "weights": weights}

    def pick(self, rng: Stream) -> Ints:
        if self.weights is None:
            return rng.integers(0, len(self.steps) - 1)
        edges = np.cumsum(self.weights)
        return np.searchsorted(edges / edges[-1], rng.uniform(), side="right")

    def for_eval(self) -> Step | None:
        """Nothing, unless every choice sets the size: evaluation needs that size too."""
        twins = [step.for_eval() for step in self.steps]
        return twins[0] if all(isinstance(twin, Framing) for twin in twins) else None


class Policy(Step):
    """Stands for some OneOf steps, so that the guard sees what they do."""

    unit_range = True

    def expand(self) -> list[OneOf]:
        raise NotImplementedError

    def pick(self, rng: Stream) -> int:
        """All that it stands for is one branch."""
        return 0


@dataclass(frozen=True)
class TrivialAugment(Policy):
    """One of 14 operations at a random strength, with the ranges of torchvision's TrivialAugmentWide."""

    p: float = 1.0

    def expand(self) -> list[OneOf]:
        slant = math.degrees(math.atan(0.99))
        geometry = [Shear(slant), Shear(slant, axis="vertical"), Shift(x=32), Shift(y=32), Rotate(135)]
        factors = _each_factor(0.99)
        tones = [Posterize((2, 8)), Solarize((0, 1)), AutoContrast(), Equalize()]
        return [OneOf((ColorJitter(), *geometry, *factors, *tones))]


@dataclass(frozen=True)
class RandAugment(Policy):
    """`n` of 14 operations in a row, each at `magnitude` out of 30, with torchvision's ranges."""

    n: int = 2
    magnitude: float = 9.0
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"n": integer("n", self.n, 1, 20), "magnitude": number("magnitude", self.magnitude, 0, 30)}

    def expand(self) -> list[OneOf]:
        signed: list[Step] = []
        for level in (self.magnitude / 30, -self.magnitude / 30):
            slant, reach, turn, factor = (
                math.degrees(math.atan(0.3 * level)),
                150 / 331 * level,
                30 * level,
                1 + 0.9 * level,
            )
            signed += [Shear((slant, slant), axis=axis) for axis in ("horizontal", "vertical")]
            signed += [
                Shift(fraction=(reach, reach), y=0),
                Shift(fraction=(reach, reach), x=0),
                Rotate((turn, turn)),
            ]
            signed += _each_factor((factor, factor))
        tones = [
            Posterize(8 - round(self.magnitude / 7.5)),
            Solarize(1 - self.magnitude / 30),
            AutoContrast(),
            Equalize(),
        ]
        weights = (1.0,) * len(signed) + (2.0,) * (len(tones) + 1)
        return [OneOf((*signed, *tones, ColorJitter()), weights)] * self.n
