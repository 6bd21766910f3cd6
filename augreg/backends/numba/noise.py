"""Point operations that add noise or hide pixels. `augreg.ops.noise` defines their random numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.memory import load, load_wide, store
from augreg.backends.numba.points import exp2
from augreg.backends.numba.records import Parameters, Tile, numbers, prefetch_output
from augreg.backends.numba.vector import (
    LANES,
    WIDE,
    bits_to_float,
    clamp,
    count_up,
    float_to_bits,
    floor,
    maximum,
    most,
    polynomial,
    sqrt,
    to_float,
    where,
    zeros,
)
from augreg.core.jit import inlined, routine
from augreg.ops import noise

_LOG2_E = math.log2(math.e)


@inlined
def _hash(index: Any, key_1: float, key_2: float) -> Any:
    # The second key enters midway, so that two samples never get shifted copies of one sequence.
    x = index + int(key_1) * noise.SPREAD
    x = (x ^ (x >> 16)) * noise.MULTIPLY_1 + int(key_2) * noise.SPREAD
    x = (x ^ (x >> 15)) * noise.MULTIPLY_2
    return x ^ (x >> 16)


@inlined
def _draw(tile: Tile, channel: int, start: int, count: int, key_1: float, key_2: float, spare: Any) -> None:
    """Leave a plane of bits and one of roots for `_normal`.

    In one loop with that, the chain would be too long for the processor to overlap its rounds.
    """
    first, stride = (
        ((tile.frame * tile.channels + channel) * tile.height + tile.top) * tile.width + start,
        tile.capacity,
    )
    for at in range(0, count, WIDE):
        store(spare, at, bits_to_float(_hash(count_up(WIDE) + (first + at), key_1, key_2)))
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
def _normal(spare: Any, stride: int, at: int) -> Any:
    size = float_to_bits(polynomial(load_wide(spare, stride + at), noise.QUANTILE))
    return bits_to_float(size ^ (float_to_bits(load_wide(spare, at)) << 31))


@routine
def gaussian_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, std, clip = numbers(parameters, 4)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        _draw(tile, channel, 0, count, key_1, key_2, spare)
        for at in range(0, count, WIDE):
            value = load_wide(plane, at) + _normal(spare, tile.capacity, at) * std
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def speckle_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, std, clip = numbers(parameters, 4)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        _draw(tile, channel, 0, count, key_1, key_2, spare)
        for at in range(0, count, WIDE):
            value = load_wide(plane, at) * (1 + _normal(spare, tile.capacity, at) * std)
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def poisson_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, peak, clip = numbers(parameters, 4)
    for channel in range(tile.channels):
        plane, count = tile.values + channel * tile.stride, tile.rows * tile.width
        _draw(tile, channel, 0, count, key_1, key_2, spare)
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
            z, root = _normal(spare, tile.capacity, at), sqrt(mean)
            large = maximum(0, floor(mean + root * z + (z * z + 2) * (1 / 6 - z / (72 * root))))
            value = where(is_small, small, large) / peak
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def channel_gain(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, low, high, clip = numbers(parameters, 5)
    for channel in range(tile.channels):
        draw = to_float(_hash(count_up(LANES) * 0 + channel, key_1, key_2) >> 8) * 2.0**-24
        plane, gain = tile.values + channel * tile.stride, low + (high - low) * draw
        for at in range(0, tile.rows * tile.width, WIDE):
            value = load_wide(plane, at) * gain
            store(plane, at, clamp(value, 0, 1) if clip else value)


@routine
def salt_and_pepper(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, amount = numbers(parameters, 3)
    first = (tile.frame * tile.height + tile.top) * tile.width
    for at in range(0, tile.rows * tile.width, WIDE):
        bits = _hash(count_up(WIDE) + (first + at), key_1, key_2)
        hit, value = to_float(bits >> 8) < amount * np.float32(2**24), to_float(bits & 1)
        for channel in range(tile.channels):
            plane = tile.values + channel * tile.stride
            store(plane, at, where(hit, value, load_wide(plane, at)))


@inlined
def _box(tile: Tile, left: float, top: float, right: float, bottom: float) -> tuple[int, int, int]:
    """The part of a box that lies in the tile: its first value, the end of its last row, and its width."""
    first = max(int(top) - tile.top, 0) * tile.width + max(int(left), 0)
    return (
        first,
        min(int(bottom) - tile.top, tile.rows) * tile.width,
        min(int(right), tile.width) - max(int(left), 0),
    )


@routine
def erase(tile: Tile, parameters: Parameters, spare: Any) -> None:
    left, top, right, bottom, value = numbers(parameters, 5)
    first, end, length = _box(tile, left, top, right, bottom)
    for channel in range(tile.channels):
        for start in range(first, end, tile.width):
            line = tile.values + (channel * tile.stride + start)
            for at in range(0, length, LANES):
                store(line, at, where(count_up(LANES) < length - at, value, load(line, at)))


@routine
def erase_with_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    left, top, right, bottom, key_1, key_2 = numbers(parameters, 6)
    first, end, length = _box(tile, left, top, right, bottom)
    for channel in range(tile.channels):
        for start in range(first, end, tile.width):
            line = tile.values + (channel * tile.stride + start)
            _draw(tile, channel, start, length, key_1, key_2, spare)
            for at in range(0, length, WIDE):
                inside = count_up(WIDE) < length - at
                store(line, at, where(inside, _normal(spare, tile.capacity, at), load_wide(line, at)))
