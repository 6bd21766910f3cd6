"""Processes that work side by side and never outlive their parent.

This module imports no torch, so that a new worker is ready for Ctrl-C within moments of its start.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any

from tqdm import tqdm

Key = Any  # whatever names a job
Mapper = Callable[[Mapping[Key, Any]], Iterator[tuple[Key, Any]]]

_work: Callable[[Any], Any]


@contextmanager
def side_by_side(work: Callable[[Any], Any], count: int) -> Iterator[Mapper]:
    """Yield a function from named jobs to their (name, result), as they finish."""
    if count <= 1:
        yield lambda jobs: ((name, work(job)) for name, job in jobs.items())
        return
    context = multiprocessing.get_context("spawn")  # CUDA and OpenMP don't survive a fork
    lifeline, held = context.Pipe(duplex=False)

    def run(jobs: Mapping[Key, Any]) -> Iterator[tuple[Key, Any]]:
        try:
            names = {pool.submit(_perform, job): name for name, job in jobs.items()}
            for future in as_completed(names):
                yield names[future], future.result()
        except BrokenProcessPool:
            raise OSError(
                "a worker process died, perhaps for lack of memory. Run the same command with fewer --jobs "
                "to resume"
            ) from None

    # `held` closes first, which ends the workers, so that leaving the pool does not wait for their jobs.
    with lifeline, ProcessPoolExecutor(count, context, _start, (lifeline, pickle.dumps(work))) as pool, held:
        yield run


def _start(lifeline: Connection, work: bytes) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its default is a named semaphore, which a sudden exit would leak
    _work = pickle.loads(work)


def _exit_when_closed(lifeline: Connection) -> None:
    """The system closes the other end however the parent dies, even by SIGKILL."""
    wait([lifeline])
    os._exit(0)


def _perform(job: Any) -> Any:
    return _work(job)
