"""albumentations' resizes, crops and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.conversion.albumentations.geometry import border_of, check_mask_interpolation
from augreg.conversion.context import Context, as_one
from augreg.conversion.crops import resized_crop
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps import (
    BoxSafeCrop,
    CenterCrop,
    Crop,
    CropAndPad,
    OneOf,
    Pad,
    RandomCrop,
    RandomResize,
    Resample,
    Resize,
)
from augreg.steps.base import Step

_INTERPOLATIONS = (
    "nearest-floor",
    "bilinear",
    "bicubic",
    "area",
    "lanczos",
    "bilinear",
    "nearest",
)  # OpenCV's


def _resized(step: Step, t: Any, **border: Any) -> Step:
    check_mask_interpolation(t)
    interpolation = _INTERPOLATIONS[t.interpolation]
    if getattr(t, "area_for_downscale", None) and interpolation != "area":
        if interpolation != "bilinear":
            raise NoNativeForm(f"it shrinks by area, and enlarges by {interpolation} interpolation")
        return Resample((step,), interpolation="area")
    return Resample((step,), interpolation=interpolation, antialias=False, **border)


def _padding(step: Step, t: Any, at: Context) -> Step:
    return Resample((step,), **border_of(t, at, "sharp"))


def _pad_if_needed(t: Any, at: Context, size: tuple[int, int]) -> list[Step]:
    return [_padding(Pad(size=size, anchor=t.pad_position), t, at)] if t.pad_if_needed else []


@rule("A.Resize", becomes="Resize")
def resize(t: Any, at: Context) -> Step:
    """It does not antialias."""
    return _resized(Resize((t.height, t.width)), t)


@rule("A.LongestMaxSize", "A.SmallestMaxSize", becomes="Resize")
def max_size(t: Any, at: Context) -> Step:
    """`fit="inside"` or `fit="cover"`, with `rounding="even"`."""
    fit = "inside" if type(t).__name__ == "LongestMaxSize" else "cover"
    if t.max_size is None:  # a side that is left out is covered by any image
        sizes, fit = [tuple(side or 1 for side in t.max_size_hw)], fit if all(t.max_size_hw) else "cover"
    else:
        sizes = np.ravel(t.max_size).tolist()
    steps = [Resize(size, fit=fit, rounding="even") for size in sizes]  # type: ignore[arg-type]
    return _resized(OneOf(tuple(steps)) if len(steps) > 1 else as_one(steps), t)


@rule("A.RandomScale", becomes="RandomResize")
def random_scale(t: Any, at: Context) -> Step:
    """The factors are 1 + `scale_limit`."""
    low, high = sorted(round(1 + end, 12) for end in t.scale_limit)
    return _resized(RandomResize((low, high), rounding="floor"), t)


@rule("A.RandomResizedCrop", becomes="RandomResizedCrop")
def random_resized_crop(t: Any, at: Context) -> Step:
    return _resized(resized_crop(t.size, t.scale, t.ratio), t)


@rule("A.RandomSizedCrop", becomes="RandomResizedCrop")
def random_sized_crop(t: Any, at: Context) -> Step:
    """`min_max_height` is `heights`."""
    return _resized(resized_crop(t.size, (1, 1), (t.w2h_ratio,) * 2, tuple(t.min_max_height)), t)


@rule("A.RandomCrop", becomes="RandomCrop, Pad")
def random_crop(t: Any, at: Context) -> list[Step]:
    """`pad_if_needed` is a `Pad(size=)` before the crop."""
    return [*_pad_if_needed(t, at, (t.height, t.width)), RandomCrop((t.height, t.width))]


@rule("A.CenterCrop", becomes="CenterCrop, Pad")
def center_crop(t: Any, at: Context) -> list[Step]:
    """`rounding="floor"`."""
    crop = Resample((CenterCrop((t.height, t.width), "floor"),))
    return [*_pad_if_needed(t, at, (t.height, t.width)), crop]


@rule("A.Crop", becomes="Crop, Pad")
def crop(t: Any, at: Context) -> list[Step]:
    return [
        *_pad_if_needed(t, at, (t.y_max, t.x_max)),
        Resample((Crop((t.x_min, t.y_min, t.x_max, t.y_max)),)),
    ]


@rule("A.RandomCropFromBorders", becomes="CropAndPad")
def crop_from_borders(t: Any, at: Context) -> Step:
    """Negative amounts, with `keep_size=False`."""
    sides = t.crop_left, t.crop_top, t.crop_right, t.crop_bottom
    return CropAndPad(tuple((-side, 0) for side in sides), keep_size=False, whole=True)


@rule("A.CropAndPad", becomes="CropAndPad")
def crop_and_pad(t: Any, at: Context) -> Step:
    """Four sides start at the left, not the top. A range of `px` leaves out its end."""
    pixels, given = t.px is not None, t.percent if t.px is None else t.px
    if np.ndim(t.fill) or np.ndim(t.fill_mask):
        raise NoNativeForm("it draws its fill")

    def ends(side: Any) -> tuple[float, float]:
        if np.ndim(side) and len(side) != 2:
            raise NoNativeForm("it picks its amounts from lists")
        return (min(side), max(side) - pixels) if np.ndim(side) else (side, side)

    four = isinstance(given, tuple | list) and len(given) == 4
    amount = tuple(ends(given[side]) for side in (3, 0, 1, 2)) if four else ends(given)
    same_sides = not four and not t.sample_independently
    step = CropAndPad(amount, pixels=pixels, keep_size=t.keep_size, same_sides=same_sides, whole=pixels)  # type: ignore[arg-type]
    return _resized(step, t, **({} if step.traits.stays_inside else border_of(t, at, "sharp")))


@rule("A.BBoxSafeRandomCrop", "A.RandomSizedBBoxSafeCrop", becomes="BoxSafeCrop")
def box_safe_crop(t: Any, at: Context) -> Step:
    if not hasattr(t, "height"):
        return BoxSafeCrop(None, t.erosion_rate)
    return _resized(BoxSafeCrop((t.height, t.width), t.erosion_rate), t)


@rule("A.Pad", becomes="Pad")
def pad(t: Any, at: Context) -> Step:
    return _padding(Pad(t.padding), t, at)


@rule("A.PadIfNeeded", becomes="Pad")
def pad_if_needed(t: Any, at: Context) -> Step:
    """`size`, or for the divisors `multiple`. `position` is `anchor`."""
    size, multiple = (
        (t.min_height or 1, t.min_width or 1),
        (t.pad_height_divisor or 1, t.pad_width_divisor or 1),
    )
    step = Pad(
        size=1 if size == (1, 1) else size, multiple=1 if multiple == (1, 1) else multiple, anchor=t.position
    )
    return _padding(step, t, at)


@rule("A.CropNonEmptyMaskIfExists", becomes="RandomCrop")
def crop_on_the_mask(t: Any, at: Context) -> Step:
    """`foreground=1`."""
    if t.ignore_values or t.ignore_channels:
        raise NoNativeForm("it ignores some of the mask's values or channels")
    at.options["reads_mask"] = True
    return RandomCrop((t.height, t.width), foreground=1)
