"""Training, validation and test images from whatever splits DATA has."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.sources import Data

_TEST_SHARE, _MOST_TEST = 0.2, 10_000
_VAL_SHARE, _MOST_VAL = 0.15, 2_000


@dataclass(frozen=True)
class Splits:
    """Data sets with `.labels`, and sentences that tell the user how they were made."""

    train: Any
    val: Any | None
    test: Any | None
    classes: list[str]
    notes: tuple[str, ...] = ()

    def present(self) -> dict[str, Any]:
        named = {"train": self.train, "val": self.val, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(("train", "val", "test"), 0) | {k: len(v) for k, v in self.present().items()}

    def describe(self) -> str:
        return "{train:,} training, {val:,} validation and {test:,} test images".format_map(self.counts()) + (
            f" in {len(self.classes):,} classes"
        )


def make_splits(data: Data, train_size: int | None = None) -> Splits:
    """Missing splits come from the training images, class by class, and are the same for every seed."""
    labels = data.train.labels
    present = len(np.unique(labels))
    if present < 2:
        raise ValueError(
            f"all training images are of the class {data.classes[labels[0]]!r}, and a classifier needs two "
            "classes or more. Give a folder with one subfolder per class"
        )
    pool, spare = _stratified_order(labels), len(labels) - present
    val, test, notes = data.val, data.test, []
    if test is None and val is not None:
        val, test = None, val
        notes.append("There is no test split, so the validation split serves as one.")
    if test is None:
        if not spare:
            raise ValueError(
                "each class has one image, so none is left to test on. Add images, or a test split"
            )
        count = _share(len(pool), _TEST_SHARE, _MOST_TEST, present, spare)
        pool, test = _hold_out(data.train, pool, count)
        notes.append(f"There is no test split, so {len(test):,} images were held out as one.")
    if train_size is not None and not present <= train_size <= len(pool):
        raise ValueError(
            f"--train-size is {train_size:,}, but must be from {present:,} (one image of each class) "
            f"to {len(pool):,} (all that are not held out)"
        )
    if val is None:
        if train_size is None:
            count = _share(len(pool), _VAL_SHARE, _MOST_VAL, present, len(pool) - present)
        else:
            count = min(len(pool) - train_size, _MOST_VAL)
        if count:
            pool, val = _hold_out(data.train, pool, count)
    train = subset(data.train, pool[_stratified_order(labels[pool])][:train_size])
    return Splits(train, val, test, list(data.classes), tuple(notes))


def subset(dataset: Any, indexes: np.ndarray) -> Any:
    indexes = np.sort(indexes)
    if isinstance(dataset, ArrayDataset):
        return ArrayDataset(dataset.images[indexes], dataset.labels[indexes], dataset.classes)
    part = copy.copy(dataset)
    part.labels = dataset.labels[indexes]
    for name in ("paths", "images"):
        if hasattr(dataset, name):
            setattr(part, name, [getattr(dataset, name)[index] for index in indexes])
    return part


def sample(dataset: Any, count: int) -> Any:
    """At most `count` images, always the same, in the classes' proportions."""
    return subset(dataset, _stratified_order(dataset.labels)[:count])


def _share(size: int, share: float, most: int, classes: int, spare: int) -> int:
    """An image of each class if that leaves half, and never the last training image of a class."""
    return min(max(min(round(share * size), most), min(classes, size // 2), 1), spare)


def _hold_out(dataset: Any, pool: np.ndarray, count: int) -> tuple[np.ndarray, Any]:
    order = pool[_stratified_order(dataset.labels[pool])]
    return order[:-count], subset(dataset, order[-count:])


def _stratified_order(labels: np.ndarray) -> np.ndarray:
    """A shuffle in which both ends have the classes' proportions, and which starts with one of each."""
    shuffled = np.random.RandomState(0).permutation(len(labels))  # the legacy stream never changes
    grouped = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    places = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[grouped]]
    positions = np.empty(len(labels))
    positions[grouped] = np.where(places == 0, 0, (places + 0.5) / counts[labels[grouped]])
    return shuffled[np.argsort(positions[shuffled], kind="stable")]
