"""Bringing images to one workable size, and into memory where they fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.utils.data import Dataset

from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.image_files import ImageFiles
from augreg.guard.poses import POSES
from augreg.io.images import image_size, read_reduced
from augreg.lab.progress import progress_bar
from augreg.lab.training.models import Shape
from augreg.lab.training.run_config import RunConfig, sets_size
from augreg.lab.training.splits import Selection, Split, Splits, sample
from augreg.pipeline import Pipeline
from augreg.steps import Orient, Resize
from augreg.steps.resizing import CropOrResize

LARGEST_AREA = 64 * 64  # of images that a scratch network trains on as they are
WORKING_AREA = 48 * 48
MEMORY_BYTES = 2**30


def prepare(splits: Splits, configs: Sequence[RunConfig]) -> tuple[Splits, list[RunConfig]]:
    """Add a Resize to each config that needs one, and do the decoding and shrinking that all share once."""
    sizes = {name: _sizes(split) for name, split in splits.present().items()}
    every = np.concatenate(list(sizes.values()))
    if any(run.model.pretrained for run in configs):
        splits = splits.with_each(in_color)
    unsized = [not sets_size(run.preprocessing) for run in configs]
    if any(unsized) and ((every != every[0]).any() or every[0].prod() > LARGEST_AREA):
        if all(unsized):
            height, width = _working_size(_upright(sizes["train"], configs[0]))
        else:
            height, width = input_shape(splits, configs[unsized.index(False)])[1:]
        configs = [
            _resized(run, height, width) if bare else run for run, bare in zip(configs, unsized, strict=True)
        ]
        note = (
            f"Images are resized to {height}×{width}. For another size, start a config's steps with a Resize."
        )
        splits = replace(splits, notes=(*splits.notes, note))
    for run in configs:
        _check_one_size(run, every)
    if all(run.model.finetune == "head" for run in configs):
        return splits, list(configs)  # each image is read only once or twice
    resize = _shared_resize(configs)
    first = splits.train[0][0]
    pixels = (every if resize is None else resize.resized(every)).prod(1).sum()
    if pixels * first.shape[2] * first.itemsize <= MEMORY_BYTES:
        shrink = Pipeline([resize] if resize else [], seed=0, interpolation=configs[0].pipeline.interpolation)
        held = {
            name: _hold(split, sizes[name], shrink, splits.classes)
            for name, split in splits.present().items()
        }
        splits = replace(splits, **held)  # type: ignore[arg-type]
    return splits, list(configs)


def input_shape(splits: Splits, run: RunConfig) -> Shape:
    channels, height, width = run.make_pipeline(splits.classes, 0).for_eval()([splits.train[0][0]]).shape[1:]
    return channels, height, width


def are_large(split: Split) -> bool:
    return bool(np.median(_sizes(sample(split, 64)).prod(1)) > LARGEST_AREA)


def _sizes(split: Split) -> np.ndarray:
    if isinstance(split, ImageFiles):
        return np.array([image_size(path) for path in split.paths], np.int64)
    if isinstance(split, Selection):
        return np.array([split[index][0].shape[:2] for index in range(len(split))], np.int64)
    return np.tile(np.array(split.images.shape[1:3], np.int64), (len(split), 1))


def _upright(sizes: np.ndarray, run: RunConfig) -> np.ndarray:
    """The sizes after the config's Orient, which may swap the axes."""
    orient = [step for step in run.pipeline.steps[:1] if isinstance(step, Orient)]
    swaps = bool(orient) and not POSES[orient[0].pose][0, 0]
    return sizes[:, ::-1] if swaps else sizes


@dataclass(frozen=True)
class _Colored(Dataset[tuple[np.ndarray, int]]):
    gray: Split

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        pixels, label = self.gray[index]
        return pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels, label


def in_color(split: Split) -> Split:
    """Pretrained models take three channels."""
    return (
        split
        if split[0][0].shape[2] != 1
        else Selection(_Colored(split), np.arange(len(split)), split.labels)
    )


def _shared_resize(configs: Sequence[RunConfig]) -> Resize | None:
    """The Resize that every config starts with. A pretrained model's crops are drawn from the whole photo."""
    if any(run.model.pretrained for run in configs):
        return None
    firsts = [steps[:1] for run in configs for steps in (run.pipeline.steps, run.preprocessing)]
    alike = (
        all(first == firsts[0] for first in firsts)
        and len({run.pipeline.interpolation for run in configs}) == 1
    )
    return firsts[0][0] if alike and firsts[0] and isinstance(firsts[0][0], Resize) else None


def _check_one_size(run: RunConfig, sizes: np.ndarray) -> None:
    sizes = _upright(sizes, run)
    for step in run.preprocessing:
        if isinstance(step, CropOrResize):
            sizes = step.resized(sizes)
        elif sets_size([step]):
            return  # a group, whose sizes the dry run will show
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


def _resized(run: RunConfig, height: int, width: int) -> RunConfig:
    return run.with_first_steps([Resize((height, width))])


def _hold(split: Split, sizes: np.ndarray, shrink: Pipeline, classes: list[str]) -> Split:
    resize = next((step for step in shrink.steps if isinstance(step, Resize)), None)
    if resize is None and isinstance(split, ArrayDataset):
        return split

    def load(index: int) -> np.ndarray:
        if resize is None:
            return split[index][0]
        if isinstance(split, ImageFiles):
            # A JPEG decodes faster at a fraction of its size, and loses nothing that the Resize would keep.
            spare = sizes[index].min() / (2 * np.max(resize.size))
            factor = next((factor for factor in (8, 4, 2) if factor <= spare), 1)
            pixels = read_reduced(split.paths[index], split.mode, factor).pixels
        else:
            pixels = split[index][0]
        small = shrink([pixels])[0].permute(1, 2, 0).numpy()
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
        return ArrayDataset(np.stack(images), split.labels, classes)
    return Selection(
        list(zip(images, split.labels.tolist(), strict=True)), np.arange(len(images)), split.labels
    )
