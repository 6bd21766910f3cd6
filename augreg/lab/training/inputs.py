"""DATA as the commands and `augreg.lab.study` take it: a path, a data set, or data sets by split."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Subset

from augreg.core.checks import choice
from augreg.core.classes import class_indexes, class_names
from augreg.data.datasets.annotated import AnnotatedImages
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.sources import load_data
from augreg.io.files import PathLike
from augreg.lab.training.splits import Selection, Split, Splits, make_splits
from augreg.ops.batch import as_batch

Source = PathLike | Dataset[Any] | Mapping[str, Dataset[Any]] | None


@dataclass(frozen=True)
class Opened:
    """`description` says what the data was taken to be. `warned` is whether its test set was checked already."""

    splits: Splits
    name: str
    description: str
    warned: bool

    def warn_of_untested_classes(self) -> None:
        for sentence in () if self.warned else self.splits.untested():
            warnings.warn(sentence, stacklevel=2)


def open_splits(
    data: Source,
    train_size: int | None,
    skip_broken: bool = False,
    classes: Sequence[str] | None = None,
    format: str | None = None,
) -> Opened:
    """`classes` name the labels of a data set that has no names of its own."""
    if data is None or isinstance(data, str | os.PathLike):
        loaded = load_data(data, skip_broken, format=format)
        splits = make_splits(loaded.splits(), loaded.classes, train_size, _groups_by_split(loaded.splits()))
        name = "the bundled digits" if data is None else str(data)
        return Opened(splits, name, loaded.describe(), warned=len(splits.given) > 1)
    datasets = dict(data) if isinstance(data, Mapping) else {"train": data}
    for name in datasets:
        choice("each key of data", name, ("train", "val", "test"))
    if "train" not in datasets:
        raise ValueError("data has no key 'train'. Give {'train': ..., 'val': ..., 'test': ...}")
    given = {name: _as_split(dataset) for name, dataset in datasets.items() if dataset is not None}
    named = {name: names for name in given if (names := classes_of(datasets[name])) is not None}
    count = 1 + max(int(split.labels.max()) for split in given.values())
    names = list(class_names(named.get("train") or classes or count))
    if classes and names == list(class_names(len(classes))):  # an ArrayDataset's numbers
        names, named = list(classes), {}
    for name, split in given.items():
        own = list(map(str, named.get(name, names)))
        if own != names[: len(own)]:
            raise ValueError(
                f"the {name} set has other classes than the training set, so their labels would not mean the "
                "same. Give every split the same list of classes"
            )
        class_indexes(split.labels, len(names), "the study")
    return Opened(
        make_splits(given, names, train_size, _groups_by_split(datasets)), "a data set", "", warned=False
    )


def check_dataset(data: Any) -> None:
    indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__") and len(data)
    if not (indexed and isinstance(data[0], tuple | list)):
        raise TypeError(
            "data must be a path, or a data set of (image, label) that is not empty, "
            f"not a {type(data).__name__}. Wrap arrays in ar.ArrayDataset(images, labels)"
        )


def classes_of(dataset: Any) -> Sequence[str] | None:
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    names = getattr(dataset, "classes", None)
    return None if names is None else class_names(names)


def groups_of(dataset: object) -> np.ndarray | None:
    """A table's column `group`."""
    if isinstance(dataset, Subset):
        groups = groups_of(dataset.dataset)
        return None if groups is None else groups[np.asarray(dataset.indices)]
    return dataset.groups if isinstance(dataset, ImageFiles) else None


def _groups_by_split(datasets: Mapping[str, object]) -> dict[str, np.ndarray]:
    return {name: groups for name, dataset in datasets.items() if (groups := groups_of(dataset)) is not None}


def labels_of(dataset: Any, needed_by: str) -> np.ndarray:
    if isinstance(dataset, AnnotatedImages):
        raise TypeError(f"{needed_by} needs one class for each image, and {dataset!r} has objects or masks")
    listed = getattr(dataset, "labels", getattr(dataset, "targets", None))
    if listed is None or getattr(dataset, "target_transform", None):
        listed = [dataset[index][1] for index in range(len(dataset))]
    return class_indexes(listed, None, needed_by).reshape(-1)


@dataclass(frozen=True)
class ChannelsLast(Dataset[tuple[np.ndarray, int]]):
    """A user's samples, whose images may be arrays, tensors or PIL images."""

    dataset: Dataset[Any]

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        image, label, *_ = self.dataset[index]
        stack = as_batch([image], in_loader=True).stacks[0]
        if isinstance(stack, torch.Tensor):
            stack = (stack.float() if stack.is_floating_point() else stack).cpu().numpy()
        return np.ascontiguousarray(stack[0].transpose(1, 2, 0)), label


def _as_split(dataset: Any) -> Split:
    check_dataset(dataset)
    labels = labels_of(dataset, "the study")
    if type(dataset) is ArrayDataset:
        return ArrayDataset(dataset.images, labels)
    return Selection(ChannelsLast(dataset), np.arange(len(labels)), labels)
