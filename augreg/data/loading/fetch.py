"""Read a batch of samples from a data set, in the fastest way that gives what torch's loader would get."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from augreg.core.rng import Ints
from augreg.core.threads import parallel_map
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.loading.encoded import Encoded
from augreg.data.loading.order import Indexes
from augreg.data.loading.reduced import Unread
from augreg.data.loading.settings import Settings
from augreg.engine.samples import Parts
from augreg.ops.batch import Batch

_OTHER_READERS: dict[type, tuple[str, ...]] = {ArrayDataset: ("take",), ImageFiles: ("pixels",)}


def reads_as(dataset: Any, kind: type) -> bool:
    """Whether it reads samples as `kind` does. A subclass may have ways of its own."""
    names = ("__getitem__", "__getitems__", *_OTHER_READERS.get(kind, ()))
    return all(getattr(type(dataset), name, None) is getattr(kind, name, None) for name in names)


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


def fetch(dataset: Any, indexes: Indexes, settings: Settings) -> list[Any] | Parts:
    """The samples, or their images and labels apart. An image and its label are always read in the same call."""
    if isinstance(indexes, list):
        return _samples(dataset, indexes)
    base = base_of(dataset)
    if reads_as(base, ArrayDataset):
        return _from_arrays(base, rows_of(dataset, indexes), settings)
    if isinstance(base, ArrayDataset) and type(base).take is not ArrayDataset.take:
        return Parts(*base.take(rows_of(dataset, indexes)))
    # Decoders release the GIL, so the batch is read on several threads.
    threads = settings.threads or torch.get_num_threads()
    if reads_as(base, ImageFiles):
        return _from_files(base, rows_of(dataset, indexes), settings, threads)
    if is_own(base):
        return parallel_map(base.__getitem__, rows_of(dataset, indexes).tolist(), threads)
    return _samples(dataset, indexes.tolist())


def _samples(dataset: Any, indexes: list[Any]) -> list[Any]:
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indexes)
    return [dataset[index] for index in indexes]


def _from_arrays(arrays: ArrayDataset, rows: Ints, settings: Settings) -> Parts:
    """The images stay where they are, so they must be used before the user's code runs again."""
    if arrays.images.ndim != 4 or settings.routes[0].clips:
        return Parts(*arrays.take(rows))
    labels = arrays.labels[rows]  # this checks the rows, which the kernels don't
    tensor = None if settings.device is None or settings.external else arrays.tensor_on(settings.device)
    stack = arrays.images.transpose(0, 3, 1, 2) if tensor is None else tensor
    sizes = np.array([stack.shape[2:]]).repeat(len(rows), axis=0)
    return Parts(Batch([stack], sizes, indexes=rows % len(stack)), labels)


def _from_files(files: ImageFiles, rows: Ints, settings: Settings, threads: int) -> Parts:
    labels = files.labels[rows]
    if settings.decoder is not None:
        assert settings.device is not None
        return Parts(Encoded(files, rows, threads, settings.decoder, settings.device, settings.mode), labels)
    if files.reduce:
        unread = Unread([files.paths[row] for row in rows], files.mode, threads, settings.mode)
        # Views may shrink an image by different amounts, so they share the whole image.
        return Parts(unread if len(settings.pipelines) == 1 else unread.read(None)[0], labels)
    return Parts(parallel_map(files.pixels, rows.tolist(), threads), labels)
