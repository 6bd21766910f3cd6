"""Who each sample is, for the keys of its draws."""

from __future__ import annotations

import os
import threading
from typing import Any, NamedTuple

import numpy as np
import torch

from augreg.core.checks import integer
from augreg.core.rng import Ints, Keys, derive, digest

_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Identity(NamedTuple):
    """Samples that a caller or a loader has told apart."""

    ids: Ints
    epochs: Ints
    occurrences: Ints
    view: int = 0
    origin: tuple[int, ...] = ()  # of a stream, whose ids are only positions

    @classmethod
    def given(cls, ids: Any, epoch: Any, count: int) -> Identity:
        array = np.atleast_1d(ids.cpu() if isinstance(ids, torch.Tensor) else ids)
        if array.size and array.dtype.kind not in "iu":
            raise TypeError(f"ids must be integers, not {array.dtype}")
        if array.shape != (count,):
            raise ValueError(
                f"ids must hold one number for each of the {count} images, and has the shape {array.shape}"
            )
        array = array.astype(np.int64)
        return cls(array, np.full(count, integer("epoch", epoch, 0, 2**62)), occurrences(array))

    def keys(self, seed: int) -> Keys:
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


def rank(default: int = 0) -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    return int(os.environ.get("RANK", default))


class Counter:
    """Numbers the samples that come without ids."""

    def __init__(self) -> None:
        self._next, self._rank = 0, 0

    def take(self, count: int) -> tuple[tuple[int, ...], int]:
        """Which process this is, and the first of `count` new numbers."""
        with _lock:
            first, self._next = self._next, self._next + count
        worker = torch.utils.data.get_worker_info()
        return (rank(self._rank), -1 if worker is None else worker.seed), first

    def __getstate__(self) -> dict[str, int]:
        return {
            "_next": self._next,
            "_rank": rank(self._rank),
        }  # a spawned worker has no process group to ask


def numbered(origin: tuple[int, ...], first: int, count: int, view: int = 0) -> Identity:
    zeros = np.zeros(count, np.int64)
    return Identity(np.arange(first, first + count), zeros, zeros, view, origin)
