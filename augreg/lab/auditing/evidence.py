"""The audit's statistics: proportions with intervals, and how alike two sets of features are."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from augreg import _old_pickles

_Z = 1.96  # for 95% intervals
_RIDGE = 0.3  # of the mean squared distance from the center; there are far fewer images than features
_EVENING = 0.3  # of the features' mean spread; keeps one that hardly varies from being magnified
_RESOLUTION = 1e-3  # of the features' size; less than this is rounding, even where nothing else varies


@dataclass(frozen=True)
class Proportion:
    """`hits` out of `total` images, with Wilson's 95% interval."""

    hits: int
    total: int

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else 0.0

    @property
    def low(self) -> float:
        return self._bound(-1)

    @property
    def high(self) -> float:
        return self._bound(1)

    def _bound(self, sign: int) -> float:
        spread = _Z * (self.hits * (1 - self.value) + _Z**2 / 4) ** 0.5
        return min(1.0, max(0.0, (self.hits + _Z**2 / 2 + sign * spread) / (self.total + _Z**2)))

    def __add__(self, other: "Proportion") -> "Proportion":
        return Proportion(self.hits + other.hits, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.value:.0%} ({100 * self.low:.0f}–{self.high:.0%})"


class Sample(NamedTuple):
    """What a model makes of one class's images, a row for each."""

    features: Tensor  # what its last layer classifies
    details: Tensor  # from earlier layers too, which keep what telling these classes apart did not need
    bright: Tensor  # whether the row comes from the brighter half of the images


class Gap(NamedTuple):
    """How far posed images lie from real ones in the model's features.

    `distance` is to the center of the real ones, where their own is 1. `separation` is the distance
    between the two sets, in standard deviations, along the direction that best tells them apart. A
    small but constant difference, such as an extra stroke, shows there and hardly at all in `distance`.
    """

    distance: float
    separation: float

    def averaged(self, other: "Gap") -> "Gap":
        return Gap((self.distance + other.distance) / 2, (self.separation + other.separation) / 2)


def gap(posed: Sample, real: Sample) -> Gap:
    center = real.features.mean(0)
    floor = _RESOLUTION * float(center.norm()) + 1e-12
    far, near = (float((sample.features - center).norm(dim=1).median()) + floor for sample in (posed, real))
    return Gap(far / near, _separation(posed, real))


def _separation(posed: Sample, real: Sample) -> float:
    spread = (posed.details.var(0) + real.details.var(0)).div(2).sqrt()
    scale = spread + _EVENING * spread.mean() + _RESOLUTION * real.details.abs().mean() + 1e-12
    # The direction is fitted on one half and measured on the other. Halving by brightness keeps
    # near-duplicates, such as frames of one video, on one side, where they can't vouch for each other.
    bright, dark = ([s.details[s.bright == half] / scale for s in (posed, real)] for half in (True, False))
    separations = []
    for fitted, measured in ((bright, dark), (dark, bright)):
        direction = _discriminant(*fitted)
        a, b = (rows @ direction for rows in measured)
        separations.append(float((a.mean() - b.mean()) / ((a.var() + b.var()).div(2).sqrt() + _RESOLUTION)))
    return max(0.0, sum(separations) / 2)


def _discriminant(a: Tensor, b: Tensor) -> Tensor:
    """Fisher's direction with a ridge, solved among the images, as they are fewer than the features."""
    difference = a.mean(0) - b.mean(0)
    centered = torch.cat([a - a.mean(0), b - b.mean(0)])
    gram = centered @ centered.T
    ridge = (_RIDGE * gram.diagonal().mean() + _RESOLUTION) * torch.eye(len(gram))
    direction = difference - centered.T @ torch.linalg.solve(gram + ridge, centered @ difference)
    return torch.nn.functional.normalize(direction, dim=0)


__getattr__ = _old_pickles.module_getattr(__name__)
