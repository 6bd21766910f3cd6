"""Published augmentation policies. Each is made of plain steps, so that the guard sees what it does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from augreg.core.checks import integer, number
from augreg.steps import timm_policy
from augreg.steps.arguments import Range
from augreg.steps.base import Step, Traits
from augreg.steps.choices import OneOf
from augreg.steps.color import AutoContrast, ColorJitter, Equalize, Posterize, Solarize
from augreg.steps.geometry import Rotate, Shear, Shift


def _each_factor(factor: Range) -> list[Step]:
    names = ("brightness", "contrast", "saturation", "sharpness")
    return [ColorJitter(**dict[str, Any]({name: factor})) for name in names]


class Policy(Step):
    """Stands for some choices in a row."""

    def expand(self) -> Sequence[Step]:
        raise NotImplementedError

    @property
    def traits(self) -> Traits:
        return Traits(branches=(tuple(self.expand()),), unit_range=True)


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

    @staticmethod
    def from_timm(config: str, p: float = 1.0) -> TimmRandAugment:
        """timm's operations, strengths and chances, from a string such as "rand-m9-mstd0.5-inc1"."""
        return TimmRandAugment(config, p)

    def checked(self) -> dict[str, Any]:
        return {"n": integer("n", self.n, 1, 20), "magnitude": number("magnitude", self.magnitude, 0, 30)}

    def expand(self) -> list[OneOf]:
        signed: list[Step] = []
        for level in (self.magnitude / 30, -self.magnitude / 30):
            slant, reach, angle, factor = (
                math.degrees(math.atan(0.3 * level)),
                150 / 331 * level,
                30 * level,
                1 + 0.9 * level,
            )
            signed += [Shear((slant, slant), axis=axis) for axis in ("horizontal", "vertical")]
            signed += [
                Shift(fraction=(reach, reach), y=0),
                Shift(fraction=(reach, reach), x=0),
                Rotate((angle, angle)),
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


@dataclass(frozen=True, repr=False)
class TimmRandAugment(Policy):
    """What `RandAugment.from_timm` returns."""

    config: str
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        timm_policy.parse(self.config)
        return {}

    def expand(self) -> Sequence[Step]:
        settings = timm_policy.parse(self.config)
        return [timm_policy.Layer(settings, index) for index in range(settings.layers)]

    def __repr__(self) -> str:
        return f"RandAugment.from_timm({self.config!r}{'' if self.p == 1 else f', p={self.p}'})"
