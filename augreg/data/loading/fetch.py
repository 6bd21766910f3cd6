"""Read a batch of samples from a data set, in the fastest way that gives what torch's loader would get."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from augreg.core.keys import SampleKeys
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.loading.batches import Request
from augreg.data.loading.reduced import Unread
from augreg.engine.samples import Parts


@dataclass(slots=True)
class Fetched:
    samples: list[Any] | Parts
    keys: SampleKeys | None
    indexes: Ints | None = None  # in the data set, for messages


@dataclass(slots=True)
class Streamed:
    sample: Any
    position: int
    epoch: int
    origin: tuple[int, ...]


def reads_as(dataset: Any, kind: type) -> bool:
    """Whether it reads samples as `kind` does. A subclass may have ways of its own."""
    return all(
        getattr(type(dataset), name, None) is getattr(kind, name, None)
        for name in ("__getitem__", "__getitems__")
    )


def base_of(dataset: Any) -> Any:
    while reads_as(dataset, Subset):
        dataset = dataset.dataset
    return dataset


def is_own(dataset: Any) -> bool:
    """Whether reading it runs no user's code, so that threads can do what workers would."""
    base = base_of(dataset)
    built_in = type(base).__module__.startswith("augreg.data.datasets.")
    return built_in or reads_as(base, ArrayDataset) or reads_as(base, ImageFiles)


def rows_of(dataset: Any, indexes: Ints) -> Ints:
    """The indexes into `base_of(dataset)`. They are looked up each time, as `subset.indices` may change."""
    while reads_as(dataset, Subset):
        known = dataset.indices
        if isinstance(known, torch.Tensor | np.ndarray):
            indexes = np.asarray(known.cpu() if isinstance(known, torch.Tensor) else known)[indexes]
        else:
            indexes = np.array([known[index] for index in indexes.tolist()], np.int64)
        dataset = dataset.dataset
    return indexes


def fetch(dataset: Any, request: Request, threads: int | None = None) -> Fetched:
    indexes, keys = request
    if isinstance(indexes, list):
        return Fetched(_samples(dataset, indexes), keys)
    base = base_of(dataset)
    if reads_as(base, ArrayDataset):
        return Fetched(Parts(*base.take(rows_of(dataset, indexes))), keys, indexes)
    # Decoders release the GIL, so without workers the batch is read on torch's number of threads.
    threads = threads or torch.get_num_threads()
    if reads_as(base, ImageFiles):
        return Fetched(_from_files(base, rows_of(dataset, indexes), threads), keys, indexes)
    if is_own(base):
        return Fetched(
            in_threads(base.__getitem__, rows_of(dataset, indexes).tolist(), threads), keys, indexes
        )
    return Fetched(_samples(dataset, indexes.tolist()), keys, indexes)


def _samples(dataset: Any, indexes: list[Any]) -> list[Any]:
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indexes)
    return [dataset[index] for index in indexes]


def _from_files(files: ImageFiles, rows: Ints, threads: int) -> Parts:
    if files.reduce:
        return Parts(Unread([files.paths[row] for row in rows], files.mode, threads), files.labels[rows])
    return Parts(in_threads(files.pixels, rows.tolist(), threads), files.labels[rows])


def in_threads(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    results: list[Any] = [None] * len(items)
    parallel_for(lambda n: results.__setitem__(n, function(items[n])), range(len(items)), threads)
    return results


def gather(samples: Fetched | list[Any]) -> Fetched:
    """Whatever a loader hands to its collate function, in one form."""
    if isinstance(samples, Fetched):
        return samples
    if not isinstance(samples[0], Streamed):
        return Fetched(samples, None)
    ids, epochs = np.array([(item.position, item.epoch) for item in samples]).T
    return Fetched(
        [item.sample for item in samples], SampleKeys(ids, epochs, 0 * ids, origin=samples[0].origin)
    )
