"""Bringing images to one workable size, and into memory where they fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.folder import ImageFolder
from augreg.io.images import image_size, read_reduced
from augreg.lab.progress import progress_bar
from augreg.lab.training.recipe import Recipe
from augreg.lab.training.splits import Splits
from augreg.pipeline import Pipeline
from augreg.steps import Orient, Resize
from augreg.steps.crops import CropOrResize

LARGEST_AREA = 64 * 64  # of images that are trained on as they are
WORKING_AREA = 48 * 48
MEMORY_BYTES = 2**30


@dataclass
class ImageList:
    """Decoded images of mixed sizes or types."""

    images: list[np.ndarray]
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.images[index], int(self.labels[index])


def prepare(splits: Splits, recipes: Sequence[Recipe]) -> tuple[Splits, list[Recipe]]:
    """Add a Resize to each recipe that needs one, and do the decoding and shrinking that all share once."""
    sizes = {name: _sizes(split) for name, split in splits.present().items()}
    every = np.concatenate(list(sizes.values()))
    unsized = [
        not any(isinstance(step.for_eval(), CropOrResize) for step in r.pipeline.steps) for r in recipes
    ]
    if any(unsized) and ((every != every[0]).any() or every[0].prod() > LARGEST_AREA):
        if all(unsized):
            height, width = _working_size(sizes["train"])
        else:
            height, width = input_shape(splits, recipes[unsized.index(False)])[1:]
        recipes = [
            _resized(r, height, width) if bare else r for r, bare in zip(recipes, unsized, strict=True)
        ]
        note = (
            f"Images are resized to {height}×{width}. For another size, start a config's steps with a Resize."
        )
        splits = replace(splits, notes=(*splits.notes, note))
    for recipe in recipes:
        _check_one_size(recipe, every)
    firsts = [recipe.pipeline.steps[:1] for recipe in recipes]
    shared = firsts[0][0] if firsts[0] and all(first == firsts[0] for first in firsts) else None
    resize = shared if isinstance(shared, Resize) else None
    first = splits.train[0][0]
    pixels = (every if resize is None else resize.resized(every)).prod(1).sum()
    if pixels * first.shape[2] * first.itemsize <= MEMORY_BYTES:
        held = {name: _hold(split, sizes[name], resize) for name, split in splits.present().items()}
        splits = replace(splits, **held)
    return splits, list(recipes)


def input_shape(splits: Splits, recipe: Recipe) -> tuple[int, int, int]:
    channels, height, width = recipe.make_pipeline(splits.classes, 0).for_eval()(splits.train[0][0]).shape
    return channels, height, width


def _sizes(split: Any) -> np.ndarray:
    if isinstance(split, ImageFolder):
        return np.array([image_size(path) for path in split.paths], np.int64)
    return np.tile(np.array(split.images.shape[1:3], np.int64), (len(split), 1))


def _check_one_size(recipe: Recipe, sizes: np.ndarray) -> None:
    for step in recipe.pipeline.steps:
        if isinstance(twin := step.for_eval(), CropOrResize):
            sizes = twin.resized(sizes)
    if len(others := sizes[(sizes != sizes[0]).any(1)]):
        raise ValueError(
            "the steps leave images of different sizes, such as {}×{} and {}×{}. ".format(
                *sizes[0], *others[0]
            )
            + "Add a crop, or give Resize a height and a width"
        )


def _working_size(sizes: np.ndarray) -> tuple[int, int]:
    """The typical size, shrunk if it is large."""
    height, width = np.median(sizes, axis=0)
    scale = math.sqrt(WORKING_AREA / (height * width)) if height * width > LARGEST_AREA else 1
    return max(1, round(height * scale)), max(1, round(width * scale))


def _resized(recipe: Recipe, height: int, width: int) -> Recipe:
    steps = recipe.pipeline.steps
    at = int(bool(steps) and isinstance(steps[0], Orient))
    return recipe.with_pipeline(steps=(*steps[:at], Resize((height, width)), *steps[at:]))


def _hold(split: Any, sizes: np.ndarray, resize: Resize | None) -> Any:
    if resize is None and isinstance(split, ArrayDataset):
        return split
    shrink = Pipeline([] if resize is None else [resize], seed=0)

    def load(index: int) -> np.ndarray:
        if resize is None:
            return split[index][0]
        if isinstance(split, ImageFolder):
            # A JPEG decodes faster at a fraction of its size, and loses nothing that the Resize would keep.
            spare = sizes[index].min() / (2 * np.max(resize.size))
            factor = next((factor for factor in (8, 4, 2) if factor <= spare), 1)
            pixels = read_reduced(split.paths[index], split.mode, factor).pixels
        else:
            pixels = split[index][0]
        small = shrink(pixels).permute(1, 2, 0).numpy()
        if pixels.dtype.kind == "f":
            return small
        return np.rint(small * np.iinfo(pixels.dtype).max).astype(pixels.dtype)

    pool = ThreadPoolExecutor(torch.get_num_threads())
    images = []
    try:
        with progress_bar("Loading images", len(split), "image", delay=2, leave=False) as bar:
            for image in pool.map(load, range(len(split))):
                images.append(image)
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for all the files
    if len({(image.shape, image.dtype) for image in images}) == 1:
        return ArrayDataset(np.stack(images), split.labels, split.classes)
    return ImageList(images, split.labels)
