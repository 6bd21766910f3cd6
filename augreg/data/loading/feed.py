"""One epoch's batches, made in this process. With a device, threads work ahead of the training step."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.loading import ahead
from augreg.data.loading.batches import Request
from augreg.data.loading.collate import Batcher, Pending
from augreg.data.loading.encoded import read_encoded
from augreg.data.loading.fetch import Fetched, base_of, fetch, is_own, reads_as, rows_of
from augreg.data.loading.transfer import Sender
from augreg.engine.samples import Parts

Stage = Callable[[Any], Any]


def decodes_on_device(dataset: Any) -> bool:
    base = base_of(dataset)
    return reads_as(base, ImageFiles) and base.decode == "device"


@dataclass
class Feed:
    batcher: Batcher
    sender: Sender | None
    threads: int
    depth: int  # how many batches threads may work ahead
    timeout: float | None

    def from_requests(self, dataset: Any, requests: Iterator[Request], settled: bool) -> Iterator[Any]:
        """`settled` says whether the requests may be read ahead."""
        base, batcher, depth = base_of(dataset), self.batcher, self.depth if settled else 0
        if reads_as(base, ArrayDataset) and base.images.ndim == 4 and not batcher.routes[0].clips:
            in_place = batcher.device is not None and base.tensor_on(batcher.device) is not None
            runs = ahead.from_arrays(batcher, dataset, requests, settled)
            return self._finished(runs, []) if in_place else self.from_pending(runs, min(depth, 1))
        if self.sender is None or not is_own(dataset):
            return self.from_pending(ahead.from_samples(batcher, dataset, requests, settled), 0)
        sender = self.sender

        def read(request: Request) -> tuple[Any, ...]:
            if decodes_on_device(dataset) and sender.thread_safe:
                indexes = np.asarray(request.indexes)
                rows = rows_of(dataset, indexes)
                images = read_encoded(base, rows, self.threads, sender, batcher.mode)
                fetched = Fetched(Parts(images, base.labels[rows]), request.keys, indexes)
            else:
                fetched = fetch(dataset, request, self.threads)
            return fetched, *batcher.read(fetched)

        return self._sent(requests, [read, lambda results: batcher.prepare(*results)], depth)

    def from_pending(self, items: Iterable[Pending], depth: int) -> Iterator[Any]:
        return self._finished(items, []) if self.sender is None else self._sent(items, [], depth)

    def _sent(self, items: Iterable[Any], stages: list[Stage], depth: int) -> Iterator[Any]:
        sender = self.sender
        assert sender is not None

        def send(pending: Pending) -> Pending:
            pending.views = sender.send(pending.views, self.threads)
            return pending

        def hand_over(pending: Pending) -> Pending:
            sender.hand_over(pending.views[0].batch)
            return pending

        early = [*stages, send] if sender.thread_safe else stages
        late: list[Stage] = [hand_over if sender.thread_safe else send]
        if depth and early:
            return self._finished(_in_background(items, early, depth, self.timeout), late)
        return self._finished(items, [*early, *late])

    def _finished(self, items: Iterable[Any], stages: list[Stage]) -> Iterator[Any]:
        for stage in stages:
            items = map(stage, items)
        return itertools.chain.from_iterable(map(self.batcher.finish, items))


def _in_background(
    items: Iterable[Any], stages: list[Stage], depth: int, timeout: float | None
) -> Iterator[Any]:
    """Each stage has a thread, and takes the items in order. `items` itself is read on the caller's thread."""
    threads = [ThreadPoolExecutor(1, "augreg-loader") for _ in stages]
    waiting: collections.deque[Future[Any]] = collections.deque()
    try:
        for future in _as_futures(items):
            for thread, stage in zip(threads, stages, strict=True):
                future = thread.submit(_after, future, stage)
            waiting.append(future)
            if len(waiting) > depth:
                yield waiting.popleft().result(timeout)
        while waiting:
            yield waiting.popleft().result(timeout)
    finally:
        for thread in threads:
            thread.shutdown(wait=False, cancel_futures=True)


def _as_futures(items: Iterable[Any]) -> Iterator[Future[Any]]:
    """An error takes its place in the line, so that the batches before it still arrive."""
    future: Future[Any] = Future()
    try:
        for item in items:
            future.set_result(item)
            yield future
            future = Future()
    except Exception as error:
        future.set_exception(error)
        yield future


def _after(future: Future[Any], stage: Stage) -> Any:
    return stage(future.result())


def pinned(batches: Iterable[Any]) -> Iterator[Any]:
    return map(torch.utils.data._utils.pin_memory.pin_memory, batches)
