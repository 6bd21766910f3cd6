"""Fill a tile through an axis-aligned map, with a separable filter.

Filtering down the columns comes first, and leaves a line of floats for each row of the tile. Along a line, the
windows of neighboring outputs lie within two vectors, so that with AVX-512 one permutation fetches a tap for all of
them. Where the image shrinks too much for that, the lanes of a vector are split into several such groups. Narrower
vectors have no such permutation, so there each output's window is loaded, four taps at a time, and transposed.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends import sampling
from augreg.backends.numba import opcodes
from augreg.backends.numba.coordinates import bring_inside, first_tap, reach_of, weigh, with_fill
from augreg.backends.numba.memory import (
    black_like,
    gather_run,
    load,
    look_up,
    per_channel,
    prefetch,
    store,
    store_planes,
    white_of,
)
from augreg.backends.numba.records import Layout, Parameters, Tile, array, prefetch_output, whole
from augreg.backends.numba.spans import address_of, group_of, view
from augreg.backends.numba.vector import (
    CAN_PERMUTE,
    LANES,
    clamp,
    count_up,
    least,
    minimum,
    most,
    multiply_add,
    permute,
    to_float,
    to_int,
    where,
    zeros,
)
from augreg.core.jit import inlined, routine

# `work` starts with these numbers for each axis, across and then down. An axis's table has a block for each vector
# of outputs: where their windows start, their coverage, and their weights by tap, with zeros up to a multiple of 4.
_TAPS, _TABLE, _BLOCK, _LOW, _HIGH, _FADES, _AXIS = range(7)
_GROUPS, _LINES, _LINE_STRIDE, _WHITE, _ENLARGES = range(2 * _AXIS, 2 * _AXIS + 5)
_HEADER = 48  # floats, for those 64-bit numbers
# A group is a vector of each window's start relative to the group's, or -1 for other lanes, and then these.
_COLUMN, _START, _IS_FIRST, _GROUP = LANES, LANES + 1, LANES + 2, 2 * LANES
_FAR = 2**30
_PERMUTES = LANES == 16


@routine
def find_windows(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    if tile.top or tile.frame:
        return 0
    row = array(parameters, opcodes.GEOMETRY)
    numbers, header, end = view(work, np.int32), view(work, np.int64), _HEADER
    for axis in range(2):
        size, count = (source.height, tile.height) if axis else (source.width, tile.width)
        radius = np.float32(row[sampling.RADIUS_X + axis])
        reach = reach_of(row[sampling.FILTER], radius)
        taps = min(math.ceil(2 * reach), size)
        own, block = header + axis * _AXIS, (2 + ((taps + 3) & -4)) * LANES
        own[_TAPS], own[_TABLE], own[_BLOCK] = taps, end, block
        needed = end + block * (whole(count) // LANES) + tile.width * _GROUP
        if len(work) < needed:
            return needed
        low, high, covered = zeros(LANES) + size, zeros(LANES), zeros(LANES) + 1
        for at in range(0, count, LANES):
            u = multiply_add(
                to_float(minimum(count_up(LANES) + at, count - 1)), row[4 * axis], row[2 + 3 * axis]
            )
            u, coverage = bring_inside(u, size, row[sampling.BORDER])
            start = first_tap(u, reach, taps, size)
            low, high, covered = (
                minimum(low, start),
                where(start > high, start, high),
                minimum(covered, coverage),
            )
            store(numbers, end, to_int(start))
            store(work, end + LANES, coverage)
            weights = work + (end + 2 * LANES)
            scale = 1 / weigh(start - u, taps, radius, row[sampling.FILTER], weights)
            for tap in range(0, block - 2 * LANES, LANES):
                store(weights, tap, load(weights, tap) * scale if tap < taps * LANES else zeros(LANES))
            end += block
        own[_LOW], own[_HIGH], own[_FADES] = least(low), most(high) + taps, least(covered) < 1

    header[_GROUPS], header[_ENLARGES] = end, CAN_PERMUTE and not _PERMUTES and header[_TAPS] == 2
    for column in range(0, tile.width if header[_ENLARGES] else 0, LANES):
        starts = load(numbers, header[_TABLE] + column // LANES * header[_BLOCK])
        numbers[end], end = least(starts), end + 1
        header[_ENLARGES] &= most(starts) - least(starts) < LANES
    end = whole(end)
    # Right to left, because the last vector of a row spills into the start of the next row.
    column = whole(tile.width) - LANES if _PERMUTES else -1
    while column >= 0:
        starts = load(numbers, header[_TABLE] + column // LANES * header[_BLOCK])
        starts, is_first = where(count_up(LANES) < tile.width - column, starts, _FAR), True
        while least(starts) < _FAR:
            first = least(starts)
            members = starts < first + 2 * LANES - 3  # four taps are read at a time
            store(numbers, end, where(members, starts - first, -1))
            numbers[end + _COLUMN], numbers[end + _START], numbers[end + _IS_FIRST] = column, first, is_first
            starts, is_first, end = where(members, _FAR, starts), False, end + _GROUP
        column -= LANES
    header[_LOW] = min(header[_LOW], source.width - LANES)
    header[_LINES], header[_LINE_STRIDE] = end, whole(header[_HIGH] - header[_LOW]) + 3 * LANES
    needed = end + tile.channels * tile.rows * header[_LINE_STRIDE]
    return needed if len(work) < needed else 0


@routine
def filter_down(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """For a source that is at least a vector wide."""
    numbers, across = view(work, np.int32), view(work, np.int64)
    down, group, row_stride = across + _AXIS, group_of(image), source.row_stride
    low, high, last = across[_LOW], across[_HIGH], source.width - LANES
    lines, line_stride, across[_WHITE] = work + across[_LINES], across[_LINE_STRIDE], white_of(image)
    plane_stride, shrink = tile.rows * line_stride, array(parameters, opcodes.GEOMETRY)[4]
    ahead = (
        image + int(shrink * tile.rows + math.copysign(down[_TAPS], shrink)) * row_stride
    )  # for the next tile
    for line in range(tile.rows):
        y = tile.top + line
        block = down[_TABLE] + y // LANES * down[_BLOCK] + y % LANES
        weights, taps = work + (block + 2 * LANES), down[_TAPS]
        while taps > 1 and weights[(taps - 1) * LANES] == 0:
            taps -= 1
        for channel in range(0, tile.channels, group):
            top = channel * source.channel_stride + numbers[block] * row_stride
            out, wanted = channel * plane_stride + line * line_stride - low, low
            while wanted < high:  # two vectors at a time, which halves the loops' overhead
                left, right = min(wanted, last), min(wanted + LANES, last)
                if wanted - low < tile.width:
                    prefetch_output(tile, channel, line * tile.width + wanted - low, image)
                    prefetch_output(tile, channel, line * tile.width + wanted - low + LANES, image)
                a = b = black_like(image)
                for tap in range(taps):
                    at = top + tap * row_stride
                    a = multiply_add(load(image, at + left * group), weights[tap * LANES], a)
                    b = multiply_add(load(image, at + right * group), weights[tap * LANES], b)
                    prefetch(address_of(ahead + (at + left * group)), 0, work)
                    prefetch(address_of(ahead + (at + right * group)), 0, work)
                store_planes(lines, out + left, plane_stride, a)
                store_planes(lines, out + right, plane_stride, b)
                wanted += 2 * LANES


@inlined
def _enlarge_across(tile: Tile, work: Any) -> None:
    """One vector holds a tap of every window of a block. Where it starts is listed in place of the groups."""
    numbers, across = view(work, np.int32), view(work, np.int64)
    lines, firsts, scale = work + across[_LINES], numbers + across[_GROUPS], 1 / across[_WHITE]
    table, length, at = across[_TABLE], across[_BLOCK], -across[_LOW]
    for channel in range(tile.channels):
        for row in range(tile.rows):
            to = channel * tile.stride + row * tile.width
            for n in range(whole(tile.width) // LANES):
                block, first = table + n * length, firsts[n]
                picks = load(numbers, block) - first
                a, b = permute(load(lines, at + first), picks), permute(load(lines, at + first + 1), picks)
                w0, w1 = load(work, block + 2 * LANES) * scale, load(work, block + 3 * LANES) * scale
                store(tile.values, to + n * LANES, multiply_add(b, w1, a * w0))
            at += across[_LINE_STRIDE]


@inlined
def _across_by_loads(tile: Tile, work: Any) -> None:
    numbers, across = view(work, np.int32), view(work, np.int64)
    lines, line_stride, scale = work + across[_LINES], across[_LINE_STRIDE], 1 / across[_WHITE]
    column = whole(tile.width) - LANES
    while column >= 0:  # right to left, as above
        block = across[_TABLE] + column // LANES * across[_BLOCK]
        weights = work + (block + 2 * LANES)
        for tap in range(0, across[_TAPS], 4):
            w0, w1 = load(weights, tap * LANES) * scale, load(weights, (tap + 1) * LANES) * scale
            w2, w3 = load(weights, (tap + 2) * LANES) * scale, load(weights, (tap + 3) * LANES) * scale
            at, left = tap - across[_LOW], across[_TAPS] - tap
            for channel in range(tile.channels):
                to = channel * tile.stride + column
                for _ in range(tile.rows):
                    # A pixel past the last tap is never used, since it could hold a NaN.
                    if left <= 2:
                        a, b = gather_run(lines, numbers, block, at, 2, False)
                        value = multiply_add(b, w1, a * w0) if left == 2 else a * w0
                    else:
                        a, b, c, d = gather_run(lines, numbers, block, at, 4, False)
                        value = multiply_add(c, w2, multiply_add(b, w1, a * w0))
                        value = value if left == 3 else multiply_add(d, w3, value)
                    if tap:
                        value = load(tile.values, to) + where(count_up(LANES) < tile.width - column, value, 0)
                    store(tile.values, to, value)
                    at, to = at + line_stride, to + tile.width
        column -= LANES


@inlined
def _across_by_permutations(tile: Tile, work: Any) -> None:
    numbers, across = view(work, np.int32), view(work, np.int64)
    lines, line_stride = work + across[_LINES], across[_LINE_STRIDE]
    taps, scale, low = across[_TAPS], 1 / across[_WHITE], across[_LOW]
    for members in range(across[_GROUPS], across[_LINES], _GROUP):
        picks, column = load(numbers, members), numbers[members + _COLUMN]
        weights = work + (across[_TABLE] + column // LANES * across[_BLOCK] + 2 * LANES)
        for tap in range(0, taps, 4):
            # A tap past the last one reads that one again, since another pixel could hold a NaN.
            second, third, fourth = (
                picks + min(1, taps - 1 - tap), picks + min(2, taps - 1 - tap), picks + min(3, taps - 1 - tap),
            )  # fmt: skip
            w0, w1 = load(weights, tap * LANES) * scale, load(weights, (tap + 1) * LANES) * scale
            w2, w3 = load(weights, (tap + 2) * LANES) * scale, load(weights, (tap + 3) * LANES) * scale
            at = numbers[members + _START] - low + tap
            adds, replaces = tap > 0, tap == 0 and numbers[members + _IS_FIRST] != 0
            for channel in range(tile.channels):
                to = channel * tile.stride + column
                for _ in range(tile.rows):
                    value = multiply_add(look_up(lines, at, second), w1, look_up(lines, at, picks) * w0)
                    value = multiply_add(look_up(lines, at, third), w2, value)
                    value = multiply_add(look_up(lines, at, fourth), w3, value)
                    if not replaces:
                        old = load(tile.values, to)
                        value = where(picks >= 0, old + value if adds else value, old)
                    store(tile.values, to, value)
                    at, to = at + line_stride, to + tile.width


_across = _across_by_permutations if _PERMUTES else _across_by_loads


@routine
def filter_across(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    across, row = view(work, np.int64), array(parameters, opcodes.GEOMETRY)
    down = across + _AXIS
    if across[_ENLARGES]:
        _enlarge_across(tile, work)
    else:
        _across(tile, work)
    if source.from_integers != 0 and row[sampling.CLAMP] != 0:
        for channel in range(tile.channels):
            for at in range(channel * tile.stride, channel * tile.stride + tile.rows * tile.width, LANES):
                store(tile.values, at, clamp(load(tile.values, at), 0, 1))
    for channel in range(tile.channels if across[_FADES] or down[_FADES] else 0):
        fill = per_channel(array(parameters, opcodes.FILL), channel, work)
        for column in range(0, tile.width, LANES):
            covered = load(work, across[_TABLE] + column // LANES * across[_BLOCK] + LANES)
            for line in range(tile.rows):
                y, at = tile.top + line, channel * tile.stride + line * tile.width + column
                coverage = covered * work[down[_TABLE] + y // LANES * down[_BLOCK] + y % LANES + LANES]
                value = load(tile.values, at)
                filled = with_fill(image, value, coverage, coverage, fill)
                store(tile.values, at, where(count_up(LANES) < tile.width - column, filled, value))
