"""What goes into planning, and the plan that comes out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from augreg.core.rng import Floats, Ints, Keys
from augreg.ops.joins import PIECES, Collage, picked
from augreg.ops.stages import Matrices, Sizes, Stage, Warp, passes


class Classes(NamedTuple):
    """The classes that samples show. With no `rows`, each sample has exactly one."""

    indexes: Ints
    rows: Ints | None = None  # the sample of each index, in ascending order

    def take(self, rows: slice) -> Classes:
        if self.rows is None:
            return Classes(self.indexes[rows])
        own = slice(*self.rows.searchsorted([rows.start, rows.stop]))
        return Classes(self.indexes[own], self.rows[own] - rows.start)

    def in_pictures(self, collage: Collage) -> Classes:
        """The classes of all the samples that each mosaic shows."""
        pieces = np.flatnonzero(collage.shown)
        rows = np.arange(len(self.indexes)) if self.rows is None else self.rows
        items, places = picked(rows, collage.sources.ravel()[pieces])
        return Classes(self.indexes[items], pieces[places] // PIECES)


# What a point of a region is. A box has its four corners in a row, and a PIXEL is the center of one of a mask's.
CORNER, KEYPOINT, PIXEL = range(3)


class Regions(NamedTuple):
    """Where the samples' targets lie, for steps such as CropAround. Pixel i covers [i, i + 1]."""

    points: Floats  # (P, 2): x, y
    rows: Ints  # the sample of each
    kinds: Ints

    @classmethod
    def of(cls, points: Floats, rows: Ints, kind: int) -> Regions:
        return cls(points, rows, np.full(len(rows), kind))

    def boxes(self, kinds: Sequence[int]) -> tuple[Floats, Ints]:
        """The extent of each box or point of these kinds, as (M, 4) x1, y1, x2, y2, and its sample, ascending."""
        wanted = np.isin(self.kinds, kinds)
        corners, single = wanted & (self.kinds == CORNER), wanted & (self.kinds != CORNER)
        quads = self.points[corners].reshape(-1, 4, 2)
        boxes = np.concatenate([np.hstack([quads.min(1), quads.max(1)]), np.tile(self.points[single], 2)])
        rows = np.concatenate([self.rows[corners][::4], self.rows[single]])
        seen = np.flatnonzero(np.isfinite(boxes).all(1))  # the others are behind the camera
        order = seen[rows[seen].argsort(kind="stable")]
        return boxes[order], rows[order]


class Samples(NamedTuple):
    """All that planning may know of one or more batches. It never sees a pixel."""

    keys: Keys
    sizes: Sizes
    classes: Classes | None = None
    ids: Ints | None = None  # None unless a sample has the same id in every epoch
    epochs: Ints | None = None
    batch_sizes: Sequence[int] | None = None  # None for one batch. Samples mix only within their batch
    regions: Regions | None = None

    def batch_numbers(self) -> Ints:
        counts = self.batch_sizes or [len(self.keys)]
        return np.arange(len(counts)).repeat(counts)


class GuardOutcome(IntEnum):
    FREE = 0
    REDRAWN = 1
    BLOCKED = 2  # every redraw was forbidden too, so the orientation steps were left out
    RELABELED = 3


class History(Protocol):
    """What the steps drew, kept for those who ask."""

    def caption(self, row: int) -> list[str]: ...
    def orientations(self) -> Floats: ...


@dataclass(eq=False)
class PlanData:
    """The draws for one or more batches, which all slices of a plan share."""

    stages: tuple[Stage, ...]
    source_sizes: Sizes
    sizes: Sizes
    classes: Classes | None = None  # after the guard and label noise
    outcomes: Ints | None = None
    class_names: tuple[str, ...] | None = None
    history: History | None = None
    lowered: dict[Hashable, Any] = field(default_factory=dict)  # by back end, so that it lowers only once
    to_source: Callable[[Any, Plan], Any] | None = None  # from the pipeline's targets


class Plan:
    """What will happen to each sample. Print it to see the draws. Only `matrices` and `to_source` are public.

    A slice of whole batches is a plan too, and costs nothing until its arrays are read.
    """

    def __init__(self, drawn: PlanData, rows: slice | None = None) -> None:
        self.drawn = drawn
        self.rows = slice(0, len(drawn.sizes)) if rows is None else rows

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def __getitem__(self, rows: slice) -> Plan:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError(f"a plan takes a slice of consecutive samples, such as plan[:8], not {rows!r}")
        own = range(self.rows.start, self.rows.stop)[rows]
        return Plan(self.drawn, slice(own.start, own.start + len(own)))

    @functools.cached_property
    def stages(self) -> tuple[Stage, ...]:
        whole = len(self) == len(self.drawn.sizes)
        return self.drawn.stages if whole else tuple(stage.take(self.rows) for stage in self.drawn.stages)

    @property
    def warps(self) -> list[Warp]:
        return [stage for stage in self.stages if isinstance(stage, Warp)]

    @property
    def source_sizes(self) -> Sizes:
        return self.drawn.source_sizes[self.rows]

    @property
    def sizes(self) -> Sizes:
        return self.drawn.sizes[self.rows]

    @property
    def classes(self) -> Classes | None:
        return self.drawn.classes and self.drawn.classes.take(self.rows)

    @property
    def labels(self) -> Ints | None:
        """Each sample's class after the guard and label noise, where it has exactly one."""
        classes = self.drawn.classes
        return None if classes is None or classes.rows is not None else classes.indexes[self.rows]

    @property
    def outcomes(self) -> Ints:
        return (
            np.zeros(len(self), np.int64) if self.drawn.outcomes is None else self.drawn.outcomes[self.rows]
        )

    @property
    def matrices(self) -> Matrices:
        """(N, 3, 3) maps from source to output coordinates, where pixel i covers [i, i + 1].

        They leave out the displacements of `Elastic`, and whatever an `Albumentations` step does.
        """
        return composed(self.warps)

    def to_source(self, predictions: Any) -> Any:
        """Take targets in the output's form, such as a model's predictions, back to the source images."""
        if self.drawn.to_source is None:
            raise ValueError(
                "to_source needs to know what the predictions are. Give the pipeline targets=, such as "
                "ar.Objects('xyxy'), or use plan.matrices"
            )
        return self.drawn.to_source(predictions, self)

    @property
    def orientations(self) -> Floats:
        """The (N, 2, 2) product of the steps that the guard judges."""
        assert self.drawn.history
        return self.drawn.history.orientations()[self.rows]

    def caption(self, index: int) -> list[str]:
        return self.drawn.history.caption(self.rows.start + index) if self.drawn.history else []

    def with_stages(self, stages: Sequence[Stage]) -> Plan:
        """The same samples with other stages, such as those that are left to run."""
        return Plan(replace(self._own_rows(), stages=tuple(stages)))

    def from_stored(self, to_source: Matrices, sizes: Sizes, reductions: Floats | None = None) -> Plan:
        """The same plan for images that were read smaller, cropped or not yet upright. See `Warp.from_stored`."""
        return self.with_stages([self.warps[0].from_stored(to_source, sizes, reductions), *self.stages[1:]])

    def with_classes(self, classes: Classes) -> Plan:
        return Plan(replace(self._own_rows(), classes=classes))

    def _own_rows(self) -> PlanData:
        return PlanData(
            self.stages, self.source_sizes, self.sizes, self.classes, self.outcomes, self.drawn.class_names
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets only what running this slice needs."""
        return Plan, (replace(self._own_rows(), class_names=None),)

    def _line(self, index: int) -> str:
        line = f"{index}: {', '.join(self.caption(index)) or 'unchanged'}"
        outcome, labels, names = GuardOutcome(self.outcomes[index]), self.labels, self.drawn.class_names
        if labels is not None:
            line += f"; label {names[labels[index]]!r}" if names else f"; label {labels[index]}"
        return f"{line} (guard: {outcome.name.lower()})" if outcome else line

    def __repr__(self) -> str:
        count = sum(1 for _ in passes(self.stages))
        title = f"Plan for a batch of {len(self)}, in {count} pass{'es' * (count != 1)}"
        return "\n  ".join([title, *map(self._line, range(len(self)))])


def composed(warps: Sequence[Warp]) -> Matrices:
    """The map from the first warp's source to the last one's output, where pixel i covers [i, i + 1]."""
    product = functools.reduce(lambda before, warp: warp.matrices @ before, warps[1:], warps[0].matrices)
    return warps[0]._replace(matrices=product, sizes=warps[-1].sizes).corner_matrices
