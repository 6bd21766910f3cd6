"""albumentations' transforms that move pixels within the canvas, or turn it."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps import (
    Affine,
    Flip,
    GridDistortion,
    MeshDistortion,
    NoiseDistortion,
    OpticalDistortion,
    Perspective,
    Resample,
    Rotate,
    Rotate90,
)
from augreg.steps.base import Step

# By OpenCV's numbers. Its warps take the area's for bilinear, and its resizes also have two exact modes.
WARP_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "bilinear", "lanczos", "bilinear", "nearest")
_BORDERS = ("constant", "edge", "symmetric", "wrap", "reflect")


def border_of(t: Any, at: Context, constant: str = "constant", first_channel: bool = False) -> dict[str, Any]:
    """`Resample`'s arguments for the transform's border. With `first_channel`, one number fills only that one."""
    if t.border_mode:
        return {"border": _BORDERS[t.border_mode]}
    fill, mask_fills = (np.ravel(t.fill) / at.white).tolist(), set(np.ravel(t.fill_mask or 0).tolist())
    if len(mask_fills) > 1 or (mask_fill := mask_fills.pop()) % 1:
        raise NoNativeForm("its fill_mask is not one whole number")
    fill = fill if at.floats else np.clip(fill, 0, 1).tolist()
    fill += [0.0, 0.0] if first_channel and len(fill) == 1 and fill[0] else []
    return {
        "border": constant,
        "fill": tuple(fill) if len(set(fill)) > 1 else fill[0] or None,
        "mask_fill": at.mask_fill(int(mask_fill)),
    }


def check_mask_interpolation(t: Any) -> None:
    if (
        WARP_INTERPOLATIONS[t.mask_interpolation] != "nearest"
        or getattr(t, "area_for_downscale", "") == "image_mask"
    ):
        raise NoNativeForm("it interpolates masks, which blends their classes")


def _warped(step: Step, t: Any, at: Context, first_channel: bool = False) -> Step:
    check_mask_interpolation(t)
    border = border_of(t, at, first_channel=first_channel)
    return Resample((step,), interpolation=WARP_INTERPOLATIONS[t.interpolation], antialias=False, **border)


def short(ends: Any, center: float = 0) -> Any:
    """A range, as one number where it lies evenly around `center`."""
    low, high = sorted(round(float(end), 12) for end in ends)
    even = abs(low + high - 2 * center) < 1e-12 and (not center or low >= 0.02)
    return round(high - center, 12) if even else (low, high)


@rule("A.HorizontalFlip", "A.VerticalFlip", "A.Transpose", becomes="Flip")
def flip(t: Any, at: Context) -> Step:
    """`axis` is "horizontal", "vertical" or "diagonal"."""
    return Flip({"H": "horizontal", "V": "vertical", "T": "diagonal"}[type(t).__name__[0]], p=1)


@rule("A.RandomRotate90", becomes="Rotate90")
def rotate90(t: Any, at: Context) -> Step:
    """`expand=True`."""
    return Rotate90(expand=True)


@rule("A.D4", "A.SquareSymmetry", becomes="Rotate90, Flip")
def d4(t: Any, at: Context) -> list[Step]:
    return [Rotate90(expand=True), Flip()]


@rule("A.Rotate", becomes="Rotate, Affine")
def rotate(t: Any, at: Context) -> Step:
    """`crop_border=True` is `Affine(canvas="crop")`."""
    return _warped(Affine(short(t.limit), canvas="crop") if t.crop_border else Rotate(short(t.limit)), t, at)


@rule("A.SafeRotate", becomes="Affine")
def safe_rotate(t: Any, at: Context) -> Step:
    """`canvas="fit"`. The original is half a pixel off center."""
    return _warped(Affine(short(t.limit), shift=(0.5, 0.5), pixels=True, canvas="fit"), t, at)


@rule("A.Affine", "A.ShiftScaleRotate", becomes="Affine")
def affine(t: Any, at: Context) -> Step:
    """Each axis draws its own scale, and shifts are whole pixels. In `Affine`, one number is an exact value."""
    pixels = t.translate_px is not None and any(any(ends) for ends in t.translate_px.values())
    x: Any
    y: Any
    if pixels:
        x, y = ((int(low), int(high) + (high > low)) for low, high in (t.translate_px[axis] for axis in "xy"))
    else:
        x, y = (short(t.translate_percent[axis]) if t.translate_percent else 0 for axis in "xy")
    scale, scale_y = (short(t.scale[axis], 1) for axis in "xy")
    step = Affine(
        short(t.rotate), scale, x, short(t.shear["x"]),
        scale_y=None if t.keep_ratio or scale == scale_y == 0 else scale_y,
        shift_y=None if x == y else y, shear_y=short(t.shear["y"]), pixels=pixels,
        rounding="floor" if pixels else "trunc" if x or y else None, balanced=t.balanced_scale,
        canvas="expand" if t.fit_output else "keep",
    )  # fmt: skip
    return _warped(step, t, at)


@rule("A.Perspective", becomes="Perspective")
def perspective(t: Any, at: Context) -> Step:
    """`mode="crop"`, or with `fit_output` "whole"."""
    step = Perspective(
        (max(min(t.scale), 0), max(t.scale)), mode="whole" if t.fit_output else "crop", keep_size=t.keep_size
    )
    return _warped(step, t, at, first_channel=True)


@rule("A.ElasticTransform", becomes="NoiseDistortion")
def elastic(t: Any, at: Context) -> Step:
    """`noise="gaussian", border="edge"`."""
    step = NoiseDistortion(
        t.alpha, t.sigma, noise=t.noise_distribution, border="edge", kernel_size=17 if t.approximate else None,
        same_axes=t.same_dxdy,
    )  # fmt: skip
    return _warped(step, t, at, first_channel=True)


@rule("A.GridDistortion", becomes="GridDistortion")
def grid_distortion(t: Any, at: Context) -> Step:
    return _warped(GridDistortion(short(t.distort_limit), t.num_steps, normalized=t.normalized), t, at, True)


@rule("A.OpticalDistortion", becomes="OpticalDistortion")
def optical_distortion(t: Any, at: Context) -> Step:
    return _warped(OpticalDistortion(short(t.distort_limit), model=t.mode), t, at, first_channel=True)


@rule("A.PiecewiseAffine", becomes="MeshDistortion")
def piecewise_affine(t: Any, at: Context) -> Step:
    """`method="shepard"`, with a third of the `scale`."""
    low, high = sorted(t.scale)
    rows, columns = ((max(fewest, 2), max(most, 2)) for fewest, most in (t.nb_rows, t.nb_cols))
    step = MeshDistortion(
        (max(low, 0) / 3, high / 3), rows, columns, method="shepard", pixels=t.absolute_scale
    )
    return _warped(step, t, at, first_channel=True)
