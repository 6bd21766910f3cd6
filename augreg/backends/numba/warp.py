"""Readers that fill a tile through any map, from the places that `locate` or `trace` has found."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends import sampling
from augreg.backends.numba import opcodes
from augreg.backends.numba.coordinates import (
    first_tap,
    past_places,
    reach_of,
    two_tiles_ahead,
    weigh,
    with_fill,
)
from augreg.backends.numba.memory import (
    black_like,
    gather_run,
    load,
    per_channel,
    prefetch,
    store,
    store_planes,
    white_of,
)
from augreg.backends.numba.records import Layout, Parameters, Tile, array, prefetch_output
from augreg.backends.numba.spans import address_of, group_of, view
from augreg.backends.numba.vector import (
    LANES,
    absolute,
    clamp,
    maximum,
    minimum,
    most,
    multiply_add,
    to_float,
    to_int,
    where,
)
from augreg.core.jit import inlined, routine


@inlined
def _split(source: Layout, tile: Tile, work: Any, column_stride: int, row_stride: int) -> Any:
    """Turn each place into the index of its upper left neighbor and the fractions beyond that."""
    stride = tile.capacity
    indexes = view(work + 3 * stride, np.int32)
    for at in range(0, tile.rows * tile.width, LANES):
        u, v = (
            clamp(load(work, at), 0, source.width - 1),
            clamp(load(work, stride + at), 0, source.height - 1),
        )
        left, top = minimum(to_int(u), source.width - 2), minimum(to_int(v), source.height - 2)
        store(indexes, at, left * column_stride + top * row_stride)
        store(work, at, u - to_float(left))
        store(work, stride + at, v - to_float(top))
    return indexes


@inlined
def _blend(image: Any, a: Any, b: Any, c: Any, d: Any, work: Any, at: int, stride: int, fill: Any) -> Any:
    across, down, coverage = load(work, at), load(work, stride + at), load(work, 2 * stride + at)
    upper, lower = multiply_add(b - a, across, a), multiply_add(d - c, across, c)
    value = multiply_add(lower - upper, down, upper)
    return with_fill(image, value, coverage * (1 / white_of(image)), coverage, fill)


@routine
def bilinear(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    """For a source of at least 2×2, where every place has four neighbors."""
    indexes, row = (
        _split(source, tile, work, group_of(image), source.row_stride),
        array(parameters, opcodes.GEOMETRY),
    )
    ahead = two_tiles_ahead(image, source, tile, row)
    for channel in range(0, tile.channels, group_of(image)):
        fill, first = (
            per_channel(array(parameters, opcodes.FILL), channel, image),
            channel * source.channel_stride,
        )
        for at in range(0, tile.rows * tile.width, LANES):
            prefetch_output(tile, channel, at, image)
            prefetch(address_of(ahead + (first + indexes[at])), 0, work)
            prefetch(address_of(ahead + (first + indexes[at + LANES // 2])), 0, work)
            # Spare bytes lie after the upper pair and before the lower pair, so they are always inside the image.
            a, b = gather_run(image, indexes, at, first, 2, False)
            c, d = gather_run(image, indexes, at, first + source.row_stride, 2, True)
            value = _blend(image, a, b, c, d, work, at, tile.capacity, fill)
            store_planes(tile.values, channel * tile.stride + at, tile.stride, value)


@routine
def bilinear_paired(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """For small planar images of bytes. With each byte put beside the one below it, one load holds four neighbors."""
    start, count = past_places(tile, parameters), (source.height - 2) * source.row_stride + source.width
    if len(work) <= start + tile.channels * count // 2:
        return start + tile.channels * count
    pairs, pair_bytes = view(work + start, np.uint16), view(work + start, np.uint8)
    indexes = _split(source, tile, work, group_of(image) + 1, 2 * source.row_stride)
    for channel in range(tile.channels):
        plane = image + channel * source.channel_stride
        for wanted in range(0, 0 if tile.top else count, LANES):
            at = min(wanted, count - LANES)
            below = to_int(load(plane, at + source.row_stride))
            store(pairs, channel * count + at, to_int(load(plane, at)) | (below << 8))
        fill = per_channel(array(parameters, opcodes.FILL), channel, image)
        for at in range(0, tile.rows * tile.width, LANES):
            prefetch_output(tile, channel, at, image)
            a, c, b, d = gather_run(pair_bytes, indexes, at, 2 * channel * count, 4, False)
            store(
                tile.values,
                channel * tile.stride + at,
                _blend(image, a, b, c, d, work, at, tile.capacity, fill),
            )
    return 0


@inlined
def _cubic_weights(t: Any, kind: float) -> tuple[Any, Any, Any, Any]:
    """Of four taps, for a place that is `t` past the second. They sum to 1."""
    square = t * t
    both = (0.5 if kind == sampling.CUBIC else 0.75) * (square - t)
    last = both * t
    first = both - last
    third = square * (3 - 2 * t) - first
    return first, (1 - both) - third, third, last


@inlined
def _edge_weights(distance: Any, kind: float, work: Any) -> tuple[Any, Any, Any, Any]:
    """The same where the window has been moved to stay inside the source, `distance` before the place."""
    scale = 1 / weigh(0 - distance, 4, np.float32(1), kind, work)
    return (
        load(work, 0) * scale,
        load(work, LANES) * scale,
        load(work, 2 * LANES) * scale,
        load(work, 3 * LANES) * scale,
    )


@inlined
def _weighted(values: Any, weights: Any) -> Any:
    near = multiply_add(values[1], weights[1], values[0] * weights[0])
    return multiply_add(values[3], weights[3], multiply_add(values[2], weights[2], near))


@routine
def bicubic(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """For a source of at least 4×4 and a warp that needs no antialiasing, so that every window is 4×4."""
    start, stride, end = past_places(tile, parameters), tile.capacity, tile.rows * tile.width
    if len(work) < start + 4 * LANES:
        return start + 4 * LANES
    indexes, row = view(work + 3 * stride, np.int32), array(parameters, opcodes.GEOMETRY)
    for at in range(0, end, LANES):
        u = clamp(load(work, at), -0.5, source.width - 0.5)
        v = clamp(load(work, stride + at), -0.5, source.height - 0.5)
        left, top = first_tap(u, 2, 4, source.width), first_tap(v, 2, 4, source.height)
        store(indexes, at, to_int(left) * group_of(image) + to_int(top) * source.row_stride)
        store(work, at, u - left)
        store(work, stride + at, v - top)
    ahead, down_one = two_tiles_ahead(image, source, tile, row) + 2 * source.row_stride, source.row_stride
    clamps, kind = source.from_integers != 0 and row[sampling.CLAMP] != 0, row[sampling.FILTER]
    for at in range(0, end, LANES):
        u, v, coverage = load(work, at), load(work, stride + at), load(work, 2 * stride + at)
        # Lanes past the tile's end have no coverage. Their leftovers must not decide how the others round.
        if most(where(coverage > 0, maximum(absolute(u - 1.5), absolute(v - 1.5)), 0)) <= 0.5:
            across, down = _cubic_weights(u - 1, kind), _cubic_weights(v - 1, kind)
        else:
            across, down = _edge_weights(u, kind, work + start), _edge_weights(v, kind, work + start)
        for channel in range(0, tile.channels, group_of(image)):
            first = channel * source.channel_stride
            prefetch_output(tile, channel, at, image)
            prefetch(address_of(ahead + (first + indexes[at])), 0, work)
            prefetch(address_of(ahead + (first + indexes[at + LANES // 2])), 0, work)
            # Spare bytes lie after the first run and before the others, so they are always inside the image.
            lines = (
                _weighted(gather_run(image, indexes, at, first, 4, False), across),
                _weighted(gather_run(image, indexes, at, first + down_one, 4, True), across),
                _weighted(gather_run(image, indexes, at, first + 2 * down_one, 4, True), across),
                _weighted(gather_run(image, indexes, at, first + 3 * down_one, 4, True), across),
            )
            value = _weighted(lines, down) * (1 / white_of(image))
            value = clamp(value, 0, 1) if clamps else value
            fill = per_channel(array(parameters, opcodes.FILL), channel, image)
            value = with_fill(image, value, coverage, coverage, fill)
            store_planes(tile.values, channel * tile.stride + at, tile.stride, value)
    return 0


def _filtered(run: int, name: str) -> Any:
    """A reader for any filter at any radius, which reads `run` pixels at a time. The rest are special cases."""

    def read(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
        row = array(parameters, opcodes.GEOMETRY)
        kind = row[sampling.FILTER]
        radius_x, radius_y = np.float32(row[sampling.RADIUS_X]), np.float32(row[sampling.RADIUS_Y])
        reach_x, reach_y = reach_of(kind, radius_x), reach_of(kind, radius_y)
        taps_x = min((math.ceil(2 * reach_x) + run - 1) & -run, source.width)
        taps_y = min(math.ceil(2 * reach_y), source.height)
        start, stride = past_places(tile, parameters), tile.capacity
        if len(work) < start + (taps_x + taps_y) * LANES:
            return start + (taps_x + taps_y) * LANES
        indexes, across, down = (
            view(work + 3 * stride, np.int32),
            work + start,
            work + (start + taps_x * LANES),
        )
        clamps = source.from_integers != 0 and row[sampling.CLAMP] != 0
        for at in range(0, tile.rows * tile.width, LANES):
            u = clamp(load(work, at), -0.5, source.width - 0.5)
            v = clamp(load(work, stride + at), -0.5, source.height - 0.5)
            left, top = (
                first_tap(u, reach_x, taps_x, source.width),
                first_tap(v, reach_y, taps_y, source.height),
            )
            store(indexes, 0, to_int(left) * source.column_stride + to_int(top) * source.row_stride)
            sums = weigh(left - u, taps_x, radius_x, kind, across) * weigh(
                top - v, taps_y, radius_y, kind, down
            )
            scale, coverage = (1 / white_of(image)) / sums, load(work, 2 * stride + at)
            for channel in range(0, tile.channels, group_of(image)):
                prefetch_output(tile, channel, at, image)
                fill = per_channel(array(parameters, opcodes.FILL), channel, image)
                value = black_like(image)
                for j in range(taps_y):
                    for i in range(0, taps_x, run):
                        # Spare bytes lie toward the window's other runs, of which there is at least one.
                        offset = (
                            channel * source.channel_stride + j * source.row_stride + i * source.column_stride
                        )
                        pixels = gather_run(image, indexes, 0, offset, run, i + j > 0)
                        line = pixels[0] * load(across, i * LANES)
                        for k in range(1, run):
                            line = multiply_add(pixels[k], load(across, (i + k) * LANES), line)
                        value = multiply_add(line, load(down, j * LANES), value)
                value = clamp(value * scale, 0, 1) if clamps else value * scale
                value = with_fill(image, value, coverage, coverage, fill)
                store_planes(tile.values, channel * tile.stride + at, tile.stride, value)
        return 0

    read.__qualname__ = name
    return routine(read)


filtered, filtered_narrow = _filtered(4, "filtered"), _filtered(1, "filtered_narrow")
