"""albumentations' transforms that add noise or weather, or cover parts of the image."""

from __future__ import annotations

import math
from typing import Any

import augreg.steps as ar
from augreg.conversion import levels
from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps.base import Step

_RANDOM_FILLS = {"random": "noise", "random_uniform": "color"}
_STREAKS_PER_ROW = {"drizzle": 0.25, "heavy": 1, "torrential": 2, "default": 1 / 3}


def _gaussian(std: Any, mean: Any, per_channel: bool, resolution: float, at: Context) -> Step:
    if resolution != 1:
        raise NoNativeForm("it draws its noise at a lower resolution")
    return ar.GaussianNoise(
        levels.value(levels.pair(std)),
        clip=True,
        mean=levels.pair(mean) if any(mean) else 0,
        per_channel=per_channel,
        truncate=not at.floats,
    )


@rule("A.GaussNoise", becomes="GaussianNoise")
def gauss_noise(t: Any, at: Context) -> Step:
    """It clips, and its default `std_range` is a strong (0.2, 0.44)."""
    return _gaussian(t.std_range, t.mean_range, t.per_channel, t.noise_scale_factor, at)


def _offsets(ends: Any, at: Context) -> levels.Pair:
    if at.floats:
        return levels.pair(ends)
    return levels.pair(levels.whole([round(255 * end, 6) for end in ends], math.trunc), 255)


@rule("A.RGBShift", "A.AdditiveNoise", becomes="RGBShift, UniformNoise, GaussianNoise")
def additive_noise(t: Any, at: Context) -> Step:
    """RGBShift's limits are out of 255 if they exceed 1."""
    given, per_channel = t.noise_params, t.spatial_mode == "per_pixel"
    if t.noise_type == "uniform" and t.spatial_mode == "constant":
        red, green, blue = (_offsets(ends, at) for ends in (list(given["ranges"]) * 3)[:3])
        return ar.RGBShift(red, green, blue)
    if t.noise_type == "uniform" and t.approximation == 1:
        return ar.UniformNoise(_offsets(given["ranges"][0], at), clip=True, per_channel=per_channel)
    if t.noise_type == "gaussian" and t.spatial_mode != "constant":
        return _gaussian(given["std_range"], given["mean_range"], per_channel, t.approximation, at)
    raise NoNativeForm(f"it has {t.spatial_mode} {t.noise_type} noise")


@rule("A.MultiplicativeNoise", becomes="ColorJitter, ChannelGain, UniformNoise")
def multiplicative_noise(t: Any, at: Context) -> Step:
    """By default it has one factor for the whole image."""
    factors = levels.pair(t.multiplier)
    if t.elementwise:
        return ar.UniformNoise(factors, multiply=True, clip=True, per_channel=t.per_channel)
    return (
        ar.ChannelGain(factors, clip=True)
        if t.per_channel
        else ar.ColorJitter(factors, darken=0.5 * (not at.floats))
    )


@rule("A.ISONoise", becomes="ISONoise")
def iso_noise(t: Any, at: Context) -> Step:
    return ar.ISONoise(levels.value(t.intensity), levels.value(t.color_shift))


@rule("A.SaltAndPepper", becomes="SaltAndPepper")
def salt_and_pepper(t: Any, at: Context) -> Step:
    return ar.SaltAndPepper(levels.value(t.amount), salt=levels.value(t.salt_vs_pepper))


@rule("A.PixelDropout", becomes="SaltAndPepper")
def pixel_dropout(t: Any, at: Context) -> Step:
    if t.mask_drop_value is not None or t.drop_value is None or levels.fill(t.drop_value, at) not in (0, 1):
        raise NoNativeForm("it drops the pixels of masks, or to a value other than black or white")
    return ar.SaltAndPepper(
        t.dropout_prob, salt=float(levels.fill(t.drop_value, at) == 1), per_channel=t.per_channel
    )


def _covering(t: Any, at: Context) -> dict[str, Any]:
    """The arguments that `Holes` and `GridHoles` share."""
    if isinstance(t.fill, str) and t.fill not in _RANDOM_FILLS:
        raise NoNativeForm("it inpaints")
    if not isinstance(t.fill_mask, int | float | None):
        raise NoNativeForm("its fill_mask has several values")
    value = _RANDOM_FILLS[t.fill] if isinstance(t.fill, str) else levels.fill(t.fill, at)
    return {"value": value, "mask_value": t.fill_mask, "hides_objects": True}


@rule("A.CoarseDropout", becomes="Holes")
def coarse_dropout(t: Any, at: Context) -> Step:
    """`fill_mask` is `mask_value`, and it has `hides_objects=True`, as do the other dropouts."""
    heights, widths = t.hole_height_range, t.hole_width_range
    if heights[1] >= 1:  # this one number decides the unit of all four
        heights, widths = ([int(end) for end in ends] for ends in (heights, widths))
    elif widths[1] >= 1:
        raise NoNativeForm("its holes can be as wide as the image, but have their height as a fraction")
    return ar.Holes(*map(levels.value, (t.num_holes_range, heights, widths)), **_covering(t, at))


@rule("A.Erasing", becomes="Holes")
def erasing(t: Any, at: Context) -> Step:
    """Its `ratio` is width over height, and is not drawn on a log scale as that of `Erase` is."""
    return ar.Holes(1, area=t.scale, ratio=t.ratio, **_covering(t, at))


@rule("A.XYMasking", becomes="Holes")
def xy_masking(t: Any, at: Context) -> list[Step]:
    bands = (
        (t.num_masks_x, None, levels.value(t.mask_x_length)),
        (t.num_masks_y, levels.value(t.mask_y_length), None),
    )
    covering = _covering(t, at)
    return [ar.Holes(levels.value(count), high, wide, **covering) for count, high, wide in bands if count[1]]


@rule("A.GridDropout", becomes="GridHoles")
def grid_dropout(t: Any, at: Context) -> Step:
    """It reads `holes_number_xy` as (rows, columns)."""
    cell = (
        None
        if t.holes_number_xy or not t.unit_size_range
        else (t.unit_size_range[0], t.unit_size_range[1] - 1)
    )
    offset = None if t.random_offset else t.shift_xy
    return ar.GridHoles(t.ratio, t.holes_number_xy or None, cell=cell, offset=offset, **_covering(t, at))


@rule("A.RandomShadow", becomes="Shadow")
def shadow(t: Any, at: Context) -> Step:
    count, darkness = levels.value(t.num_shadows_limit), levels.value(t.shadow_intensity_range)
    return ar.Shadow(count, darkness, t.shadow_dimension, t.shadow_roi)


@rule("A.RandomFog", becomes="Fog")
def fog(t: Any, at: Context) -> Step:
    return ar.Fog(levels.value(t.fog_coef_range), t.alpha_coef)


def _color(color: Any) -> Any:
    return tuple(round(part / 255, 6) for part in color)


@rule("A.RandomRain", becomes="Rain")
def rain(t: Any, at: Context) -> Step:
    if t.drop_width != 1:
        raise NoNativeForm("its drops are wider than a pixel")
    density, slant = _STREAKS_PER_ROW[t.rain_type], levels.pair(t.slant_range)
    return ar.Rain(
        density, slant, t.drop_length, t.blur_value, t.brightness_coefficient, _color(t.drop_color)
    )


@rule("A.RandomSnow", becomes="Snow")
def snow(t: Any, at: Context) -> Step:
    """The threshold is 1/3 plus half of `snow_point_range`."""
    if t.method != "bleach":
        raise NoNativeForm(f"its method is {t.method!r}")
    return ar.Snow(levels.value(levels.pair(t.snow_point_range, 2, 1 / 3)), t.brightness_coeff)


@rule("A.RandomSunFlare", becomes="SunFlare")
def sun_flare(t: Any, at: Context) -> Step:
    if t.method != "overlay":
        raise NoNativeForm(f"its method is {t.method!r}")
    count, turns = levels.value(t.num_flare_circles_range), levels.value(t.angle_range)
    return ar.SunFlare(t.src_radius, count, turns, t.flare_roi, _color(t.src_color))
