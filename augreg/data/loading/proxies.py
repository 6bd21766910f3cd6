"""What stands in for the user's data set in a torch loader, so that the sample keys travel with the samples."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset, IterableDataset, get_worker_info

from augreg.core.keys import rank
from augreg.data.loading.adapters.accelerate import Resumption, request_of
from augreg.data.loading.chain import Job, Streamed
from augreg.data.loading.order import BatchRequest
from augreg.data.loading.position import Epochs


class Proxy:
    """Has the attributes of the data set that it holds."""

    wrapped: Any
    _epochs: Epochs
    _resumption: Resumption

    def __init__(self, dataset: Any, epochs: Epochs, resumption: Resumption, **own: Any) -> None:
        vars(self).update(wrapped=dataset, _epochs=epochs, _resumption=resumption, **own)

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped" or name.startswith("__"):  # asked for while unpickling, before there is one
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name.startswith("__"):
            vars(self)[name] = value
        else:
            setattr(self.wrapped, name, value)

    def __len__(self) -> int:
        return len(self.wrapped)

    def state_dict(self) -> dict[str, Any]:
        return self._resumption.state(self.wrapped)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._resumption.load(self.wrapped, state)


class Indexed(Proxy, Dataset[Any]):
    def __getitem__(self, index: Any) -> Any:
        return self.wrapped[index]

    def __getitems__(self, indexes: BatchRequest | list[Any]) -> Job:
        """torch hands this to the collate function, which runs the stages."""
        request = indexes if isinstance(indexes, BatchRequest) else request_of(indexes)
        if request.keys is not None and len(request.indexes):
            self._resumption.epoch = int(request.keys.epochs[0])
        return Job(self.wrapped, *request)

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set_epoch(epoch)
        if hasattr(self.wrapped, "set_epoch"):
            self.wrapped.set_epoch(epoch)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker needs no samplers, which need not be picklable."""
        return vars(self) | {"_epochs": Epochs()}


class Iterated(Proxy, IterableDataset[Streamed]):
    """An iterable data set has no indexes, so a sample is its position in one worker's part of one epoch."""

    def __init__(self, dataset: Any, epochs: Epochs, resumption: Resumption, persistent: bool) -> None:
        super().__init__(dataset, epochs, resumption, _persistent=persistent, _rank=rank())

    @property
    def epoch(self) -> int:
        return self._epochs.position.upcoming.epoch

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set_epoch(epoch)

    def __iter__(self) -> Iterator[Streamed]:
        # Unlike a generator, this goes on after an error if the data set's iterator does.
        return itertools.chain.from_iterable(self._epoch())

    def _epoch(self) -> Iterator[Iterator[Streamed]]:
        resumption, worker = self._resumption, get_worker_info()
        resumption.begin(self._epochs.position)
        epoch = self._epochs.begin().epoch
        # A worker that ends with the epoch can't report the count back. Its seed is new each time, so epochs
        # differ even under a loader that never calls set_epoch.
        origin = (rank(self._rank), -1 if worker is None else worker.id if self._persistent else worker.seed)

        def streamed(sample: Any) -> Streamed:
            resumption.samples += 1
            return Streamed(sample, resumption.samples - 1, epoch, origin)

        samples = iter(self.wrapped)
        if not hasattr(self.wrapped, "load_state_dict"):
            collections.deque(itertools.islice(samples, resumption.samples), 0)
        yield map(streamed, samples)
        if worker is None:
            resumption.finish(epoch)
