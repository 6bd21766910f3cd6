"""A guard bound to label indexes: the lookup that judges each sample."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core.jit import kernel
from augreg.guard.poses import POSES
from augreg.ops.stages import Bools

FORBIDDEN = -1
_ROUNDING = 1e-9  # a rotation of exactly max_angle is within it
_POSES = np.stack(list(POSES.values()))


class Rules:
    def __init__(self, table: Mapping[int, Mapping[str, int]], max_angle: float, relabel: bool) -> None:
        self._cosine = math.cos(math.radians(max_angle)) - _ROUNDING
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
        judged = labels.copy()
        _judge(
            judged, np.array(orientations.transpose(1, 2, 0), order="C"), self._outcomes, _POSES, self._cosine
        )
        return judged


@kernel
def _judge(labels: Any, maps: Any, outcomes: Any, poses: Any, least_cosine: float) -> None:
    """`poses.distances`, compiled, since every redraw is judged too."""
    for n in range(len(labels)):
        a, b, c, d = maps[0, 0, n], maps[0, 1, n], maps[1, 0, n], maps[1, 1, n]
        across, down = 1 / math.sqrt(a * a + c * c), 1 / math.sqrt(b * b + d * d)
        row, best = outcomes[labels[n]], least_cosine
        labels[n] = FORBIDDEN
        for index in range(4, 8) if a * d < b * c else range(4):
            pose = poses[index]
            cosine = min((a * pose[0, 0] + c * pose[1, 0]) * across, (b * pose[0, 1] + d * pose[1, 1]) * down)
            if row[index] != FORBIDDEN and cosine > best:
                labels[n], best = row[index], cosine
