"""The views of self-supervised methods, as lists of pipelines for `ar.DataLoader`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from augreg.core.checks import integer
from augreg.core.rng import digest
from augreg.pipeline import Pipeline
from augreg.presets.recipes import random_resized_crop
from augreg.presets.sources import IMAGENET
from augreg.steps import Blur, ColorJitter, Flip, Grayscale, Solarize, arguments
from augreg.steps.arguments import Size
from augreg.steps.base import Step


def simclr(size: Size = 224, **options: Any) -> list[Pipeline]:
    """SimCLR's two views: a crop, a flip, strong color jitter, gray and blur.

    Give the list to `ar.DataLoader`, and each batch has a list of images, normalized with ImageNet's statistics.

    Args:
        size: the output, in pixels: one side, or (height, width).
        **options: for each `Pipeline`.

    Examples:
        >>> [view(np.zeros((60, 80, 3), np.uint8)).shape for view in ar.presets.simclr(32)]
        [torch.Size([3, 32, 32]), torch.Size([3, 32, 32])]
    """
    crop = random_resized_crop(arguments.size("size", size), (0.08, 1.0))
    steps = [crop, Flip(), ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8), Grayscale(0.2), Blur(p=0.5), IMAGENET]
    return _pipelines([steps, steps], options)


def dino(size: Size = 224, local_size: Size = 96, local_views: int = 8, **options: Any) -> list[Pipeline]:
    """DINO's multi-crop: two global views of 0.4..1 of the area, and then small crops of 0.05..0.4.

    Give the list to `ar.DataLoader`, and each batch has a list of images, normalized with ImageNet's statistics.

    Args:
        size: the global views, in pixels: one side, or (height, width).
        local_size: the same for the small crops.
        local_views: the number of small crops.
        **options: for each `Pipeline`.

    Examples:
        >>> [view.steps[0].size for view in ar.presets.dino(32, 16, local_views=2)]
        [32, 32, 16, 16]
    """
    shared = [Flip(), ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8), Grayscale(0.2)]
    large = random_resized_crop(arguments.size("size", size), (0.4, 1.0))
    small = random_resized_crop(arguments.size("local_size", local_size), (0.05, 0.4))
    views = [[large, *shared, Blur(), IMAGENET], [large, *shared, Blur(p=0.1), Solarize(p=0.2), IMAGENET]]
    views += [[small, *shared, Blur(p=0.5), IMAGENET]] * integer("local_views", local_views, 0, 100)
    return _pipelines(views, {"interpolation": "bicubic"} | options)


def _pipelines(views: Sequence[Sequence[Step]], options: dict[str, Any]) -> list[Pipeline]:
    """Each view has its own seed, so that the views differ when they are called directly too."""
    first = Pipeline(views[0], **options)
    others = enumerate(views[1:], 1)
    return [first, *(first.changed(steps=steps, seed=digest(first.seed, index)) for index, steps in others)]
