"""A reader for CLAHE, as `augreg.ops.histograms` defines it.

The first tile of a frame finds every pixel's level and every cell's table. A pixel blends the tables of four cells,
so their four bytes for each level are packed in one word, and one gather fetches them all.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends.numba.filters import mirror
from augreg.backends.numba.memory import gather, load, store
from augreg.backends.numba.records import Layout, Parameters, Tile, numbers, prefetch_output, whole
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import (
    LANES,
    clamp,
    count_up,
    float_to_bits,
    floor,
    minimum,
    polynomial,
    sqrt,
    to_float,
    to_int,
    total,
    where,
)
from augreg.core.jit import helper, inlined, routine
from augreg.ops.histograms import (
    CUBE_ROOT_OF_ROOT,
    DECODE,
    ENCODE_OF_ROOT,
    FROM_XYZ,
    L_SCALE,
    LAB_BLACK,
    LAB_KNEE,
    LAB_SLOPE,
    LINEAR_STEPS,
    SRGB_KNEE,
    SRGB_SLOPE,
    TO_XYZ,
    Y_WEIGHTS,
)

_ROOT_KNEE = LAB_KNEE ** (1 / 3)


@inlined
def _decoded(image: Any, at: int) -> Any:
    x = clamp(load(image, at), 0, 1)
    return where(x > SRGB_KNEE, polynomial(x, DECODE), x * (1 / SRGB_SLOPE))


@inlined
def _in_steps(image: Any, at: int) -> Any:
    return floor(_decoded(image, at) * LINEAR_STEPS + 0.5)


@inlined
def _mixed(row: Any, red: Any, green: Any, blue: Any) -> Any:
    return red * row[0] + green * row[1] + blue * row[2]


@inlined
def _root(x: Any) -> Any:
    return where(x > LAB_KNEE, polynomial(sqrt(x), CUBE_ROOT_OF_ROOT), x * LAB_SLOPE + LAB_BLACK)


@inlined
def _cube(root: Any) -> Any:
    return where(root > _ROOT_KNEE, root * root * root, (root - LAB_BLACK) * (1 / LAB_SLOPE))


@inlined
def _encoded(x: Any) -> Any:
    return minimum(where(x > SRGB_KNEE / SRGB_SLOPE, polynomial(sqrt(x), ENCODE_OF_ROOT), x * SRGB_SLOPE), 1)


@helper
def _make_table(counts: Any, area: int, limit: int) -> None:
    """In place, from a cell's histogram."""
    kept = count_up(LANES) * 0
    for at in range(0, 256, LANES):
        store(counts, at, minimum(load(counts, at), limit))
        kept += load(counts, at)
    share, remainder = divmod(area - total(kept), 256)
    for number in range(remainder):
        counts[number * (256 // remainder)] += 1
    running = 0
    for level in range(256):
        running += counts[level] + share
        counts[level] = running
    for at in range(0, 256, LANES):
        store(counts, at, to_int(to_float(load(counts, at)) * (255 / area) + 0.5))


@routine
def clahe(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    clip_limit, given_rows, given_columns = numbers(parameters, 3)
    rows, columns, height, width = int(given_rows), int(given_columns), tile.height, tile.width
    uneven = int(height % rows != 0 or width % columns != 0)
    high, wide = height // rows + uneven, width // columns + uneven
    stride, entries, apart = whole(columns * wide), 256 * rows * columns, source.channel_stride
    needed = 2 * entries + 3 * stride + tile.capacity + height * stride // 4
    if len(work) < needed:
        return needed
    tables, packed, starts = view(work, np.int32), work + entries, view(work + 2 * entries, np.int32)
    fractions, indexes, light = (
        work + (2 * entries + stride),
        starts + 2 * stride,
        work + (2 * entries + 3 * stride),
    )
    levels = view(light + tile.capacity, np.uint8)

    if tile.top == 0:
        for y in range(height):
            line = levels + y * stride
            for x in range(0, width if tile.channels == 3 else 0, LANES):
                red, green = _in_steps(image, y * width + x), _in_steps(image, apart + y * width + x)
                blue = _in_steps(image, 2 * apart + y * width + x)
                store(light, x, floor(_mixed(Y_WEIGHTS, red, green, blue) + 0.5))
            for x in range(0, width, LANES):
                value = load(image, y * width + x)
                if tile.channels == 3:
                    value = _root(load(light, x) * (1 / LINEAR_STEPS)) * L_SCALE - 0.16
                store(line, x, to_int(clamp(value, 0, 1) * 255 + 0.5))
            for x in range(width, columns * wide):
                line[x] = line[mirror(x, width)]
        for at in range(0, entries, LANES):
            store(tables, at, count_up(LANES) * 0)
        for y in range(rows * high):
            line, counts = levels + mirror(y, height) * stride, tables + y // high * columns * 256
            # Neighbors are often equal, and would wait for each other's counts. So the cells take turns.
            for x in range(wide):
                for column in range(columns):
                    counts[256 * column + line[column * wide + x]] += 1
        for at in range(0, entries, 256):
            _make_table(tables + at, high * wide, max(int(clip_limit * np.float32(high * wide / 256)), 1))
        for cell in range(rows * columns):
            right = 256 if cell % columns < columns - 1 else 0
            down = 256 * columns if cell < (rows - 1) * columns else 0
            for at in range(256 * cell, 256 * cell + 256, LANES):
                word = load(tables, at) | (load(tables, at + right) << 8) | (load(tables, at + down) << 16)
                store(view(packed, np.int32), at, word | (load(tables, at + down + right) << 24))
        for x in range(0, width, LANES):
            place = clamp(to_float(count_up(LANES) + x) / wide - 0.5, 0, columns - 1)
            store(starts, x, to_int(place) * 256)
            store(fractions, x, place - floor(place))

    for row in range(tile.rows):
        y = tile.top + row
        place_y = min(max(y / high - 0.5, 0), rows - 1)
        for x in range(0, width, LANES):
            store(indexes, x, to_int(load(levels, y * stride + x)) + load(starts, x))
        for x in range(0, width, LANES):
            words, across = (
                float_to_bits(gather(packed, indexes, x, 256 * columns * int(place_y))),
                load(fractions, x),
            )
            above, below = to_float(words & 255), to_float((words >> 16) & 255)
            above += (to_float((words >> 8) & 255) - above) * across
            below += (to_float(words >> 24) - below) * across
            value = (above + (below - above) * (place_y - int(place_y))) * (1 / 255)
            store(light if tile.channels == 3 else tile.values, row * width + x, minimum(value, 1))
    if tile.channels == 3:
        _with_lightness(image + tile.top * width, apart, light, tile)
    return 0


@helper
def _with_lightness(image: Any, apart: int, light: Any, tile: Tile) -> None:
    """Fill the tile with the image's a and b, and a new L. Short loops let the processor overlap their rounds."""
    count, values, stride = tile.rows * tile.width, tile.values, tile.stride
    for channel in range(3):
        for at in range(0, count, LANES):
            store(values, channel * stride + at, _decoded(image, channel * apart + at))
    for at in range(0, count, LANES):
        red, green, blue = load(values, at), load(values, stride + at), load(values, 2 * stride + at)
        root = (load(light, at) + 0.16) * (1 / 1.16)
        change = root - _root(_mixed(TO_XYZ[1], red, green, blue))
        store(values, at, _root(_mixed(TO_XYZ[0], red, green, blue)) + change)
        store(values, stride + at, root)
        store(values, 2 * stride + at, _root(_mixed(TO_XYZ[2], red, green, blue)) + change)
    for at in range(0, count, LANES):
        x, y, z = (
            _cube(load(values, at)),
            _cube(load(values, stride + at)),
            _cube(load(values, 2 * stride + at)),
        )
        for channel in range(3):
            store(values, channel * stride + at, clamp(_mixed(FROM_XYZ[channel], x, y, z), 0, 1))
    for channel in range(3):
        for at in range(0, count, LANES):
            prefetch_output(tile, channel, at, image)
            store(values, channel * stride + at, _encoded(load(values, channel * stride + at)))
