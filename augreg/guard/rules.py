"""A guard bound to label indexes: the lookup that judges each sample."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from augreg.guard.poses import POSES, distances
from augreg.plan import Bools

FORBIDDEN = -1
_ROUNDING = 1e-5  # degrees; a turn of exactly max_angle is within it


class Rules:
    def __init__(self, table: Mapping[int, Mapping[str, int]], max_angle: float, relabel: bool) -> None:
        self._max_angle = max_angle
        # The last row is never listed, and stands for every label past the table.
        self._outcomes = np.full((max(table, default=-1) + 2, len(POSES)), FORBIDDEN)
        for label, poses in table.items():
            for pose, result in {"identity": label, **poses}.items():
                if relabel or result == label:
                    self._outcomes[label, list(POSES).index(pose)] = result

    def guarded(self, labels: NDArray[np.int64]) -> Bools:
        return self._outcomes[:, 0].take(labels, mode="clip") != FORBIDDEN

    def judge(self, labels: NDArray[np.int64], orientations: NDArray[np.float64]) -> NDArray[np.int64]:
        """The label that each guarded sample has in the nearest pose it may take, or FORBIDDEN."""
        outcomes = self._outcomes[labels]
        degrees = np.where(outcomes == FORBIDDEN, np.inf, distances(orientations))
        best = np.arange(len(labels)), degrees.argmin(1)
        return np.where(degrees[best] <= self._max_angle + _ROUNDING, outcomes[best], FORBIDDEN)
