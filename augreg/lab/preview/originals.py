"""Choosing the few images to show. Only those are read, however large the data set."""

import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from augreg.data.datasets import listing
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.sources import open_data, read_checked
from augreg.io.images.pil import to_mode
from augreg.lab.preview.annotations import Annotated

_MOST_PASSED_OVER = 100
_DATA_FILES = (
    ".npz",
    ".csv",
    ".tsv",
    ".xlsx",
    ".xls",
    ".ods",
    ".numbers",
)  # open_data explains the last four


class Original(NamedTuple):
    pixels: np.ndarray
    name: str  # its class, or nothing
    label: Any  # the class's index, or a mask, or a dict of objects
    file: str = ""  # relative to the data's folder, or the image's place in an array


class Originals:
    """From one image, a folder of images, DATA, or a data set with annotations. The first two have no `classes`."""

    def __init__(self, source: Path | None, skip_broken: bool, annotated: Annotated | None = None) -> None:
        self.skip_broken, self.annotated = skip_broken, annotated
        self.root = source if source is None or source.is_dir() else source.parent
        self.classes: list[str] | None = None
        self.arrays: np.ndarray | None = None
        self.paths: list[str] = []
        if annotated is not None:
            self.root, self.paths, self.classes = annotated.root, annotated.paths, annotated.classes
        elif source is not None and source.is_file() and source.suffix.lower() not in _DATA_FILES:
            self.paths = [str(source)]
        elif source is not None and source.is_dir() and not _has_classes(source):
            self.paths = list(listing.image_files(source))
            if not self.paths:
                raise ValueError(f"{source} has no images. Give an image, a folder of images or an .npz file")
        else:
            data = open_data(source)
            self.classes, self.labels = data.classes, data.train.labels
            if isinstance(data.train, ArrayDataset):
                self.arrays = data.train.images
            else:
                self.paths = data.train.paths
        if self.classes is None or annotated is not None:
            self.labels = np.zeros(len(self.paths), np.int64)

    def pick(self, count: int, first: list[int], seed: int) -> list[Original]:
        """One of each class in turn, starting with the labels in `first`, all gray or all color."""
        readable = self._readable(first, seed)
        picked = list(
            itertools.islice(readable if self.annotated is None else _annotated_first(readable), count)
        )
        if not picked:
            raise ValueError("none of the images can be read")
        mode = "RGB" if any(original.pixels.shape[2] == 3 for original in picked) else None
        return [original._replace(pixels=to_mode(original.pixels, mode)) for original in picked]

    def _readable(self, first: list[int], seed: int) -> Iterator[Original]:
        shuffled = np.random.default_rng(seed).permutation(len(self.labels))
        groups: dict[int, list[int]] = {label: [] for label in first}
        for index, own in zip(shuffled.tolist(), self.labels[shuffled].tolist(), strict=True):
            groups.setdefault(own, []).append(index)
        for index in itertools.chain.from_iterable(itertools.zip_longest(*groups.values())):
            if index is None:
                continue
            try:
                pixels = read_checked(self.paths[index], 1) if self.arrays is None else self.arrays[index]
                label: Any = (
                    int(self.labels[index])
                    if self.annotated is None
                    else self.annotated.target(index, pixels.shape[:2])
                )
            except OSError as error:
                if not self.skip_broken:
                    hint = ". Repair or remove it, or pass --skip-broken" if len(self.paths) > 1 else ""
                    raise OSError(f"{error}{hint}") from error
                warnings.warn(str(error), stacklevel=2)
                continue
            name = self.classes[label] if self.classes and self.annotated is None else ""
            file = os.path.relpath(self.paths[index], self.root) if self.paths else f"x_train[{index}]"
            yield Original(pixels, name, label, file)


def _annotated_first(originals: Iterator[Original]) -> Iterator[Original]:
    """An image with no objects, or none of its keypoints labeled, shows little. Up to a point, it is passed over."""
    passed_over: list[Original] = []
    for original in originals:
        target = original.label
        shown = (
            target["keypoints" if "keypoints" in target else "boxes"].any()
            if isinstance(target, dict)
            else True
        )
        if shown or len(passed_over) == _MOST_PASSED_OVER:
            yield original
        else:
            passed_over.append(original)
    yield from passed_over


def _has_classes(folder: Path) -> bool:
    return any(any(listing.image_files(path)) for path in listing.subfolders(folder).values())
