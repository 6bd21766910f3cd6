"""Which images of each class the audit uses."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Dataset

from augreg.core.classes import class_indexes, class_names
from augreg.core.threads import parallel_for
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.sources import load_data
from augreg.io.files import PathLike
from augreg.io.images import image_size, read_reduced
from augreg.lab.training.groups import held_out_groups, joined_groups
from augreg.lab.training.inputs import check_dataset, classes_of, groups_of, labels_of
from augreg.pipeline import Pipeline

_MOST_HELD_OUT = 100
_IMAGES_IN_ALL, _FEWEST_PER_CLASS, _MOST_PER_CLASS = 18_000, 150, 1_000


@dataclass(frozen=True)
class Examples:
    """A data set of (image, label), with the indexes of each class's images in a random order."""

    dataset: Any
    classes: list[str]
    members: list[np.ndarray]
    paths: Sequence[str] = ()  # of the images, if the data set only reads them, in `mode`
    mode: str | None = "RGB"
    description: str = ""  # what a path was taken to be
    may_hold_out: np.ndarray | None = (
        None  # where images come in groups: whether each one's group is held out
    )

    def images(self, indexes: Sequence[int] | np.ndarray, side: int | None = None) -> list[Any]:
        """Where `side` pixels each way are enough, large JPEG files are decoded at a part of their size."""
        if not (side and self.paths):
            return [self.dataset[int(index)][0] for index in indexes]
        images: list[Any] = [None] * len(indexes)

        def read(at: int) -> None:
            path = self.paths[indexes[at]]
            factor = 2 ** int(np.clip(math.log2(min(image_size(path)) / side), 0, 3))
            images[at] = read_reduced(path, self.mode, factor).pixels

        parallel_for(read, range(len(indexes)), torch.get_num_threads())
        return images

    def some(self, count: int) -> np.ndarray:
        """About `count` indexes, from all the classes."""
        each = math.ceil(count / len(self.members))
        return np.concatenate([members[:each] for members in self.members])[
            :: math.ceil(len(self.members) / count)
        ]


def gather(
    data: PathLike | Dataset[Any] | None,
    classes: Sequence[str] | None,
    *,
    unseen: bool,
    skip_broken: bool,
    seed: int,
    format: str | None = None,
) -> Examples:
    """With `unseen`, the split that a user's model least likely trained on, or else all but the test set."""
    paths: list[str] = []
    mode: str | None = "RGB"
    description = ""
    if data is None or isinstance(data, str | os.PathLike):
        loaded = load_data(data, skip_broken, format=format)
        parts: list[Any] = (
            [loaded.val or loaded.test or loaded.train] if unseen else [loaded.train, loaded.val]
        )
        parts = [part for part in parts if part is not None]
        dataset: Any = ConcatDataset(parts)
        labels, names = np.concatenate([part.labels for part in parts]), loaded.classes
        if isinstance(loaded.train, ImageFiles):
            paths, mode = [path for part in parts for path in part.paths], loaded.train.mode
        description, groups = loaded.describe(), joined_groups(list(map(groups_of, parts)), map(len, parts))
    else:
        check_dataset(data)
        dataset, labels, named = data, labels_of(data, "the audit"), classes_of(data) or classes
        names = list(class_names(int(labels.max()) + 1 if named is None else named))
        class_indexes(labels, len(names), "the audit")
        groups = groups_of(data)
    counts = np.bincount(labels, minlength=len(names))
    if np.count_nonzero(counts) < 2:
        raise ValueError(
            f"all the images are of the class {names[labels[0]]!r}, and an audit compares classes. "
            "Give a folder with one subfolder per class"
        )
    shuffled = np.random.default_rng(seed % 2**64).permutation(len(labels))
    grouped = shuffled[np.argsort(labels[shuffled], kind="stable")]
    held = None if groups is None else held_out_groups(labels, groups, max(1, len(labels) // 3), seed)
    return Examples(dataset, names, np.split(grouped, np.cumsum(counts)[:-1]), paths, mode, description, held)


def most_held_out(classes: int) -> int:
    return min(_MOST_HELD_OUT, _most_per_class(classes) // 3)


def _most_per_class(classes: int) -> int:
    return min(max(_IMAGES_IN_ALL // classes, _FEWEST_PER_CLASS), _MOST_PER_CLASS)


def hold_out(examples: Examples, train_size: int | None) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each class's indexes to train on, and to judge on. Only large classes are subsampled."""
    count = len(examples.classes)
    if train_size is not None and train_size < count:
        raise ValueError(
            f"the train size is {train_size:,}, less than one image for each of the {count:,} classes"
        )
    most = _most_per_class(count) - most_held_out(count) if train_size is None else train_size // count
    if (apart := examples.may_hold_out) is not None:
        held = [members[apart[members]][: most_held_out(count)] for members in examples.members]
        return [members[~apart[members]][:most] for members in examples.members], held
    held = [members[: min(len(members) // 3, most_held_out(count))] for members in examples.members]
    return [members[len(out) :][:most] for members, out in zip(examples.members, held, strict=True)], held


def border_of(images: list[Any]) -> dict[str, Any]:
    """A pipeline's border for these images: their plain ground if they have one, so a rotation adds no edges."""
    plain = Pipeline([], seed=0)
    rims = [
        torch.cat([image[:, [0, -1]].flatten(1), image[:, :, [0, -1]].flatten(1)], 1)
        for image in map(plain, images)
    ]
    rim = torch.cat(rims, 1)
    ground = float(rim.median().clamp(0, 1))
    is_plain = float(((rim - ground).abs().amax(0) < 0.02).float().mean()) > 0.5
    return {"border": "constant", "fill": ground} if is_plain else {"border": "edge"}
