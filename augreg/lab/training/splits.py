"""Training, validation and test images from whatever splits DATA has."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.layout import listed
from augreg.lab.training.groups import held_out_groups

_TEST_FRACTION, _MOST_TEST = 0.2, 10_000
_VAL_FRACTION, _MOST_VAL = 0.15, 2_000


@dataclass(frozen=True, eq=False)
class Selection(Dataset[tuple[np.ndarray, int]]):
    """Some images of any source of (channels-last pixels, label), which are read when they are asked for."""

    source: Sequence[tuple[np.ndarray, int]] | Dataset[Any]
    indexes: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.source[int(self.indexes[index])][0], int(self.labels[index])


Split = ArrayDataset | ImageFiles | Selection


@dataclass(frozen=True)
class Splits:
    """`notes` tell the user how the splits were made, and `given` names those that the data came with."""

    train: Split
    val: Split | None
    test: Split
    classes: list[str]
    notes: tuple[str, ...] = ()
    given: tuple[str, ...] = ("train", "val", "test")
    groups: Mapping[str, np.ndarray] = field(
        default_factory=dict
    )  # of the images, for the splits that have any

    def present(self) -> dict[str, Split]:
        named = {"train": self.train, "val": self.val, "test": self.test}
        return {name: split for name, split in named.items() if split is not None and len(split)}

    def with_each(self, change: Callable[[Split], Split]) -> Splits:
        val = None if self.val is None else change(self.val)
        return replace(self, train=change(self.train), val=val, test=change(self.test))

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(("train", "val", "test"), 0) | {k: len(v) for k, v in self.present().items()}

    def describe(self) -> str:
        return "{train:,} training, {val:,} validation and {test:,} test images".format_map(self.counts()) + (
            f" in {len(self.classes):,} classes"
        )

    def untested(self) -> list[str]:
        """A warning, if the test set lacks some of the classes that are trained on."""
        missing = [repr(self.classes[label]) for label in np.setdiff1d(self.train.labels, self.test.labels)]
        if not missing:
            return []
        verb, them = ("is", "it") if len(missing) == 1 else ("are", "them")
        return [
            f"{len(missing):,} of the {len(self.classes):,} classes {verb} missing from the test set "
            f"({listed(missing)}), so the test error says nothing about {them}."
        ]


def make_splits(
    given: Mapping[str, Split],
    classes: Sequence[str],
    train_size: int | None = None,
    groups: Mapping[str, np.ndarray] | None = None,
) -> Splits:
    """Missing splits come from the training images, class by class, and are the same for every seed.

    They take whole `groups`, where the training split has any.
    """
    labels, by_split = given["train"].labels, dict(groups or {})
    own_groups = by_split.get("train")

    def take(name: str, indexes: np.ndarray) -> Split:
        if own_groups is not None:
            by_split[name] = own_groups[np.sort(indexes)]
        return subset(given["train"], indexes)

    present = len(np.unique(labels))
    if present < 2:
        raise ValueError(
            f"all training images are of the class {classes[labels[0]]!r}, and a classifier needs two "
            "classes or more. Give a folder with one subfolder per class"
        )
    pool, spare = stratified_order(labels), len(labels) - present
    val, test, notes = given.get("val"), given.get("test"), []
    if test is None and val is not None:
        val, test = None, val
        by_split |= {"test": by_split.pop("val")} if "val" in by_split else {}
        notes.append("There is no test split, so the validation split serves as one.")
    if test is None:
        if not spare:
            raise ValueError(
                "each class has one image, so none is left to test on. Add images, or a test split"
            )
        count = _held_out_count(len(pool), _TEST_FRACTION, _MOST_TEST, present, spare)
        pool, held = _hold_out(labels, own_groups, pool, count)
        if not len(held):
            raise ValueError(
                "no group can be held out to test on, since each is the only one with some class. Add groups, or a "
                "test split"
            )
        test = take("test", held)
        notes.append(f"There is no test split, so {len(test):,} images were held out as one.")
    if train_size is not None and not present <= train_size <= len(pool):
        raise ValueError(
            f"--train-size is {train_size:,}, but must be from {present:,} (one image of each class) "
            f"to {len(pool):,} (all that are not held out)"
        )
    if val is None:
        if train_size is None:
            count = _held_out_count(len(pool), _VAL_FRACTION, _MOST_VAL, present, len(pool) - present)
        else:
            count = min(len(pool) - train_size, _MOST_VAL)
        if count:
            if (
                own_groups is not None and train_size is not None
            ):  # whole groups may be more than is asked for
                count = min(count, _held_out_count(len(pool), _VAL_FRACTION, _MOST_VAL, present, count))
            rest, held = _hold_out(labels, own_groups, pool, count)
            if len(held) and len(rest) >= (train_size or 0):
                pool, val = rest, take("val", held)
    if own_groups is not None:
        notes.append(
            f"Each of the {len(np.unique(own_groups)):,} groups of training images stays in one split."
        )
    train = take("train", pool[stratified_order(labels[pool])][:train_size])
    return Splits(train, val, test, list(classes), tuple(notes), tuple(given), by_split)


def subset(dataset: Split, indexes: np.ndarray) -> Split:
    indexes = np.sort(indexes)
    if isinstance(dataset, ArrayDataset):
        return ArrayDataset(dataset.images[indexes], dataset.labels[indexes], dataset.classes)
    if isinstance(dataset, Selection):
        return Selection(dataset.source, dataset.indexes[indexes], dataset.labels[indexes])
    part = copy.copy(dataset)
    part.keep(indexes)
    return part


def joined(parts: Sequence[Split]) -> Split:
    """The parts one after the other."""
    if len(parts) == 1:
        return parts[0]
    labels = np.concatenate([part.labels for part in parts])
    arrays = [part for part in parts if isinstance(part, ArrayDataset)]
    if len(arrays) == len(parts) and len({(one.images.shape[1:], one.images.dtype) for one in arrays}) == 1:
        return ArrayDataset(np.concatenate([one.images for one in arrays]), labels, arrays[0].classes)
    return Selection(ConcatDataset(parts), np.arange(len(labels)), labels)


def sample(dataset: Split, count: int) -> Split:
    """At most `count` images, always the same, in the classes' proportions."""
    return subset(dataset, stratified_order(dataset.labels)[:count])


def balanced_rows(labels: np.ndarray) -> np.ndarray:
    """Rows in which the small classes are repeated to the size of the largest."""
    classes, sizes = np.unique(labels, return_counts=True)
    return np.concatenate([np.resize(np.flatnonzero(labels == label), sizes.max()) for label in classes])


def _held_out_count(size: int, fraction: float, most: int, classes: int, spare: int) -> int:
    """An image of each class if that leaves half, and never the last training image of a class."""
    return min(max(min(round(fraction * size), most), min(classes, size // 2), 1), spare)


def _hold_out(
    labels: np.ndarray, groups: np.ndarray | None, pool: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rest of the pool, and about `count` of it."""
    if groups is not None:
        held = held_out_groups(labels[pool], groups[pool], count)
        return pool[~held], pool[held]
    order = pool[stratified_order(labels[pool])]
    return order[:-count], order[-count:]


def stratified_order(labels: np.ndarray) -> np.ndarray:
    """A shuffle in which both ends have the classes' proportions, and which starts with one of each."""
    shuffled = np.random.RandomState(0).permutation(len(labels))  # the legacy stream never changes
    grouped = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    places = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[grouped]]
    positions = np.empty(len(labels))
    positions[grouped] = np.where(places == 0, 0, (places + 0.5) / counts[labels[grouped]])
    return shuffled[np.argsort(positions[shuffled], kind="stable")]
