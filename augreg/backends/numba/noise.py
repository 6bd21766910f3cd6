"""Point operations that add noise. `augreg.ops.noise` defines their random numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.memory import load, load_wide, store
from augreg.backends.numba.points import exp2, store_color, turned
from augreg.backends.numba.records import Layout, Parameters, Tile, numbers, prefetch_output
from augreg.backends.numba.vector import (
    LANES,
    WIDE,
    bits_to_float,
    clamp,
    count_up,
    float_to_bits,
    floor,
    maximum,
    minimum,
    most,
    polynomial,
    sqrt,
    to_float,
    total,
    where,
    zeros,
)
from augreg.core.jit import inlined, routine
from augreg.ops import noise

_LOG2_E = math.log2(math.e)


@inlined
def hashed(index: Any, key_1: float, key_2: float) -> Any:
    # The second key enters midway, so that two samples never get shifted copies of one sequence.
    x = index + int(key_1) * noise.SPREAD
    x = (x ^ (x >> 16)) * noise.MULTIPLY_1 + int(key_2) * noise.SPREAD
    x = (x ^ (x >> 15)) * noise.MULTIPLY_2
    return x ^ (x >> 16)


@inlined
def first_index(tile: Tile, channel: int) -> int:
    """Of the tile's first value in this channel, within its sample."""
    return ((tile.frame * tile.channels + channel) * tile.height + tile.top) * tile.width


@inlined
def uniform(index: Any, key_1: float, key_2: float) -> Any:
    return to_float(hashed(index, key_1, key_2) >> 8) * 2.0**-24


@inlined
def one_uniform(index: int, key_1: float, key_2: float) -> float:
    return most(uniform(count_up(LANES) * 0 + index, key_1, key_2))


@inlined
def draw(tile: Tile, channel: int, start: int, count: int, key_1: float, key_2: float, spare: Any) -> None:
    _draw_from(first_index(tile, channel) + start, tile, channel, start, count, key_1, key_2, spare)


@inlined
def _draw_from(
    first: int, tile: Tile, channel: int, start: int, count: int, key_1: float, key_2: float, spare: Any
) -> None:
    """Leave a plane of bits and one of roots for `normal`.

    In one loop with that, the chain would be too long for the processor to overlap its rounds.
    """
    stride = tile.capacity
    for at in range(0, count, WIDE):
        store(spare, at, bits_to_float(hashed(count_up(WIDE) + (first + at), key_1, key_2)))
    for at in range(0, count, WIDE):
        tail = float_to_bits(
            to_float((float_to_bits(load_wide(spare, at)) >> 1) | 1)
        )  # 2³² times the probability
        for part in range(0, WIDE, LANES):
            prefetch_output(tile, channel, start + at + part, spare)
        mantissa = bits_to_float((tail & 0x7FFFFF) | 0x3F800000)
        store(
            spare, stride + at, sqrt(to_float(159 - (tail >> 23)) - polynomial(mantissa, noise.LOG2_MANTISSA))
        )


@inlined
def normal(spare: Any, stride: int, at: int) -> Any:
    size = float_to_bits(polynomial(load_wide(spare, stride + at), noise.QUANTILE))
    return bits_to_float(size ^ (float_to_bits(load_wide(spare, at)) << 31))


@routine
def gaussian_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, std, clip = numbers(parameters, 4)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        draw(tile, channel, 0, count, key_1, key_2, spare)
        for at in range(0, count, WIDE):
            value = load_wide(plane, at) + normal(spare, tile.capacity, at) * std
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def general_gaussian_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, std, clip, mean, shrink, per_channel = numbers(parameters, 7)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        if per_channel or channel == 0:
            draw(tile, channel, 0, count, key_1, key_2, spare)
        for at in range(0, count, WIDE):
            added = normal(spare, tile.capacity, at) * std + mean
            value = load_wide(plane, at) + (added - clamp(added, -shrink, shrink))
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def uniform_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, low, high, clip, multiply, per_channel = numbers(parameters, 7)
    for channel in range(tile.channels):
        plane, first = tile.values + channel * tile.stride, first_index(tile, channel if per_channel else 0)
        for at in range(0, tile.rows * tile.width, WIDE):
            drawn = low + (high - low) * uniform(count_up(WIDE) + (first + at), key_1, key_2)
            value = load_wide(plane, at) * drawn if multiply else load_wide(plane, at) + drawn
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def iso_noise(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """A reader. It measures the lightness of the whole sample when it is called for the first tile."""
    key_1, key_2, intensity, hue_std = numbers(parameters, 4)
    pixels, count, spare = tile.height * tile.width, tile.rows * tile.width, work + LANES
    apart, stride = (source.channel_stride, tile.stride) if tile.channels == 3 else (0, 0)
    if tile.top == 0 and tile.frame == 0:
        sums = squares = 0.0
        for frame in range(source.frames):
            for at in range(0, pixels, LANES):
                brightest, chroma, _ = turned(image, frame * source.frame_stride + at, apart, 0)
                light = where(count_up(LANES) < pixels - at, brightest - chroma * 0.5, 0)
                sums, squares = sums + total(light), squares + total(light * light)
        values = source.frames * pixels
        mean = math.sqrt(max(squares / values - (sums / values) ** 2, 0)) * intensity
        term = math.exp(-mean)
        for number in range(noise.ISO_TERMS):
            work[number], term = term, term * mean / (number + 1)
    first = (2 * tile.frame * tile.height + tile.top) * tile.width
    _draw_from(first + pixels, tile, 0, 0, count, key_1, key_2, spare)
    for at in range(0, count, WIDE):
        store(spare, at, normal(spare, tile.capacity, at) * hue_std)
    for at in range(0, count, LANES):
        brightest, chroma, sixths = turned(image, tile.top * tile.width + at, apart, load(spare, at))
        rest, specks = uniform(count_up(LANES) + (first + at), key_1, key_2), zeros(LANES)
        for number in range(noise.ISO_TERMS):
            rest -= work[number]
            specks += where(rest >= 0, intensity, 0)
        light = brightest - chroma * 0.5
        lighter = light + minimum(specks, 1) * (1 - light)
        chroma *= minimum(lighter, 1 - lighter) / maximum(minimum(light, 1 - light), 1e-3)
        brightest = minimum(lighter + chroma * 0.5, 1)
        store_color(tile.values, at, stride, brightest, minimum(chroma, brightest), sixths)


@routine
def tone_curve(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, std, per_channel = numbers(parameters, 4)
    for channel in range(tile.channels):
        _draw_from(2 * channel if per_channel else 0, tile, channel, 0, 2, key_1, key_2, spare)
        store(spare, 0, normal(spare, tile.capacity, 0) * std)
        low, high = min(max(spare[0] + 0.25, 0), 1), min(max(spare[1] + 0.75, 0), 1)
        plane, terms = (
            tile.values + channel * tile.stride,
            (1 + 3 * (low - high), 3 * high - 6 * low, 3 * low),
        )
        for at in range(0, tile.rows * tile.width, WIDE):
            x = clamp(load_wide(plane, at), 0, 1)
            store(plane, at, clamp(x * polynomial(x, terms), 0, 1))


@routine
def speckle_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, std, clip = numbers(parameters, 4)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        draw(tile, channel, 0, count, key_1, key_2, spare)
        for at in range(0, count, WIDE):
            value = load_wide(plane, at) * (1 + normal(spare, tile.capacity, at) * std)
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def poisson_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, peak, clip = numbers(parameters, 4)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        draw(tile, channel, 0, count, key_1, key_2, spare)
        for at in range(0, count, WIDE):
            mean = maximum(0, load_wide(plane, at) * peak)
            is_small = mean < noise.POISSON_EXACT_BELOW
            small, low = zeros(WIDE), where(is_small, mean, 0)
            rest, term = to_float(float_to_bits(load_wide(spare, at)) >> 8) * 2.0**-24, exp2(low * -_LOG2_E)
            for number in range(1, noise.POISSON_TERMS + 1):
                rest -= term
                if most(rest) < 0:
                    break
                small += where(rest >= 0, 1, 0)
                term = where(rest >= 0, term * low * (1 / number), 0)
            z, root = normal(spare, tile.capacity, at), sqrt(mean)
            large = maximum(0, floor(mean + root * z + (z * z + 2) * (1 / 6 - z / (72 * root))))
            value = where(is_small, small, large) / peak
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def channel_gain(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, low, high, clip = numbers(parameters, 5)
    for channel in range(tile.channels):
        draw = uniform(count_up(LANES) * 0 + channel, key_1, key_2)
        plane, gain = tile.values + channel * tile.stride, low + (high - low) * draw
        for at in range(0, tile.rows * tile.width, WIDE):
            value = load_wide(plane, at) * gain
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def salt_and_pepper(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, amount = numbers(parameters, 3)
    first = (tile.frame * tile.height + tile.top) * tile.width
    for at in range(0, tile.rows * tile.width, WIDE):
        bits = hashed(count_up(WIDE) + (first + at), key_1, key_2)
        hit, value = to_float(bits >> 8) < amount * np.float32(2**24), to_float(bits & 1)
        for channel in range(tile.channels):
            plane = tile.values + channel * tile.stride
            store(plane, at, where(hit, value, load_wide(plane, at)))


@routine
def uneven_salt_and_pepper(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, amount, salt, per_channel = numbers(parameters, 5)
    for channel in range(tile.channels):
        plane, first = tile.values + channel * tile.stride, first_index(tile, channel if per_channel else 0)
        for at in range(0, tile.rows * tile.width, WIDE):
            draws = uniform(count_up(WIDE) + (first + at), key_1, key_2)
            store(plane, at, where(draws < amount, where(draws < amount * salt, 1, 0), load_wide(plane, at)))
