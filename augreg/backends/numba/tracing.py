"""Follow a tile's pixels back through any warp: a perspective, a field, a mirroring border, or a chain's links.

Each part of a link is a short loop over whole planes of x and y, which keeps its numbers in registers. The planes
are float32 for filters and float64 for the nearest rule, and the helpers serve both.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from augreg.backends import chains, sampling
from augreg.backends.numba import opcodes
from augreg.backends.numba.coordinates import (
    NEAREST_PLANES,
    bring_inside,
    nearest_inside,
    past_places,
    store_nearest,
)
from augreg.backends.numba.memory import gather_run, load, store
from augreg.backends.numba.records import Layout, Parameters, Tile, array, whole
from augreg.backends.numba.spans import address_of, define, span_at, view
from augreg.backends.numba.vector import (
    LANES,
    Vector,
    clamp,
    count_up,
    floor,
    maximum,
    minimum,
    multiply_add,
    polynomial,
    register,
    to_float,
    to_int,
    zeros,
)
from augreg.core.jit import inlined, routine

# The series of cos(2πt) in t², for |t| up to a half. Its last 8 terms are within 1e-5, and all within 1e-15.
_EXACT_COSINE = tuple((-1) ** k * (2 * math.pi) ** (2 * k) / math.factorial(2 * k) for k in range(13, -1, -1))
_COSINE = _EXACT_COSINE[-8:]


@intrinsic
def _read(typing: Any, plane: Any, at: Any) -> Any:
    """In the plane's own precision."""
    return define(Vector(plane.dtype), (plane, at), lambda _, plane, at: plane.read(at, 0, LANES))


@intrinsic
def _write(typing: Any, plane: Any, at: Any, vector: Any) -> Any:
    assert vector.dtype == plane.dtype
    return define(
        vector, (plane, at, vector), lambda _, plane, at, vector: plane.write(at, 0, vector) or vector
    )


@intrinsic
def _as_in(typing: Any, plane: Any, floats: Any) -> Any:
    """A float32 vector in the plane's precision."""
    wide = register(plane.dtype)
    return define(
        Vector(plane.dtype), (plane, floats), lambda builder, _, floats: builder.fpext(floats, wide)
    )


@inlined
def _start(tile: Tile, xs: Any, ys: Any, coverage: Any) -> None:
    end = tile.rows * tile.width
    # Right to left, because the last vector of a row spills into the start of the next row.
    column = whole(tile.width) - LANES
    while column >= 0:
        x, y = _as_in(xs, to_float(count_up(LANES) + column)), _as_in(xs, zeros(LANES) + tile.top)
        for at in range(column, end, tile.width):
            _write(xs, at, x)
            y = _write(ys, at, y) + 1
            store(coverage, at, zeros(LANES) + 1)
        column -= LANES
    _write(xs, end, _write(ys, end, _as_in(xs, zeros(LANES))))
    store(coverage, end, zeros(LANES))


@inlined
def _add_waves(waves: Any, first: int, last: int, cosine: Any, xs: Any, ys: Any, end: int) -> None:
    moving = False
    for k in range(5 * first, 5 * last, 5):
        moving = moving or waves[k + 3] != 0 or waves[k + 4] != 0
    for at in range(0, end if moving else 0, LANES):
        x0, y0 = _read(xs, at), _read(ys, at)
        x, y = x0, y0
        for k in range(5 * first, 5 * last, 5):
            cycles = x0 * waves[k] + (y0 * waves[k + 1] + waves[k + 2])
            cycles -= floor(cycles + 0.5)
            wave = polynomial(cycles * cycles, cosine)
            x, y = x + wave * waves[k + 3], y + wave * waves[k + 4]
        _write(xs, at, x)
        _write(ys, at, y)


@inlined
def _cell(place: Any, step: float, nodes: int) -> tuple[Any, Any]:
    """Along one axis of a lattice: the node before a place, and the fraction of the way to the next."""
    along = clamp(place * step, 0, nodes - 1)
    node = minimum(floor(along), nodes - 2)
    return to_int(node), along - node


@inlined
def _between(lattice: Any, indexes: Any, at: int, offset: int, fraction: Any, like: Any) -> tuple[Any, Any]:
    """The offsets between two nodes, which one load holds."""
    x0, y0, x1, y1 = gather_run(lattice, indexes, at, offset, 4, False)
    x, y = _as_in(like, x0), _as_in(like, y0)
    return multiply_add(_as_in(like, x1) - x, fraction, x), multiply_add(_as_in(like, y1) - y, fraction, y)


@inlined
def _add_lattice(link: Any, xs: Any, ys: Any, scratch: Any, end: int) -> None:
    rows, columns = int(link[chains.ROWS]), int(link[chains.COLUMNS])
    lattice, indexes = (
        span_at(scratch, int(link[chains.LATTICE]), 2 * rows * columns),
        view(scratch, np.int32),
    )
    step_x, step_y = link[chains.STEP_X], link[chains.STEP_Y]
    along, step, nodes = (xs, step_x, columns) if columns > 1 else (ys, step_y, rows)
    two_axes = rows > 1 and columns > 1
    for at in range(0, end, LANES):
        node = _cell(_read(along, at), step, nodes)[0]
        if two_axes:
            node += _cell(_read(ys, at), step_y, rows)[0] * columns
        store(indexes, at, node + node)
    for at in range(0, end, LANES):
        fraction, y = _cell(_read(along, at), step, nodes)[1], _read(ys, at)
        dx, dy = _between(lattice, indexes, at, 0, fraction, xs)
        if two_axes:
            below_x, below_y = _between(lattice, indexes, at, 2 * columns, fraction, xs)
            down = _cell(y, step_y, rows)[1]
            dx, dy = multiply_add(below_x - dx, down, dx), multiply_add(below_y - dy, down, dy)
        _write(xs, at, _read(xs, at) + dx)
        _write(ys, at, y + dy)


@inlined
def _bend(
    number: int, source: Layout, parameters: Parameters, waves: Any, cosine: Any, xs: Any, ys: Any, scratch: Any,
    end: int,
) -> Any:  # fmt: skip
    """Add a link's field, and return its matrix, its border, and its canvas's height and width."""
    m = array(parameters, opcodes.GEOMETRY)
    height, width, first, last = float(source.height), float(source.width), 0, len(waves) // 5
    if m[sampling.LINKS]:
        m = array(parameters, opcodes.LINKS) + number * chains.LINK
        height, width = m[chains.HEIGHT], m[chains.WIDTH]
        first, last = int(m[chains.FIRST_WAVE]), int(m[chains.LAST_WAVE])
        if m[chains.LATTICE]:
            _add_lattice(m, xs, ys, scratch, end)
    _add_waves(waves, first, last, cosine, xs, ys, end)
    return (m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8]), m[sampling.BORDER], height, width


@inlined
def _mapped(m: Any, x: Any, y: Any) -> tuple[Any, Any]:
    u, v = x * m[0] + (y * m[1] + m[2]), x * m[3] + (y * m[4] + m[5])
    if m[6] != 0 or m[7] != 0 or m[8] != 1:
        depth = maximum(x * m[6] + (y * m[7] + m[8]), sampling.LEAST_DEPTH)
        return u / depth, v / depth
    return u, v


@routine
def trace(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """Leaves what `locate` does."""
    if len(work) < past_places(tile, parameters):
        return past_places(tile, parameters)
    given, end, stride = array(parameters, opcodes.WAVES), tile.rows * tile.width, tile.capacity
    xs, ys, coverage, scratch = work, work + stride, work + 2 * stride, work + 3 * stride
    waves = span_at(work, address_of(work + 4 * stride), len(given))
    for k in range(len(given)):
        waves[k] = given[k]
    _start(tile, xs, ys, coverage)
    for number in range(max(int(array(parameters, opcodes.GEOMETRY)[sampling.LINKS]), 1)):
        matrix, border, height, width = _bend(
            number, source, parameters, waves, _COSINE, xs, ys, scratch, end
        )
        for at in range(0, end, LANES):
            u, v = _mapped(matrix, load(xs, at), load(ys, at))
            u, coverage_x = bring_inside(u, width, border)
            v, coverage_y = bring_inside(v, height, border)
            store(xs, at, u)
            store(ys, at, v)
            store(coverage, at, load(coverage, at) * (coverage_x * coverage_y))
    return 0


@routine
def trace_nearest(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """Leaves what `locate_nearest` does."""
    waves, end, stride = array(parameters, opcodes.WAVES), tile.rows * tile.width, tile.capacity
    if len(work) < NEAREST_PLANES * stride:
        return NEAREST_PLANES * stride
    coverage, xs, ys = work + stride, view(work + 2 * stride, np.float64), view(work + 4 * stride, np.float64)
    _start(tile, xs, ys, coverage)
    count = max(int(array(parameters, opcodes.GEOMETRY)[sampling.LINKS]), 1)
    for number in range(count):
        matrix, border, height, width = _bend(
            number, source, parameters, waves, _EXACT_COSINE, xs, ys, work, end
        )
        for at in range(0, end, LANES):
            u, v = _mapped(matrix, _read(xs, at), _read(ys, at))
            u, covered = nearest_inside(u, width, border, load(coverage, at))
            v, covered = nearest_inside(v, height, border, covered)
            if number == count - 1:
                store_nearest(u, v, covered, source, tile, work, at)
            else:
                _write(xs, at, u)
                _write(ys, at, v)
                store(coverage, at, covered)
    return 0
