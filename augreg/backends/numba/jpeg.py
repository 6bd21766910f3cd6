"""A reader that adds JPEG's artifacts, as `augreg.ops.jpeg` defines them.

The first tile of a frame takes the image through the transform and back, in bands of 16 rows that stay in the cache.
Each tile then enlarges its rows of the chroma, and converts them to RGB.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends.numba.memory import load, look_up, store
from augreg.backends.numba.records import Layout, Parameters, Tile, array, numbers, prefetch_output
from augreg.backends.numba.vector import (
    LANES,
    absolute,
    clamp,
    count_up,
    floor,
    minimum,
    multiply_add,
    permute,
    to_float,
    where,
    zeros,
)
from augreg.core.jit import helper, inlined, routine
from augreg.ops.jpeg import BLUE_SPAN, CHROMA_TIE, COEFFICIENT_TIE, COSINES, LUMA_TIE, RED_SPAN

_COSINES = COSINES.astype(np.float32)
_ROWS = 8 * LANES  # values, in eight vectors
# In `work`: the transform across and its inverse, two tables of steps and their reciprocals, and two blocks.
_FORWARD, _INVERSE, _STEPS, _BLOCK, _LINES = 0, _ROWS, 2 * _ROWS, 6 * _ROWS, 8 * _ROWS


@inlined
def _across(row: Any, matrix: Any) -> Any:
    """Multiply each run of eight lanes by a matrix, which has a vector for each column."""
    starts, sums = count_up(LANES) & 8, zeros(LANES)
    for k in range(8):
        sums = multiply_add(permute(row, starts + k), load(matrix, k * LANES), sums)
    return sums


@helper
def _quantize(band: Any, stride: int, width: int, steps: Any, work: Any) -> None:
    """In place, on eight rows. A vector is a row of one or two blocks."""
    found, kept = work + _BLOCK, work + (_BLOCK + _ROWS)
    for x in range(0, width, LANES):
        for y in range(8):
            store(found, y * LANES, _across(load(band, y * stride + x), work + _FORWARD))
        for k in range(8):
            sums = zeros(LANES)
            for y in range(8):
                sums = multiply_add(load(found, y * LANES), _COSINES[k, y], sums)
            size = floor((absolute(sums) + COEFFICIENT_TIE) * load(steps, _ROWS + k * LANES) + 0.5)
            store(kept, k * LANES, where(sums < 0, 0 - size, size) * load(steps, k * LANES))
        for y in range(8):
            sums = zeros(LANES)
            for k in range(8):
                sums = multiply_add(load(kept, k * LANES), _COSINES[k, y], sums)
            store(found, y * LANES, sums)
        for y in range(8):
            store(band, y * stride + x, clamp(_across(load(found, y * LANES), work + _INVERSE), -128, 127))


@inlined
def _set_up(steps: Any, work: Any) -> None:
    for k in range(8):
        for lane in range(LANES):
            at = k * LANES + lane
            work[_FORWARD + at], work[_INVERSE + at] = _COSINES[lane & 7, k], _COSINES[k, lane & 7]
            for table in range(2):
                step = np.float32(steps[64 * table + 8 * k + (lane & 7)])
                own = work + (_STEPS + 2 * table * _ROWS + at)
                own[0], own[_ROWS] = step, np.float32(1) / step


@inlined
def _levels(image: Any, at: int, last: int) -> Any:
    """The value in lane `last` is repeated to the end of the vector."""
    values = load(image, at)
    if last < LANES - 1:
        values = permute(load(image, at + min(last, 0)), minimum(count_up(LANES), max(last, 0)))
    return clamp(values, 0, 1) * 255


@routine
def jpeg(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    (bgr,), height, width, colored = numbers(parameters, 1), tile.height, tile.width, tile.channels == 3
    stride, padded_height = (width + 2 * LANES - 1) & -(2 * LANES), (height + 15) & -16
    half, line_length, half_height = stride // 2, stride + 2 * LANES, (height + 1) // 2
    plane_length = padded_height // 2 * half
    needed = _LINES + 2 * line_length + 6 * plane_length
    if len(work) < needed:
        return needed
    lines, luma = work + _LINES, work + (_LINES + 2 * line_length)
    chroma, green = luma + 4 * plane_length, int(colored)
    red, blue = (2 * green, 0) if bgr else (0, 2 * green)

    if tile.top == 0:
        _set_up(array(parameters, 1), work)
        evens, dither = 2 * count_up(LANES), to_float((count_up(LANES) & 1) + 1)
        for y in range(padded_height):
            # Past the image, the luma repeats its last row, and the chroma that of its own half size.
            first, own = min(y, height - 1) * width, luma + y * stride
            for x in range(0, stride, LANES):
                r = _levels(image, red * source.channel_stride + first + x, width - 1 - x)
                g = _levels(image, green * source.channel_stride + first + x, width - 1 - x)
                b = _levels(image, blue * source.channel_stride + first + x, width - 1 - x)
                exact = 0.299 * r + 0.587 * g + 0.114 * b
                store(own, x, floor(exact + LUMA_TIE) - 128)
                more_blue = floor((b - exact) * (1 / BLUE_SPAN) + CHROMA_TIE)
                more_red = floor((r - exact) * (1 / RED_SPAN) + CHROMA_TIE)
                if y & 1:
                    more_blue, more_red = more_blue + load(lines, x), more_red + load(lines, line_length + x)
                store(lines, x, more_blue)
                store(lines, line_length + x, more_red)
            if y & 7 == 7:
                _quantize(luma + (y - 7) * stride, stride, width, work + _STEPS, work)
            for which in range(2 * green * (y & 1)):
                line, at = lines + which * line_length, which * plane_length + y // 2 * half
                for x in range(0, half, LANES):
                    sums = look_up(line, 2 * x, evens) + look_up(line, 2 * x, evens + 1)
                    is_inside = y // 2 < half_height
                    store(
                        chroma,
                        at + x,
                        floor((sums + dither) * 0.25) if is_inside else load(chroma, at - half + x),
                    )
                if y & 15 == 15:
                    _quantize(chroma + (at - 7 * half), half, half, work + (_STEPS + 2 * _ROWS), work)

    near = (count_up(LANES) >> 1) + 1
    far, half_width = near + 2 * (count_up(LANES) & 1) - 1, (width + 1) // 2
    for row in range(tile.rows):
        y, out = tile.top + row, tile.values + row * width
        other = min(max(y // 2 + 2 * (y & 1) - 1, 0), half_height - 1)
        for which in range(2 * green):
            plane, line = chroma + which * plane_length, lines + which * line_length
            for x in range(0, half_width, LANES):
                store(
                    line, 1 + x, 0.75 * load(plane, y // 2 * half + x) + 0.25 * load(plane, other * half + x)
                )
            line[0], line[half_width + 1] = line[1], line[half_width]
        for x in range(0, width, LANES):
            light = (load(luma, y * stride + x) + 128) * (1 / 255)
            if not colored:
                store(out, x, minimum(light, 1))
                continue
            blues, reds = load(lines, x // 2), load(lines, line_length + x // 2)
            b = (3 * permute(blues, near) + permute(blues, far)) * (BLUE_SPAN / 4 / 255)
            r = (3 * permute(reds, near) + permute(reds, far)) * (RED_SPAN / 4 / 255)
            for channel in range(3):
                prefetch_output(tile, channel, row * width + x, image)
            store(out, red * tile.stride + x, clamp(light + r, 0, 1))
            store(out, tile.stride + x, clamp(light - 0.299 / 0.587 * r - 0.114 / 0.587 * b, 0, 1))
            store(out, blue * tile.stride + x, clamp(light + b, 0, 1))
    return 0
