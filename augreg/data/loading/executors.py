"""The three places where stages can run: inline, on threads, and in torch's workers.

Each yields its jobs in order. An error travels in its job, so the batches before and after it still arrive.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch.utils.data import DataLoader

from augreg.data.loading.chain import Chain, Job
from augreg.data.loading.order import Order

Stage = Callable[[Job], None]

_WORKER_OPTIONS = ["num_workers", "persistent_workers", "prefetch_factor", "timeout", "in_order"]
_WORKER_OPTIONS += ["worker_init_fn", "multiprocessing_context", "pin_memory_device"]


def run(job: Job, stages: Sequence[Stage]) -> Job:
    if job.error is None:
        try:
            for stage in stages:
                stage(job)
        except Exception as error:
            job.error = error
    return job


def inline(jobs: Iterable[Job], stages: Sequence[Stage]) -> Iterator[Job]:
    return (run(job, stages) for job in jobs)


def on_threads(
    jobs: Iterable[Job], stages: Sequence[Stage], depth: int, timeout: float | None
) -> Iterator[Job]:
    """Each stage has a thread, and they work `depth` jobs ahead. `jobs` itself is read on the caller's thread."""
    # The threads end when their executors are collected. Shutting them down here would fail at the program's exit.
    threads = [ThreadPoolExecutor(1, "augreg-loader") for _ in stages]
    waiting: collections.deque[Future[Job]] = collections.deque()
    for job in jobs:
        future = threads[0].submit(run, job, stages[:1])
        for thread, stage in zip(threads[1:], stages[1:], strict=True):
            future = thread.submit(_run_after, future, stage)
        waiting.append(future)
        if len(waiting) > depth:
            yield _result(waiting.popleft(), timeout)
    while waiting:
        yield _result(waiting.popleft(), timeout)


def _run_after(future: Future[Job], stage: Stage) -> Job:
    return run(future.result(), [stage])


def _result(future: Future[Job], timeout: float | None) -> Job:
    try:
        return future.result(timeout)
    except TimeoutError:
        return Job(error=TimeoutError(f"no batch came within the loader's timeout of {timeout} seconds"))


def in_workers(like: DataLoader[Any], chain: Chain, order: Order | None) -> DataLoader[Any]:
    """A plain torch loader with the options of `like`. Without workers, it only cuts a stream into batches."""
    options: dict[str, Any] = {"batch_sampler": order, "generator": like.generator, "collate_fn": Job.of}
    if order is None:
        options.update(batch_size=like.batch_size, drop_last=like.drop_last)
    if like.num_workers:
        options |= {name: getattr(like, name) for name in _WORKER_OPTIONS}
        options.update(collate_fn=chain.collate, pin_memory=like.pin_memory and chain.settings.device is None)
    return DataLoader(like.dataset, **options)


def as_jobs(results: Iterator[Any]) -> Iterator[Job]:
    """From an iterator of jobs or finished batches which may raise errors, as that of torch's workers does."""
    while True:
        try:
            result = next(results)
        except StopIteration:
            return
        except Exception as error:
            result = Job(error=error)
        yield result if isinstance(result, Job) else Job(batches=[result])
