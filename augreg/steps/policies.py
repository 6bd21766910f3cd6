"""Published augmentation policies. Each is made of plain steps, so that the guard sees what it does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from augreg.core.checks import choice, integer, number
from augreg.steps import timm_policy, torchvision_policy
from augreg.steps.arguments import Range
from augreg.steps.base import Step, Traits
from augreg.steps.choices import Identity, OneOf
from augreg.steps.color import AutoContrast, ColorJitter, Equalize, Posterize, Solarize
from augreg.steps.geometry import Rotate, Shear, Shift
from augreg.steps.torchvision_policy import Ranges


def _each_factor(factor: Range) -> list[Step]:
    names = ("brightness", "contrast", "saturation", "sharpness")
    return [ColorJitter(**dict[str, Any]({name: factor})) for name in names]


def _one_of_14(levels: Sequence[float], ranges: Ranges) -> OneOf:
    names = (*torchvision_policy.MOVES, *torchvision_policy.FACTORS, *torchvision_policy.TONES)
    return OneOf((Identity(), *(torchvision_policy.operation(name, levels, ranges) for name in names)))


class Policy(Step):
    """Stands for some choices in a row."""

    def expand(self) -> Sequence[Step]:
        raise NotImplementedError

    @property
    def traits(self) -> Traits:
        return Traits(branches=(tuple(self.expand()),), unit_range=True)


@dataclass(frozen=True)
class TrivialAugment(Policy):
    """One of 14 operations at a random strength, with the ranges of torchvision's TrivialAugmentWide.

    Args:
        p: The chance that a sample gets it.
        bins: If given, it is torchvision's exactly: it has this many strengths, shears about the top left corner,
            and leaves corners empty after a crop.

    Examples:
        >>> pipeline = ar.Pipeline([ar.RandomResizedCrop(224), ar.TrivialAugment()])
    """

    p: float = 1.0
    bins: int | None = field(default=None, kw_only=True)

    def checked(self) -> dict[str, Any]:
        return {"bins": None if self.bins is None else integer("bins", self.bins, 2, 1000)}

    def expand(self) -> list[OneOf]:
        if self.bins:
            return [_one_of_14(np.linspace(0, 1, self.bins).tolist(), Ranges(0.99, 32, 135, 0.99, (8, 2)))]
        slant = math.degrees(math.atan(0.99))
        geometry = [Shear(slant), Shear(slant, axis="vertical"), Shift(x=32), Shift(y=32), Rotate(135)]
        factors = _each_factor(0.99)
        tones = [Posterize((2, 8)), Solarize((0, 1)), AutoContrast(), Equalize()]
        return [OneOf((ColorJitter(), *geometry, *factors, *tones))]


@dataclass(frozen=True)
class RandAugment(Policy):
    """`n` of 14 operations in a row, all at one strength, with torchvision's ranges.

    Args:
        n: The number of operations.
        magnitude: Their strength, out of 30, or out of `bins` − 1.
        p: The chance that a sample gets it.
        bins: If given, it is torchvision's exactly: it shears about the top left corner, and leaves corners empty
            after a crop.

    Examples:
        >>> pipeline = ar.Pipeline([ar.RandomResizedCrop(224), ar.RandAugment(2, 9)])
    """

    n: int = 2
    magnitude: float = 9.0
    p: float = 1.0
    bins: int | None = field(default=None, kw_only=True)

    @staticmethod
    def from_timm(config: str, p: float = 1.0) -> TimmRandAugment:
        """timm's operations, strengths and chances, from a string such as "rand-m9-mstd0.5-inc1"."""
        return TimmRandAugment(config, p)

    def checked(self) -> dict[str, Any]:
        bins = None if self.bins is None else integer("bins", self.bins, 2, 1000)
        magnitude = number("magnitude", self.magnitude, 0, (bins or 31) - 1)
        return {"n": integer("n", self.n, 1, 20), "magnitude": magnitude, "bins": bins}

    def expand(self) -> list[OneOf]:
        if self.bins:
            return [_one_of_14([self.magnitude / (self.bins - 1)], Ranges())] * self.n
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


@dataclass(frozen=True)
class AutoAugment(Policy):
    """One of 25 pairs of operations that were learned for a data set, as torchvision runs them.

    Args:
        policy: "imagenet", "cifar10" or "svhn".
        p: The chance that a sample gets it.

    Examples:
        >>> pipeline = ar.Pipeline([ar.RandomCrop(32, padding=4), ar.AutoAugment("cifar10")])
    """

    policy: str = "imagenet"
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {"policy": choice("policy", self.policy, torchvision_policy.POLICIES)}

    def expand(self) -> Sequence[Step]:
        return [torchvision_policy.LearnedLayer(self.policy, index) for index in range(2)]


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
