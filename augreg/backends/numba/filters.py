"""Readers for the operations that need a pixel's neighbors.

Their source is what an earlier sweep has left: planar floats with no gap between rows, and slack after each plane.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.memory import load, load_wide, store
from augreg.backends.numba.records import Layout, Parameters, Tile, array, numbers, prefetch_output, whole
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import LANES, WIDE, absolute, clamp, multiply_add, where, zeros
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
def mirror(index: int, size: int) -> int:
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
        before, after = reach + mirror(-k, width), reach + mirror(width - 1 + k, width)
        for line in range(count):
            own = lines + line * stride
            own[reach - k], own[reach + width - 1 + k] = own[before], own[after]


@inlined
def _weighted_sums(values: Any, offsets: Any, weights: Any, taps: int, out: Any, count: int) -> None:
    """out[x] = Σ weights[k] · values[offsets[k] + x], several vectors at a time, since one sum waits on itself."""
    end = (count + 2 * LANES - 1) & -WIDE
    if taps == 3:  # the commonest filter is so short that a loop over it would cost as much as its work
        first, second, third = values + offsets[0], values + offsets[1], values + offsets[2]
        a, b, c = weights[0], weights[1], weights[2]
        for x in range(0, count, LANES):
            store(
                out, x, multiply_add(load(third, x), c, multiply_add(load(second, x), b, load(first, x) * a))
            )
        return
    for x in range(0, end, WIDE):
        sums = zeros(WIDE)
        for k in range(taps):
            sums = multiply_add(load_wide(values, offsets[k] + x), weights[k], sums)
        store(out, x, sums)
    for x in range(end, count, 2 * LANES):
        left = right = zeros(LANES)
        for k in range(taps):
            left = multiply_add(load(values, offsets[k] + x), weights[k], left)
            right = multiply_add(load(values, offsets[k] + x + LANES), weights[k], right)
        store(out, x, left)
        store(out, x + LANES, right)


@inlined
def blur_room(given: Any, tile: Tile) -> int:
    """How much work space `blur_rows` needs, for any tile of this image."""
    rows = tile.capacity // tile.width
    return (
        5 * whole(len(given)) + 2 * whole(rows) + rows * (whole(tile.width + len(given)) + 2 * LANES) + LANES
    )


@inlined
def blur_rows(
    image: Any, apart: int, channels: int, given: Any, top: int, count: int, tile: Tile,
    out: Any, out_apart: int, work: Any,
) -> None:  # fmt: skip
    """`count` rows from `top` on, of each channel. The channels lie `apart` in `image`, and `out_apart` in `out`."""
    skipped, width = 0, tile.width
    while 2 * skipped + 1 < len(given) and given[skipped] == 0 and given[len(given) - 1 - skipped] == 0:
        skipped += 1  # weights are padded to the widest in the batch
    taps = len(given) - 2 * skipped
    reach, stride = taps // 2, whole(width + taps) + 2 * LANES
    start = 5 * whole(taps) + 2 * whole(count)
    weights, columns = work, view(work + whole(taps), np.int64)
    rows, lines = columns + whole(taps), work + (start + -reach % LANES)  # so that the stores are aligned
    for k in range(taps):
        weights[k], columns[k] = given[skipped + k], k
    for k in range(count + taps - 1):
        rows[k] = mirror(top + k - reach, tile.height) * width
    for channel in range(channels):
        plane = image + channel * apart
        for line in range(count):
            _weighted_sums(plane, rows + line, weights, taps, lines + (line * stride + reach), width)
        _pad(lines, count, stride, reach, width)
        for line in range(count):
            own = out + (channel * out_apart + line * width)
            _weighted_sums(lines + line * stride, columns, weights, taps, own, width)


@routine
def separable_convolution(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    given = array(parameters, 0)
    needed = blur_room(given, tile)
    if len(work) < needed:
        return needed
    blur_rows(
        image,
        source.channel_stride,
        tile.channels,
        given,
        tile.top,
        tile.rows,
        tile,
        tile.values,
        tile.stride,
        work,
    )
    return 0


@routine
def unsharp_mask(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """The first tile of a frame finds the mask, and the sharpened image, for all of it."""
    given, (_, amount, threshold) = array(parameters, 0), numbers(parameters, 3)
    apart, width, room = source.channel_stride, tile.width, blur_room(given, tile)
    needed = room + 2 * tile.channels * apart
    if len(work) < needed:
        return needed
    masks, changes = work + room, work + (room + tile.channels * apart)
    for top in range(0, 0 if tile.top else tile.height, tile.rows):
        count = min(tile.rows, tile.height - top)
        blur_rows(image, apart, tile.channels, given, top, count, tile, changes + top * width, apart, work)
        for channel in range(tile.channels):
            first = channel * apart + top * width
            for at in range(first, first + count * width, LANES):
                value = load(image, at)
                detail = value - load(changes, at)
                store(masks, at, where(absolute(detail) > threshold, 1, 0))
                store(changes, at, clamp(value + amount * detail, 0, 1) - value)
    blur_rows(masks, apart, tile.channels, given, tile.top, tile.rows, tile, tile.values, tile.stride, work)
    for channel in range(tile.channels):
        first, plane = channel * apart + tile.top * width, tile.values + channel * tile.stride
        for at in range(0, tile.rows * width, LANES):
            store(
                plane, at, clamp(load(image, first + at) + load(plane, at) * load(changes, first + at), 0, 1)
            )
    return 0


@routine
def convolution(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """Zero weights cost nothing, and a motion blur has few others.

    Each channel has a ring of padded rows in `work`, so that a row is copied once however many tiles read it.
    """
    given, width = array(parameters, 0), tile.width
    side, room = int(math.sqrt(len(given) + 0.5)), whole(len(given))
    reach, stride = side // 2, whole(width + side) + 2 * LANES
    needed = LANES + 5 * room + tile.channels * side * stride
    if len(work) < needed:
        return needed
    counted, weights, offsets = view(work, np.int64), work + LANES, view(work + (LANES + room), np.int64)
    places, rings = offsets + room, work + (LANES + 5 * room)
    if tile.top == 0:
        counted[0] = 0
        for at in range(len(given)):
            if given[at] != 0:
                weights[counted[0]], places[counted[0]] = given[at], at // side * stride + at % side
                counted[0] += 1
    taps, ring = counted[0], side * stride
    for y in range(tile.top, tile.top + tile.rows):
        for entering in range(y + side - 1 if y else 0, y + side):
            lines, first = rings + entering % side * stride, mirror(entering - reach, tile.height) * width
            for channel in range(tile.channels):
                for x in range(0, width, LANES):
                    store(
                        lines,
                        channel * ring + reach + x,
                        load(image, channel * source.channel_stride + first + x),
                    )
            _pad(lines, tile.channels, ring, reach, width)
        turn = y % side * stride
        for k in range(taps):
            offsets[k] = places[k] + turn - (ring if places[k] + turn >= ring else 0)
        for channel in range(tile.channels):
            out = tile.values + (channel * tile.stride + (y - tile.top) * width)
            _weighted_sums(rings + channel * ring, offsets, weights, taps, out, width)
    return 0
