"""Routines that draw shadows and weather, as `augreg.ops.weather` defines them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends.numba.filters import blur_room, blur_rows
from augreg.backends.numba.memory import load, store
from augreg.backends.numba.noise import one_uniform
from augreg.backends.numba.points import exp2
from augreg.backends.numba.records import Layout, Parameters, Tile, array, numbers
from augreg.backends.numba.vector import LANES, clamp, count_up, maximum, minimum, where, zeros
from augreg.core.jit import inlined, routine


@inlined
def _blend_run(line: Any, start: int, stop: int, scale: float, offset: float) -> None:
    for x in range(start, stop, LANES):
        value = load(line, x)
        store(line, x, where(count_up(LANES) < stop - x, value * scale + offset, value))


@inlined
def _clear(values: Any, count: int) -> None:
    for at in range(0, count, LANES):
        store(values, at, zeros(LANES))


@routine
def shade(tile: Tile, parameters: Parameters, spare: Any) -> None:
    """Each row of a polygon is first marked in `spare`, with -1 inside it."""
    gains, corners, width = array(parameters, 0), array(parameters, 1), tile.width
    count = len(corners) // len(gains) // 2
    for number in range(len(gains)):
        polygon, gain = corners + 2 * count * number, np.float32(gains[number])
        top = bottom = int(polygon[1])
        for corner in range(count):
            top, bottom = min(top, int(polygon[2 * corner + 1])), max(bottom, int(polygon[2 * corner + 1]))
        for y in range(max(top, tile.top), min(bottom + 1, tile.top + tile.rows) if gain != 1 else 0):
            for x in range(0, width, LANES):
                store(spare, x, zeros(LANES) + 1)
            for outline in range(2):
                for corner in range(count):
                    a, b = polygon + 2 * corner, polygon + 2 * ((corner + 1) % count)
                    x0, y0, x1, y1 = (a[0], a[1], b[0], b[1]) if a[1] < b[1] else (b[0], b[1], a[0], a[1])
                    if not y0 <= y < y1 + outline:
                        continue
                    start, stop, along = min(x0, x1), max(x0, x1), (y - y0) * (x1 - x0)
                    if not outline:
                        _blend_run(spare, int(x0) + math.floor(along / (y1 - y0)) + 1, width, -1, 0)
                        continue
                    if y1 > y0:
                        reach = max(stop - start, y1 - y0) / 2
                        start = max(start, x0 + math.ceil((along - reach) / (y1 - y0)))
                        stop = min(stop, x0 + math.floor((along + reach) / (y1 - y0)))
                    _blend_run(spare, int(start), min(int(stop) + 1, width), 0, -1)
            for channel in range(tile.channels):
                line = tile.values + (channel * tile.stride + (y - tile.top) * width)
                for x in range(0, width, LANES):
                    shaded = (load(spare, x) < 0) & (count_up(LANES) < width - x)
                    store(line, x, where(shaded, load(line, x) * gain, load(line, x)))
    for channel in range(tile.channels):
        for at in range(channel * tile.stride, channel * tile.stride + tile.rows * width, LANES):
            store(tile.values, at, clamp(load(tile.values, at), 0, 1))


@inlined
def _pick(index: int, choices: float, key_1: float, key_2: float) -> int:
    return int(one_uniform(index, key_1, key_2) * np.float32(choices))


@routine
def fog(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """The first tile counts the disks over every pixel."""
    (key_1, key_2, opacity, count, least, most), zone = numbers(parameters, 6), array(parameters, 6)
    height, width = tile.height, tile.width
    needed = height * width + LANES
    if len(work) < needed:
        return needed
    if tile.top == 0 and tile.frame == 0:
        _clear(work, height * width)
        for disk in range(int(count)):
            while disk >= zone[0]:
                zone = zone + 5
            x = int(zone[1]) + _pick(3 * disk, zone[3], key_1, key_2)
            y = int(zone[2]) + _pick(3 * disk + 1, zone[4], key_1, key_2)
            radius = int(least) + _pick(3 * disk + 2, most - least + 1, key_1, key_2)
            for row in range(max(y - radius, 0), min(y + radius + 1, height)):
                half = int(math.sqrt(radius * radius - (row - y) * (row - y) + 0.5))
                _blend_run(work + row * width, max(x - half, 0), min(x + half + 1, width), 1, 1)
    first, rate = tile.top * width, math.log2(max(1 - opacity, 1e-30))
    for at in range(0, tile.rows * width, LANES):
        clear = exp2(load(work, first + at) * rate)
        for channel in range(tile.channels):
            value = clamp(load(image, channel * source.channel_stride + first + at), 0, 1)
            store(tile.values, channel * tile.stride + at, 1 - (1 - value) * clear)
    return 0


@routine
def rain(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """The first tile draws all streaks."""
    key_1, key_2, count, given_length, given_slant, gain = numbers(parameters, 6)
    weights, color, length, slant = (
        array(parameters, 6),
        array(parameters, 7),
        int(given_length),
        int(given_slant),
    )
    height, width, room = tile.height, tile.width, blur_room(weights, tile)
    needed = room + tile.capacity + height * width + 2 * LANES
    if len(work) < needed:
        return needed
    blurred, streaks = work + room, work + (room + tile.capacity)
    if tile.top == 0 and tile.frame == 0:
        _clear(streaks, height * width + LANES)
        for drop in range(int(count)):
            x, y = (
                _pick(2 * drop, width, key_1, key_2),
                _pick(2 * drop + 1, max(height - length, 1), key_1, key_2),
            )
            leaves = x
            for row in range(min(length + 1, height - y)):
                enters, leaves = leaves, x + (min(2 * row + 1, 2 * length) * slant + length) // (2 * length)
                for column in range(max(min(enters, leaves), 0), min(max(enters, leaves) + 1, width)):
                    streaks[(y + row) * width + column] = 1
    blur_rows(streaks, 0, 1, weights, tile.top, tile.rows, tile, blurred, 0, work)
    for channel in range(tile.channels):
        plane = image + (channel * source.channel_stride + tile.top * width)
        for at in range(0, tile.rows * width, LANES):
            value = clamp(load(plane, at) + load(blurred, at) * color[channel], 0, 1)
            store(tile.values, channel * tile.stride + at, minimum(value * gain, 1))
    return 0


@routine
def bleach(tile: Tile, parameters: Parameters, spare: Any) -> None:
    (threshold, factor), values = numbers(parameters, 2), tile.values
    stride = tile.stride if tile.channels == 3 else 0
    for at in range(0, tile.rows * tile.width, LANES):
        red, green = clamp(load(values, at), 0, 1), clamp(load(values, stride + at), 0, 1)
        blue = clamp(load(values, 2 * stride + at), 0, 1)
        light = (maximum(maximum(red, green), blue) + minimum(minimum(red, green), blue)) * 0.5
        lighter = where(light < threshold, minimum(light * factor, 1), light)
        gain = minimum(lighter, 1 - lighter) / maximum(minimum(light, 1 - light), 1e-3)
        store(values, at, clamp(lighter + (red - light) * gain, 0, 1))
        store(values, stride + at, clamp(lighter + (green - light) * gain, 0, 1))
        store(values, 2 * stride + at, clamp(lighter + (blue - light) * gain, 0, 1))


@routine
def paint_disks(tile: Tile, parameters: Parameters, spare: Any) -> None:
    """A row of a channel at a time, with its painted copy in `spare`. They differ only from `left` to `right`."""
    disks, width = array(parameters, 0), tile.width
    for row in range(tile.rows):
        for channel in range(tile.channels):
            line, left, right = tile.values + (channel * tile.stride + row * width), width, 0
            for x in range(0, width, LANES):
                store(spare, x, load(line, x))
            for at in range(0, len(disks), 7):
                center, room = int(disks[at]), disks[at + 2] ** 2 - (tile.top + row - disks[at + 1]) ** 2
                if room >= 0:
                    half = int(math.sqrt(room + 0.5))
                    start, stop = max(center - half, 0), min(center + half + 1, width)
                    left, right = min(left, start), max(right, stop)
                    _blend_run(spare, start, stop, 0, disks[at + 4 + channel])
                for x in range(left & -LANES, right, LANES):
                    store(line, x, load(line, x) + (load(spare, x) - load(line, x)) * disks[at + 3])
            for x in range(0, width, LANES):
                store(line, x, clamp(load(line, x), 0, 1))
