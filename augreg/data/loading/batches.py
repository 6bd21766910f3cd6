"""Turn any batch sampler's indexes into requests: the indexes, with the sample keys of their draws."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Iterator, Sized
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from augreg.core.keys import SampleKeys
from augreg.core.rng import Ints, derive, digest
from augreg.data.loading.epochs import Epochs, EpochSampler
from augreg.data.loading.replay import Replay


class Shuffle(RandomSampler):
    """An order that depends on the generator's seed and the epoch alone.

    Lightning keeps shuffling only for a RandomSampler, and Accelerate gives all ranks the first's generator.
    """

    def __init__(self, data_source: Sized, seed: int) -> None:
        super().__init__(data_source, generator=torch.Generator().manual_seed(seed))
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def order(self) -> Ints:
        seed = digest("order", self.generator.initial_seed(), self.epoch)
        return derive(seed, np.arange(len(self))).argsort()

    def __iter__(self) -> Iterator[int]:
        return iter(self.order().tolist())


# These settle their whole order as an epoch begins.
_SETTLED = {
    kind.__iter__
    for kind in (
        Shuffle,
        SequentialSampler,
        DistributedSampler,
        SubsetRandomSampler,
        WeightedRandomSampler,
        list,
        range,
    )
}


class KeyedIndex(NamedTuple):
    """One sample of a request. Accelerate cuts batches up and joins them, so each sample carries its own key."""

    index: Any  # type: ignore[assignment]
    id: int
    epoch: int
    occurrence: int


class Request(NamedTuple):
    indexes: Ints | list[Any]  # a list if they are not all integers
    keys: SampleKeys | None  # None in evaluation, which draws nothing

    @classmethod
    def of(cls, indexes: Request | list[Any]) -> Request:
        """From whatever a loader hands to `__getitems__`."""
        if isinstance(indexes, Request):
            return indexes
        if not (len(indexes) and isinstance(indexes[0], KeyedIndex)):
            return cls(_as_integers(list(indexes)), None)
        plain, *columns = zip(*indexes, strict=True)
        return cls(_as_integers(list(plain)), SampleKeys(*np.array(columns, np.int64)))


class KeyedBatches:
    """A batch sampler, with the epochs that it runs through. Make one with `keyed`."""

    kind: ClassVar[type]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # To put its own sampler in, Lightning calls type(loader.batch_sampler) with the arguments of the user's
        # class. It gets an object of that class, and hands it to a new loader.
        return cls.kind(*args, **kwargs)

    def _start(self, batches: Any, workers: int) -> None:
        self.batches, self.train = batches, True
        self.epochs = Epochs([batches, self.inner], workers)
        self._choose_replay()

    def _choose_replay(self) -> None:
        source = self.batches if self.inner is None else self.inner
        fixed = self.epochs.followed or type(source) in (list, tuple, range, np.ndarray)
        fixed = fixed or (type(self.batches) is BatchSampler and type(source) is SequentialSampler)
        self.replay = None if fixed else Replay(self.batches, source)

    @property
    def inner(self) -> Any:
        """The sampler inside the batch sampler, if there is one."""
        return getattr(self.batches, "sampler", None)

    @property
    def sampler(self) -> Any:
        """Trainers call `set_epoch` on this."""
        return self.inner if hasattr(self.inner, "set_epoch") else EpochSampler(self.inner, self.epochs)

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        self.batches.sampler = sampler
        self.epochs.follow([self.batches, sampler])
        self._choose_replay()

    @property
    def settled(self) -> bool:
        """Whether it may be read ahead. Another sampler may react to the training, or draw as it goes."""
        source = self.inner if type(self.batches) is BatchSampler else self.batches
        iterate = getattr(type(source), "__iter__", None)
        own_draws = iterate is RandomSampler.__iter__ and source.generator is None
        return own_draws or iterate in _SETTLED

    def set_epoch(self, epoch: int) -> None:
        self.epochs.set_epoch(epoch)

    def __getattr__(self, name: str) -> Any:
        if name in ("batches", "state_dict", "load_state_dict", "__setstate__"):
            raise AttributeError(name)
        return getattr(self.batches, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self.kind,), vars(self)

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[Any]]:
        for indexes, keys in self.requests():
            plain = indexes if isinstance(indexes, list) else indexes.tolist()
            if keys is None:
                yield plain
            else:
                yield list(map(KeyedIndex, plain, *(column.tolist() for column in keys[:3])))  # type: ignore[union-attr]

    def requests(self) -> Iterator[Request]:
        # With workers torch makes two iterators an epoch, so nothing may happen before the first draw.
        epoch, skip = self.epochs.begin()
        order = self._order()
        yield from self._sampled(epoch, skip) if order is None else self._sliced(order, epoch, skip)
        self.epochs.exhausted = epoch == self.epochs.running

    def _order(self) -> Ints | None:
        """The whole epoch's indexes, where they are known to be distinct, and cost nothing to list."""
        if type(self.batches) is not BatchSampler:
            return None
        if isinstance(self.inner, Shuffle):
            return self.inner.order()
        return np.arange(len(self.inner)) if type(self.inner) is SequentialSampler else None

    def _sliced(self, order: Ints, epoch: int, skip: int) -> Iterator[Request]:
        size, train = self.batches.batch_size, self.train
        epochs, zeros = np.full(min(size, len(order)), epoch), np.zeros(min(size, len(order)), np.int64)
        for start in range(skip * size, len(self.batches) * size, size):
            ids = order[start : start + size]
            yield Request(ids, SampleKeys(ids, epochs[: len(ids)], zeros[: len(ids)]) if train else None)

    def _sampled(self, epoch: int, skip: int) -> Iterator[Request]:
        seen: dict[int, int] = collections.defaultdict(int)
        train = self.train
        batches = iter(self.batches) if self.replay is None else self.replay.batches(resuming=skip > 0)
        for number in itertools.count():
            batch = next(batches, None)
            self.epochs.ignore()
            if batch is None:
                return
            indexes, keys = _as_integers(list(batch)), None
            if train:
                ids = np.array(list(map(_id, indexes)), np.int64) if isinstance(indexes, list) else indexes
                occurrences = []
                for one in ids.tolist():
                    occurrences.append(seen[one])
                    seen[one] += 1
                keys = SampleKeys(ids, np.full(len(ids), epoch), np.array(occurrences, np.int64))
            if number >= skip:
                yield Request(indexes, keys)
                self.epochs.listen()


class Requests:
    """What our own loader iterates over. A request crosses to a worker faster than a list of keys."""

    def __init__(self, batches: KeyedBatches) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Request]:
        return self._batches.requests()

    def __len__(self) -> int:
        return len(self._batches)


def keyed(batches: Any, workers: int) -> KeyedBatches:
    result = _blank(type(batches))
    result._start(batches, workers)
    return result


@functools.cache
def _class_for(kind: type) -> type:
    return type("KeyedBatches", (KeyedBatches,), {"kind": kind})


def _blank(kind: type) -> KeyedBatches:
    return object.__new__(_class_for(kind))


def _as_integers(indexes: list[Any]) -> Ints | list[Any]:
    try:
        return np.fromiter(map(operator.index, indexes), np.int64, len(indexes))
    except (TypeError, OverflowError):
        return indexes


def _id(index: Any) -> int:
    """A number for any index, such as a file name, that is the same in every process."""
    number = _as_integers([index])
    if not isinstance(number, list):
        return int(number[0])
    if isinstance(index, tuple | list):
        return digest("index", *map(_id, index))
    return digest("index", str(index))
