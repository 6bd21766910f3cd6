"""A small thread pool that is safe across `fork`, which Numba's own `parallel=True` is not."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Job = TypeVar("Job")


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), thread_name_prefix="augreg")


def parallel_for(work: Callable[[Job], None], jobs: Iterable[Job], threads: int) -> None:
    """Do every job, on this thread and up to `threads - 1` others. Each takes the next job when it is free."""
    waiting = iter(list(jobs))

    def drain() -> None:
        for job in waiting:
            work(job)

    if threads <= 1:
        return drain()
    others = [_pool(os.getpid()).submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        started = [other for other in others if not other.cancel()]
        wait(started)
    for other in started:
        other.result()
