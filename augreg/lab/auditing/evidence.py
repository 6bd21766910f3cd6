"""The audit's statistics: shares with intervals, and how alike two sets of features are."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_Z = 1.96  # for 95% intervals
_RIDGE = 0.3  # of the mean squared distance from the center; there are far fewer images than features
_RESOLUTION = 1e-3  # of the features' size; less than this is rounding, even where nothing else varies


@dataclass(frozen=True)
class Share:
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

    def __add__(self, other: "Share") -> "Share":
        return Share(self.hits + other.hits, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.value:.0%} ({100 * self.low:.0f}–{self.high:.0%})"


class Sample(NamedTuple):
    """Features of one class's images, and which rows come from the brighter half of those images."""

    features: Tensor
    bright: Tensor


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
    # The direction is fitted on one half and measured on the other. Halving by brightness keeps
    # near-duplicates, such as frames of one video, on one side, where they can't vouch for each other.
    separations = []
    for half in (True, False):
        direction = _discriminant(
            *(sample.features[sample.bright == half] for sample in (posed, real)), floor
        )
        a, b = (sample.features[sample.bright != half] @ direction for sample in (posed, real))
        separations.append(float((a.mean() - b.mean()) / (((a.var() + b.var()) / 2).sqrt() + floor)))
    return Gap(far / near, max(0.0, float(np.mean(separations))))


def _discriminant(a: Tensor, b: Tensor, floor: float) -> Tensor:
    """Fisher's direction with a ridge, solved among the images, as they are fewer than the features."""
    difference = a.mean(0) - b.mean(0)
    centered = torch.cat([a - a.mean(0), b - b.mean(0)])
    gram = centered @ centered.T
    ridge = (_RIDGE * gram.diagonal().mean() + floor**2) * torch.eye(len(gram))
    direction = difference - centered.T @ torch.linalg.solve(gram + ridge, centered @ difference)
    return torch.nn.functional.normalize(direction, dim=0)
