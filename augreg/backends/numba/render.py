"""Run one pass over a stack of images, a tile at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.backends import opcodes, sampling
from augreg.backends.numba import points, warp
from augreg.backends.numba.copying import copy, keeps_rows, pick
from augreg.backends.numba.memory import load, store
from augreg.backends.numba.records import Layout, Tile
from augreg.backends.numba.resize import resize, windows
from augreg.backends.numba.vector import LANES, WIDE, lane_of, zeros
from augreg.backends.sampling import LoweredPass
from augreg.core.jit import helper, kernel

_TILE_PIXELS = 1024  # with its coordinates, an RGB tile then fits a 32 KiB cache
_MOST_PAIRED = 2**20
_IN_PLACE = -1
_SAME = (np.float32(1), np.float32(-0.0))  # the scale and offset that change no bit
_WHITE = {1: 255.0, 2: 65535.0, 4: 1.0}
_NO_SOURCE = np.zeros((1, 1, 1, 1), np.uint8)
_NO_WARP = sampling.LoweredWarp(
    np.zeros((0, sampling.COLUMNS), np.float32),
    np.zeros((0, 0, 5), np.float32),
    np.zeros((0, 2), int),
    np.zeros(1, np.float32),
    "bilinear",
)


def render(stage: LoweredPass, images: NDArray[Any] | None, out: NDArray[np.float32]) -> None:
    """`images` is (N, C, H, W) with any strides, or None for a pass that works on `out` in place."""
    geometry, waves, _, (fill, *others), interpolation = stage.warp or _NO_WARP
    if others or interpolation != "bilinear":
        raise NotImplementedError("other interpolations, and a fill for each channel")
    flat, steps = _flatten(_NO_SOURCE if images is None else images)
    _, channels, height, width = out.shape
    source_height, source_width = (1, 1) if images is None else images.shape[2:]
    rows = max(_TILE_PIXELS // width, 1)
    # The slack also keeps the planes from being 4 KiB apart, where they would evict each other.
    stride = _whole(rows) * width + 2 * WIDE
    radii = geometry[:, sampling.RADIUS_X : sampling.PATH]
    taps = math.ceil(2 * (max(radii.flat) if len(radii) == 1 else radii.max(initial=1)))
    across, down = (
        (min(taps, source_width) + 1) * _whole(width),
        (min(taps, source_height) + 1) * _whole(rows),
    )
    scratch = np.empty((channels + 5) * stride + across + down + steps[0] * LANES + 15, np.float32)
    # Pairing a source much larger than the output would cost more than it saves.
    paired = flat.itemsize == steps[1] == 1 and flat.shape[1] <= min(
        4 * channels * height * width, _MOST_PAIRED
    )
    _render(
        flat, source_height, source_width, *steps, _WHITE[flat.itemsize], float(fill), geometry, waves,
        stage.code, stage.table, out.reshape(len(out), -1), channels, height, width,
        rows, stride, across, down, scratch, np.empty(flat.shape[1] * paired, np.uint16),
    )  # fmt: skip


def _whole(count: int) -> int:
    """Rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def _flatten(images: NDArray[Any]) -> tuple[NDArray[Any], tuple[int, int, int]]:
    """Each image as a flat row, copied only if need be, and its row, column and channel steps."""
    count, channels, height, width = images.shape
    steps = (width, 1, height * width)
    if not images.flags.c_contiguous and images.strides[1] == images.itemsize:
        images, steps = images.transpose(0, 2, 3, 1), (width * channels, channels, 1)
    dtype = np.float32 if images.dtype.kind == "f" else images.dtype.newbyteorder("=")
    flat = np.ascontiguousarray(images, dtype).reshape(count, -1)
    flat = flat if flat.flags.aligned else flat.copy()
    flat.flags.writeable = False  # Numba would compile writable and read-only arrays separately
    return flat, steps


@helper
def _move(source: Any, start: int, target: Any, to: int, count: int, scale: float, offset: float) -> None:
    """Scale and copy exactly `count` values: past them lies another plane, or another thread's image."""
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(target, to + at, load(source, start + at) * scale + offset)
    for at in range(whole, count):
        target[to + at] = lane_of((zeros(LANES) + source[start + at]) * scale + offset, 0)


@kernel
def _render(
    images: Any, source_height: int, source_width: int, row_step: int, column_step: int, channel_step: int,
    white: float, fill: float, geometry: Any, waves: Any,
    code: Any, table: Any, out: Any, channels: int, height: int, width: int,
    rows: int, stride: int, across_size: int, down_size: int, scratch: Any, pairs: Any,
) -> None:  # fmt: skip
    scratch = scratch[-np.int64(scratch.ctypes.data) % 64 // 4 :]  # from the start of a cache line
    indexes, floats, tables = (
        scratch[: 2 * stride].view(np.int32),
        scratch[2 * stride :],
        (channels + 3) * stride,
    )
    values, places = floats[: channels * stride], floats[channels * stride : tables]
    across_weights, rest = floats[tables : tables + across_size], floats[tables + across_size :]
    down_weights, columns = rest[:down_size], rest[down_size:]
    # A closing Normalize costs nothing as part of the final store.
    last = len(code) - (len(code) > 0 and code[-1, 0] == opcodes.NORMALIZE)

    for n in range(len(out)):
        path = int(geometry[n, sampling.PATH]) if len(geometry) else _IN_PLACE
        border = int(geometry[n, sampling.BORDER]) if len(geometry) else 0
        source = Layout(
            source_height, source_width, channels, row_step, column_step, channel_step, white, border, fill
        )
        if (path == sampling.RESIZE and source_width < LANES) or (
            path == sampling.INTERPOLATED and min(source_height, source_width) < 2
        ):
            path = sampling.FILTERED
        tile_rows = -(-rows // LANES) * LANES if path == sampling.RESIZE else rows
        if path == sampling.RESIZE:
            row = geometry[n]
            across = windows(
                row[0], row[2], row[sampling.RADIUS_X], source_width, border, np.int64(0), width,
                column_step * LANES, np.float64(1), indexes[:stride], across_weights,
            )  # fmt: skip
        elif path == sampling.INTERPOLATED:
            warp.pair_rows(images[n], source, pairs)

        # Contrast needs the mean of all that came before it, so it starts another sweep over the image.
        start, stop, mean, result = 0, -1, 0.0, out[n]
        while stop < len(code):
            stop += 1
            while stop < len(code) and not (code[stop, 0] == opcodes.CONTRAST and table[n, code[stop, 1]]):
                stop += 1
            luma = 0.0
            for top in range(0, height, tile_rows):
                tile = Tile(values, stride, channels, top, min(tile_rows, height - top), height, width)
                count = tile.rows * width
                if path == _IN_PLACE:
                    for c in range(channels):
                        _move(result, (c * height + top) * width, values, c * stride, count, *_SAME)
                elif path == sampling.RESIZE:
                    down = windows(
                        row[4], row[5], row[sampling.RADIUS_Y], source_height, border, top, tile.rows,
                        row_step, 1 / white, indexes[stride:], down_weights,
                    )  # fmt: skip
                    resize(images[n], source, tile, across, down, columns)
                elif path == sampling.COPY and keeps_rows(geometry[n], source):
                    copy(images[n], source, tile, geometry[n], places, indexes)
                else:
                    warp.locate(
                        geometry[n], waves[n], source, tile, places, indexes, path == sampling.INTERPOLATED
                    )
                    if path == sampling.COPY:
                        pick(images[n], source, tile, places, indexes)
                    elif path == sampling.INTERPOLATED:
                        warp.bilinear(images[n], source, tile, places, indexes, pairs)
                    else:
                        warp.filtered(images[n], source, tile, places, indexes, geometry[n])
                for k in range(start, min(stop, last)):
                    if table[n, code[k, 1]]:
                        points.apply(tile, places, code[k, 0], table[n], code[k, 1] + 1, mean)
                if stop < len(code):
                    luma += points.luma_sum(tile)
                for c in range(channels):
                    terms = points.terms(table[n], code[last, 1] + 1, c) if stop > last else _SAME
                    _move(values, c * stride, result, (c * height + top) * width, count, *terms)
            start, mean, path = stop, luma / (height * width), _IN_PLACE
