"""Point operations on color and tone. Each is a loop over a tile that is still in the first-level cache."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.copying import to_unit
from augreg.backends.numba.memory import gather, load, load_wide, per_channel, store
from augreg.backends.numba.records import Parameters, Tile, array, numbers
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import (
    LANES,
    WIDE,
    bits_to_float,
    clamp,
    float_to_bits,
    floor,
    maximum,
    minimum,
    multiply_add,
    polynomial,
    to_float,
    to_int,
    where,
)
from augreg.core.jit import inlined, routine
from augreg.ops.color import LEVEL, LUMA

# The series of 2^x for |x| up to a half, and of log₂((1 + s) / (1 - s)) / s in s². Both are good to float32.
_EXP2 = tuple(math.log(2) ** k / math.factorial(k) for k in range(6, -1, -1))
_LOG2 = tuple(2 / math.log(2) / k for k in (9, 7, 5, 3, 1))
_SQRT_HALF = 0x3F3504F3  # as bits
_TINY = 2.0**-126


@inlined
def exp2(x: Any) -> Any:
    """For x up to 0. Below -100 it gives 2⁻¹⁰⁰, so that nothing becomes denormal."""
    x = maximum(x, -100)
    power = floor(x + 0.5)
    return polynomial(x - power, _EXP2) * bits_to_float((to_int(power) + 127) << 23)


@inlined
def _luma(red: Any, green: Any, blue: Any) -> Any:
    return red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]


@routine
def normalize(tile: Tile, parameters: Parameters, spare: Any) -> None:
    for channel in range(tile.channels):
        scale, offset = (
            per_channel(array(parameters, 0), channel, spare),
            per_channel(array(parameters, 1), channel, spare),
        )
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            store(plane, at, multiply_add(load_wide(plane, at), scale, offset))


@routine
def brightness(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (factor,) = numbers(parameters, 1)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            store(plane, at, clamp(load_wide(plane, at) * factor, 0, 1))


@routine
def scale_and_shift(tile: Tile, parameters: Parameters, spare: Any) -> None:
    scale, offset = numbers(parameters, 2)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            store(plane, at, clamp(multiply_add(load_wide(plane, at), scale, offset), 0, 1))


@routine
def shift_rgb(tile: Tile, parameters: Parameters, spare: Any) -> None:
    for channel in range(tile.channels):
        plane, offset = tile.values + channel * tile.stride, array(parameters, 0)[channel]
        for at in range(0, tile.rows * tile.width, WIDE):
            store(plane, at, clamp(load_wide(plane, at) + offset, 0, 1))


@routine
def darken(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (amount,) = numbers(parameters, 1)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            x = load_wide(plane, at)
            store(plane, at, clamp(maximum(x - amount, 2 * x - 1), 0, 1))


@routine
def solarize(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (threshold,) = numbers(parameters, 1)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            x = clamp(load_wide(plane, at), 0, 1)
            store(plane, at, where(x >= threshold, 1 - x, x))


@routine
def solarize_add(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (amount,) = numbers(parameters, 1)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            x = load_wide(plane, at)
            store(plane, at, clamp(where(x < 0.5, x + amount, x), 0, 1))


@routine
def posterize(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (spacing,) = numbers(parameters, 1)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            level = clamp(load_wide(plane, at), 0, 1) * 255 + 0.5
            store(plane, at, to_unit(floor(level * (1 / spacing)) * spacing, 255.0))


@routine
def gamma(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (exponent,) = numbers(parameters, 1)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, WIDE):
            x = load_wide(plane, at)
            bits = float_to_bits(clamp(x, _TINY, 1)) + (0x3F800000 - _SQRT_HALF)
            mantissa = bits_to_float((bits & 0x7FFFFF) + _SQRT_HALF)
            s = (mantissa - 1) / (mantissa + 1)
            logarithm = to_float((bits >> 23) - 127) + s * polynomial(s * s, _LOG2)
            store(plane, at, where(x > 0, minimum(exp2(logarithm * exponent), 1), 0))


@routine
def lookup_table(tile: Tile, parameters: Parameters, spare: Any) -> None:
    table, indexes = array(parameters, 0), view(spare, np.int32)
    for channel in range(tile.channels):
        plane = tile.values + channel * tile.stride
        for at in range(0, tile.rows * tile.width, LANES):
            place = clamp(load(plane, at), 0, 1) * (len(table) - 1)
            below = minimum(to_int(place), len(table) - 2)
            store(indexes, at, below)
            store(plane, at, place - to_float(below))
        for at in range(0, tile.rows * tile.width, LANES):
            low, high = gather(table, indexes, at, 0), gather(table, indexes, at, 1)
            store(plane, at, low + load(plane, at) * (high - low))


@routine
def saturation(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (factor,), values, stride = numbers(parameters, 1), tile.values, tile.stride
    for at in range(0, tile.rows * tile.width if tile.channels == 3 else 0, LANES):
        red, green, blue = load(values, at), load(values, stride + at), load(values, 2 * stride + at)
        gray = _luma(red, green, blue) * (np.float32(1) - factor)
        store(values, at, clamp(multiply_add(red, factor, gray), 0, 1))
        store(values, stride + at, clamp(multiply_add(green, factor, gray), 0, 1))
        store(values, 2 * stride + at, clamp(multiply_add(blue, factor, gray), 0, 1))


@inlined
def _dip(sixths: Any, middle: int) -> Any:
    """How far a channel falls below the brightest, as a fraction of the chroma. `sixths` is in 0..6."""
    sixths += middle
    sixths = where(sixths >= 6, sixths - 6, sixths)
    return clamp(minimum(sixths, 4 - sixths), 0, 1)


@inlined
def turned(values: Any, at: int, stride: int, shift: Any) -> tuple[Any, Any, Any]:
    """The brightest channel, the chroma, and the shifted hue in sixths of the color wheel."""
    red, green = clamp(load(values, at), 0, 1), clamp(load(values, stride + at), 0, 1)
    blue = clamp(load(values, 2 * stride + at), 0, 1)
    brightest = maximum(maximum(red, green), blue)
    chroma = brightest - minimum(minimum(red, green), blue)
    other = where(green >= brightest, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = where(red >= brightest, green - blue, other) / maximum(chroma, 1e-12) + 6 * shift
    return brightest, chroma, sixths - 6 * floor(sixths * (1 / 6))


@inlined
def store_color(values: Any, at: int, stride: int, brightest: Any, chroma: Any, sixths: Any) -> None:
    store(values, at, brightest - chroma * _dip(sixths, 5))
    store(values, stride + at, brightest - chroma * _dip(sixths, 3))
    store(values, 2 * stride + at, brightest - chroma * _dip(sixths, 1))


@routine
def hue(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (shift,), values, stride = numbers(parameters, 1), tile.values, tile.stride
    for at in range(0, tile.rows * tile.width if tile.channels == 3 else 0, LANES):
        brightest, chroma, sixths = turned(values, at, stride, shift)
        store_color(values, at, stride, brightest, chroma, sixths)


@routine
def hsv(tile: Tile, parameters: Parameters, spare: Any) -> None:
    """In two loops, because in one the chain would be too long for the processor to overlap its rounds."""
    shift, saturation_gain, saturation_shift, value_gain, value_shift = numbers(parameters, 5)
    values, stride = tile.values, tile.stride if tile.channels == 3 else 0
    for at in range(0, tile.rows * tile.width, LANES):
        brightest, chroma, sixths = turned(values, at, stride, shift)
        saturation = chroma / maximum(brightest, LEVEL) * saturation_gain
        store(spare, at, clamp(saturation + minimum(chroma * 255, 1) * saturation_shift, 0, 1))
        store(spare, tile.capacity + at, sixths)
        store(values, at, clamp(brightest * value_gain + value_shift, 0, 1))
    for at in range(0, tile.rows * tile.width if stride else 0, LANES):
        value = load(values, at)
        store_color(values, at, stride, value, value * load(spare, at), load(spare, tile.capacity + at))


@inlined
def _affine(row: Any, red: Any, green: Any, blue: Any) -> Any:
    return clamp(row[3] + red * row[0] + green * row[1] + blue * row[2], 0, 1)


@inlined
def _color_matrix(tile: Tile, parameters: Parameters, spare: Any) -> None:
    values, stride, matrix = tile.values, tile.stride if tile.channels == 3 else 0, array(parameters, 0)
    for k in range(12):
        spare[k] = matrix[k]
    for at in range(0, tile.rows * tile.width, LANES):
        r, g, b = load(values, at), load(values, stride + at), load(values, 2 * stride + at)
        red, green, blue = _affine(spare, r, g, b), _affine(spare + 4, r, g, b), _affine(spare + 8, r, g, b)
        store(values, 2 * stride + at, blue)
        store(values, stride + at, green)
        store(values, at, red if stride else _luma(red, green, blue))


@routine
def color_matrix(tile: Tile, parameters: Parameters, spare: Any) -> None:
    _color_matrix(tile, parameters, spare)


@routine
def mix_channels(tile: Tile, parameters: Parameters, spare: Any) -> None:
    if tile.channels == 3:
        _color_matrix(tile, parameters, spare)
