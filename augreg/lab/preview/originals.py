"""Choosing the few images to show. Only those are read, however large the data set."""

import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from augreg.data.datasets.annotated import AnnotatedImages
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.checking import read_checked
from augreg.data.datasets.formats.reading import AnyDataset
from augreg.io.images.pil import to_mode
from augreg.lab.preview.text import legible

_MOST_PASSED_OVER = 100


class Original(NamedTuple):
    pixels: np.ndarray
    name: str  # its class, or nothing
    label: Any  # the class's index, or a mask, or a dict of objects
    file: str = ""  # relative to the data's folder, or the image's place in an array


class Originals:
    """From a data set, or from the paths of images that have no `classes`. `source` is what the user gave."""

    def __init__(self, data: AnyDataset | list[str], source: Path | None, skip_broken: bool) -> None:
        self.skip_broken = skip_broken
        self.annotated = data if isinstance(data, AnnotatedImages) else None
        self.root = source if source is None or source.is_dir() else source.parent
        self.root = self.root if self.annotated is None else self.annotated.root
        self.classes = None if isinstance(data, list) else data.classes
        self.arrays = data.images if isinstance(data, ArrayDataset) else None
        self.paths = data if isinstance(data, list) else [] if isinstance(data, ArrayDataset) else data.paths
        self.labels = (
            np.zeros(len(data), np.int64) if isinstance(data, list | AnnotatedImages) else data.labels
        )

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
        shuffled = np.random.default_rng(seed % 2**64).permutation(len(self.labels))
        groups: dict[int, list[int]] = {label: [] for label in first}
        labels = self.labels if self.labels.ndim == 1 else self.labels.argmax(1)
        for index, own in zip(shuffled.tolist(), labels[shuffled].tolist(), strict=True):
            groups.setdefault(own, []).append(index)
        for index in itertools.chain.from_iterable(itertools.zip_longest(*groups.values())):
            if index is None:
                continue
            try:
                pixels = read_checked(self.paths[index], 1) if self.arrays is None else self.arrays[index]
                label = (
                    self.labels[index]
                    if self.annotated is None
                    else self.annotated.target(index, pixels.shape[:2])
                )
            except (OSError, ValueError) as error:
                if not self.skip_broken:
                    hint = ". Repair or remove it, or pass --skip-broken" if len(self.paths) > 1 else ""
                    raise OSError(f"{error}{hint}") from error
                warnings.warn(str(error), stacklevel=2)
                continue
            name = ""
            if self.classes and self.annotated is None:
                shown = np.flatnonzero(label).tolist() if np.ndim(label) else [label := int(label)]
                name = ", ".join(legible(self.classes[one], one) for one in shown)
            file = os.path.relpath(self.paths[index], self.root) if self.paths else f"x_train[{index}]"
            yield Original(pixels, name, label, file)


def _annotated_first(originals: Iterator[Original]) -> Iterator[Original]:
    """An image with no objects or labeled keypoints, or an empty mask, is passed over, up to a point."""
    passed_over: list[Original] = []
    for original in originals:
        target = original.label
        shown = (
            target["keypoints" if "keypoints" in target else "boxes"] if isinstance(target, dict) else target
        ).any()
        if shown or len(passed_over) == _MOST_PASSED_OVER:
            yield original
        else:
            passed_over.append(original)
    yield from passed_over
