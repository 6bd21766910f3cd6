"""Which stage of the chain runs where, and which batches are planned or augmented together."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from augreg.core.keys import SampleKeys, numbered
from augreg.core.threads import threads_of_rank
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.loading.chain import Chain, Job
from augreg.data.loading.executors import Stage, as_jobs, in_workers, inline, on_threads
from augreg.data.loading.fetch import base_of, is_own, reads_as, rows_of
from augreg.data.loading.order import BatchRequest, Order
from augreg.data.loading.position import Epochs, Place
from augreg.data.loading.settings import Settings
from augreg.data.loading.transfer import THREAD_SAFE
from augreg.engine.lookahead import Expected, PlanCache, most_ahead
from augreg.ops.stages import all_equal

# Each on the host, and with a device.
_SAMPLES_IN_A_PLAN = (2048, 16384)  # past this, planning is no cheaper for each
_VALUES_IN_A_JOB = (2**20, 2**24)  # what fits a processor's cache, or hides a launch
_FETCH, _PREPARE, _TRANSFER, _FINISH, _END = range(5)


class Schedule:
    """Runs epochs with one set of settings. Persistent workers last as long as it does."""

    def __init__(self, chain: Chain, dataset: Any, order: Order | None, epochs: Epochs) -> None:
        self._chain, self._dataset, self._order, self._epochs = chain, dataset, order, epochs
        self._workers: DataLoader[Any] | None = None
        self._last_epoch = -1

    def jobs(self, loader: DataLoader[Any], start: Place, own_generator: bool) -> Iterator[Job]:
        """An epoch's jobs, finished. `loader` has torch's options."""
        settings, dataset, order = self._chain.settings, self._dataset, self._order
        workers, generator = loader.num_workers, loader.generator
        if settings.device is not None:
            device = torch.empty(0, device=settings.device).device  # a bare "cuda" is the current card
            settings = dataclasses.replace(settings, device=device, threads=workers or threads_of_rank())
        # With a device, threads read our own data sets, and no pixel has to cross between processes. External steps
        # still need processes: they hold the GIL, and seed the global generators.
        processes = workers > 0 and (settings.device is None or settings.external or not is_own(dataset))
        read_ahead = workers > 0 or (order is not None and order.settled)
        if processes or order is None:
            jobs = self._from_torch(loader, start)
        else:
            if not own_generator:  # torch would draw its workers' seed here, and a sampler may share it
                torch.empty((), dtype=torch.int64, device=generator.device).random_(generator=generator)
            jobs = as_jobs(_with_plans(order, settings, dataset, read_ahead))

        chain = Chain(settings)
        stages: list[Stage] = [chain.fetch, chain.prepare, chain.finish]
        if settings.device is None:
            stages += [chain.pin] if loader.pin_memory and torch.cuda.is_available() else []
            jobs = jobs if processes else inline(jobs, stages)
        else:
            # `receive` hands a job from the side stream to the caller's: before `finish`, or after it.
            stages = [chain.fetch, chain.prepare, chain.transfer, chain.receive, chain.finish]
            sideways = [chain.fetch, chain.prepare, chain.transfer, chain.finish_on_side_stream]
            first = _TRANSFER if processes else _FETCH
            begin, end = _background(settings, dataset, first, workers, read_ahead)
            jobs = inline(jobs, stages[first:begin])
            if begin < end:
                depth = (loader.prefetch_factor or 2) if begin == _FETCH else 1
                jobs = on_threads(jobs, sideways[begin:end], depth, loader.timeout or None)
            jobs = inline(jobs, [chain.receive] if end == _END else stages[end:])
        for job in jobs:
            # An error must cost only its own batch.
            yield from inline(job.split(), stages) if job.error and len(job.batch_sizes) > 1 else [job]

    def _from_torch(self, loader: DataLoader[Any], start: Place) -> Iterator[Job]:
        if loader.num_workers and self._workers is None:
            self._chain.warm_up()
        # Persistent workers count an iterable data set's epochs for themselves.
        in_step = self._order is not None or start.epoch == self._last_epoch + 1
        if self._workers is None or not (loader.persistent_workers and in_step):
            self._workers = in_workers(loader, self._chain, self._order)
        jobs, self._last_epoch = as_jobs(iter(self._workers)), start.epoch
        if self._order is None and loader.num_workers:  # they have each begun this epoch on a copy
            self._epochs.begin()
        return itertools.islice(jobs, start.batch if self._order is None else 0, None)


def _background(
    settings: Settings, dataset: Any, first: int, workers: int, read_ahead: bool
) -> tuple[int, int]:
    """With a device: which of the stages from `first` on run in the background, during the training step."""
    assert settings.device is not None
    base, custom = base_of(dataset), any(route.program.has_custom_steps for route in settings.routes)
    arrays = first == _FETCH and reads_as(base, ArrayDataset)
    # What keeps a stage, and all after it, on the caller's thread. Without workers, no user's code runs early.
    held_back = {
        _FETCH: not workers and not (read_ahead and is_own(dataset)),
        _PREPARE: not workers and (custom or settings.external),
        _TRANSFER: settings.device.type not in THREAD_SAFE,
        _FINISH: custom or (arrays and base.tensor_on(settings.device) is not None),
        _END: True,
    }
    # The user may overwrite arrays between batches, so their pixels are copied in the call that reads their labels.
    begin = _FINISH if arrays else first
    return begin, max(begin, min(stage for stage, held in held_back.items() if held))


def _with_plans(order: Order, settings: Settings, dataset: Any, read_ahead: bool) -> Iterator[Job]:
    """The jobs of this process. Many share a cache of plans, and an ArrayDataset's hold several batches each."""
    routes, waiting = settings.routes, iter(order)
    usual = _SAMPLES_IN_A_PLAN[settings.device is not None]
    most = min(
        most_ahead(route.program, usual) if read_ahead and route.plans_ahead else 0 for route in routes
    )
    for first in waiting:
        group = [first, *itertools.islice(waiting, max(most // max(len(first.indexes), 1) - 1, 0))]
        if len(group) == 1 or any(isinstance(request.indexes, list) for request in group):
            yield from (Job(dataset, *request) for request in group)
            continue
        indexes, keys = np.concatenate([request.indexes for request in group]), _joined_keys(group)
        sizes = [len(request.indexes) for request in group]
        labels = _labels(dataset, indexes) if any(route.program.reads_classes for route in routes) else None
        cache = PlanCache(keys or numbered((), 0, len(indexes)), sizes, labels)
        step = max(_samples_in_a_job(settings, base_of(dataset), cache) // max(sizes[0], 1), 1)
        starts = [0, *itertools.accumulate(sizes)]
        for start in range(0, len(group), step):
            stop = min(start + step, len(group))
            rows = slice(starts[start], starts[stop])
            yield Job(dataset, indexes[rows], keys and keys.take(rows), Expected(cache, slice(start, stop)))


def _joined_keys(group: Sequence[BatchRequest]) -> SampleKeys | None:
    if group[0].keys is None:
        return None
    ids, epochs, occurrences, *_ = zip(*(request.keys for request in group), strict=True)  # type: ignore[misc]
    return SampleKeys(np.concatenate(ids), np.concatenate(epochs), np.concatenate(occurrences))


def _labels(dataset: Any, indexes: np.ndarray) -> np.ndarray | None:
    """What the labels will probably be. The cache checks them against those that are read with the images."""
    if reads_as(base := base_of(dataset), ArrayDataset):
        with contextlib.suppress(IndexError):
            return base.labels[rows_of(dataset, indexes)]
    return None


def _samples_in_a_job(settings: Settings, base: Any, cache: PlanCache) -> int:
    """For small images, a call of the back end costs as much as a batch's pixels do."""
    routes = settings.routes
    if not reads_as(base, ArrayDataset) or base.images.ndim != 4 or routes[0].declared or routes[0].clips:
        return 0
    _, height, width, channels = base.images.shape
    pixels = height * width
    for view, route in enumerate(routes):
        plan = cache.whole(route.program, view, np.array([[height, width]]))
        if plan is None or not all_equal(plan.sizes):
            return 0
        pixels = max(pixels, *(int(warp.sizes.prod(1).max()) for warp in plan.warps))
    classes = max(route.program.class_count or 0 for route in routes)  # soft targets take room too
    return _VALUES_IN_A_JOB[settings.device is not None] // (channels * pixels + classes)
