"""Routines that move whole pixels: flips, shifts and crops, nearest neighbors, mixing, and the final store."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends import sampling
from augreg.backends.numba import opcodes
from augreg.backends.numba.coordinates import bring_inside, two_tiles_ahead
from augreg.backends.numba.memory import (
    gather,
    load,
    load_planes,
    per_channel,
    prefetch,
    store,
    store_planes,
    white_of,
)
from augreg.backends.numba.records import Layout, Parameters, Tile, array, numbers, prefetch_output, whole
from augreg.backends.numba.spans import address_of, group_of, span_at, view
from augreg.backends.numba.vector import (
    LANES,
    clamp,
    count_up,
    least,
    multiply_add,
    permute,
    to_float,
    to_int,
    where,
)
from augreg.core.jit import inlined, routine

_MOST_OF_A_LEVEL = 257 / 65536  # of 1 / 255, with so few bits that its product with a byte is exact
_WORTH_A_ROW = 4  # vectors; with fewer, it is faster to go down the columns


@inlined
def to_unit(value: Any, white: float) -> Any:
    """Exactly value / white, which a product with the reciprocal is not. Division takes ten times as long."""
    if white == 255:
        return multiply_add(value, _MOST_OF_A_LEVEL, value * (1 / 255 - _MOST_OF_A_LEVEL))
    return value / white


@inlined
def _find(first: int, scale: float, offset: float, size: int, border: float) -> tuple[Any, Any]:
    """The source's indexes for a vector of outputs along one axis, and their coverage."""
    u, coverage = bring_inside(to_float(count_up(LANES) + first) * scale + offset, size, border)
    return to_int(clamp(u, 0, size - 1)), coverage


@routine
def copy(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """For maps that keep rows as rows, and a source that is at least a vector wide.

    Whatever the border, the pixels of one output vector lie within one vector of the source. So it is one load
    and one permutation, and both are the same for every row.
    """
    row, starts = array(parameters, opcodes.GEOMETRY), view(work + tile.capacity, np.int32)
    for line in range(0, tile.rows, LANES):
        lines, coverage = _find(tile.top + line, row[4], row[5], source.height, row[sampling.BORDER])
        store(starts, line, lines * source.row_stride)
        store(work, line, coverage)
    # The whole vectors from `begin` to `end` lie inside the source, and need no border. They are left for last.
    step, offset = int(row[0]), int(row[2])
    begin = whole(max(-offset if step > 0 else offset - source.width + 1, 0))
    end = min(source.width - offset if step > 0 else offset + 1, tile.width) & -LANES
    if end - begin < _WORTH_A_ROW * LANES:
        end = begin
    for channel in range(0, tile.channels, group_of(image)):
        fill = per_channel(array(parameters, opcodes.FILL), channel, image)
        # Right to left, because the last vector of a row spills into the start of the next row.
        for column in range(whole(tile.width) - LANES, -1, -LANES):
            if begin <= column < end:
                continue
            picks, coverage = _find(column, row[0], row[2], source.width, row[sampling.BORDER])
            left = min(least(picks), source.width - LANES)
            picks, first = picks - left, channel * source.channel_stride + left * group_of(image)
            for line in range(tile.rows):
                at = line * tile.width + column
                prefetch_output(tile, channel, at, image)
                value = to_unit(permute(load(image, first + starts[line]), picks), white_of(image))
                value = where(coverage * work[line] > 0, value, fill)
                store_planes(tile.values, channel * tile.stride + at, tile.stride, value)
    for channel in range(0, tile.channels if begin < end else 0, group_of(image)):
        fill = per_channel(array(parameters, opcodes.FILL), channel, image)
        for line in range(tile.rows):
            pixels = image + (channel * source.channel_stride + starts[line])
            to, covered = channel * tile.stride + line * tile.width, work[line] > 0
            for x in range(begin, end, LANES):
                prefetch_output(tile, channel, line * tile.width + x, image)
                if not covered:
                    value = fill
                elif step > 0:
                    value = to_unit(load(pixels, (offset + x) * group_of(image)), white_of(image))
                else:
                    value = load(pixels, (offset - x - (LANES - 1)) * group_of(image))
                    value = to_unit(permute(value, LANES - 1 - count_up(LANES)), white_of(image))
                store_planes(tile.values, to + x, tile.stride, value)


@routine
def pick(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """Copy pixel by pixel, from the places that `locate_nearest` or `trace_nearest` has found."""
    indexes = view(work, np.int32)
    ahead = two_tiles_ahead(image, source, tile, array(parameters, opcodes.GEOMETRY))
    for channel in range(0, tile.channels, group_of(image)):
        fill = per_channel(array(parameters, opcodes.FILL), channel, image)
        for at in range(0, tile.rows * tile.width, LANES):
            prefetch_output(tile, channel, at, image)
            prefetch(address_of(ahead + (channel * source.channel_stride + indexes[at])), 0, work)
            prefetch(
                address_of(ahead + (channel * source.channel_stride + indexes[at + LANES // 2])), 0, work
            )
            value = to_unit(gather(image, indexes, at, channel * source.channel_stride), white_of(image))
            value = where(load(work, tile.capacity + at) > 0, value, fill)
            store_planes(tile.values, channel * tile.stride + at, tile.stride, value)


@routine
def mix(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """`image` is in a contiguous stack of planar floats, which has a vector of slack at its end."""
    (amount,), offset, box = numbers(parameters, 1), int(array(parameters, 1)[0]), array(parameters, 2)
    partner = span_at(image, address_of(image) + 4 * offset * source.frames * source.frame_stride, len(image))
    left, top, bottom = (
        max(int(box[0]), 0),
        max(int(box[1]) - tile.top, 0),
        min(int(box[3]) - tile.top, tile.rows),
    )
    length, rest = min(int(box[2]), tile.width) - left, np.float32(1) - amount
    if length == tile.width and bottom > top:  # whole rows are one run
        length, bottom = length * (bottom - top), top + 1
    for channel in range(tile.channels):
        first, plane = (
            channel * source.channel_stride + tile.top * tile.width,
            tile.values + channel * tile.stride,
        )
        for at in range(0, tile.rows * tile.width, LANES):
            prefetch_output(tile, channel, at, image)
            store(plane, at, load(image, first + at))
        for line in range(top, bottom if amount > 0 else top):
            start = line * tile.width + left
            for at in range(start, start + length, LANES):
                own = load(image, first + at)
                mixed = multiply_add(own, rest, load(partner, first + at) * amount)
                store(plane, at, where(count_up(LANES) < start + length - at, mixed, own))


@routine
def write(out: Any, target: Layout, tile: Tile, parameters: Parameters, spare: Any) -> None:
    """Scale and store exactly the tile's values: past them lies another plane, or another thread's image."""
    count, group, tail = tile.rows * tile.width, group_of(out), view(spare, out)
    for channel in range(0, tile.channels, group):
        scale, offset = (
            per_channel(array(parameters, 0), channel, out),
            per_channel(array(parameters, 1), channel, out),
        )
        plane = tile.values + channel * tile.stride
        own, end = out + (channel * target.channel_stride + tile.top * target.row_stride), count & -LANES
        for at in range(0, end, LANES):
            store(own, at * group, multiply_add(load_planes(plane, at, tile.stride, out), scale, offset))
        if end < count:
            store(tail, 0, multiply_add(load_planes(plane, end, tile.stride, out), scale, offset))
            for at in range((count - end) * group):
                own[end * group + at] = tail[at]
