"""The holes of a plan that the targets must know of, because they fill masks or hide objects."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from augreg.core.rng import Floats, Ints
from augreg.ops.noise import fill_boxes
from augreg.ops.stages import Bools, Effect, Sizes, Stage, Warp


class HoleSet(NamedTuple):
    """One step's holes, on the canvas that it got."""

    boxes: Ints  # (N, K, 4): left, top, right, bottom. They are empty for a sample that skipped the step
    sizes: Sizes
    first_warp: int  # of those that come later
    mask_value: float | None
    hides_objects: bool

    def take(self, rows: slice | Ints) -> HoleSet:
        return self._replace(boxes=self.boxes[rows], sizes=self.sizes[rows])

    @property
    def on(self) -> Bools:
        return np.asarray(self.boxes.any((1, 2)))

    def slices(self, row: int) -> Iterator[tuple[slice, slice]]:
        for left, top, right, bottom in self.boxes[row].tolist():
            if left < right and top < bottom:
                yield slice(top, bottom), slice(left, right)

    def mask(self, row: int) -> Bools:
        covered = np.zeros(self.sizes[row], bool)
        for box in self.slices(row):
            covered[box] = True
        return covered

    def cover(self, points: Floats, rows: Ints) -> Bools:
        """Whether each of the (P, 2) points lies in a hole of its sample."""
        boxes, points = self.boxes[rows], points[:, None]
        return np.asarray(np.any(np.all((points >= boxes[..., :2]) & (points < boxes[..., 2:]), 2), 1))


def holes_in(stages: Sequence[Stage]) -> Iterator[HoleSet]:
    warps: list[Warp] = []
    for stage in stages:
        if isinstance(stage, Warp):
            warps.append(stage)
        elif isinstance(stage, Effect) and stage.operation is fill_boxes:
            sizes = warps[-1].sizes
            on = np.ones(len(sizes), bool) if stage.on is None else stage.on
            if not on.any():
                continue
            # Inside a choice, a parameter has a row for every sample, and only those that are on hold the step's.
            value, hides = (
                float(given[on.argmax()] if isinstance(given, np.ndarray) else given)
                for given in (stage.parameters["mask_value"], stage.parameters["hides_objects"])
            )
            if hides or not math.isnan(value):
                boxes = (stage.parameters["boxes"] * on[:, None, None]).astype(np.int64)
                yield HoleSet(boxes, sizes, len(warps), None if math.isnan(value) else value, bool(hides))
