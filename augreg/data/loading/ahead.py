"""Plan many batches at once. Draws are keyed, so each sample gets what it would have got anyway."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from augreg.core.keys import SampleKeys
from augreg.core.rng import Ints
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.loading.batches import Request
from augreg.data.loading.collate import Batcher, Pending, view_keys
from augreg.data.loading.fetch import Fetched, base_of, fetch, rows_of
from augreg.data.loading.modes import CHANNELS, converted
from augreg.engine.samples import Parts
from augreg.ops.batch import Batch, Stack
from augreg.ops.plan import Plan
from augreg.ops.stages import Sizes, all_equal

_GROUP = {"cpu": 2048, "device": 16384}  # samples in one plan; past this, planning is no cheaper for each
_RUN = {
    "cpu": 2**20,
    "device": 2**24,
}  # values in one call of the back end: what fits a cache, or hides a launch


def plannable(batcher: Batcher) -> bool:
    """A user's `draw` is called with each batch as it comes, and the rest depend on more than sizes and labels."""
    routes = batcher.routes
    return not any(
        one.reads_targets or one.program.external or one.program.has_custom_steps for one in routes
    )


def from_samples(
    batcher: Batcher, dataset: Any, requests: Iterable[Request], ahead: bool
) -> Iterator[Pending]:
    """For any data set, on the bet that a batch of one size is followed by more. No sample is read early."""
    ahead = ahead and plannable(batcher) and not any(route.program.reads_classes for route in batcher.routes)
    for group in _groups(requests, _GROUP["cpu"] if ahead else 0):
        plans, size, start = None, None, 0
        for number, request in enumerate(group):
            fetched = fetch(dataset, request)
            parts, images = batcher.read(fetched)
            sizes, stop = images.sizes, start + len(request.indexes)
            if number == 0 and len(group) > 1 and all_equal(sizes):
                plans, size = _plans(batcher, group, sizes[:1], None), sizes[0].tobytes()
            fits = plans and size and sizes.tobytes() == size * (stop - start)
            own = [plan[start:stop] for plan in plans] if plans and fits else None
            yield batcher.prepare(fetched, parts, images, own)
            start = stop


def from_arrays(
    batcher: Batcher, dataset: Any, requests: Iterable[Request], ahead: bool
) -> Iterator[Pending]:
    """For an ArrayDataset or a subset of one. The back end reads its rows in place, for several batches at a time."""
    base: ArrayDataset = base_of(dataset)
    place = "cpu" if batcher.device is None else "device"
    for group in _groups(requests, _GROUP[place] if ahead and plannable(batcher) else 0):
        indexes = np.concatenate([request.indexes for request in group])
        rows = rows_of(dataset, indexes)
        labels = base.labels[rows]  # this checks the rows, which the kernels don't
        rows = rows % len(base.images)
        stack = stack_of(base, batcher)
        sizes = np.array([stack.shape[2:]]).repeat(len(rows), axis=0)
        plans = _plans(batcher, group, sizes[:1], labels) if len(group) > 1 else None
        most, start = _run_length(batcher, plans, stack, _RUN[place]) if plans else 0, 0
        for run in _groups(group, most):
            counts = [len(request.indexes) for request in run]
            own = slice(start, start := start + sum(counts))
            fetched = Fetched([], None if plans else run[0].keys, indexes[own])
            images = batcher.checked(_rows(stack, rows[own], sizes[own], batcher.mode))
            pending = batcher.prepare(
                fetched, Parts(None, labels[own]), images, plans and [one[own] for one in plans]
            )
            pending.counts = counts if len(counts) > 1 else None
            yield pending


def stack_of(base: ArrayDataset, batcher: Batcher) -> Stack:
    tensor = None if batcher.device is None else base.tensor_on(batcher.device)
    return base.images.transpose(0, 3, 1, 2) if tensor is None else tensor


def _rows(stack: Stack, rows: Ints, sizes: Sizes, mode: str | None) -> Batch:
    if mode is None or stack.shape[1] == CHANNELS[mode]:
        return Batch([stack], sizes, indexes=rows)
    if isinstance(stack, np.ndarray):
        return Batch([converted(stack.transpose(0, 2, 3, 1)[rows], mode).transpose(0, 3, 1, 2)], sizes)
    if stack.shape[1] == 1:  # a view
        return Batch([converted(stack, mode)], sizes, indexes=rows)
    return Batch([converted(stack[rows], mode)], sizes)


def _groups(requests: Iterable[Request], most: int) -> Iterator[list[Request]]:
    """Consecutive requests, with about `most` samples in all."""
    waiting = iter(requests)
    for first in waiting:
        yield [first, *itertools.islice(waiting, max(most // max(len(first.indexes), 1) - 1, 0))]


def _plans(batcher: Batcher, group: Sequence[Request], size: Sizes, labels: Any) -> list[Plan] | None:
    """Each view's plan for the whole group. None if that fails, so that the error comes with its own batch."""
    counts = [len(request.indexes) for request in group]
    sizes, keys = size.repeat(sum(counts), axis=0), None
    if group[0].keys is not None:
        ids, epochs, occurrences, *_ = zip(*(request.keys for request in group), strict=True)  # type: ignore[misc]
        keys = SampleKeys(np.concatenate(ids), np.concatenate(epochs), np.concatenate(occurrences))
    try:
        return [
            route.plan(
                sizes,
                route.read_targets(labels, sizes).classes if route.program.reads_classes else None,
                view_keys(keys, view),
                counts,
            )
            for view, route in enumerate(batcher.routes)
        ]
    except (ValueError, TypeError):
        return None


def _run_length(batcher: Batcher, plans: Sequence[Plan], stack: Stack, values: int) -> int:
    """How many samples to augment in one call."""
    if any(route.declared for route in batcher.routes) or not all(all_equal(plan.sizes) for plan in plans):
        return 0
    pixels = max(int(warp.sizes.prod(1).max()) for plan in plans for warp in plan.warps)
    classes = max(route.program.class_count or 0 for route in batcher.routes)  # soft targets take room too
    return values // (stack.shape[1] * max(pixels, stack.shape[2] * stack.shape[3]) + classes)
