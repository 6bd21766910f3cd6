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
from augreg.backends.numba.memory import load, store, white_of
from augreg.backends.numba.records import Layout, Parameters, Tile, array, whole
from augreg.backends.numba.spans import group_of, view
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
from augreg.ops.stages import FADED, FILLING, REFLECT, REPEATING, SHARP, SYMMETRIC, WRAP

# The series of sin(πt) / t in t², which is within 1e-7 for |t| up to 1.
_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(8, -1, -1))

NEAREST_PLANES = 6  # of work: the indexes, the coverage, and two each for x and y
_FRACTION_BITS = 30  # sixteen times as fine as the excess in `sampling.ROUND`
_FARTHEST = 2.0**29  # pixels; the sum of two parts then fits 32 bits

reach_of = inlined(sampling.reach_of)


@inlined
def is_direct(parameters: Parameters) -> bool:
    """Whether a sample's warp is one affine map with the fill around it. The others need `tracing`."""
    row, waves = array(parameters, opcodes.GEOMETRY), array(parameters, opcodes.WAVES)
    direct = row[6] == 0 and row[7] == 0 and row[8] == 1 and row[sampling.LINKS] == 0
    for k in range(0, len(waves), 5):
        direct = direct and waves[k + 3] == 0 and waves[k + 4] == 0
    return direct and row[sampling.BORDER] in FILLING


@inlined
def _coverage(u: Any, size: float, border: float) -> Any:
    """The border fades in, over at least the half pixel outside the source, so that no rounding can flip a pixel."""
    slope = 1.0 if border == FADED else 2.0
    return clamp(0.5 * slope * (size + 1) - slope * absolute(u - 0.5 * (size - 1)), 0, 1)


@inlined
def folded(u: Any, size: float, border: float) -> Any:
    """The place in the source that a mirroring or wrapping border shows at `u`."""
    if border == WRAP:
        return u - size * floor((u + 0.5) / size)
    shift = 0.5 if border == SYMMETRIC else 0.0
    period, u = max(2 * (size - 1) + 4 * shift, 1), u + shift
    return absolute(u - period * floor(u / period + 0.5)) - shift


@inlined
def bring_inside(u: Any, size: float, border: float) -> tuple[Any, Any]:
    """A coordinate that lies in the source, and its coverage."""
    coverage = _coverage(u, size, border)
    inside = clamp(u, -0.5, size - 0.5)
    if border in FILLING:
        return inside, floor(coverage) if border == SHARP else coverage
    if border in REPEATING:
        moved = folded(u, size, border)
        inside = clamp(moved + coverage * (inside - moved) if border == REFLECT else moved, -0.5, size - 0.5)
    return inside, zeros(LANES) + 1


@inlined
def first_tap(u: Any, reach: float, taps: int, size: int) -> Any:
    """Where a window of `taps` starts that holds all of the source within `reach` of `u`."""
    return clamp(floor(u - reach) + 1, 0, size - taps)


@inlined
def _sinc(t: Any) -> Any:
    """π times sin(πt) / (πt), for a `t` that is not 0."""
    near = t - 2 * floor(0.5 * t + 0.5)
    return near * polynomial(near * near, _SINE) / t


@inlined
def weigh(distance: Any, taps: int, radius: float, kind: float, weights: Any) -> Any:
    """Store a vector of weights for each tap, the first of which is `distance` away, and return their sum."""
    result, scale = zeros(LANES), np.float32(1) / radius
    a, lobes = -0.5 if kind == sampling.CUBIC else -0.75, 3 if kind == sampling.LANCZOS3 else 4
    for tap in range(taps):
        if kind <= sampling.LINEAR:
            weight = maximum(radius - absolute(distance), 0)
        elif kind == sampling.AREA:
            weight = clamp((radius + 1) / 2 - absolute(distance), 0, min(radius, 1))
        elif kind < sampling.LANCZOS3:
            t = minimum(absolute(distance) * scale, 2)
            near, far = polynomial(t, (a + 2, -3 - a, 0.0, 1.0)), polynomial(t, (a, -5 * a, 8 * a, -4 * a))
            weight = where(t < 1, near, far)
        else:
            t = maximum(absolute(distance) * scale, 1e-6)
            weight = where(t < lobes, _sinc(t) * _sinc(t * (1 / lobes)), 0)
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


@inlined
def two_tiles_ahead(image: Any, source: Layout, tile: Tile, row: Any) -> Any:
    """A rotated tile crosses many rows of the source, in an order that the processor does not foresee."""
    down, across = int(row[4] * 2 * tile.rows), int(row[1] * 2 * tile.rows)
    return image + (down * source.row_stride + across * group_of(image))


@routine
def locate(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """For a direct warp. Its x and y may lie outside the source, and past the tile's end they may be anything."""
    if len(work) < past_places(tile, parameters):
        return past_places(tile, parameters)
    row = array(parameters, opcodes.GEOMETRY)
    a, b, c, d, e, f = row[0], row[1], row[2], row[3], row[4], row[5]
    border, end, stride = row[sampling.BORDER], tile.rows * tile.width, tile.capacity
    # Right to left, because the last vector of a row spills into the start of the next row.
    column = whole(tile.width) - LANES
    while column >= 0:
        x0, y0, at = to_float(count_up(LANES) + column), zeros(LANES) + tile.top, column
        u0, v0 = multiply_add(x0, a, c), multiply_add(x0, d, f)
        while at < end:
            u, v = multiply_add(y0, b, u0), multiply_add(y0, e, v0)
            coverage = _coverage(u, source.width, border) * _coverage(v, source.height, border)
            store(work, at, u)
            store(work, stride + at, v)
            store(work, 2 * stride + at, floor(coverage) if border == SHARP else coverage)
            y0, at = y0 + 1, at + tile.width
        column -= LANES
    store(work, 2 * stride + end, zeros(LANES))
    return 0


@inlined
def nearest_inside(u: Any, size: float, border: float, coverage: Any) -> tuple[Any, Any]:
    rounded = u + sampling.ROUND
    inside = (rounded >= 0) & (rounded < size)
    if border in FILLING:
        return u, where(inside, coverage, 0)
    moved = folded(u, size, border) if border in REPEATING else u
    return where(inside, u, clamp(moved, 0, size - 1)), coverage


@inlined
def store_nearest(u: Any, v: Any, coverage: Any, source: Layout, tile: Tile, work: Any, at: int) -> None:
    left = to_int(clamp(u + sampling.ROUND, 0, source.width - 1))
    top = to_int(clamp(v + sampling.ROUND, 0, source.height - 1))
    store(view(work, np.int32), at, left * source.column_stride + top * source.row_stride)
    store(work, tile.capacity + at, coverage)


@inlined
def _row_part(place: float) -> tuple[int, int]:
    """A whole number and a fraction, as for the columns."""
    place = min(max(place + sampling.ROUND, -2 * _FARTHEST), 2 * _FARTHEST)
    return math.floor(place), int((place - math.floor(place)) * 2**_FRACTION_BITS)


@routine
def locate_nearest(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """For a direct warp: a plane of indexes into the source, and one of coverage, by the nearest rule in `sampling`.

    A place is the sum of a column's part and a row's. Each is found in float64 once, and added in fixed point. The
    columns' parts stay in `work` for the later tiles.
    """
    row, numbers, stride = array(parameters, opcodes.GEOMETRY), view(work, np.int32), tile.capacity
    if len(work) < NEAREST_PLANES * stride:
        return NEAREST_PLANES * stride
    kept = tile.top > 0 and source.row_stride > 0  # a mosaic's regions have no strides, and share one `work`
    for at in range(0, 0 if kept else tile.width, LANES):
        for axis in range(2):
            place = clamp(to_double(count_up(LANES) + at) * row[3 * axis], -_FARTHEST, _FARTHEST)
            store(numbers, (2 + 2 * axis) * stride + at, to_int(floor(place)))
            store(numbers, (3 + 2 * axis) * stride + at, to_int((place - floor(place)) * 2**_FRACTION_BITS))
    for line in range(tile.rows):
        y, to = tile.top + line, line * tile.width
        (u, u_fraction), (v, v_fraction) = _row_part(y * row[1] + row[2]), _row_part(y * row[4] + row[5])
        for at in range(0, tile.width, LANES):
            left = (
                load(numbers, 2 * stride + at)
                + u
                + (load(numbers, 3 * stride + at) + u_fraction >> _FRACTION_BITS)
            )
            top = (
                load(numbers, 4 * stride + at)
                + v
                + (load(numbers, 5 * stride + at) + v_fraction >> _FRACTION_BITS)
            )
            column, line_of = clamp(left, 0, source.width - 1), clamp(top, 0, source.height - 1)
            store(numbers, to + at, column * source.column_stride + line_of * source.row_stride)
            store(work, stride + to + at, where(((column ^ left) | (line_of ^ top)) & 0x7FFFFFFF > 0, 0, 1))
    store(work, tile.rows * tile.width, zeros(LANES))
    return 0
