"""Where each pixel of a tile lies in the source, and the filters that weigh the pixels around it.

Locating and sampling are separate loops, so that the loads find their indexes ready in memory. A pixel's coverage
is the fraction of it that comes from the source and not from the fill.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends import sampling
from augreg.backends.numba import opcodes
from augreg.backends.numba.memory import store, white_of
from augreg.backends.numba.records import Layout, Parameters, Tile, array, whole
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import (
    LANES,
    absolute,
    clamp,
    count_up,
    floor,
    maximum,
    minimum,
    multiply_add,
    polynomial,
    to_double,
    to_float,
    to_int,
    where,
    zeros,
)
from augreg.core.jit import inlined, routine
from augreg.ops.stages import CONSTANT, EDGE, REFLECT, SHARP

# The series of cos(2πt) in t², for |t| up to a half. Its last 8 terms are within 1e-5, and all within 1e-15.
_EXACT_COSINE = tuple((-1) ** k * (2 * math.pi) ** (2 * k) / math.factorial(2 * k) for k in range(13, -1, -1))
_COSINE = _EXACT_COSINE[-8:]


@inlined
def _coverage(u: Any, size: int) -> Any:
    """The border fades in over the half pixel outside the source, so that no rounding can flip a pixel."""
    return clamp((size + 1) - 2 * absolute(u - 0.5 * (size - 1)), 0, 1)


@inlined
def bring_inside(u: Any, size: int, border: float) -> tuple[Any, Any]:
    """A coordinate that lies in the source, and its coverage."""
    coverage = _coverage(u, size)
    inside = clamp(u, -0.5, size - 0.5)
    if border == CONSTANT:
        return inside, coverage
    if border == SHARP:
        return inside, floor(coverage)
    if border == REFLECT:
        period = max(2 * (size - 1), 1)
        mirrored = absolute(u - period * floor(u / period + 0.5))
        inside = clamp(mirrored + coverage * (inside - mirrored), -0.5, size - 0.5)
    return inside, zeros(LANES) + 1


@inlined
def first_tap(u: Any, reach: float, taps: int, size: int) -> Any:
    """Where a window of `taps` starts that holds all of the source within `reach` of `u`."""
    return clamp(floor(u - reach) + 1, 0, size - taps)


@inlined
def weigh(distance: Any, taps: int, radius: float, cubic: float, weights: Any) -> Any:
    """Store a vector of weights for each tap, the first of which is `distance` away, and return their sum."""
    result, scale = zeros(LANES), np.float32(1) / radius
    for tap in range(taps):
        if cubic:
            t = minimum(absolute(distance) * scale, 2)
            weight = where(t < 1, polynomial(t, (1.5, -2.5, 0.0, 1.0)), polynomial(t, (-0.5, 2.5, -4.0, 2.0)))
        else:
            weight = maximum(radius - absolute(distance), 0)
        store(weights, tap * LANES, weight)
        result += weight
        distance += 1
    return result


@inlined
def with_fill(image: Any, value: Any, gain: Any, coverage: Any, fill: Any) -> Any:
    """`gain` is the coverage times whatever scales `value` to 0..1."""
    result = multiply_add(value, gain, (1 - coverage) * fill)
    if white_of(image) == 1:  # 0 times a NaN or an infinity in the source would be NaN
        return where(coverage > 0, result, fill)
    return result


@inlined
def past_places(tile: Tile, parameters: Parameters) -> int:
    """`work` starts with planes of x, y, coverage and indexes, and then the waves. A reader may use the rest."""
    return 4 * tile.capacity + whole(len(array(parameters, opcodes.WAVES)))


@routine
def locate(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """The x and y that it leaves may lie outside the source, and past the tile's end they may be anything."""
    if len(work) < past_places(tile, parameters):
        return past_places(tile, parameters)
    row, given = array(parameters, opcodes.GEOMETRY), array(parameters, opcodes.WAVES)
    a, b, c, d, e, f, g, h, i = row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8]
    border, end, stride = row[sampling.BORDER], tile.rows * tile.width, tile.capacity
    waves, moving = work + 4 * stride, 0
    for k in range(len(given)):
        waves[k] = given[k]
        if k % 5 > 2 and given[k] != 0:
            moving = len(given)
    plain = g == 0 and h == 0 and moving == 0 and border != REFLECT and border != EDGE
    # Right to left, because the last vector of a row spills into the start of the next row.
    column = whole(tile.width) - LANES
    while column >= 0:
        x0, y0, at = to_float(count_up(LANES) + column), zeros(LANES) + tile.top, column
        u0, v0 = multiply_add(x0, a, c), multiply_add(x0, d, f)
        while plain and at < end:  # the usual case, in a short loop
            u, v = multiply_add(y0, b, u0), multiply_add(y0, e, v0)
            coverage = _coverage(u, source.width) * _coverage(v, source.height)
            store(work, at, u)
            store(work, stride + at, v)
            store(work, 2 * stride + at, floor(coverage) if border == SHARP else coverage)
            y0, at = y0 + 1, at + tile.width
        while at < end:
            x, y = x0, y0
            for k in range(0, moving, 5):
                cycles = x0 * waves[k] + (y0 * waves[k + 1] + waves[k + 2])
                cycles -= floor(cycles + 0.5)
                wave = polynomial(cycles * cycles, _COSINE)
                x, y = x + wave * waves[k + 3], y + wave * waves[k + 4]
            u, v = x * a + (y * b + c), x * d + (y * e + f)
            if g != 0 or h != 0:
                depth = maximum(x * g + (y * h + i), sampling.LEAST_DEPTH)
                u, v = u / depth, v / depth
            u, coverage_x = bring_inside(u, source.width, border)
            v, coverage_y = bring_inside(v, source.height, border)
            store(work, at, u)
            store(work, stride + at, v)
            store(work, 2 * stride + at, coverage_x * coverage_y)
            y0, at = y0 + 1, at + tile.width
        column -= LANES
    store(work, 2 * stride + end, zeros(LANES))
    return 0


@inlined
def _nearest_inside(u: Any, size: float, border: float, coverage: Any) -> tuple[Any, Any]:
    rounded = u + sampling.ROUND
    inside = (rounded >= 0) & (rounded < size)
    if border == REFLECT:
        period = max(2 * (size - 1), 1)
        return where(inside, u, minimum(absolute(u - period * floor(u / period + 0.5)), size - 1)), coverage
    if border == EDGE:
        return where(inside, u, clamp(u, 0, size - 1)), coverage
    return u, where(inside, coverage, 0)


@inlined
def _store_nearest(u: Any, v: Any, coverage: Any, source: Layout, tile: Tile, work: Any, at: int) -> None:
    left = to_int(clamp(u + sampling.ROUND, 0, source.width - 1))
    top = to_int(clamp(v + sampling.ROUND, 0, source.height - 1))
    store(view(work, np.int32), at, left * source.column_stride + top * source.row_stride)
    store(work, tile.capacity + at, coverage)


@routine
def locate_nearest(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """Leave a plane of indexes into the source, and one of coverage, by the nearest rule in `sampling`."""
    end, warps = tile.rows * tile.width, 1 + int(array(parameters, opcodes.CHAINED)[0])
    row, size = array(parameters, opcodes.GEOMETRY), array(parameters, opcodes.SOURCE_SIZE)
    a, b, c, d, e, f, height, width = row[0], row[1], row[2], row[3], row[4], row[5], size[0], size[1]
    affine = row[6] == 0 and row[7] == 0 and row[8] == 1 and len(array(parameters, opcodes.WAVES)) == 0
    plain = affine and warps == 1 and row[sampling.BORDER] != REFLECT and row[sampling.BORDER] != EDGE
    column = whole(tile.width) - LANES
    while column >= 0:
        x0, y0, at = to_double(count_up(LANES) + column), to_double(count_up(LANES) * 0 + tile.top), column
        while plain and at < end:  # the usual case, in a short loop
            u, coverage = _nearest_inside(x0 * a + (y0 * b + c), width, CONSTANT, zeros(LANES) + 1)
            v, coverage = _nearest_inside(x0 * d + (y0 * e + f), height, CONSTANT, coverage)
            _store_nearest(u, v, coverage, source, tile, work, at)
            y0, at = y0 + 1, at + tile.width
        while at < end:
            u, v, coverage = x0, y0, zeros(LANES) + 1
            for warp in range(warps):
                first = warp * opcodes.WARP_PARAMETERS
                row, waves = (
                    array(parameters, first + opcodes.GEOMETRY),
                    array(parameters, first + opcodes.WAVES),
                )
                x, y, size = u, v, array(parameters, first + opcodes.SOURCE_SIZE)
                k = 0
                while k < len(waves):
                    cycles = u * waves[k] + (v * waves[k + 1] + waves[k + 2])
                    cycles -= floor(cycles + 0.5)
                    wave = polynomial(cycles * cycles, _EXACT_COSINE)
                    x, y, k = x + wave * waves[k + 3], y + wave * waves[k + 4], k + 5
                u, v = x * row[0] + (y * row[1] + row[2]), x * row[3] + (y * row[4] + row[5])
                if row[6] != 0 or row[7] != 0 or row[8] != 1:
                    depth = maximum(x * row[6] + (y * row[7] + row[8]), sampling.LEAST_DEPTH)
                    u, v = u / depth, v / depth
                u, coverage = _nearest_inside(u, size[1], row[sampling.BORDER], coverage)
                v, coverage = _nearest_inside(v, size[0], row[sampling.BORDER], coverage)
            _store_nearest(u, v, coverage, source, tile, work, at)
            y0, at = y0 + 1, at + tile.width
        column -= LANES
    store(work, end, zeros(LANES))
    return 0
