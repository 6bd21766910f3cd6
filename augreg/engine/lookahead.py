"""The cache of plans, which plain calls and the loader share.

Drawing for thousands of samples costs little more than drawing for one batch, and draws are keyed, so each sample
gets what it would have got anyway. The cache never holds pixels or targets, and never runs a user's code.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from augreg.core.classes import class_indexes
from augreg.core.keys import SampleKeys, numbered
from augreg.ops.plan import Classes, Plan, Samples
from augreg.ops.stages import Sizes, all_equal
from augreg.planning.program import Program

_MOST_SAMPLES = 4096  # past this, planning is no cheaper for each sample
_MOST_WITH_FIELDS = 64  # a displacement field takes about 100 KB, and gains nothing from company
_MOST_CALLS = 256
_MOST_SIZES = 32
_GROWTH = 16  # a size that comes only twice in a row then wastes little


def most_ahead(program: Program, usual: int = _MOST_SAMPLES) -> int:
    """How many samples are worth planning at once."""
    return _MOST_WITH_FIELDS if program.has_lattices else usual


class PlanCache:
    """The plans of batches that are expected in a row.

    They are drawn at once, assuming that every image has the size of the first, and that the class labels will be
    `labels`. A batch that arrives with other sizes or labels is planned alone.
    """

    def __init__(
        self, keys: SampleKeys, batch_sizes: Sequence[int], labels: np.ndarray | None = None
    ) -> None:
        self.batch_sizes, self._keys, self._labels = batch_sizes, keys, labels
        self._starts = [0, *itertools.accumulate(batch_sizes)]
        self._drawn: dict[tuple[Program, int], tuple[bytes, Plan | None]] = {}  # the size, and the plan

    def whole(self, program: Program, view: int, size: Sizes) -> Plan | None:
        """The plan of all batches, if it is for images of this (1, 2) size."""
        if (program, view) not in self._drawn:
            self._drawn[program, view] = size.tobytes(), self._draw_whole(program, view, size)
        assumed, plan = self._drawn[program, view]
        return plan if assumed == size.tobytes() else None

    def plan(
        self, program: Program, view: int, batches: slice, sizes: Sizes, classes: Classes | None
    ) -> Plan:
        """For some of the batches, which have arrived with these sizes and classes."""
        rows = slice(self._starts[batches.start], self._starts[batches.stop])
        whole = self.whole(program, view, sizes[:1]) if all_equal(sizes) else None
        if whole is not None and (not program.reads_classes or self._has_classes(rows, classes)):
            return Plan(whole.drawn, rows)
        return self._draw(program, view, batches, sizes, classes)

    def _has_classes(self, rows: slice, classes: Classes | None) -> bool:
        assert self._labels is not None and classes is not None
        return np.array_equal(self._labels[rows].ravel(), classes.indexes)

    def _draw_whole(self, program: Program, view: int, size: Sizes) -> Plan | None:
        if program.reads_classes and self._labels is None:
            return None
        with contextlib.suppress(ValueError, TypeError):  # it comes again with the batch that causes it
            classes = None
            if program.reads_classes:
                classes = Classes(class_indexes(self._labels, program.class_count, program.reads_classes))
            everything = slice(0, len(self.batch_sizes))
            return self._draw(program, view, everything, size.repeat(self._starts[-1], axis=0), classes)
        return None

    def _draw(
        self, program: Program, view: int, batches: slice, sizes: Sizes, classes: Classes | None
    ) -> Plan:
        keys = self._keys.take(slice(self._starts[batches.start], self._starts[batches.stop]))
        hashed = keys._replace(view=view).hashed(program.seed)
        return program.plan(Samples(hashed, sizes, classes, keys.ids, keys.epochs, self.batch_sizes[batches]))


class Expected(NamedTuple):
    """Where one batch, or several in a row, stand in a cache."""

    cache: PlanCache
    batches: slice


@dataclass
class _Latest:
    known: tuple[tuple[object, ...], int, PlanCache] | None = None  # context, first number, cache


class NextCalls:
    """What to expect of calls without ids: more calls with as many images of the same size, numbered on.

    Most photos have one of a few sizes, so single images have a cache for each recent size. Every cache is drawn
    for all of the next numbers, whichever sizes they turn out to have.
    """

    def __init__(self, program: Program) -> None:
        self._possible = not (program.reads_classes or program.epoch_step)
        self._most = most_ahead(program)
        self._latest = functools.lru_cache(1 if program.has_lattices else _MOST_SIZES)(lambda _: _Latest())

    def serves(self, sizes: Sizes) -> bool:
        return self._possible and len(sizes) <= self._most // 2 and all_equal(sizes)

    def expected(self, sizes: Sizes, origin: tuple[int, ...], number: int) -> Expected:
        """For the call whose first sample has this number."""
        count, calls, context = len(sizes), 1, (origin, sizes.tobytes())
        latest = self._latest(context if count == 1 else None)
        known = latest.known
        if known is not None and known[0] == context:
            _, first, cache = known
            call, off = divmod(number - first, count)
            if not off and 0 <= call < len(cache.batch_sizes):
                return Expected(cache, slice(call, call + 1))
            calls = min(_GROWTH * len(cache.batch_sizes), _MOST_CALLS, self._most // count)
        cache = PlanCache(numbered(origin, number, calls * count), [count] * calls)
        latest.known = context, number, cache
        return Expected(cache, slice(0, 1))
