"""Fill a tile through an axis-aligned map, with a separable filter.

As many output rows as a vector has lanes are made at a time. Filtering down the columns reads the source in
order, and the result is stored transposed, so that filtering along the rows is the same loop again.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from augreg.backends.numba.memory import BLOCK, gather_block, load, spread, store, store_transposed
from augreg.backends.numba.records import Layout, Tile
from augreg.backends.numba.vector import LANES, absolute, count_up, maximum, to_float, to_int, where, zeros
from augreg.backends.numba.warp import bring_inside, first_tap
from augreg.core.jit import helper, inlined


class Axis(NamedTuple):
    """The filter windows of a run of outputs. Each vector of them has its cover, then its weights by tap."""

    starts: Any
    weights: Any
    taps: int
    low: int  # the windows span low..high of the source
    high: int


@helper
def windows(
    scale: float, offset: float, radius: float, size: int, border: int, first: int, count: int, step: int,
    gain: float, starts: Any, weights: Any,
) -> Axis:  # fmt: skip
    taps = min(math.ceil(2 * radius), size)
    low, high = size, 0
    for at in range(0, count, LANES):
        u, cover = bring_inside(to_float(count_up(LANES) + (first + at)) * scale + offset, size, border)
        start = first_tap(u, radius, taps, size)
        store(starts, at, to_int(start))
        for lane in range(at, at + LANES):
            low, high = min(low, starts[lane]), max(high, starts[lane] + taps)
        store(starts, at, to_int(start) * step)
        group = at * (taps + 1)
        store(weights, group, cover)
        whole = zeros(LANES)
        for tap in range(taps):
            whole += maximum(radius - absolute(start + tap - u), 0)
        for tap in range(taps):
            weight = maximum(radius - absolute(start + tap - u), 0)
            store(weights, group + (tap + 1) * LANES, weight * (cover * gain / whole))
    return Axis(starts, weights, taps, low, high)


@inlined
def _filter(values: Any, axis: Axis, at: int, offset: int, step: int) -> Any:
    result = zeros(BLOCK)
    weights = at * (axis.taps + 1) + LANES
    for tap in range(axis.taps):
        block = gather_block(values, axis.starts, at, offset + tap * step)
        result += block * spread(axis.weights, weights + tap * LANES)
    return result


@helper
def resize(image: Any, source: Layout, tile: Tile, across: Axis, down: Axis, columns: Any) -> None:
    """For a source that is at least a vector wide."""
    group, width = source.column_step, tile.width
    for line in range(0, tile.rows, LANES):
        for plane in range(source.channels // group):
            for wanted in range(across.low * group, across.high * group, LANES):
                at = min(wanted, source.row_step - LANES)
                block = _filter(image, down, line, plane * source.channel_step + at, source.row_step)
                store_transposed(columns, at * LANES, LANES, block)
            # Right to left, because the last block of a row spills into the start of the next row.
            for column in range((width - 1) // LANES * LANES, -1, -LANES):
                for channel in range(group):
                    block = _filter(columns, across, column, channel * LANES, group * LANES)
                    at = (plane + channel) * tile.stride + line * width + column
                    store_transposed(tile.values, at, width, block)
    if source.fill != 0:
        for line in range(tile.rows):
            cover_y = down.weights[line // LANES * LANES * (down.taps + 1) + line % LANES]
            for column in range(0, width, LANES):
                rest = (1 - load(across.weights, column * (across.taps + 1)) * cover_y) * source.fill
                rest = where(count_up(LANES) < width - column, rest, 0)
                for channel in range(source.channels):
                    at = channel * tile.stride + line * width + column
                    store(tile.values, at, load(tile.values, at) + rest)
