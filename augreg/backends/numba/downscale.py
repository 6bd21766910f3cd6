"""A reader that shrinks an image and enlarges it again."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends.numba.memory import gather, load, look_up, store
from augreg.backends.numba.records import Layout, Parameters, Tile, numbers, whole
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import LANES, zeros
from augreg.core.jit import helper, inlined, routine


@inlined
def _down(at: int, ratio: float, size: int, smooth: float) -> float:
    place = np.float32(at + 0.5) * ratio - 0.5 if smooth else np.floor(np.float32(at) * ratio)
    return min(max(place, 0), size - 1)  # type: ignore[return-value]


@inlined
def _up(at: int, small: int, size: int, smooth: float) -> float:
    return min(max((at + 0.5) * small / size - 0.5 if smooth else at * small // size, 0), small - 1)


@helper
def _resample_row(
    plane: Any, y: float, width: int, indexes: Any, weights: Any, line: Any, out: Any, count: int
) -> None:
    """The row at height `y`, at `count` places that lie `weights` of a pixel past `indexes`."""
    first, down = int(y) * width, y - int(y)
    for x in range(0, width, LANES):
        value = load(plane, first + x)
        store(line, x, value + (load(plane, first + width + x) - value) * down if down else value)
    store(line, width, zeros(LANES))
    for x in range(0, count, LANES):
        start = indexes[x]
        if indexes[x + LANES - 1] - start < 2 * LANES - 1:
            picks = load(indexes, x) - start
            left, right = look_up(line, start, picks), look_up(line, start, picks + 1)
        else:
            left, right = gather(line, indexes, x, 0), gather(line, indexes, x, 1)
        store(out, x, left + load(weights, x) * (right - left))


@routine
def downscale(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """The first tile of a frame makes the small image."""
    ratio, given_rows, given_columns, smooth_down, smooth_up = numbers(parameters, 5)
    rows, columns, width = int(given_rows), int(given_columns), tile.width
    room, plane_length = whole(width) + 2 * LANES, rows * columns + LANES
    needed = 3 * room + tile.channels * plane_length
    if len(work) < needed:
        return needed
    indexes, weights, line, small = view(work, np.int32), work + room, work + 2 * room, work + 3 * room
    if tile.top == 0:
        for x in range(whole(columns)):
            place = _down(x, ratio, width, smooth_down)
            indexes[x], weights[x] = int(place), place - int(place)
        for channel in range(tile.channels):
            for y in range(rows):
                place, out = _down(y, ratio, tile.height, smooth_down), small + channel * plane_length
                plane = image + channel * source.channel_stride
                _resample_row(plane, place, width, indexes, weights, line, out + y * columns, columns)
        for x in range(whole(width)):
            place = _up(x, columns, width, smooth_up)
            indexes[x], weights[x] = int(place), place - int(place)
    for channel in range(tile.channels):
        for row in range(tile.rows):
            place, plane = _up(tile.top + row, rows, tile.height, smooth_up), small + channel * plane_length
            out = tile.values + (channel * tile.stride + row * width)
            _resample_row(plane, place, columns, indexes, weights, line, out, width)
    return 0
