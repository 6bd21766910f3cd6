"""Point operations that hide parts of an image."""

from __future__ import annotations

from typing import Any

from augreg.backends.numba.memory import load, load_wide, per_channel, store
from augreg.backends.numba.noise import draw, first_index, normal, uniform
from augreg.backends.numba.records import Parameters, Tile, array, numbers
from augreg.backends.numba.vector import LANES, WIDE, count_up, where
from augreg.core.jit import inlined, routine
from augreg.ops.noise import COLOR, NOISE


@inlined
def _box(tile: Tile, left: float, top: float, right: float, bottom: float) -> tuple[int, int, int]:
    """The part of a box that lies in the tile: its first value, the end of its last row, and its width."""
    first = max(int(top) - tile.top, 0) * tile.width + max(int(left), 0)
    return (
        first,
        min(int(bottom) - tile.top, tile.rows) * tile.width,
        min(int(right), tile.width) - max(int(left), 0),
    )


@routine
def erase(tile: Tile, parameters: Parameters, spare: Any) -> None:
    left, top, right, bottom, value = numbers(parameters, 5)
    first, end, length = _box(tile, left, top, right, bottom)
    for channel in range(tile.channels):
        for start in range(first, end, tile.width):
            line = tile.values + (channel * tile.stride + start)
            for at in range(0, length, LANES):
                store(line, at, where(count_up(LANES) < length - at, value, load(line, at)))


@routine
def erase_with_noise(tile: Tile, parameters: Parameters, spare: Any) -> None:
    left, top, right, bottom, key_1, key_2 = numbers(parameters, 6)
    first, end, length = _box(tile, left, top, right, bottom)
    for channel in range(tile.channels):
        for start in range(first, end, tile.width):
            line = tile.values + (channel * tile.stride + start)
            draw(tile, channel, start, length, key_1, key_2, spare)
            for at in range(0, length, WIDE):
                inside = count_up(WIDE) < length - at
                store(line, at, where(inside, normal(spare, tile.capacity, at), load_wide(line, at)))


@routine
def fill_boxes(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (key_1, key_2, content), boxes = numbers(parameters, 3), array(parameters, 3)
    for number in range(len(boxes) // 4):
        box = boxes + 4 * number
        if box[1] >= tile.top + tile.rows or box[3] <= tile.top:
            continue
        first, end, length = _box(tile, box[0], box[1], box[2], box[3])
        for channel in range(tile.channels):
            value = per_channel(array(parameters, 4), channel, spare)
            if content == COLOR:
                value = uniform(count_up(LANES) * 0 + (number * tile.channels + channel), key_1, key_2)
            for start in range(first, end, tile.width):
                line, index = (
                    tile.values + (channel * tile.stride + start),
                    first_index(tile, channel) + start,
                )
                for at in range(0, length, LANES):
                    if content == NOISE:
                        value = uniform(count_up(LANES) + (index + at), key_1, key_2)
                    store(line, at, where(count_up(LANES) < length - at, value, load(line, at)))
