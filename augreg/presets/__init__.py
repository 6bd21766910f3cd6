"""Pipelines that are a good start for common data. Keyword arguments go to `Pipeline`."""

from __future__ import annotations

from typing import Any

from augreg.pipeline import Pipeline
from augreg.presets.detectors import detection, yolo
from augreg.presets.recipes import Classes, for_model
from augreg.presets.sources import IMAGENET
from augreg.presets.views import dino, simclr
from augreg.steps import Flip, Normalize, RandomCrop, RandomResizedCrop, Rotate, Scale, Shift

__all__ = ["cifar", "detection", "digits", "dino", "for_model", "imagenet", "simclr", "yolo"]


def digits(classes: Classes = None, **options: Any) -> Pipeline:
    """For MNIST and its like: small shifts, rotations and zooms, and no flip.

    Rotations stay within 15°, so labels are true without a guard, and it also works as a `transform=`.

    Args:
        classes: the names of the classes, or their number.
        **options: for `Pipeline`.

    Examples:
        >>> ar.presets.digits()(np.zeros((28, 28), np.uint8)).shape
        torch.Size([1, 28, 28])
    """
    steps = [Shift(2), Rotate(15), Scale(0.1), Normalize(0.1307, 0.3081)]
    return Pipeline(steps, classes=classes, **options)


def cifar(classes: Classes = None, **options: Any) -> Pipeline:
    """For 32×32 photos: pad by 4 and crop, flip, and normalize by CIFAR-10's statistics.

    Args:
        classes: the names of the classes, or their number.
        **options: for `Pipeline`.

    Examples:
        >>> ar.presets.cifar()(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """
    normalize = Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    return Pipeline([RandomCrop(32, padding=4), Flip(), normalize], classes=classes, **options)


def imagenet(classes: Classes = None, size: int | tuple[int, int] = 224, **options: Any) -> Pipeline:
    """For photos of any size: a random resized crop, a flip, and ImageNet's statistics.

    Args:
        classes: the names of the classes, or their number.
        size: the output, in pixels: one side, or (height, width).
        **options: for `Pipeline`.

    Examples:
        >>> ar.presets.imagenet(size=32)(np.zeros((60, 80, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """
    return Pipeline([RandomResizedCrop(size), Flip(), IMAGENET], classes=classes, **options)
