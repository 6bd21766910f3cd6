"""The standard recipes for training detectors. All of them evaluate on the whole image."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from augreg.core.checks import choice, integer
from augreg.pipeline import Pipeline
from augreg.presets.sources import IMAGENET, Preprocessing
from augreg.steps import (
    ChannelShuffle,
    ColorJitter,
    Flip,
    Group,
    HSVJitter,
    Identity,
    IoUCrop,
    Letterbox,
    Mosaic,
    OneOf,
    RandomResize,
    Resize,
    Scale,
    Shift,
    ZoomOut,
)
from augreg.steps.arguments import Size, ends
from augreg.steps.base import Step
from augreg.steps.detection import CropOfRandomSize, DetrResize, FixedSizeCrop
from augreg.targets import Objects, Target

_Kind = TypeVar("_Kind", bound=Target)
_MEAN_COLOR = (123 / 255, 117 / 255, 104 / 255)
_SHORTER_SIDES, _LONGEST_SIDE = range(480, 801, 32), 1333


def yolo(size: Size = 640, close_mosaic: int | None = None, **options: Any) -> Pipeline:
    """Ultralytics' default recipe: a mosaic, a zoom, a shift, a flip and HSV gains, in one pass.

    It gives a stack in 0..1, and evaluates on a `Letterbox`. By default `targets` is
    `Objects("yolo", min_visibility=0.1, fit="corners")`: boxes come out as xyxy in pixels, and as in the original, an
    object is dropped if under a tenth of it is left. Your own `targets` are used as they are.

    Args:
        size: the output, in pixels: one side, or (height, width).
        close_mosaic: the first epoch without mosaics. Ultralytics stops them 10 epochs before the end.
        **options: for `Pipeline`.

    Examples:
        >>> images = np.zeros((4, 48, 64, 3), np.uint8)
        >>> targets = [{"boxes": [[0.5, 0.5, 0.4, 0.4]], "labels": [0]}] * 4
        >>> ar.presets.yolo(64)(images, targets)[0].shape
        torch.Size([4, 3, 64, 64])
    """
    mosaic: Step = Mosaic(size)
    if close_mosaic is not None:
        mosaic = Group((mosaic,), epochs=(0, integer("close_mosaic", close_mosaic, 0, 2**62)))
    steps = [mosaic, Scale(0.5), Shift(fraction=0.1), Flip(), HSVJitter(0.015, 0.7, 0.4, "gain")]
    targets = Objects("yolo", min_visibility=0.1, fit="corners")
    defaults: dict[str, Any] = {"targets": targets, "fill": 114 / 255, "eval_steps": [Letterbox(size)]}
    return Pipeline(steps, **defaults | options)


def detection(recipe: str, **options: Any) -> Pipeline:
    """A recipe of torchvision's detection references, or DETR's. `targets` is `Objects("xyxy")`.

    "detr" normalizes and pads. The others give a list of images in 0..1, as torchvision's detectors take.

    Args:
        recipe: "hflip" only flips. "multiscale" also resizes the shorter side to 480..800. "lsj" is large-scale
            jitter: 0.1 to 2 times 1024 pixels, cropped or padded to that size. "ssd" changes colors, zooms out and
            crops by IoU. "detr" is "multiscale", with a random crop before it half of the time.
        **options: for `Pipeline`.

    Examples:
        >>> images = [np.zeros((30, 40, 3), np.uint8), np.zeros((50, 20, 3), np.uint8)]
        >>> targets = [{"boxes": [[2, 2, 12, 12]], "labels": [1]}] * 2
        >>> [image.shape for image in ar.presets.detection("hflip")(images, targets)[0]]
        [torch.Size([3, 30, 40]), torch.Size([3, 50, 20])]
    """
    defaults: dict[str, Any] = {
        "targets": Objects("xyxy", fit="corners"),
        "batching": "list",
        "eval_steps": [],
    }
    steps: list[Step] = [Flip()]
    match choice("recipe", recipe, ("hflip", "multiscale", "lsj", "ssd", "detr")):
        case "multiscale":
            steps += [_one_size(_SHORTER_SIDES, _LONGEST_SIDE)]
        case "lsj":
            steps[:0] = RandomResize((0.1, 2), size=(1024, 1024), rounding="floor"), FixedSizeCrop(1024)
            defaults["fill"] = _MEAN_COLOR
        case "ssd":
            steps[:0] = *_photometric_distortions(), ZoomOut(), IoUCrop()
            defaults["fill"] = _MEAN_COLOR
        case "detr":
            whole = DetrResize(_SHORTER_SIDES[-1], max_size=_LONGEST_SIDE)
            steps += [*_detr_sizes(whole), IMAGENET]
            defaults |= {"batching": "pad", "eval_steps": [whole, IMAGENET]}
    return Pipeline(steps, **defaults | options)


def for_detr(own: Preprocessing, recipe: str, size: Size | None, **options: Any) -> Pipeline:
    """`for_model`, for the processor of DETR or one of its relatives."""
    assert own.batching
    resize, normalize = [own.resize] if own.resize else [], [own.normalize] if own.normalize else []
    whole = own.resize if size is None else _with_size(own.resize or Resize(1), size)
    steps: list[Step] = [] if choice("recipe", recipe, ("none", "light", "detr")) == "none" else [Flip()]
    if recipe == "detr" and not isinstance(whole, DetrResize):
        raise ValueError("the recipe 'detr' varies the shorter side, and the processor sets no shortest_edge")
    steps += _detr_sizes(whole) if recipe == "detr" and whole else [whole] if whole else []
    targets = options.pop("targets", Objects("coco", fit="corners", min_size=0, rasterize=False))
    defaults: dict[str, Any] = {
        "targets": targets and changed_targets(targets, Objects, _as_detr_takes_them),
        "batching": own.batching.mode,
        "pad_multiple": own.batching.multiple,
        "interpolation": own.interpolation,
        "eval_steps": [*resize, *normalize],
    }
    return Pipeline([*steps, *normalize], **defaults | options)


def changed_targets(targets: Any, kind: type[_Kind], change: Callable[[_Kind], _Kind]) -> Any:
    """A pipeline's `targets`, with each one of this kind changed."""
    if isinstance(targets, Mapping):
        return {key: changed_targets(one, kind, change) for key, one in targets.items()}
    return change(targets) if isinstance(targets, kind) else targets


def _as_detr_takes_them(objects: Objects) -> Objects:
    keys = {"labels": "class_labels"} | (objects.keys or {})
    return dataclasses.replace(objects, output_format="yolo", drop_crowds=True, keys=keys)


def _with_size(resize: Resize, size: Size) -> Resize:
    """The processor's resize, for another size."""
    if not isinstance(resize, DetrResize) or isinstance(size, tuple):
        return Resize(ends(size), fit=resize.fit, rounding=resize.rounding)
    assert resize.max_size and not isinstance(resize.size, tuple)
    return DetrResize(size, max_size=round(resize.max_size * size / resize.size))


def _one_size(shorter_sides: Iterable[int], longest: int | None) -> Step:
    return OneOf(tuple(Resize(side, max_size=longest, rounding="floor") for side in shorter_sides))


def _detr_sizes(whole: Resize) -> list[Step]:
    """DETR's sizes are for a shorter side of 800 in evaluation, and are scaled to that of `whole`."""
    assert not isinstance(whole.size, tuple)
    factor = whole.size / _SHORTER_SIDES[-1]

    def scaled(*sides: int) -> list[int]:
        return [max(round(side * factor), 1) for side in sides]

    least, most = scaled(384, 600)
    crop = _one_size(scaled(400, 500, 600), None), CropOfRandomSize((least, most))
    return [OneOf((Group(crop), Identity())), _one_size(scaled(*_SHORTER_SIDES), whole.max_size)]


def _photometric_distortions() -> list[Step]:
    contrast = ColorJitter(contrast=0.5, p=0.5)
    colors = ColorJitter(saturation=0.5, p=0.5), ColorJitter(hue=0.05, p=0.5)
    orders = OneOf((Group((contrast, *colors)), Group((*colors, contrast))))
    return [ColorJitter(0.125, p=0.5), orders, ChannelShuffle(0.5)]
