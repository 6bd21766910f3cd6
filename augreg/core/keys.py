"""Sample keys: what tells samples apart, so that each gets its own draws."""

from __future__ import annotations

import multiprocessing
import os
import secrets
import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info

from augreg.core.checks import integer
from augreg.core.rng import Ints, Keys, derive, digest

# The modules whose functions run the workers of multiprocessing, concurrent.futures and joblib.
_POOL_MODULES = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")

_lock = threading.Lock()
_forked = False


def _after_fork() -> None:
    global _lock, _forked
    _lock, _forked = threading.Lock(), True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class SampleKeys(NamedTuple):
    ids: Ints
    epochs: Ints
    occurrences: Ints  # how often the id has appeared before in its epoch
    view: int = 0
    origin: tuple[int, ...] = ()  # the process or stream, where ids are only positions in it

    @classmethod
    def given(cls, ids: Any, epoch: Any, count: int) -> SampleKeys:
        array = np.atleast_1d(ids.cpu() if isinstance(ids, torch.Tensor) else ids)
        if array.size and array.dtype.kind not in "iu":
            raise TypeError(f"ids must be integers, not {array.dtype}")
        if array.shape != (count,):
            raise ValueError(
                f"ids must hold one number for each of the {count} images, and has the shape {array.shape}"
            )
        array = array.astype(np.int64)
        return cls(array, np.full(count, integer("epoch", epoch, 0, 2**62)), occurrences(array))

    def take(self, rows: slice) -> SampleKeys:
        return SampleKeys(self.ids[rows], self.epochs[rows], self.occurrences[rows], self.view, self.origin)

    def hashed(self, seed: int) -> Keys:
        return derive(digest(seed, self.view, *self.origin), self.epochs, self.ids, self.occurrences)


def occurrences(ids: Ints) -> Ints:
    """How many times each id has appeared before."""
    if len(ids) < 2 or (ids[1:] > ids[:-1]).all():
        return np.zeros(len(ids), np.int64)
    order = ids.argsort(kind="stable")
    ordered = ids[order]
    counts = np.empty(len(ids), np.int64)
    counts[order] = np.arange(len(ids)) - ordered.searchsorted(ordered)
    return counts


def _in_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def rank(default: int = 0) -> int:
    return torch.distributed.get_rank() if _in_process_group() else int(os.environ.get("RANK", default))


class Counter:
    """Numbers the samples that come without ids.

    Ranks and torch's workers are told apart in a way that repeats in a rerun. Copies in any other child process
    have nothing like that, so each takes a random token.
    """

    def __init__(self, first: int = 0, default_rank: int = 0, copied: bool = False) -> None:
        self._next, self._default_rank = first, default_rank
        in_child = _forked or multiprocessing.parent_process() is not None
        self._home = None if copied and in_child else os.getpid()
        self._token: tuple[int, tuple[int, ...]] = (-1, ())

    def take(self, count: int) -> tuple[tuple[int, ...], int]:
        """Which process this is, and the first of `count` new numbers."""
        with _lock:
            first, self._next = self._next, self._next + count
            if (worker := get_worker_info()) is not None:
                return (rank(self._default_rank), worker.seed), first
            if self._token[0] != (process := os.getpid()):
                self._token = process, (secrets.randbits(63),) if self._could_repeat(process) else ()
            return (rank(self._default_rank), -1, *self._token[1]), first

    def _could_repeat(self, process: int) -> bool:
        """Whether another process may hold an equal counter, with the same rank."""
        running = getattr(multiprocessing.current_process(), "_target", None)
        if (getattr(running, "__module__", None) or "").endswith(_POOL_MODULES):
            return True
        return process != self._home and not (_in_process_group() or "RANK" in os.environ)

    def state(self) -> tuple[int, int]:
        """The arguments for a copy. They include the rank, because a spawned worker has no process group to ask."""
        return self._next, rank(self._default_rank)


def numbered(origin: tuple[int, ...], first: int, count: int, view: int = 0) -> SampleKeys:
    zeros = np.zeros(count, np.int64)
    return SampleKeys(np.arange(first, first + count), zeros, zeros, view, origin)
