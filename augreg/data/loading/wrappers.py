"""Wrappers around a user's data set, which fetch samples together with their sample keys."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset, IterableDataset, get_worker_info

from augreg.core.keys import rank
from augreg.data.loading.batches import Request
from augreg.data.loading.epochs import Epochs
from augreg.data.loading.fetch import Fetched, Streamed, fetch

_STATE_KEY, _STATE_VERSION = "augreg", 1


class Wrapper:
    """Looks like the data set that it holds. Through it, a loader that Accelerate has rebuilt reaches the epochs."""

    wrapped: Any
    _epochs: Epochs
    _seed: int

    def __init__(self, dataset: Any, epochs: Epochs, seed: int, **own: Any) -> None:
        vars(self).update(wrapped=dataset, _epochs=epochs, _seed=seed, **own)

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
        """For torchdata's StatefulDataLoader. Once Accelerate has sharded a loader, it saves no sampler's state."""
        theirs = self.wrapped.state_dict() if hasattr(self.wrapped, "state_dict") else {}
        return {**theirs, _STATE_KEY: {"version": _STATE_VERSION, "seed": self._seed, **self._place()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        theirs = dict(state)
        ours = theirs.pop(_STATE_KEY, None)
        if hasattr(self.wrapped, "load_state_dict"):
            self.wrapped.load_state_dict(theirs)
        if ours is None:
            return
        if ours["version"] != _STATE_VERSION:
            raise ValueError(
                f"this augreg reads loader states of version {_STATE_VERSION}, not {ours['version']}"
            )
        if ours["seed"] != self._seed:
            warnings.warn(
                f"the loader's state was saved with the seed {ours['seed']}, and the pipeline has {self._seed}, so "
                "the order and the draws are not those of the unbroken run. Give the pipeline seed=",
                stacklevel=2,
            )
        self._go_to(ours)

    def _place(self) -> dict[str, int]:
        raise NotImplementedError

    def _go_to(self, place: dict[str, int]) -> None:
        raise NotImplementedError


class Indexed(Wrapper, Dataset[Any]):
    def __init__(self, dataset: Any, epochs: Epochs, seed: int) -> None:
        super().__init__(dataset, epochs, seed, _fetched_epoch=-1)

    def __getitem__(self, index: Any) -> Any:
        return self.wrapped[index]

    def __getitems__(self, indexes: Request | list[Any]) -> Fetched:
        request = Request.of(indexes)
        if request.keys is not None and len(request.indexes):
            self._fetched_epoch = int(request.keys.epochs[0])
        return fetch(self.wrapped, request)

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set_epoch(epoch)
        if hasattr(self.wrapped, "set_epoch"):
            self.wrapped.set_epoch(epoch)

    def _place(self) -> dict[str, int]:
        if get_worker_info() is None:
            return {"epoch": self._epochs.running + self._epochs.exhausted}
        return {"epoch": self._fetched_epoch}

    def _go_to(self, place: dict[str, int]) -> None:
        self._fetched_epoch = place["epoch"]
        self._epochs.restore(place["epoch"])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_epochs": self._epochs.detached()}


class Iterated(Wrapper, IterableDataset[Streamed]):
    """An iterable data set has no indexes, so a sample is its position in one worker's part of one epoch."""

    def __init__(self, dataset: Any, epochs: Epochs, seed: int, persistent: bool) -> None:
        super().__init__(dataset, epochs, seed, _persistent=persistent, _rank=rank(), _count=0, _resume_at=0)

    @property
    def epoch(self) -> int:
        return self._epochs.upcoming()[0]

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set_epoch(epoch)

    def __iter__(self) -> Iterator[Streamed]:
        self._epochs.named = True  # so that the data set is told every epoch, the first too
        epoch, _ = self._epochs.begin()
        # A worker that ends with the epoch can't report the count back. Its seed is new each time, so epochs
        # differ even under a loader that never calls set_epoch.
        worker = get_worker_info()
        origin = (rank(self._rank), -1 if worker is None else worker.id if self._persistent else worker.seed)
        own = vars(self)
        own["_count"], own["_resume_at"] = self._resume_at, 0
        skip = 0 if hasattr(self.wrapped, "load_state_dict") else own["_count"]
        for position, sample in enumerate(itertools.islice(self.wrapped, skip, None), own["_count"]):
            own["_count"] = position + 1
            yield Streamed(sample, position, epoch, origin)
        self._epochs.exhausted = True

    def _place(self) -> dict[str, int]:
        if self._epochs.exhausted and get_worker_info() is None:
            return {"epoch": self._epochs.running + 1, "samples": 0}
        return {"epoch": self._epochs.running, "samples": self._count}

    def _go_to(self, place: dict[str, int]) -> None:
        self._resume_at = place["samples"]
        if get_worker_info() is None:
            self._epochs.restore(place["epoch"])
        elif place["epoch"] >= 0:
            self._epochs.seek(place["epoch"], 0)
