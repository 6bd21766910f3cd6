"""torchvision's and timm's transforms that move pixels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from augreg.conversion.albumentations.geometry import short
from augreg.conversion.context import Context, as_one
from augreg.conversion.crops import resized_crop
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps import (
    Affine,
    CenterCrop,
    Flip,
    IoUCrop,
    NoiseDistortion,
    OneOf,
    Pad,
    Perspective,
    RandomCrop,
    RandomResize,
    Resample,
    Resize,
    Rotate,
    ZoomOut,
)
from augreg.steps.base import Step

_PILLOW_NUMBERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def _interpolation(mode: Any) -> str:
    """From an `InterpolationMode`, its name, or Pillow's number."""
    name = _PILLOW_NUMBERS[mode] if isinstance(mode, int) else getattr(mode, "value", mode)
    if name in ("box", "hamming"):
        raise NoNativeForm(f"augreg has no {name} filter")
    return str(name)


def _fills(given: Any, at: Context) -> dict[str, Any]:
    """`Resample`'s arguments. In v2 a fill may be given by type, and one for all types fills masks too."""
    fill = mask_fill = given
    if isinstance(given, Mapping):
        by_name = {
            f"{getattr(kind, '__module__', '')[:3]}.{getattr(kind, '__name__', kind)}": one
            for kind, one in given.items()
        }
        others, own = (
            by_name.get(".others"),
            ["PIL.Image"] if at.form == "pil" else ["tor.Image", "tor.Tensor"],
        )
        fill = next((by_name[name] for name in own if name in by_name), others)
        mask_fill = by_name.get("tor.Mask", others)
    values = (np.ravel(0 if fill is None else fill) / at.white).tolist()
    return {
        "fill": tuple(values) if len(set(values)) > 1 else values[0] or None,
        "mask_fill": at.mask_fill(int(np.ravel(0 if mask_fill is None else mask_fill)[0])),
    }


def warped(step: Step, t: Any, at: Context, border: str | None = None) -> Step:
    """`step` with the interpolation and the fill of a transform that rotates, slants or bends."""
    interpolation = _interpolation(t.interpolation).removesuffix("-exact")
    border = border or ("sharp" if at.form == "pil" else "constant")
    return Resample(
        (step,), interpolation=interpolation, antialias=False, border=border, **_fills(t.fill, at)
    )


def _resized(step: Step, t: Any, at: Context) -> Step:
    choices = []
    for mode in t.interpolation if isinstance(t.interpolation, tuple | list) else [t.interpolation]:
        name = _interpolation(mode)
        name = "nearest-floor" if name == "nearest" and at.form != "pil" else name.removesuffix("-exact")
        antialias = (at.form == "pil" or bool(getattr(t, "antialias", True))) and not name.startswith(
            "nearest"
        )
        choices.append(Resample((step,), interpolation=name, antialias=antialias))
    return _one_of(choices)


def _one_of(steps: list[Any]) -> Step:
    return OneOf(tuple(steps)) if len(steps) > 1 else as_one(steps)


def _padded(step: Step, t: Any, at: Context) -> Step:
    mode = getattr(t, "padding_mode", "constant")
    if mode != "constant":
        return Resample((step,), border=mode)
    return Resample((step,), border="sharp", **_fills(getattr(t, "fill", 0), at))


def _sides(padding: Any) -> Any:
    return padding if isinstance(padding, int) else tuple(padding)


@rule("tv.RandomHorizontalFlip", "tv.RandomVerticalFlip", becomes="Flip")
def flip(t: Any, at: Context) -> Step:
    return Flip("vertical" if "Vertical" in type(t).__name__ else "horizontal", p=1)


@rule("tv.RandomRotation", becomes="Rotate, Affine")
def rotation(t: Any, at: Context) -> Step:
    """Its interpolation is nearest by default. A `center` needs `Affine`."""
    if t.center is None:
        return warped(Rotate(short(t.degrees), expand=t.expand), t, at)
    if t.expand:
        raise NoNativeForm("it expands the canvas about a center of its own")
    return warped(Affine(short(t.degrees), center=tuple(t.center)), t, at)


@rule("tv.RandomAffine", becomes="Affine")
def affine(t: Any, at: Context) -> Step:
    """Its interpolation is nearest by default, and positive angles are clockwise. `shear_first=True`."""
    (x, y), shear = t.translate or (0, 0), [*(t.shear or (0, 0)), 0, 0]
    step = Affine(
        short([-end for end in t.degrees]), short(t.scale or (1, 1), 1), x, short(shear[:2]),
        shift_y=None if x == y else y, shear_y=short(shear[2:4]), rounding="even" if x or y else None,
        shear_first=any(shear), center=None if t.center is None else tuple(t.center),
    )  # fmt: skip
    return warped(step, t, at)


@rule("tv.RandomPerspective", becomes="Perspective")
def perspective(t: Any, at: Context) -> Step:
    return warped(Perspective(t.distortion_scale), t, at)


@rule("tv.ElasticTransform", becomes="NoiseDistortion")
def elastic(t: Any, at: Context) -> Step:
    """Half of its `alpha`, on both axes. torchvision 0.22 scales that by the aspect ratio."""
    if len(set(t.alpha)) > 1 or len(set(t.sigma)) > 1:
        raise NoNativeForm("its axes have different strengths")
    return warped(NoiseDistortion(abs(t.alpha[0]) / 2, max(t.sigma[0], 0.1)), t, at, "constant")


@rule("tv.Resize", becomes="Resize")
def resize(t: Any, at: Context) -> Step:
    if t.size is None:
        return _resized(Resize(t.max_size, fit="inside"), t, at)
    size = np.ravel(t.size).tolist()
    return _resized(Resize(size[0], max_size=t.max_size) if len(size) == 1 else Resize(tuple(size)), t, at)


@rule("tv.RandomResize", becomes="RandomResize")
def random_resize(t: Any, at: Context) -> Step:
    """Factors of `size=max_size`."""
    return _resized(RandomResize((t.min_size / t.max_size, 1), size=t.max_size, rounding="floor"), t, at)


@rule("tv.RandomShortestSize", becomes="Resize")
def random_shortest_size(t: Any, at: Context) -> Step:
    """A `OneOf` of them."""
    return _resized(
        _one_of([Resize(side, max_size=t.max_size, rounding="floor") for side in t.min_size]), t, at
    )


@rule("tv.ScaleJitter", becomes="RandomResize")
def scale_jitter(t: Any, at: Context) -> Step:
    """It reads `target_size` as (width, height)."""
    size = t.target_size[1], t.target_size[0]
    return _resized(RandomResize(tuple(t.scale_range), size=size, rounding="floor"), t, at)


@rule("timm.ResizeKeepRatio", becomes="Resize")
def resize_keep_ratio(t: Any, at: Context) -> Step:
    """`fit="cover"`, or with `longest=1` "inside"."""
    if t.longest not in (0, 1) or t.random_scale_prob or t.random_aspect_prob:
        raise NoNativeForm("it draws a scale or an aspect ratio, or mixes the two fits")
    return _resized(Resize(tuple(t.size), fit="inside" if t.longest else "cover", rounding="even"), t, at)


@rule("tv.RandomResizedCrop", "timm.RandomResizedCropAndInterpolation", becomes="RandomResizedCrop")
def random_resized_crop(t: Any, at: Context) -> Step:
    """timm's "random" interpolation is a `OneOf` of bilinear and bicubic."""
    return _resized(resized_crop(t.size, t.scale, t.ratio), t, at)


@rule("tv.CenterCrop", "timm.CenterCropOrPad", becomes="CenterCrop")
def center_crop(t: Any, at: Context) -> Step:
    return _padded(CenterCrop(tuple(t.size)), t, at)


@rule("tv.RandomCrop", "timm.RandomCropOrPad", becomes="RandomCrop")
def random_crop(t: Any, at: Context) -> Step:
    padding: Any = getattr(t, "padding", None) or 0
    if padding and hasattr(t, "_fill"):  # v2 keeps it as left, right, top, bottom
        padding = padding[0] if len(set(padding)) == 1 else [padding[side] for side in (0, 2, 1, 3)]
    step = RandomCrop(tuple(t.size), _sides(padding), pad_if_needed=getattr(t, "pad_if_needed", True))
    return step if step.traits.stays_inside else _padded(step, t, at)


@rule("tv.RandomIoUCrop", becomes="IoUCrop")
def iou_crop(t: Any, at: Context) -> Step:
    return IoUCrop(
        (t.min_scale, t.max_scale), (t.min_aspect_ratio, t.max_aspect_ratio), tuple(t.options), t.trials
    )


@rule("tv.RandomZoomOut", becomes="ZoomOut")
def zoom_out(t: Any, at: Context) -> Step:
    return _padded(ZoomOut(tuple(t.side_range), p=1), t, at)


@rule("tv.Pad", becomes="Pad")
def pad(t: Any, at: Context) -> Step:
    return _padded(Pad(_sides(t.padding)), t, at)
