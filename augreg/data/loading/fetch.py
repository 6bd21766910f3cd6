"""Wrappers around a user's data set, which fetch samples together with who they are."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, Subset, get_worker_info

from augreg.core.keys import Identity, rank
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.folder import ImageFolder
from augreg.data.loading.reduced import Unread
from augreg.engine.samples import Parts


@dataclass(slots=True)
class Fetched:
    samples: list[Any] | Parts
    identity: Identity | None


@dataclass(slots=True)
class Streamed:
    sample: Any
    position: int
    epoch: int
    origin: tuple[int, ...]


class Wrapper:
    """Looks like the data set that it holds."""

    def __init__(self, dataset: Any) -> None:
        self.wrapped = dataset

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped" or name.startswith("__"):  # asked for while unpickling, before there is one
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __len__(self) -> int:
        return len(self.wrapped)


class Indexed(Wrapper, Dataset[Any]):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        # Splits of our own data sets keep their fast ways of reading a batch.
        self._base, self._rows = dataset, None
        while type(self._base) is Subset:
            rows = np.asarray(self._base.indices, np.int64)
            self._base, self._rows = self._base.dataset, rows if self._rows is None else rows[self._rows]

    def __getitem__(self, index: Any) -> Any:
        return self.wrapped[index]

    def __getitems__(self, tickets: list[Any]) -> Fetched:
        if isinstance(tickets[0], tuple):
            columns = np.fromiter(itertools.chain.from_iterable(tickets), np.int64).reshape(-1, 3).T
            return Fetched(self._read(columns[0]), Identity(*columns))
        return Fetched(self._read(np.array(tickets, np.int64)), None)

    def _read(self, indexes: Ints) -> list[Any] | Parts:
        base, rows = self._base, indexes if self._rows is None else self._rows[indexes]
        reader = getattr(type(base), "__getitem__", None)  # a subclass may have one of its own
        if reader is ArrayDataset.__getitem__:
            return Parts(*base.take(rows))
        if reader is ImageFolder.__getitem__:
            if base.reduce:
                return Parts(Unread([base.paths[row] for row in rows], base.mode), base.labels[rows])
            images: list[Any] = [None] * len(rows)
            # Decoders release the GIL, so without workers the batch is read on torch's number of threads.
            parallel_for(
                lambda n: images.__setitem__(n, base[rows[n]][0]), range(len(rows)), torch.get_num_threads()
            )
            return Parts(images, base.labels[rows])
        if getattr(base, "__getitems__", None):
            return base.__getitems__(rows.tolist())
        return [base[row] for row in rows.tolist()]


class Stream(Wrapper, IterableDataset[Streamed]):
    """An iterable data set has no indexes, so a sample is its position in one worker's share of one epoch."""

    def __init__(self, dataset: Any, persistent: bool) -> None:
        super().__init__(dataset)
        self.epoch, self._persistent, self._rank = 0, persistent, rank()

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Streamed]:
        epoch, self.epoch = self.epoch, self.epoch + 1
        if hasattr(self.wrapped, "set_epoch"):
            self.wrapped.set_epoch(epoch)
        # A worker that ends with the epoch can't report the count back. Its seed is new each time, so epochs
        # differ even under a loader that never calls set_epoch.
        worker = get_worker_info()
        origin = (rank(self._rank), -1 if worker is None else worker.id if self._persistent else worker.seed)
        for position, sample in enumerate(self.wrapped):
            yield Streamed(sample, position, epoch, origin)


def gather(samples: Fetched | list[Any]) -> Fetched:
    """Whatever a loader hands to its collate function, in one form."""
    if isinstance(samples, Fetched):
        return samples
    if not isinstance(samples[0], Streamed):
        return Fetched(samples, None)
    ids, epochs = np.array([(item.position, item.epoch) for item in samples]).T
    return Fetched(
        [item.sample for item in samples], Identity(ids, epochs, 0 * ids, origin=samples[0].origin)
    )
