"""Read a batch of samples from a data set, in the fastest way that gives what torch's loader would get."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from augreg.core.keys import SampleKeys
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.folder import ImageFolder
from augreg.data.loading.reduced import Unread
from augreg.engine.samples import Parts


@dataclass(slots=True)
class Fetched:
    samples: list[Any] | Parts
    identity: SampleKeys | None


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


def fetch(dataset: Any, indexes: Ints | list[Any]) -> list[Any] | Parts:
    if not isinstance(indexes, list):
        base = base_of(dataset)
        if reads_as(base, ArrayDataset):
            return Parts(*base.take(rows_of(dataset, indexes)))
        if reads_as(base, ImageFolder):
            return _from_files(base, rows_of(dataset, indexes))
        indexes = indexes.tolist()
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indexes)
    return [dataset[index] for index in indexes]


def _from_files(folder: ImageFolder, rows: Ints) -> Parts:
    if folder.reduce:
        return Parts(Unread([folder.paths[row] for row in rows], folder.mode), folder.labels[rows])
    images: list[Any] = [None] * len(rows)
    # Decoders release the GIL, so without workers the batch is read on torch's number of threads.
    parallel_for(
        lambda n: images.__setitem__(n, folder[rows[n]][0]), range(len(rows)), torch.get_num_threads()
    )
    return Parts(images, folder.labels[rows])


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
