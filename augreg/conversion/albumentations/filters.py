"""albumentations' transforms that blur, sharpen or compress."""

from __future__ import annotations

from typing import Any

import augreg.steps as ar
from augreg.conversion import levels
from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps.base import Step

_RESAMPLINGS = {0: "nearest", 1: "bilinear"}  # by OpenCV's numbers


@rule("A.Blur", becomes="BoxBlur")
def box_blur(t: Any, at: Context) -> Step:
    """One `blur_limit` x is the range (3, x), here and in the other blurs."""
    return ar.BoxBlur(levels.value(t.blur_limit))


@rule("A.MedianBlur", becomes="MedianBlur")
def median_blur(t: Any, at: Context) -> Step:
    return ar.MedianBlur(levels.value(t.blur_limit))


@rule("A.GaussianBlur", becomes="Blur")
def gaussian_blur(t: Any, at: Context) -> Step:
    """`blur_limit` is `size`, which cuts the Gaussian off, and one number x is (0, x). `sigma_limit` is (0.5, 3)."""
    levels.needs_unit_range(at)
    return ar.Blur(levels.value(t.sigma_limit), size=levels.value(t.blur_limit))


@rule("A.MotionBlur", becomes="MotionBlur")
def motion_blur(t: Any, at: Context) -> Step:
    """It has `whole_pixels=True`, and its angles run clockwise."""
    levels.needs_unit_range(at)
    return ar.MotionBlur(
        levels.value(t.blur_limit),
        levels.pair(t.angle_range, -1),
        whole_pixels=True,
        direction=levels.pair(t.direction_range),
        shift=t.allow_shifted,
    )


@rule("A.Defocus", becomes="Defocus")
def defocus(t: Any, at: Context) -> Step:
    levels.needs_unit_range(at)
    return ar.Defocus(levels.value(t.radius), levels.value(t.alias_blur))


@rule("A.Sharpen", becomes="Sharpen")
def sharpen(t: Any, at: Context) -> Step:
    if t.method != "kernel":
        raise NoNativeForm(f"its method is {t.method!r}")
    return ar.Sharpen(levels.value(t.alpha), levels.value(t.lightness))


@rule("A.Emboss", becomes="Emboss")
def emboss(t: Any, at: Context) -> Step:
    return ar.Emboss(levels.value(t.alpha), levels.value(t.strength))


@rule("A.UnsharpMask", becomes="UnsharpMask")
def unsharp_mask(t: Any, at: Context) -> Step:
    """`threshold` is out of 255."""
    alpha, size, sigma = map(levels.value, (t.alpha, t.blur_limit, t.sigma_limit))
    return ar.UnsharpMask(alpha, size, sigma, round(t.threshold / 255, 7))


@rule("A.Downscale", becomes="Downscale")
def downscale(t: Any, at: Context) -> Step:
    levels.needs_unit_range(at)
    down, up = (_RESAMPLINGS.get(t.interpolation_pair[way]) for way in ("downscale", "upscale"))
    if down is None or up is None:
        raise NoNativeForm("its interpolation is neither nearest nor linear")
    return ar.Downscale(levels.value(t.scale_range), down, up)


@rule("A.ImageCompression", becomes="JPEG")
def image_compression(t: Any, at: Context) -> Step:
    """It compresses RGB as if it were BGR, and its default quality is (99, 100)."""
    if t.compression_type != "jpeg":
        raise NoNativeForm(f"it compresses as {t.compression_type}")
    return ar.JPEG(levels.value(t.quality_range), bgr=True)
