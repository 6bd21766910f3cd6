"""Accelerate builds a plain loader from our data set, batch sampler and collate function, and never iterates ours.

It cuts batches up and joins them, so each index carries its own key. With `use_stateful_dataloader=True` it saves
no sampler's state once it has sharded a loader, so the epoch is saved as a part of the data set's.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info

from augreg.core.keys import SampleKeys
from augreg.data.loading.adapters import lightning
from augreg.data.loading.chain import Chain, Job
from augreg.data.loading.order import BatchRequest, Order, as_indexes
from augreg.data.loading.position import Position

_STATE_KEY, _STATE_VERSION = "augreg", 1


class Collate:
    """A loader's `collate_fn`. It outlasts a change of settings, so a rebuilt loader sees that too."""

    chain: Chain
    resumption: Resumption

    def __call__(self, fetched: Job | list[Any]) -> Any:
        if self.chain.settings.device is not None:
            raise TypeError(
                "this batch is not augmented yet: ar.DataLoader(device=…) does that as it yields, and another library "
                "has rebuilt the loader. Leave device= out, or don't hand this loader to that library"
            )
        return self.chain.collate(fetched)


class KeyedIndex(NamedTuple):
    index: Any  # type: ignore[assignment]
    id: int
    epoch: int
    occurrence: int


def request_of(indexes: list[Any]) -> BatchRequest:
    if not (len(indexes) and isinstance(indexes[0], KeyedIndex)):
        return BatchRequest(as_indexes(list(indexes)), None)
    plain, *columns = zip(*indexes, strict=True)
    return BatchRequest(as_indexes(list(plain)), SampleKeys(*np.array(columns, np.int64)))


class Resumption:
    """The epoch in the state of a data set, which torchdata saves and restores in each worker."""

    def __init__(self, workers: int) -> None:
        self.seed, self.epoch = 0, -1
        self.samples = self._restored_samples = 0  # of an iterable data set, in this epoch
        self._restored_epochs = torch.full((workers + 1,), -1, device="cpu")  # a slot for each process
        # After a restore, Accelerate counts epochs from 0 again. `_offset` carries its count on from the saved one.
        self._count, self._offset, self._just_restored = 0, 0, False
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if len(self._restored_epochs) > 1:
            self._restored_epochs.share_memory_()

    def begin(self, position: Position) -> None:
        """Move `position` to the epoch that the iteration which is starting should be."""
        if position.explicit:
            self._count, self._just_restored = position.upcoming.epoch, False
            position.set_epoch(self._count + self._offset)
        if (restored := max(self._restored_epochs.tolist())) >= 0:
            self._restored_epochs.fill_(-1)
            position.set_epoch(restored)
            self._just_restored = True
        self.epoch, self.samples, self._restored_samples = position.upcoming.epoch, self._restored_samples, 0
        if self._just_restored:  # also in the next epoch, which starts unannounced if the saved one had ended
            self._offset = self.epoch - self._count

    def finish(self, epoch: int) -> None:
        if epoch == self.epoch:
            self.epoch, self.samples = epoch + 1, 0

    def state(self, dataset: Any) -> dict[str, Any]:
        theirs = dataset.state_dict() if hasattr(dataset, "state_dict") else {}
        ours = {"version": _STATE_VERSION, "seed": self.seed, "epoch": self.epoch, "samples": self.samples}
        return {**theirs, _STATE_KEY: ours}

    def load(self, dataset: Any, state: dict[str, Any]) -> None:
        theirs = dict(state)
        ours = theirs.pop(_STATE_KEY, None)
        if hasattr(dataset, "load_state_dict"):
            dataset.load_state_dict(theirs)
        if ours is None:
            return
        if (version := ours["version"]) != _STATE_VERSION:
            raise ValueError(f"this augreg reads loader states of version {_STATE_VERSION}, not {version}")
        if ours["seed"] != self.seed:
            warnings.warn(
                f"the loader's state was saved with the seed {ours['seed']}, and the pipeline has {self.seed}, so "
                "the order and the draws are not those of the unbroken run. Give the pipeline seed=",
                stacklevel=3,
            )
        worker = get_worker_info()
        self._restored_epochs[0 if worker is None else worker.id % len(self._restored_epochs)] = ours["epoch"]
        self.epoch = ours["epoch"]
        self.samples = self._restored_samples = ours.get("samples", 0)


class KeyedBatches:
    """A loader's `batch_sampler`: the user's, with keys on its indexes. Make one with `keyed_batches`."""

    order: Order
    resumption: Resumption

    @property
    def sampler(self) -> Any:
        return lightning.with_set_epoch(self.order.sampler, self.order.epochs)

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        self.order.sampler = sampler

    def set_epoch(self, epoch: int) -> None:
        self.order.epochs.set_epoch(epoch)

    def __getattr__(self, name: str) -> Any:
        if name in ("order", "state_dict", "load_state_dict", "__setstate__"):
            raise AttributeError(name)
        return getattr(self.order.batches, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return keyed_batches, (self.order, self.resumption)

    def __len__(self) -> int:
        return len(self.order.batches)

    def __iter__(self) -> Iterator[list[Any]]:
        self.resumption.begin(self.order.epochs.position)
        epoch = self.resumption.epoch
        for indexes, keys in self.order:
            plain = indexes if isinstance(indexes, list) else indexes.tolist()
            columns = () if keys is None else (keys.ids, keys.epochs, keys.occurrences)
            yield list(map(KeyedIndex, plain, *(one.tolist() for one in columns))) if columns else plain
        self.resumption.finish(epoch)


def keyed_batches(order: Order, resumption: Resumption) -> KeyedBatches:
    kind: type = type(order.batches)
    batches: KeyedBatches = object.__new__(lightning.rebuilt_as(kind, KeyedBatches))
    batches.order, batches.resumption = order, resumption
    return batches
