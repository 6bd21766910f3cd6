"""Point operations on a tile. Each is a loop of its own over values that are still in the first-level cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends import opcodes
from augreg.backends.numba.memory import load, load_wide, store
from augreg.backends.numba.records import Tile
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
    polynomial,
    sqrt,
    to_float,
    total,
    where,
    zeros,
)
from augreg.core.jit import helper, inlined
from augreg.ops import noise
from augreg.ops.color import LUMA


@inlined
def _hash(index: Any, key_1: int, key_2: int) -> Any:
    # The second key enters midway, so that two samples never get shifted copies of one sequence.
    x = index + key_1 * noise.SPREAD
    x = (x ^ (x >> 16)) * noise.MULTIPLY_1 + key_2 * noise.SPREAD
    x = (x ^ (x >> 15)) * noise.MULTIPLY_2
    return x ^ (x >> 16)


@helper
def _noise(tile: Tile, spare: Any, key_1: int, key_2: int, std: float, clip: bool) -> None:
    """In three loops, because one would be too long a chain for the processor to overlap its rounds."""
    count, roots = tile.rows * tile.width, tile.stride
    for channel in range(tile.channels):
        first, plane = (channel * tile.height + tile.top) * tile.width, channel * tile.stride
        for at in range(0, count, WIDE):
            store(spare, at, bits_to_float(_hash(count_up(WIDE) + (first + at), key_1, key_2)))
        for at in range(0, count, WIDE):
            bits = float_to_bits(load_wide(spare, at))
            tail = float_to_bits(to_float((bits >> 1) | 1))  # 2³² times the probability
            mantissa = bits_to_float((tail & 0x7FFFFF) | 0x3F800000)
            depth = to_float(159 - (tail >> 23)) - polynomial(mantissa, noise.LOG2_MANTISSA)
            store(spare, roots + at, sqrt(depth))
        for at in range(0, count, WIDE):
            size = float_to_bits(polynomial(load_wide(spare, roots + at), noise.QUANTILE))
            normal = bits_to_float(size ^ (float_to_bits(load_wide(spare, at)) << 31))
            value = load_wide(tile.values, plane + at) + normal * std
            store(tile.values, plane + at, clamp(value, 0, 1) if clip else value)


@inlined
def _luma(red: Any, green: Any, blue: Any) -> Any:
    return red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]


@inlined
def _hue(red: Any, green: Any, blue: Any, turn: float) -> tuple[Any, Any, Any]:
    red, green, blue = clamp(red, 0, 1), clamp(green, 0, 1), clamp(blue, 0, 1)
    most = maximum(maximum(red, green), blue)
    chroma = most - minimum(minimum(red, green), blue)
    other = where(green >= most, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = where(red >= most, green - blue, other) / maximum(chroma, 1e-12) + 6 * turn
    return (
        most - chroma * _dip(sixths + 5),
        most - chroma * _dip(sixths + 3),
        most - chroma * _dip(sixths + 1),
    )


@inlined
def _dip(sixths: Any) -> Any:
    sixths -= 6 * floor(sixths * (1 / 6))
    return clamp(minimum(sixths, 4 - sixths), 0, 1)


@helper
def _across_channels(tile: Tile, operation: int, amount: float) -> None:
    values, stride = tile.values, tile.stride
    for at in range(0, tile.rows * tile.width, LANES):
        red, green, blue = load(values, at), load(values, stride + at), load(values, 2 * stride + at)
        if operation == opcodes.HUE:
            red, green, blue = _hue(red, green, blue, amount)
        else:
            gray = _luma(red, green, blue) * (np.float32(1) - amount)
            red, green, blue = red * amount + gray, green * amount + gray, blue * amount + gray
        store(values, at, clamp(red, 0, 1))
        store(values, stride + at, clamp(green, 0, 1))
        store(values, 2 * stride + at, clamp(blue, 0, 1))


@inlined
def terms(row: Any, column: int, channel: int) -> tuple[float, float]:
    """Normalize's scale and offset."""
    count = int(row[column])
    scale = column + 1 + (channel if count > 1 else 0)
    return row[scale], row[scale + count + 1]


@helper
def _each_channel(tile: Tile, operation: int, row: Any, column: int, mean: float) -> None:
    values, count, amount = tile.values, tile.rows * tile.width, row[column]
    for channel in range(tile.channels):
        plane = channel * tile.stride
        if operation == opcodes.NORMALIZE:
            scale, offset = terms(row, column, channel)
            for at in range(plane, plane + count, WIDE):
                store(values, at, load_wide(values, at) * scale + offset)
        elif operation <= opcodes.CONTRAST:
            offset = np.float32(mean * (1 - amount) if operation == opcodes.CONTRAST else 0)
            for at in range(plane, plane + count, WIDE):
                store(values, at, clamp(load_wide(values, at) * amount + offset, 0, 1))
        elif operation == opcodes.SALT_AND_PEPPER:
            key_1, key_2, share = int(amount), int(row[column + 1]), row[column + 2] * np.float32(2**24)
            for at in range(0, count, WIDE):
                bits = _hash(count_up(WIDE) + (tile.top * tile.width + at), key_1, key_2)
                hit = to_float(bits >> 8) < share
                store(values, plane + at, where(hit, to_float(bits & 1), load_wide(values, plane + at)))
        elif operation == opcodes.ERASE:
            left, right, value = int(amount), int(row[column + 2]), row[column + 4]
            for line in range(
                max(int(row[column + 1]) - tile.top, 0), min(int(row[column + 3]) - tile.top, tile.rows)
            ):
                for x in range(left, right, LANES):
                    at = plane + line * tile.width + x
                    store(values, at, where(count_up(LANES) < right - x, value, load(values, at)))
        else:
            for at in range(plane, plane + count, LANES):
                x = clamp(load(values, at), 0, 1)
                if operation == opcodes.SOLARIZE:
                    store(values, at, where(x >= amount, 1 - x, x))
                else:
                    store(values, at, floor((x * 255 + 0.5) * (1 / amount)) * amount / 255)


@helper
def apply(tile: Tile, spare: Any, operation: int, row: Any, column: int, mean: float) -> None:
    """`column` is that of the operation's first parameter in `row`; `mean` is the image's, for contrast.

    `spare` is two planes that may be overwritten.
    """
    if operation == opcodes.NOISE:
        _noise(tile, spare, int(row[column]), int(row[column + 1]), row[column + 2], row[column + 3] != 0)
    elif operation != opcodes.SATURATION and operation != opcodes.HUE:
        _each_channel(tile, operation, row, column, mean)
    elif tile.channels == 3:
        _across_channels(tile, operation, row[column])


@helper
def luma_sum(tile: Tile) -> float:
    count, result = tile.rows * tile.width, 0.0
    for channel in range(tile.channels):
        plane, sums = channel * tile.stride, zeros(WIDE)
        store(tile.values, plane + count, sums)
        for at in range(plane, plane + count, WIDE):
            sums += load_wide(tile.values, at)
        result += total(sums) * (LUMA[channel] if tile.channels == 3 else 1 / tile.channels)
    return result
