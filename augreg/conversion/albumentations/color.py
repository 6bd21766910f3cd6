"""albumentations' transforms of color and tone."""

from __future__ import annotations

import math
from typing import Any

import augreg.steps as ar
from augreg.conversion import levels
from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps.base import Step

_HUE_STEPS = 180  # in a turn, in OpenCV's 8-bit HSV
_HSV_LOSS = 0.3  # levels, on average, on the way back from that


@rule("A.RandomBrightnessContrast", becomes="BrightnessContrast")
def brightness_contrast(t: Any, at: Context) -> Step:
    """The brightness is added and the contrast scales about black, unlike in `ColorJitter`."""
    contrast = levels.pair(t.contrast_limit, offset=1)
    if t.ensure_safe_range and contrast[0] <= 0:
        raise NoNativeForm("ensure_safe_range has a contrast that can invert the image")
    brightness = levels.pair(t.brightness_limit)
    if t.brightness_by_max and not at.floats:  # the result is truncated
        shifts = [255 * end for end in t.brightness_limit]
        brightness = levels.pair(
            levels.whole(shifts) if contrast == (1, 1) else [x - 0.5 for x in shifts], 255
        )
    return ar.BrightnessContrast(
        brightness, contrast, relative=not t.brightness_by_max, avoid_clipping=t.ensure_safe_range
    )


@rule("A.HueSaturationValue", becomes="HSVJitter")
def hue_saturation_value(t: Any, at: Context) -> Step:
    """The hue is out of 180, and the saturation and value are out of 255."""
    hue = levels.pair(levels.whole(t.hue_shift_limit), _HUE_STEPS)
    saturation, value = (
        levels.pair(levels.whole(ends, math.trunc), 255) for ends in (t.sat_shift_limit, t.val_shift_limit)
    )
    return ar.HSVJitter(hue, saturation, value, darken=_HSV_LOSS)


@rule("A.ColorJitter", becomes="ColorJitter")
def color_jitter(t: Any, at: Context) -> Step:
    """The order is shuffled, and the hue's default is the whole color wheel."""
    brightness, contrast, saturation = map(levels.factors, (t.brightness, t.contrast, t.saturation))
    hue, darken = levels.pair(t.hue), 0.0
    if not at.floats:
        darken = 0.5 * (bool(brightness) + bool(contrast)) + _HSV_LOSS * any(hue)
        if hue[0] > -0.5 + 1 / _HUE_STEPS:
            hue = levels.pair(levels.whole([end * _HUE_STEPS for end in hue]), _HUE_STEPS)
    return ar.ColorJitter(
        brightness, contrast, saturation, hue if any(hue) else 0, shuffle=True, darken=darken
    )


@rule("A.RandomGamma", becomes="Gamma")
def gamma(t: Any, at: Context) -> Step:
    """`gamma_limit` is in hundredths."""
    return ar.Gamma(levels.pair(t.gamma_limit, 100))


@rule("A.RandomToneCurve", becomes="ToneCurve")
def tone_curve(t: Any, at: Context) -> Step:
    return ar.ToneCurve(t.scale, t.per_channel)


@rule("A.CLAHE", becomes="CLAHE")
def clahe(t: Any, at: Context) -> Step:
    """One `clip_limit` x is the range (1, x), and `tile_grid_size` is (columns, rows)."""
    columns, rows = t.tile_grid_size
    return ar.CLAHE(levels.value(t.clip_limit), rows if rows == columns else (rows, columns))


@rule("A.Equalize", becomes="Equalize")
def equalize(t: Any, at: Context) -> Step:
    """The default is `method="opencv"`."""
    if t.mask is not None or t.mode != "cv":
        raise NoNativeForm("it has a mask" if t.mask is not None else "its mode 'pil' is not Pillow's rule")
    return ar.Equalize(method="opencv" if t.by_channels else "luma")


@rule("A.AutoContrast", becomes="Equalize")
def auto_contrast(t: Any, at: Context) -> Step:
    """Its default method equalizes the histogram."""
    if t.cutoff or t.ignore is not None or t.method != "cdf":
        raise NoNativeForm("only its default arguments have a counterpart")
    return ar.Equalize(method="without_white")


@rule("A.Solarize", becomes="Solarize")
def solarize(t: Any, at: Context) -> Step:
    return ar.Solarize(levels.value(t.threshold_range))


@rule("A.Posterize", becomes="Posterize")
def posterize(t: Any, at: Context) -> Step:
    if isinstance(t.num_bits, list):
        raise NoNativeForm("it has bits for each channel")
    return ar.Posterize(levels.value(t.num_bits))


@rule("A.InvertImg", becomes="Invert")
def invert(t: Any, at: Context) -> Step:
    return ar.Invert()


@rule("A.ChannelShuffle", becomes="ChannelShuffle")
def channel_shuffle(t: Any, at: Context) -> Step:
    return ar.ChannelShuffle()


@rule("A.ChannelDropout", becomes="ChannelDropout")
def channel_dropout(t: Any, at: Context) -> Step:
    return ar.ChannelDropout(levels.value(t.channel_drop_range), levels.fill(t.fill, at))  # type: ignore[arg-type]


@rule("A.ToSepia", becomes="ChannelMix")
def to_sepia(t: Any, at: Context) -> Step:
    return ar.ChannelMix(t.sepia_transformation_matrix)


@rule("A.ToGray", becomes="Grayscale, Channels, ChannelMix, HSVJitter")
def to_gray(t: Any, at: Context) -> list[Step]:
    """One output channel is `Channels(1)`."""
    methods = {
        "weighted_average": ar.Grayscale(),
        "average": ar.ChannelMix([[0.333333] * 3] * 3),  # type: ignore[arg-type]
        "max": ar.HSVJitter(saturation=(0, 0), mode="gain"),
    }
    if t.method not in methods:
        raise NoNativeForm(f"its method is {t.method!r}")
    if t.num_output_channels == 3:
        return [methods[t.method]]
    return [methods[t.method]] * (t.method != "weighted_average") + [
        levels.channels(t.num_output_channels, at)
    ]


@rule("A.ToRGB", becomes="Channels")
def to_rgb(t: Any, at: Context) -> Step:
    if t.num_output_channels != 3:
        raise NoNativeForm(f"it gives {t.num_output_channels} channels")
    return levels.channels(3, at)
