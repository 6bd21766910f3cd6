"""Choosing the few images to show. Only those are read, however large the data set."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from augreg.data.datasets import listing
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.sources import open_data, read_checked
from augreg.io.images.pil import to_mode


class Original(NamedTuple):
    pixels: np.ndarray
    name: str
    label: int


class Originals:
    """From one image, a folder of images, or DATA. Only DATA has `classes`."""

    def __init__(self, source: Path | None, skip_broken: bool) -> None:
        self.skip_broken = skip_broken
        self.classes: list[str] | None = None
        self.arrays: np.ndarray | None = None
        self.paths: list[str] = []
        if source is not None and source.is_file() and source.suffix.lower() != ".npz":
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
        if self.classes is None:
            self.labels = np.zeros(len(self.paths), np.int64)

    def pick(self, count: int, first: list[int], seed: int) -> list[Original]:
        """One of each class in turn, starting with the labels in `first`, all gray or all color."""
        picked = list(itertools.islice(self._readable(first, seed), count))
        if not picked:
            raise ValueError("none of the images can be read")
        mode = "RGB" if any(original.pixels.shape[2] == 3 for original in picked) else None
        return [original._replace(pixels=to_mode(original.pixels, mode)) for original in picked]

    def _readable(self, first: list[int], seed: int) -> Iterator[Original]:
        shuffled = np.random.default_rng(seed).permutation(len(self.labels))
        groups: dict[int, list[int]] = {label: [] for label in first}
        for index, label in zip(shuffled.tolist(), self.labels[shuffled].tolist(), strict=True):
            groups.setdefault(label, []).append(index)
        for index in itertools.chain.from_iterable(itertools.zip_longest(*groups.values())):
            if index is None:
                continue
            try:
                pixels = read_checked(self.paths[index], 1) if self.arrays is None else self.arrays[index]
            except OSError as error:
                if not self.skip_broken:
                    hint = ". Repair or remove it, or pass --skip-broken" if len(self.paths) > 1 else ""
                    raise OSError(f"{error}{hint}") from error
                warnings.warn(str(error), stacklevel=2)
                continue
            label = int(self.labels[index])
            yield Original(
                pixels, self.classes[label] if self.classes else Path(self.paths[index]).name, label
            )


def _has_classes(folder: Path) -> bool:
    return any(any(listing.image_files(path)) for path in listing.subfolders(folder).values())
