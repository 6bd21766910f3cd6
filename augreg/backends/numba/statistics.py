"""Readers for the operations that depend on a whole sample, all of its frames included.

Each measures the sample when it is called for the first tile, and keeps the result in `work`. The source is what
an earlier sweep has left, as in `filters`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends.numba.copying import to_unit
from augreg.backends.numba.memory import gather, load, load_wide, store
from augreg.backends.numba.records import Layout, Parameters, Tile, numbers, prefetch_output
from augreg.backends.numba.spans import view
from augreg.backends.numba.vector import (
    LANES,
    WIDE,
    clamp,
    count_up,
    least,
    maximum,
    minimum,
    most,
    multiply_add,
    to_int,
    total,
    where,
    zeros,
)
from augreg.core.jit import inlined, routine
from augreg.ops.color import FLAT, LUMA

_RUN = 1024  # values; a longer sum in float32 would lose digits


@inlined
def _frames_to_measure(source: Layout, tile: Tile) -> int:
    return 0 if tile.top or tile.frame else source.frames


@inlined
def _mean(image: Any, source: Layout, tile: Tile, of_luma: bool) -> float:
    pixels, summed = tile.height * tile.width, 0.0
    for frame in range(source.frames):
        for channel in range(tile.channels):
            plane = image + (frame * source.frame_stride + channel * source.channel_stride)
            weight = LUMA[channel] if of_luma else 1 / tile.channels
            for start in range(0, pixels, _RUN):
                stop = min(start + _RUN, pixels)
                tail = (stop - 1) & -WIDE
                sums = where(count_up(WIDE) < stop - tail, load_wide(plane, tail), 0)
                for at in range(start, tail, WIDE):
                    sums += load_wide(plane, at)
                summed += total(sums) * weight
    return summed / (source.frames * pixels)


@inlined
def _read_scaled(image: Any, source: Layout, tile: Tile, factor: float, offset: float) -> None:
    for channel in range(tile.channels):
        plane = image + (channel * source.channel_stride + tile.top * tile.width)
        for at in range(0, tile.rows * tile.width, LANES):
            prefetch_output(tile, channel, at, image)
            store(
                tile.values,
                channel * tile.stride + at,
                clamp(multiply_add(load(plane, at), factor, offset), 0, 1),
            )


@routine
def contrast(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> None:
    (factor,) = numbers(parameters, 1)
    if _frames_to_measure(source, tile):
        work[0] = _mean(image, source, tile, tile.channels == 3) * (1 - factor)
    _read_scaled(image, source, tile, factor, work[0])


@routine
def scale_and_shift_by_mean(
    image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any
) -> None:
    scale, fraction, avoids_clipping = numbers(parameters, 3)
    if _frames_to_measure(source, tile):
        offset = _mean(image, source, tile, False) * fraction
        work[0] = min(max(offset, 0), 1) if avoids_clipping else offset
    _read_scaled(image, source, tile, min(scale, 1 - work[0]) if avoids_clipping else scale, work[0])


@routine
def autocontrast(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    if len(work) < 2 * tile.channels:
        return 2 * tile.channels
    pixels = tile.height * tile.width
    for channel in range(tile.channels):
        lows, highs = zeros(WIDE) + 1, zeros(WIDE)
        for frame in range(_frames_to_measure(source, tile)):
            plane = image + (frame * source.frame_stride + channel * source.channel_stride)
            for at in range(0, pixels, WIDE):
                value = where(count_up(WIDE) < pixels - at, load_wide(plane, at), plane[0])
                lows, highs = minimum(value, lows), maximum(value, highs)
            work[2 * channel], work[2 * channel + 1] = least(clamp(lows, 0, 1)), most(clamp(highs, 0, 1))
        low, spread = work[2 * channel], work[2 * channel + 1] - work[2 * channel]
        if spread < FLAT:
            low, spread = np.float32(0), np.float32(1)
        plane = image + (channel * source.channel_stride + tile.top * tile.width)
        for at in range(0, tile.rows * tile.width, LANES):
            prefetch_output(tile, channel, at, image)
            store(tile.values, channel * tile.stride + at, clamp((load(plane, at) - low) / spread, 0, 1))
    return 0


@inlined
def _find_levels(values: Any, count: int, levels: Any) -> None:
    for at in range(0, count, LANES):
        store(levels, at, to_int(clamp(load(values, at), 0, 1) * 255 + 0.5))


@inlined
def _clear(counts: Any) -> None:
    for at in range(0, 512, LANES):
        store(counts, at, count_up(LANES) * 0)


@inlined
def _count(levels: Any, count: int, counts: Any) -> None:
    """Neighbors are often equal, and with two histograms one need not wait for the other."""
    for at in range(1, count, 2):
        counts[levels[at - 1]] += 1
        counts[256 + levels[at]] += 1
    counts[levels[count - 1]] += count & 1


@routine
def equalize(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """Pillow's rule, on 256 levels."""
    if len(work) < tile.capacity + 256 * (2 + tile.channels):
        return tile.capacity + 256 * (2 + tile.channels)
    levels, counts = view(work, np.int32), view(work + tile.capacity, np.int32)
    pixels, frames = tile.height * tile.width, _frames_to_measure(source, tile)
    for channel in range(tile.channels):
        table = work + (tile.capacity + 256 * (2 + channel))
        if frames:
            _clear(counts)
            for frame in range(frames):
                plane = image + (frame * source.frame_stride + channel * source.channel_stride)
                for start in range(0, pixels, _RUN):
                    _find_levels(plane + start, min(_RUN, pixels - start), levels)
                    _count(levels, min(_RUN, pixels - start), counts)
            last = 255
            while counts[last] + counts[256 + last] == 0:
                last -= 1
            step = (frames * pixels - counts[last] - counts[256 + last]) // 255
            below, scale = step // 2, 1 / max(step, 1)
            for level in range(256):
                table[level] = min(int((below + 0.5) * scale), 255) if step else level
                below += counts[level] + counts[256 + level]
            for at in range(0, 256, LANES):
                store(table, at, to_unit(load(table, at), 255.0))
        count = tile.rows * tile.width
        _find_levels(image + (channel * source.channel_stride + tile.top * tile.width), count, levels)
        for at in range(0, count, LANES):
            prefetch_output(tile, channel, at, image)
            store(tile.values, channel * tile.stride + at, gather(table, levels, at, 0))
    return 0


@inlined
def _lumas(image: Any, source: Layout, channels: int, count: int, out: Any) -> Any:
    for at in range(0, count, LANES):
        sums = zeros(LANES)
        for channel in range(channels):
            weight = LUMA[channel] if channels == 3 else 1 / channels
            sums += load(image, channel * source.channel_stride + at) * weight
        store(out, at, sums)
    return out


@routine
def equalize_from_darkest(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    needed = 2 * tile.capacity + 256 * (2 + tile.channels)
    if len(work) < needed:
        return needed
    (of_luma, bins), lumas = numbers(parameters, 2), work + tile.capacity
    levels, counts = view(work, np.int32), view(lumas + tile.capacity, np.int32)
    pixels, frames = tile.height * tile.width, _frames_to_measure(source, tile)
    for channel in range(1 if of_luma else tile.channels):
        table, plane = lumas + (tile.capacity + 256 * (2 + channel)), image + channel * source.channel_stride
        if frames:
            _clear(counts)
            for frame in range(frames):
                for start in range(0, pixels, _RUN):
                    run, count = plane + (frame * source.frame_stride + start), min(_RUN, pixels - start)
                    _find_levels(
                        _lumas(run, source, tile.channels, count, lumas) if of_luma else run, count, levels
                    )
                    _count(levels, count, counts)
            darkest = running = 0
            for level in range(256):
                running += counts[level] + counts[256 + level] if level < bins else 0
                counts[level], darkest = running, darkest or running
            rest = running - darkest
            for level in range(256):
                table[level] = (
                    (510 * (counts[level] - darkest) + rest) // (2 * rest) if rest else level
                ) / 255
        run, count = plane + tile.top * tile.width, tile.rows * tile.width
        _find_levels(_lumas(run, source, tile.channels, count, lumas) if of_luma else run, count, levels)
        for at in range(0, count, LANES):
            prefetch_output(tile, channel, at, image)
            result = gather(table, levels, at, 0)
            if not of_luma:
                store(tile.values, channel * tile.stride + at, result)
            for moved in range(tile.channels if of_luma else 0):
                value = load(run, moved * source.channel_stride + at) + (result - load(lumas, at))
                store(tile.values, moved * tile.stride + at, clamp(value, 0, 1))
    return 0
