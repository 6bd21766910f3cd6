"""The standard training recipes, around a pretrained model's own preprocessing."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from augreg.core.checks import choice
from augreg.pipeline import Pipeline
from augreg.presets.detectors import changed_targets, for_detr
from augreg.presets.sources import Preprocessing, mean_color, preprocessing_of
from augreg.steps import (
    CenterCrop,
    CutMix,
    Erase,
    Flip,
    LabelSmoothing,
    MixUp,
    OneOf,
    RandAugment,
    RandomResizedCrop,
    Resize,
    TrivialAugment,
    arguments,
)
from augreg.steps.arguments import Size, ends
from augreg.steps.base import Step
from augreg.targets import Segmentation

Classes = int | Sequence[str] | None


class Recipe(NamedTuple):
    least_area: float  # of the random resized crop
    before_normalize: tuple[Step, ...] = ()
    after_normalize: tuple[Step, ...] = ()
    fills_with_mean: bool = False


def _erase_and_mix(erase: Erase, mixup_alpha: float) -> tuple[Step, ...]:
    return erase, OneOf((MixUp(mixup_alpha), CutMix(1.0))), LabelSmoothing(0.1, spread="all")


RECIPES = {
    "none": None,
    "light": Recipe(0.35),
    "deit": Recipe(
        0.08,
        (RandAugment.from_timm("rand-m9-mstd0.5-inc1"),),
        _erase_and_mix(Erase((0.02, 1 / 3), (0.3, 1 / 0.3), "random", p=0.25), 0.8),
        fills_with_mean=True,
    ),
    "torchvision": Recipe(0.08, (TrivialAugment(),), _erase_and_mix(Erase(p=0.1), 0.2)),
}


def for_model(
    source: Any, recipe: str = "light", classes: Classes = None, size: Size | None = None, **options: Any
) -> Pipeline:
    """A pipeline that trains with `recipe`, and whose `for_eval()` is the source's own preprocessing.

    For the processor of DETR or one of its relatives, batches are padded as it pads them, and `targets` are
    `Objects("coco")` by default. Whatever their format, boxes come out as cxcywh in 0..1 of their own image, beside
    `class_labels`, and crowd regions are dropped.

    Args:
        source: a timm model, a torchvision weights enum or a Hugging Face image processor.
        recipe: "none", "light", "deit" or "torchvision". The last two mix and smooth labels, so they need `classes`.
            For DETR it is "none", "light" (a flip) or "detr" (its authors' random sizes and crops).
        classes: the names of the classes, or their number.
        size: the size for training only, in pixels.
        **options: for `Pipeline`.

    Examples:
        >>> from torchvision.models import ResNet18_Weights
        >>> ar.presets.for_model(ResNet18_Weights.DEFAULT).for_eval()(np.zeros((300, 400, 3), np.uint8)).shape
        torch.Size([3, 224, 224])
    """
    size = None if size is None else arguments.size("size", size)
    own = preprocessing_of(source)
    if own.batching:
        return for_detr(own, recipe, size, classes=classes, **options)
    chosen = RECIPES[choice("recipe", recipe, RECIPES)]
    if own.reduces_labels and options.get("targets") is not None:
        options["targets"] = changed_targets(options["targets"], Segmentation, _with_reduced_labels)
    normalize = [own.normalize] if own.normalize else []
    geometry: list[Step] = [step for step in (own.resize, own.crop) if step]
    fill = own.fill
    if chosen is None:
        steps = (geometry if size is None else _scaled(own, size)) + normalize
    else:
        if chosen.after_normalize and classes is None:
            raise ValueError(
                f"the recipe {recipe!r} mixes and smooths labels, so it needs classes=dataset.classes, or a count"
            )
        if size is None and (last := own.crop or own.resize):
            size = last.size
        if size is None:
            raise ValueError(f"the source takes images of any size, so the recipe {recipe!r} needs size=")
        crop = random_resized_crop(size, (chosen.least_area, 1.0))
        steps = [crop, Flip(), *chosen.before_normalize, *normalize, *chosen.after_normalize]
        if fill is None and chosen.fills_with_mean and own.normalize:
            fill = mean_color(own.normalize)
    defaults: dict[str, Any] = {
        "interpolation": own.interpolation,
        "eval_steps": geometry + normalize,
        "fill": fill or 0.0,
    }
    return Pipeline(steps, classes=classes, **defaults | options)


def _with_reduced_labels(masks: Segmentation) -> Segmentation:
    return dataclasses.replace(masks, reduce_labels=True)


def random_resized_crop(size: Size, scale: tuple[float, float]) -> RandomResizedCrop:
    """With the usual range of aspect ratios, around the output's own."""
    height, width = ends(size)
    return RandomResizedCrop(size, scale, (3 / 4 * width / height, 4 / 3 * width / height))


def _scaled(own: Preprocessing, size: Size) -> list[Step]:
    """The source's resize and crop, for another output size."""
    if own.resize is None:
        return [Resize(ends(size)) if own.crop is None else dataclasses.replace(own.crop, size=size)]
    if own.crop is None and isinstance(own.resize.size, tuple):
        return [Resize(ends(size))]
    crop = own.crop or CenterCrop(own.resize.size)
    factors = np.divide(ends(size), ends(crop.size))
    resized = np.rint(own.resize.size * (factors if isinstance(own.resize.size, tuple) else factors.max()))
    return [
        dataclasses.replace(own.resize, size=resized.astype(int).tolist()),
        dataclasses.replace(crop, size=size),
    ]
