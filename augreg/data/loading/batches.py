"""Batch samplers that count epochs, and tell the workers which epoch and which repeat each index is."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np
import torch
from torch.utils.data import RandomSampler, SequentialSampler

from augreg.core.rng import derive, digest


class Shuffle(RandomSampler):
    """An order that depends on the generator's seed and the epoch alone.

    Lightning keeps shuffling only for a RandomSampler, and Accelerate gives all ranks the first's generator.
    """

    def __init__(self, data_source: Sized, seed: int) -> None:
        super().__init__(data_source, generator=torch.Generator().manual_seed(seed))
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        keys = derive(digest("order", self.generator.initial_seed(), self.epoch), np.arange(len(self)))
        return iter(keys.argsort().tolist())


class Epochs:
    """Yields lists of tickets: (index, epoch, occurrence).

    Each index carries its own ticket because Accelerate cuts batches up and joins them.
    """

    sampler: Any

    def __init__(self) -> None:
        self.tickets = True  # evaluation draws nothing, so it keeps plain indexes
        self.running = 0
        self._epoch, self._skip, self._told = 0, 0, 0

    def _indexes(self) -> Iterable[list[Any]]:
        raise NotImplementedError

    def set_epoch(self, epoch: int, skip: int = 0) -> None:
        self._epoch, self._skip = epoch, skip
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)
            self._told = epoch

    def upcoming(self) -> tuple[int, int]:
        """The next iteration's epoch and first batch. An epoch that a trainer set on the sampler wins."""
        told = (
            getattr(self.sampler, "epoch", self._told) if hasattr(self.sampler, "set_epoch") else self._told
        )
        return (self._epoch, self._skip) if told == self._told else (told, 0)

    def __iter__(self) -> Iterator[list[Any]]:
        # With workers torch makes two iterators an epoch, so nothing may happen before the first draw.
        epoch, skip = self.upcoming()
        self.set_epoch(epoch)
        self.running, self._epoch = epoch, epoch + 1
        yield from itertools.islice(self._ticketed(epoch) if self.tickets else self._indexes(), skip, None)

    def _ticketed(self, epoch: int) -> Iterator[list[Any]]:
        unique = isinstance(self, SizedBatches) and type(self.sampler) in (Shuffle, SequentialSampler)
        seen: dict[int, Iterator[int]] = collections.defaultdict(itertools.count)
        for indexes in self._indexes():
            indexes = indexes if unique else list(map(int, indexes))
            occurrences = itertools.repeat(0) if unique else [next(seen[index]) for index in indexes]
            yield list(zip(indexes, itertools.repeat(epoch), occurrences, strict=False))


class SizedBatches(Epochs):
    """It has BatchSampler's arguments, because Lightning builds it again around another sampler."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        super().__init__()
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def _indexes(self) -> Iterator[list[Any]]:
        order = iter(self.sampler)
        while indexes := list(itertools.islice(order, self.batch_size)):
            if len(indexes) == self.batch_size or not self.drop_last:
                yield indexes

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size


class CustomBatches(Epochs):
    """Around a user's own batch sampler."""

    def __init__(self, batches: Any) -> None:
        super().__init__()
        self._batches = batches
        self.sampler = batches if hasattr(batches, "set_epoch") else getattr(batches, "sampler", batches)
        self.batch_size = getattr(batches, "batch_size", None)

    def _indexes(self) -> Iterable[list[Any]]:
        return self._batches

    def __len__(self) -> int:
        return len(self._batches)
