"""The jobs on which two revisions are compared. They use only what the first release made public.

Each takes the folder of photos and a scratch folder, and gives a job and the images that one call of it makes.
"""

import collections
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import augreg as ar
from bench.measure import Job
from bench.workloads import WORKLOADS, Workload, jpeg_folder

Sized = tuple[Job, int]
CORES = 2
SMALL, PHOTO = WORKLOADS["small-basic"], WORKLOADS["photo-basic"]


def _with(work: Workload, *steps: Any, **options: Any) -> ar.Pipeline:
    return ar.Pipeline([*steps, ar.Normalize(work.mean, work.std)], seed=0, **options)


def batch(work: Workload, pipeline: ar.Pipeline, photos: Path, scratch: Path) -> Sized:
    torch.set_num_threads(1)
    images = work.images(photos)
    labels = np.arange(len(images)) % 10 if pipeline.classes else None
    return functools.partial(pipeline, images, labels), len(images)


def single(work: Workload, photos: Path, scratch: Path) -> Sized:
    """As a data set's `transform=`. A job is many calls, so that work done once in a while counts too."""
    torch.set_num_threads(1)
    pipeline, images = work.pipeline(), list(work.images(photos))
    return lambda: collections.deque(map(pipeline, images), 0), len(images)


def mixed_sizes(photos: Path, scratch: Path) -> Sized:
    torch.set_num_threads(1)
    images = [image[3 * n :, 5 * n :].copy() for n, image in enumerate(PHOTO.images(photos))]
    return functools.partial(PHOTO.pipeline(), images), len(images)


def _epochs(dataset: Any, work: Workload, batch_size: int, workers: int = 0) -> Sized:
    options = {"batch_size": batch_size, "num_workers": workers, "persistent_workers": workers > 0}
    loader = ar.DataLoader(dataset, work.pipeline(), train=True, shuffle=True, **options)
    return functools.partial(collections.deque, loader, 0), len(dataset)


def arrays(work: Workload, photos: Path, scratch: Path) -> Sized:
    torch.set_num_threads(1)
    images = np.tile(work.images(photos), (24, 1, 1, 1))
    return _epochs(ar.ArrayDataset(images, np.arange(len(images)) % 10), work, 32)


def files(photos: Path, scratch: Path, workers: int = 0, cache: bool = False, reduce: bool = False) -> Sized:
    torch.set_num_threads(CORES)
    size, count, batch_size = ((2000, 1500), 16, 8) if reduce else ((500, 375), 192, 32)
    root = jpeg_folder(scratch / "photos", photos, size, count, distinct=4 if reduce else 32)
    dataset = ar.ImageFolder(root, cache=scratch / "cache" if cache else None, reduce=reduce)
    return _epochs(dataset, PHOTO, batch_size, workers)


_BATCHES = {
    **{name: (work, work.pipeline()) for name, work in WORKLOADS.items()},
    "rand-augment": (SMALL, _with(SMALL, ar.RandAugment())),
    "mixing": (SMALL, _with(SMALL, ar.OneOf([ar.MixUp(), ar.CutMix()]), ar.LabelSmoothing(0.1), classes=10)),
    "guarded": (SMALL, _with(SMALL, ar.Flip(), ar.Rotate(180), classes=10, guard=ar.Guard.glyphs())),
    "elastic-blur": (SMALL, _with(SMALL, ar.Elastic(), ar.Blur(), border="reflect")),
    "photo-eval": (PHOTO, PHOTO.pipeline().for_eval()),
}
JOBS: dict[str, Callable[[Path, Path], Sized]] = {
    **{name: functools.partial(batch, *arguments) for name, arguments in _BATCHES.items()},
    "photo-sizes": mixed_sizes,
    "single-small": functools.partial(single, SMALL),
    "single-photo": functools.partial(single, PHOTO),
    **{
        f"loader-{name}": functools.partial(arrays, WORKLOADS[name])
        for name in ("glyph", "small-basic", "small-full")
    },
    "files-jpeg": files,
    "files-jpeg-workers": functools.partial(files, workers=CORES),
    "files-cache": functools.partial(files, cache=True),
    "files-cache-workers": functools.partial(files, cache=True, workers=CORES),
    "files-reduce": functools.partial(files, reduce=True),
}
