"""Readers for the operations that need a pixel's neighbors.

Their source is what an earlier sweep has left: planar floats with no gap between rows, and slack after each plane.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.memory import load, store
from augreg.backends.numba.records import Layout, Parameters, Tile, array, numbers, prefetch_output, whole
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import LANES, clamp, multiply_add, zeros
from augreg.core.jit import inlined, routine


@routine
def sharpness(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """Away from Pillow's SMOOTH filter, which leaves the outermost pixels alone."""
    (factor,), width = numbers(parameters, 1), tile.width
    for channel in range(tile.channels):
        for line in range(tile.rows):
            y, out = tile.top + line, tile.values + (channel * tile.stride + line * width)
            first = channel * source.channel_stride + y * width
            inner = width - 1 if 0 < y < tile.height - 1 else 0
            for x in range(0, 1 if inner else width, LANES):
                store(out, x, clamp(load(image, first + x), 0, 1))
            for x in range(1, inner, LANES):
                prefetch_output(tile, channel, line * width + x, image)
                center = load(image, first + x)
                near = 4 * center
                for at in (first + x - width, first + x, first + x + width):
                    near += load(image, at - 1) + load(image, at) + load(image, at + 1)
                near *= 1 / 13
                store(out, x, clamp(near + factor * (center - near), 0, 1))
            store(out, width - 1, clamp(load(image, first + width - 1), 0, 1))


@inlined
def _mirror(index: int, size: int) -> int:
    if 0 <= index < size:
        return index
    index = abs(index)
    if index > 2 * size - 2:
        index %= max(2 * size - 2, 1)
    return min(index, 2 * size - 2 - index)


@inlined
def _pad(lines: Any, count: int, stride: int, reach: int, width: int) -> None:
    """Mirror the ends of lines whose pixels start at `reach`."""
    for k in range(1, reach + 1):
        before, after = reach + _mirror(-k, width), reach + _mirror(width - 1 + k, width)
        for line in range(count):
            own = lines + line * stride
            own[reach - k], own[reach + width - 1 + k] = own[before], own[after]


@inlined
def _weighted_sums(values: Any, offsets: Any, weights: Any, taps: int, out: Any, count: int) -> None:
    """out[x] = Σ weights[k] · values[offsets[k] + x], two vectors at a time, since one sum waits on itself."""
    for x in range(0, count, 2 * LANES):
        left = right = zeros(LANES)
        for k in range(taps):
            left = multiply_add(load(values, offsets[k] + x), weights[k], left)
            right = multiply_add(load(values, offsets[k] + x + LANES), weights[k], right)
        store(out, x, left)
        store(out, x + LANES, right)


@routine
def separable_convolution(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    given, skipped, width = array(parameters, 0), 0, tile.width
    while 2 * skipped + 1 < len(given) and given[skipped] == 0 and given[len(given) - 1 - skipped] == 0:
        skipped += 1  # weights are padded to the widest in the batch
    taps = len(given) - 2 * skipped
    reach, stride = taps // 2, whole(width + taps) + 2 * LANES
    start = 5 * whole(taps) + 2 * whole(tile.rows)
    if len(work) < start + tile.rows * stride + LANES:
        return start + tile.rows * stride + LANES
    weights, columns = work, view(work + whole(taps), np.int64)
    rows, lines = columns + whole(taps), work + (start + -reach % LANES)  # so that the stores are aligned
    for k in range(taps):
        weights[k], columns[k] = given[skipped + k], k
    for k in range(tile.rows + taps - 1):
        rows[k] = _mirror(tile.top + k - reach, tile.height) * width
    for channel in range(tile.channels):
        plane = image + channel * source.channel_stride
        for line in range(tile.rows):
            _weighted_sums(plane, rows + line, weights, taps, lines + (line * stride + reach), width)
        _pad(lines, tile.rows, stride, reach, width)
        for line in range(tile.rows):
            out = tile.values + (channel * tile.stride + line * width)
            _weighted_sums(lines + line * stride, columns, weights, taps, out, width)
    return 0


@routine
def convolution(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """Zero weights cost nothing, and a motion blur has few others."""
    given, width = array(parameters, 0), tile.width
    side = int(math.sqrt(len(given) + 0.5))
    reach, stride, count, start = (
        side // 2,
        whole(width + side) + 2 * LANES,
        tile.rows + side - 1,
        3 * whole(len(given)),
    )
    if len(work) < start + count * stride:
        return start + count * stride
    weights, offsets, lines, taps = work, view(work + whole(len(given)), np.int64), work + start, 0
    for y in range(side):
        for x in range(side):
            if given[y * side + x] != 0:
                weights[taps], offsets[taps] = given[y * side + x], y * stride + x
                taps += 1
    for channel in range(tile.channels):
        for line in range(count):
            first = channel * source.channel_stride + _mirror(tile.top + line - reach, tile.height) * width
            for x in range(0, width, LANES):
                store(lines, line * stride + reach + x, load(image, first + x))
        _pad(lines, count, stride, reach, width)
        for line in range(tile.rows):
            out = tile.values + (channel * tile.stride + line * width)
            _weighted_sums(lines + line * stride, offsets, weights, taps, out, width)
    return 0
