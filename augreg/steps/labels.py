"""Steps that change labels and leave the pixels alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.core.checks import choice, is_number, number
from augreg.core.classes import class_indexes, class_names, one_hot
from augreg.core.rng import Ints, Stream
from augreg.steps.base import Step, Traits


@dataclass(frozen=True)
class LabelNoise(Step):
    """Give some samples another class: the same one in every epoch, like a labeling mistake.

    It tests how well a recipe tolerates wrong labels. It needs ids, which `ar.DataLoader` gives.

    Args:
        p: The fraction of the samples.

    Examples:
        >>> ar.Pipeline([ar.LabelNoise(1)], classes=2)(np.zeros((2, 8, 8, 1), np.uint8), [0, 1], ids=[0, 1], epoch=0)[1]
        tensor([1, 0])
    """

    p: float

    @property
    def traits(self) -> Traits:
        return Traits(unconditional=True, corrupts_labels=True)

    def corrupt(self, rng: Stream, labels: Ints, count: int) -> Ints:
        return np.where(rng.uniform() < self.p, (labels + rng.integers(1, count - 1)) % count, labels)


@dataclass(frozen=True)
class LabelSmoothing(Step):
    """Train toward 1 − ε in place of 1. It gives (N, K) targets, which `F.cross_entropy` takes as they are.

    Args:
        epsilon: The probability ε that the label gives up.
        spread: "others" puts ε/(K−1) on each other class, and "all" puts ε/K on every class, as torch and timm do.
        classes: Names or a count. With them, it can be called by itself, as a `target_transform=`.

    Examples:
        >>> ar.LabelSmoothing(0.2, classes=3)(0)
        tensor([0.8000, 0.1000, 0.1000])
    """

    epsilon: float
    spread: str = "others"
    classes: int | tuple[str, ...] | None = None

    def checked(self) -> dict[str, Any]:
        names = None if self.classes is None else class_names(self.classes)
        if names is not None and len(names) < 2:
            raise ValueError("classes holds one class only, and smoothing needs at least two")
        return {
            "epsilon": number("epsilon", self.epsilon, 0, 1),
            "spread": choice("spread", self.spread, ("others", "all")),
            "classes": names and (len(names) if is_number(self.classes) else names),
        }

    @property
    def count(self) -> int | None:
        return len(self.classes) if isinstance(self.classes, tuple) else self.classes

    @property
    def traits(self) -> Traits:
        return Traits(unconditional=True, smooths_labels=True, class_count=self.count)

    def smooth(self, targets: NDArray[np.float32]) -> NDArray[np.float32]:
        count = targets.shape[-1]
        other = self.epsilon / (count if self.spread == "all" else count - 1)
        return targets * np.float32(1 - other * count) + np.float32(other)

    def __call__(self, labels: Any) -> torch.Tensor:
        if self.count is None:
            raise TypeError("to call LabelSmoothing by itself, give it classes=; or put it in an ar.Pipeline")
        indexes = class_indexes(labels, self.count, "LabelSmoothing")
        targets = torch.from_numpy(self.smooth(one_hot(indexes, self.count)))
        return targets.to(labels.device) if isinstance(labels, torch.Tensor) else targets
