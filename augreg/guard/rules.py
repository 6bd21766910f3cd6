"""A guard bound to label indexes: the lookup that judges each sample."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from augreg.core.jit import inlined, kernel
from augreg.core.rng import Floats, Ints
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

    def guarded(self, labels: Ints) -> Bools:
        return self._outcomes[:, 0].take(labels, mode="clip") != FORBIDDEN

    def judge(self, labels: Ints, orientations: Floats) -> Ints:
        """The label that each guarded class has in its orientation, or FORBIDDEN."""
        first, judged = self.first_allowed(labels, np.arange(len(labels)), orientations)
        return np.where(first == FORBIDDEN, FORBIDDEN, judged)

    def first_allowed(
        self, labels: Ints, owners: Ints, orientations: Floats, tries: int = 1
    ) -> tuple[Ints, Ints]:
        """Each sample's first try that all of its classes allow, and the labels that they have in it.

        `labels` are guarded classes, and `owners` their samples, in ascending order. `orientations` has `tries` rows
        for each sample. A sample with no such try gets FORBIDDEN, and keeps its labels.
        """
        first, judged = np.zeros(len(orientations) // tries, np.int64), labels.copy()
        maps = np.ascontiguousarray(orientations.transpose(1, 2, 0))
        _judge(judged, np.ascontiguousarray(owners), maps, tries, self._outcomes, _POSES, self._cosine, first)
        return first, judged


@inlined
def _outcome(outcomes: Any, maps: Any, n: int, poses: Any, least_cosine: float) -> int:
    """A class's label in the nearest pose that it may take. The distance is that of `poses.distances`."""
    a, b, c, d = maps[0, 0, n], maps[0, 1, n], maps[1, 0, n], maps[1, 1, n]
    across, down = 1 / math.sqrt(a * a + c * c), 1 / math.sqrt(b * b + d * d)
    label, best, start = FORBIDDEN, least_cosine, 4 if a * d < b * c else 0
    for k in range(start, start + 4):
        if outcomes[k] != FORBIDDEN:
            cosine = min(
                (a * poses[k, 0, 0] + c * poses[k, 1, 0]) * across,
                (b * poses[k, 0, 1] + d * poses[k, 1, 1]) * down,
            )
            if cosine > best:
                label, best = outcomes[k], cosine
    return label


@kernel
def _judge(
    labels: Any,
    owners: Any,
    maps: Any,
    tries: int,
    outcomes: Any,
    poses: Any,
    least_cosine: float,
    first: Any,
) -> None:
    start = 0
    while start < len(labels):
        owner, stop = owners[start], start + 1
        while stop < len(labels) and owners[stop] == owner:
            stop += 1
        first[owner] = FORBIDDEN
        for attempt in range(tries):
            n, passed = owner * tries + attempt, True
            for at in range(start, stop):
                passed = passed and _outcome(outcomes[labels[at]], maps, n, poses, least_cosine) != FORBIDDEN
            if passed:
                first[owner] = attempt
                for at in range(start, stop):
                    labels[at] = _outcome(outcomes[labels[at]], maps, n, poses, least_cosine)
                break
        start = stop
