"""Sharing a study's jobs among the ranks of torchrun. The first rank decides and writes; all of them work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from augreg.lab import devices
from augreg.lab.studies.workers import Key, Mapper


@dataclass(frozen=True)
class _End:
    """Sent in place of a job when the study is over. There are no results if the first rank failed."""

    results: dict[str, Any] | None


@contextmanager
def leading() -> Iterator[dict[str, Any]]:
    """Yield a dict for the results, which the other ranks get at the end, however the block ends."""
    results: dict[str, Any] = {}
    try:
        yield results
    finally:
        if devices.world_size() > 1:
            with suppress(RuntimeError):  # they are gone already, and the first error is the one to show
                _scatter([_End(results or None)] * devices.world_size())


def shared(work: Callable[[Any], Any]) -> Mapper:
    """The first rank's way to run jobs: in rounds of one for each rank."""

    def run(jobs: Mapping[Key, Any]) -> Iterator[tuple[Key, Any]]:
        names, count = list(jobs), devices.world_size()
        for start in range(0, len(names), count):
            batch = names[start : start + count]
            replies = _reply(work, _scatter([jobs[name] for name in batch] + [None] * (count - len(batch))))
            for name, reply in zip(batch, replies, strict=False):
                if isinstance(reply, Exception):
                    raise reply
                yield name, reply

    return run


def serve(work: Callable[[Any], Any]) -> dict[str, Any]:
    """On any other rank: work until the study is over, and return its results."""
    while not isinstance(job := _scatter(None), _End):
        _reply(work, job)
    if job.results is None:
        raise OSError("the study failed on the first rank, whose message gives the cause")
    return job.results


def _scatter(jobs: list[Any] | None) -> Any:
    own = [None]
    dist.scatter_object_list(own, jobs, src=0)
    return own[0]


def _reply(work: Callable[[Any], Any], job: Any) -> list[Any]:
    try:
        reply = None if job is None else work(job)
    except Exception as error:  # raised again on the first rank, which would otherwise wait for this one
        reply = error
    replies = [None] * devices.world_size()
    dist.gather_object(reply, None if devices.rank() else replies, dst=0)
    return replies
