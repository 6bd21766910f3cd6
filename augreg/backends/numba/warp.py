"""Fill a tile through any map: find each pixel's place in the source, then sample there.

The two halves are separate loops, so that the loads find their indexes ready in memory. `places` has three
planes, x, y and cover: the share of a pixel that comes from the source and not from the fill.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.memory import gather, gather_4_bytes, gather_8_bytes, load, store
from augreg.backends.numba.records import Layout, Tile
from augreg.backends.numba.vector import (
    LANES,
    absolute,
    clamp,
    count_up,
    floor,
    maximum,
    minimum,
    polynomial,
    to_float,
    to_int,
    zeros,
)
from augreg.backends.sampling import RADIUS_X, RADIUS_Y
from augreg.core.jit import helper, inlined
from augreg.ops.stages import CONSTANT, REFLECT, SHARP

# The series of cos(2πt) in t², which is within 1e-5 for |t| up to a half.
_COSINE = tuple((-1) ** k * (2 * math.pi) ** (2 * k) / math.factorial(2 * k) for k in range(7, -1, -1))


@inlined
def _cover(u: Any, size: int) -> Any:
    """The border fades in over the half pixel outside the source, so that no rounding can flip a pixel."""
    return clamp((size + 1) - 2 * absolute(u - np.float32(0.5) * np.float32(size - 1)), 0, 1)


@inlined
def bring_inside(u: Any, size: int, border: int) -> tuple[Any, Any]:
    """A coordinate that lies in the source, and its cover."""
    cover = _cover(u, size)
    inside = clamp(u, -0.5, size - 0.5)
    if border == CONSTANT:
        return inside, cover
    if border == SHARP:
        return inside, floor(cover)
    if border == REFLECT:
        period = max(2 * (size - 1), 1)
        mirrored = absolute(u - period * floor(u / period + 0.5))
        inside = clamp(mirrored + cover * (inside - mirrored), -0.5, size - 0.5)
    return inside, zeros(LANES) + 1


@inlined
def first_tap(u: Any, radius: float, taps: int, size: int) -> Any:
    """Where a window of `taps` starts that holds all of the source within `radius` of `u`."""
    return clamp(floor(u - radius) + 1, 0, size - taps)


@helper
def locate(row: Any, waves: Any, source: Layout, tile: Tile, places: Any, indexes: Any, split: bool) -> None:
    """With `split`, a place is stored as the index of its upper left neighbor and the fractions beyond that."""
    a, b, c, d, e, f, g, h, i = row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8]
    end = tile.rows * tile.width
    plain = g == 0 and h == 0 and len(waves) == 0 and source.border == CONSTANT
    # Right to left, because the last vector of a row spills into the start of the next row.
    for column in range((tile.width - 1) // LANES * LANES, -1, -LANES):
        x0, y0 = to_float(count_up(LANES) + column), zeros(LANES) + tile.top
        if plain and split:  # the usual case, in a loop with no branch
            u0, v0 = x0 * a + c, x0 * d + f
            for at in range(column, end, tile.width):
                u, v = y0 * b + u0, y0 * e + v0
                store(places, 2 * tile.stride + at, _cover(u, source.width) * _cover(v, source.height))
                _split(u, v, source, tile.stride, places, indexes, at)
                y0 += 1
            continue
        for at in range(column, end, tile.width):
            x, y = x0, y0
            for k in range(len(waves)):
                turns = x0 * waves[k, 0] + (y0 * waves[k, 1] + waves[k, 2])
                turns -= floor(turns + 0.5)
                wave = polynomial(turns * turns, _COSINE)
                x, y = x + wave * waves[k, 3], y + wave * waves[k, 4]
            u, v = x * a + (y * b + c), x * d + (y * e + f)
            if g != 0 or h != 0:
                depth = maximum(x * g + (y * h + i), 1e-6)
                u, v = u / depth, v / depth
            u, cover_x = bring_inside(u, source.width, source.border)
            v, cover_y = bring_inside(v, source.height, source.border)
            store(places, 2 * tile.stride + at, cover_x * cover_y)
            if split:
                _split(u, v, source, tile.stride, places, indexes, at)
            else:
                store(places, at, u)
                store(places, tile.stride + at, v)
            y0 += 1
    store(indexes, end, to_int(zeros(LANES)))
    for plane in range(3):
        store(places, plane * tile.stride + end, zeros(LANES))


@inlined
def _split(u: Any, v: Any, source: Layout, stride: int, places: Any, indexes: Any, at: int) -> None:
    u, v = clamp(u, 0, source.width - 1), clamp(v, 0, source.height - 1)
    left, top = minimum(to_int(u), source.width - 2), minimum(to_int(v), source.height - 2)
    store(indexes, at, left * source.column_step + top * source.row_step)
    store(places, at, u - to_float(left))
    store(places, stride + at, v - to_float(top))


@inlined
def _is_packed_rgb(image: Any, source: Layout) -> bool:
    return image.itemsize == 1 and source.channels == 3 and source.channel_step == 1


@inlined
def _byte(words: Any, index: int) -> Any:
    return to_float((words >> (8 * index)) & 255)


@inlined
def _lerp(a: Any, b: Any, fraction: Any) -> Any:
    return a + fraction * (b - a)


@inlined
def _blend(corners: Any, places: Any, at: int, stride: int, scale: float, fill: float) -> Any:
    fx, fy, cover = load(places, at), load(places, stride + at), load(places, 2 * stride + at)
    value = _lerp(_lerp(corners[0], corners[1], fx), _lerp(corners[2], corners[3], fx), fy)
    return value * (cover * scale) + (1 - cover) * fill


@helper
def pair_rows(image: Any, source: Layout, pairs: Any) -> None:
    """Put each byte of a planar image beside the one below it, so that one load holds four neighbors."""
    below = image[source.row_step :]
    for at in range(min(len(pairs), len(below))):
        pairs[at] = np.uint16(image[at]) | (np.uint16(below[at]) << 8)


@helper
def bilinear(image: Any, source: Layout, tile: Tile, places: Any, indexes: Any, pairs: Any) -> None:
    """For a source of at least 2×2, where every place has four neighbors. `pairs` may be empty."""
    count, stride, out = tile.rows * tile.width, tile.stride, tile.values
    right, down, scale = source.column_step, source.row_step, np.float32(1 / source.white)
    if _is_packed_rgb(image, source):
        for at in range(0, count, LANES):
            # One load holds two pixels and two spare bytes. They lie after the upper pair and before the
            # lower pair, so they are always inside the image.
            a, b = gather_8_bytes(image, indexes, at, 0)
            c, d = gather_8_bytes(image, indexes, at, down - 2)
            fx, fy, cover = load(places, at), load(places, stride + at), load(places, 2 * stride + at)
            gain, rest = cover * scale, (1 - cover) * source.fill
            red = _lerp(_lerp(_byte(a, 0), _byte(a, 3), fx), _lerp(_byte(c, 2), _byte(d, 1), fx), fy)
            green = _lerp(_lerp(_byte(a, 1), _byte(b, 0), fx), _lerp(_byte(c, 3), _byte(d, 2), fx), fy)
            blue = _lerp(_lerp(_byte(a, 2), _byte(b, 1), fx), _lerp(_byte(d, 0), _byte(d, 3), fx), fy)
            store(out, at, red * gain + rest)
            store(out, stride + at, green * gain + rest)
            store(out, 2 * stride + at, blue * gain + rest)
        return
    for channel in range(source.channels):
        first, plane = channel * source.channel_step, channel * stride
        if len(pairs):
            for at in range(0, count, LANES):
                words = gather_4_bytes(pairs, indexes, at, first)
                corners = _byte(words, 0), _byte(words, 2), _byte(words, 1), _byte(words, 3)
                store(out, plane + at, _blend(corners, places, at, stride, scale, source.fill))
            continue
        for at in range(0, count, LANES):
            corners = (
                gather(image, indexes, at, first),
                gather(image, indexes, at, first + right),
                gather(image, indexes, at, first + down),
                gather(image, indexes, at, first + down + right),
            )
            store(out, plane + at, _blend(corners, places, at, stride, scale, source.fill))


@helper
def filtered(image: Any, source: Layout, tile: Tile, places: Any, indexes: Any, row: Any) -> None:
    """A triangle filter of any radius around each place. Every other path is a special case of this one."""
    stride, out = tile.stride, tile.values
    radius_x, radius_y = row[RADIUS_X], row[RADIUS_Y]
    taps_x, taps_y = min(math.ceil(2 * radius_x), source.width), min(math.ceil(2 * radius_y), source.height)
    packed = _is_packed_rgb(image, source) and taps_x * taps_y > 1
    for at in range(0, tile.rows * tile.width, LANES):
        u, v, cover = load(places, at), load(places, stride + at), load(places, 2 * stride + at)
        left, top = (
            first_tap(u, radius_x, taps_x, source.width),
            first_tap(v, radius_y, taps_y, source.height),
        )
        store(indexes, 0, to_int(left) * source.column_step + to_int(top) * source.row_step)
        for channel in range(1 if packed else source.channels):
            weights = red = green = blue = zeros(LANES)
            for j in range(taps_y):
                weight_y = maximum(radius_y - absolute(top + j - v), 0)
                for i in range(taps_x):
                    weight = weight_y * maximum(radius_x - absolute(left + i - u), 0)
                    weights += weight
                    offset = j * source.row_step + i * source.column_step + channel * source.channel_step
                    if not packed:
                        red += weight * gather(image, indexes, 0, offset)
                        continue
                    # The spare fourth byte lies toward the window's other taps, of which there is at least one.
                    early = min(offset, 1)
                    words = gather_4_bytes(image, indexes, 0, offset - early) >> (8 * early)
                    red += weight * _byte(words, 0)
                    green += weight * _byte(words, 1)
                    blue += weight * _byte(words, 2)
            gain, rest = cover / (weights * source.white), (1 - cover) * source.fill
            store(out, channel * stride + at, red * gain + rest)
            if packed:
                store(out, stride + at, green * gain + rest)
                store(out, 2 * stride + at, blue * gain + rest)
