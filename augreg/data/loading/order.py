"""The first stage: a batch sampler's indexes become requests, which add the sample keys of their draws."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data

from augreg.core.checks import flag, integer
from augreg.core.keys import SampleKeys
from augreg.core.rng import Ints, derive, digest
from augreg.data.loading.position import Epochs, Place
from augreg.data.loading.replay import Replay

Indexes = Ints | list[Any]  # a list if they are not all integers


class Shuffle(data.RandomSampler):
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
_SETTLED = [Shuffle, list, range, data.SequentialSampler, data.DistributedSampler]
_SETTLED += [data.SubsetRandomSampler, data.WeightedRandomSampler]


class BatchRequest(NamedTuple):
    indexes: Indexes
    keys: SampleKeys | None  # None in evaluation, which draws nothing


class Order:
    """The requests of a batch sampler. Each iteration is an epoch."""

    def __init__(self, batches: Any) -> None:
        self.batches, self.train = batches, True
        self.epochs = Epochs([batches, self.sampler])
        self._choose_replay()

    @property
    def sampler(self) -> Any:
        """The sampler inside the batch sampler, if there is one."""
        return getattr(self.batches, "sampler", None)

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        self.batches.sampler = sampler
        self.epochs.listen_to([self.batches, sampler])
        self._choose_replay()

    def _choose_replay(self) -> None:
        source = self.batches if self.sampler is None else self.sampler
        fixed = self.epochs.listeners or type(source) in (list, tuple, range, np.ndarray)
        fixed = fixed or (type(self.batches) is data.BatchSampler and type(source) is data.SequentialSampler)
        self.replay = None if fixed else Replay(self.batches, source)

    @property
    def settled(self) -> bool:
        """Whether it may be read ahead. Another sampler may react to the training, or draw as it goes."""
        source = self.sampler if type(self.batches) is data.BatchSampler else self.batches
        iterate = getattr(type(source), "__iter__", None)
        own_draws = iterate is data.RandomSampler.__iter__ and source.generator is None
        return own_draws or any(iterate is kind.__iter__ for kind in _SETTLED)  # type: ignore[attr-defined]

    def __iter__(self) -> Iterator[BatchRequest]:
        # With workers torch makes two iterators an epoch, so nothing may happen before the first request.
        start = self.epochs.begin()
        sampler = self.sampler if type(self.batches) is data.BatchSampler else None
        if isinstance(sampler, Shuffle):
            yield from self._sliced(sampler.order(), start)
        elif type(sampler) is data.SequentialSampler:
            yield from self._sliced(np.arange(len(sampler)), start)
        else:
            yield from itertools.islice(self._sampled(start), start.batch, None)

    def _sliced(self, order: Ints, start: Place) -> Iterator[BatchRequest]:
        """The fast way, for an order whose indexes are known to be distinct."""
        size, train = self.batches.batch_size, self.train
        epochs, zeros = np.full(min(size, len(order)), start.epoch), np.zeros(min(size, len(order)), np.int64)
        for first in range(start.batch * size, len(self.batches) * size, size):
            ids = order[first : first + size]
            yield BatchRequest(ids, SampleKeys(ids, epochs[: len(ids)], zeros[: len(ids)]) if train else None)

    def _sampled(self, start: Place) -> Iterator[BatchRequest]:
        seen: dict[int, Iterator[int]] = collections.defaultdict(itertools.count)
        train, call = self.train, self.epochs.ignoring_epochs
        batches = call(iter, self.batches if self.replay is None else self.replay.batches(start.batch > 0))
        while (batch := call(next, batches, None)) is not None:
            indexes, keys = as_indexes(list(batch)), None
            if train:
                ids = np.array(list(map(_id, indexes)), np.int64) if isinstance(indexes, list) else indexes
                occurrences = np.array([next(seen[one]) for one in ids.tolist()], np.int64)
                keys = SampleKeys(ids, np.full(len(ids), start.epoch), occurrences)
            yield BatchRequest(indexes, keys)


def batch_sampler_from(arguments: dict[str, Any], dataset: Any, seed: int) -> Any:
    """Takes the arguments that say how to batch out of `arguments`."""
    given, sampler, shuffle = (arguments.pop(name, None) for name in ("batch_sampler", "sampler", "shuffle"))
    batch_size, drop_last = arguments.pop("batch_size"), arguments.pop("drop_last", False)
    if given is not None:
        if sampler is not None or shuffle or drop_last or batch_size not in (1, None):
            raise ValueError("batch_sampler can't be combined with batch_size, shuffle, sampler or drop_last")
        return given
    if sampler is not None and shuffle:
        raise ValueError("sampler can't be combined with shuffle: the sampler sets the order")
    if sampler is None:
        sampler = Shuffle(dataset, seed) if shuffle else data.SequentialSampler(dataset)
    return data.BatchSampler(sampler, integer("batch_size", batch_size, 1), flag("drop_last", drop_last))


def as_indexes(indexes: list[Any]) -> Indexes:
    try:
        return np.fromiter(map(operator.index, indexes), np.int64, len(indexes))
    except (TypeError, OverflowError):
        return indexes


def _id(index: Any) -> int:
    """A number for any index, such as a file name, that is the same in every process."""
    number = as_indexes([index])
    if not isinstance(number, list):
        return int(number[0])
    if isinstance(index, tuple | list):
        return digest("index", *map(_id, index))
    return digest("index", str(index))
