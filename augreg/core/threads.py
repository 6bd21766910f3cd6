"""A small thread pool that is safe across `fork`, which Numba's own `parallel=True` is not."""

from __future__ import annotations

import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")

_THREAD_VALUES = 500_000  # less work than this is done before another thread has woken


class _Request:
    """For one more thread's help. Whoever takes `claim` first decides whether it runs: a helper, or its owner."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function: Callable[[], None] | None = function
        self.claim, self.running = threading.Lock(), threading.Lock()
        self.running.acquire()
        self.error: BaseException | None = None

    def serve(self) -> None:
        if self.claim.acquire(blocking=False):
            try:
                assert self.function
                self.function()
            except BaseException as error:
                self.error = error
            self.running.release()

    def finish(self) -> None:
        if not self.claim.acquire(blocking=False):
            self.running.acquire()
        self.function = None  # it holds the caller's arrays


class _Pool:
    """Asking for help costs about a microsecond. An executor's futures take thirty, all on the calling thread."""

    def __init__(self) -> None:
        self.requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self.size, self.limit = 0, max(os.cpu_count() or 1, 4)
        self.growing = threading.Lock()

    def grow(self, size: int) -> None:
        with self.growing:
            while self.size < min(size, self.limit):
                threading.Thread(target=self._serve, name=f"augreg_{self.size}", daemon=True).start()
                self.size += 1

    def _serve(self) -> None:
        while True:
            self.requests.get().serve()


@functools.cache
def _pool(process: int) -> _Pool:
    """One for each process, because a forked child has none of its parent's threads."""
    return _Pool()


def threads_for(count: int, values: int) -> int:
    """How many threads are worth waking for `count` samples of `values` each."""
    worth = count * values // _THREAD_VALUES
    return 1 if worth < 2 else min(torch.get_num_threads(), worth, count)


def parallel_for(work: Callable[[Job], None], jobs: Iterable[Job], threads: int) -> None:
    """Do every job, on this thread and up to `threads - 1` others. Each takes the next job when it is free."""
    waiting = iter(list(jobs))

    def drain() -> None:
        for job in waiting:
            work(job)

    if threads <= 1:
        return drain()
    pool, requests = _pool(os.getpid()), [_Request(drain) for _ in range(threads - 1)]
    pool.grow(threads - 1)
    try:
        for request in requests:
            pool.requests.put(request)
        drain()
    finally:
        for request in requests:
            request.finish()
    for request in requests:
        if request.error:
            raise request.error


def parallel_map(work: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    if threads <= 1:
        return list(map(work, jobs))
    results: dict[int, Result] = {}
    parallel_for(lambda n: results.__setitem__(n, work(jobs[n])), range(len(jobs)), threads)
    return [results[n] for n in range(len(jobs))]


def threads_of_rank() -> int:
    """torch's number of threads or, under torchrun, which sets that to 1, this rank's share of the cores."""
    if "LOCAL_WORLD_SIZE" not in os.environ:
        return torch.get_num_threads()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(torch.get_num_threads(), cores // int(os.environ["LOCAL_WORLD_SIZE"]))
