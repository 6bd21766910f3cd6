"""The recipes for pretrained models, against the libraries that people run them with."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms import v2

import augreg as ar
from bench.measure import best_forms, check_same_job, figure, interleaved, print_table
from bench.workloads import read_photos

BATCH, CLASSES = 64, 10
Jobs = dict[str, Callable[[], torch.Tensor]]


def _deit(images: np.ndarray, pillow: list[Image.Image]) -> Jobs:
    model = timm.create_model("resnet18.a1_in1k", num_classes=CLASSES)
    pipeline = ar.presets.for_model(model, "deit", CLASSES, seed=0)
    transform = timm.data.create_transform(
        **timm.data.resolve_model_data_config(model),
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        re_mode="pixel",
    )
    labels = torch.arange(BATCH) % CLASSES
    mix = timm.data.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=CLASSES)
    return {
        "augreg": lambda: pipeline(images, labels)[0],
        "timm": lambda: mix(torch.stack([transform(image) for image in pillow]), labels)[0],
    }


def _simclr(images: np.ndarray, pillow: list[Image.Image]) -> Jobs:
    views = ar.presets.simclr(seed=0)
    normalize = views[0].steps[-1]
    augment = [
        v2.RandomResizedCrop(224),
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(13, (0.1, 2))], 0.5),  # out to 3σ, as ours; the usual 23 is slower
    ]
    finish = [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(normalize.mean, normalize.std),
    ]
    transform = v2.Compose(augment + finish)
    tensors = list(torch.from_numpy(images).permute(0, 3, 1, 2))

    def theirs(given: list[Image.Image] | list[torch.Tensor]) -> torch.Tensor:
        return [torch.stack([transform(image) for image in given]) for _ in views][-1]

    return {
        "augreg": lambda: [view(images) for view in views][-1],
        "torchvision/pillow": functools.partial(theirs, pillow),
        "torchvision/tensors": functools.partial(theirs, tensors),
    }


def _interpolations(images: np.ndarray, *steps: object) -> Jobs:
    normalize = ar.Normalize(0.5, 0.25)
    return {
        name: functools.partial(ar.Pipeline([*steps, normalize], interpolation=interpolation, seed=0), images)
        for name, interpolation in (("augreg", "bicubic"), ("bilinear", "bilinear"))
    }


def run(photos: Path, rounds: int) -> None:
    images = np.stack(read_photos(photos, BATCH, (500, 375)))
    pillow = [Image.fromarray(image) for image in images]
    crop = [ar.RandomResizedCrop(224), ar.Flip()]
    workloads = {
        "deit": _deit(images, pillow),
        "simclr, two views": _simclr(images, pillow),
        "bicubic evaluation": _interpolations(images, ar.Resize(256), ar.CenterCrop(224)),
        "bicubic crop and flip": _interpolations(images, *crop),
        "bicubic crop, flip and rotation": _interpolations(images, *crop, ar.Rotate(15)),
    }
    rows = []
    for name, jobs in workloads.items():
        check_same_job(jobs, calls=2)
        times = best_forms(interleaved(jobs, rounds, burst=0.1))
        ours = times.pop("augreg")
        ((peer, theirs),) = times.items()
        rows.append(
            {
                "workload": name,
                "augreg": figure(1e6 * ours / BATCH),
                "peer": peer,
                "peer's time": figure(1e6 * theirs / BATCH),
                "speedup": figure(theirs / ours),
            }
        )
    print_table("Recipes in memory, one thread, 375×500 to 224×224: µs per image", rows)
