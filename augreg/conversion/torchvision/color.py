"""torchvision's and timm's transforms that change the values of pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import augreg.steps as ar
from augreg.conversion import levels
from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps.base import Step
from augreg.steps.libraries import is_v2

Ends = Sequence[float] | None


def _jitter(at: Context, *blends: Ends, hue: Ends = None, **options: Any) -> Step:
    """`blends` are the brightness, contrast and saturation. In 8 bits, the result of each is truncated."""
    factors = [levels.factors(ends) for ends in (*blends, None, None, None)[:3]]
    darken = 0.0 if at.floats else 0.5 * sum(map(bool, factors))
    if hue is not None and at.form == "pil" and max(map(abs, hue)) < 0.5:
        # Pillow's hue has 255 steps. The shift is cut toward 0, and the hue itself is cut down.
        shifts = levels.whole([255 * end for end in hue], math.trunc)
        hue = [(shift - 0.5) / 255 for shift in shifts]
    brightness, contrast, saturation = factors
    return ar.ColorJitter(
        brightness, contrast, saturation, levels.pair(hue) if hue else 0, darken=darken, **options
    )


@rule("tv.ColorJitter", becomes="ColorJitter")
def color_jitter(t: Any, at: Context) -> Step:
    """The order is shuffled."""
    return _jitter(at, t.brightness, t.contrast, t.saturation, hue=t.hue, shuffle=True)


@rule("tv.RandomPhotometricDistort", becomes="ColorJitter, ChannelShuffle", own_p=True)
def photometric_distort(t: Any, at: Context) -> list[Step]:
    """Each of its five parts has the chance `p`. The contrast comes before the saturation and hue, or after them."""
    contrast = _jitter(at, None, t.contrast, p=t.p)
    colors = _jitter(at, None, None, t.saturation, p=t.p), _jitter(at, hue=t.hue, p=t.p)
    orders = ar.OneOf((ar.Group((contrast, *colors)), ar.Group((*colors, contrast))))
    return [_jitter(at, t.brightness, p=t.p), orders, ar.ChannelShuffle(t.p)]


@rule("tv.RandomAdjustSharpness", becomes="ColorJitter")
def adjust_sharpness(t: Any, at: Context) -> Step:
    return ar.ColorJitter(sharpness=(t.sharpness_factor,) * 2)


@rule("tv.RandomChannelPermutation", becomes="ChannelShuffle")
def channel_permutation(t: Any, at: Context) -> Step:
    return ar.ChannelShuffle()


@rule("tv.Grayscale", becomes="Channels")
def grayscale(t: Any, at: Context) -> list[Step]:
    """augreg's `Grayscale` keeps the number of channels."""
    if t.num_output_channels == 1:
        return [levels.channels(1, at)]
    return [ar.Grayscale()] if at.conditional else [ar.Grayscale(), ar.Channels(t.num_output_channels)]


@rule("tv.RandomGrayscale", becomes="Grayscale")
def random_grayscale(t: Any, at: Context) -> Step:
    """Its `p` is 0.1 by default."""
    return ar.Grayscale()


@rule("tv.RGB", becomes="Channels")
def rgb(t: Any, at: Context) -> Step:
    return levels.channels(3, at)


@rule("tv.RandomInvert", becomes="Invert")
def invert(t: Any, at: Context) -> Step:
    return ar.Invert()


@rule("tv.RandomPosterize", becomes="Posterize")
def posterize(t: Any, at: Context) -> Step:
    if at.floats:
        raise NoNativeForm("it has other levels for floats")
    return ar.Posterize(t.bits)


@rule("tv.RandomSolarize", becomes="Solarize")
def solarize(t: Any, at: Context) -> list[Step]:
    """The threshold is out of 255 for an 8-bit image."""
    if at.floats:
        return [ar.Solarize(t.threshold)]
    return [ar.Solarize(round(max(math.ceil(t.threshold) - 0.5, 0) / 255, 6))] if t.threshold <= 255 else []


@rule("tv.RandomAutocontrast", becomes="AutoContrast")
def autocontrast(t: Any, at: Context) -> Step:
    return ar.AutoContrast()


@rule("tv.RandomEqualize", becomes="Equalize")
def equalize(t: Any, at: Context) -> Step:
    return ar.Equalize()


@rule("tv.GaussianBlur", becomes="Blur")
def gaussian_blur(t: Any, at: Context) -> Step:
    """`kernel_size` is `size`, which cuts the Gaussian off."""
    width, height = t.kernel_size
    return ar.Blur(levels.value(t.sigma), size=width, height=None if height == width else height)


@rule("tv.GaussianNoise", becomes="GaussianNoise")
def gaussian_noise(t: Any, at: Context) -> Step:
    """It clips by default."""
    if not at.floats and not t.clip:
        raise NoNativeForm("without clip, its 8-bit values wrap around")
    return ar.GaussianNoise(t.sigma, t.clip, mean=(t.mean, t.mean) if t.mean else 0, truncate=not at.floats)


@rule("tv.JPEG", becomes="JPEG")
def jpeg(t: Any, at: Context) -> Step:
    return ar.JPEG(levels.value(t.quality))


@rule("tv.RandomErasing", becomes="Erase")
def random_erasing(t: Any, at: Context) -> Step:
    is_random = t.value is None if is_v2(t) else isinstance(t.value, str)
    if is_random and not at.floats:
        raise NoNativeForm("it casts normal noise to 8 bits")
    return ar.Erase(
        levels.pair(t.scale), levels.pair(t.ratio), "random" if is_random else levels.fill(t.value, at)
    )


@rule("timm.RandomErasing", becomes="Erase", own_p=True)
def timm_random_erasing(t: Any, at: Context) -> Step:
    """The mode "pixel" is `value="random"`."""
    if t.rand_color or not at.floats:
        raise NoNativeForm("its mode is 'rand'" if t.rand_color else "it gets an 8-bit image")
    ratio, count = levels.pair([math.exp(end) for end in t.log_aspect_ratio]), (t.min_count, t.max_count)
    value = "random" if t.per_pixel else 0.0
    return ar.Erase((t.min_area, t.max_area), ratio, value, t.probability, 1 if count == (1, 1) else count)
