"""Operations that need a whole image. Filters work in place, on the samples that are on."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.backends.numba.memory import gather, load, store
from augreg.backends.numba.vector import (
    LANES,
    clamp,
    count_up,
    lane_of,
    maximum,
    minimum,
    to_int,
    where,
    zeros,
)
from augreg.backends.opcodes import Table
from augreg.core.jit import inlined, kernel
from augreg.ops import color, filters
from augreg.ops.operation import Operation
from augreg.ops.stages import Effect, Mix


class LoweredFilter(NamedTuple):
    operation: Operation
    table: Table  # whether it is on, and then its parameters

    def take(self, rows: slice) -> LoweredFilter:
        return LoweredFilter(self.operation, self.table[rows])


def lower(effect: Effect, count: int) -> LoweredFilter:
    columns = [np.atleast_1d(effect.parameters[name]) for name in effect.operation.parameters]
    columns = [np.atleast_1d(effect.on is None or effect.on), *columns]
    columns = [
        np.broadcast_to(column.reshape(len(column), -1), (count, column[0].size)) for column in columns
    ]
    return LoweredFilter(
        effect.operation, np.ascontiguousarray(np.concatenate(columns, axis=1, dtype=np.float32))
    )


def apply(stage: LoweredFilter, images: NDArray[np.float32]) -> None:
    count, channels, height, width = images.shape
    reach = stage.table.shape[1]
    # A copy of a plane, a padded row, and weights or a histogram, each with room for a last whole vector.
    scratch = np.empty((height + 1) * width + 4 * reach + 512 + 4 * LANES, np.float32)
    KERNELS[stage.operation](images.reshape(count, channels, -1), stage.table, height, width, scratch)


def mix(stage: Mix, images: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    planes = (*images.shape[:2], -1)
    table = np.column_stack([stage.amounts, stage.boxes]).astype(np.float32)
    _mix(images.reshape(planes), stage.partners, table, images.shape[3], out.reshape(planes))


@inlined
def _put(plane: Any, at: int, end: int, value: Any) -> None:
    """Store the lanes that lie before `end`."""
    if at + LANES <= end:
        store(plane, at, value)
    elif at + LANES <= len(plane):
        store(plane, at, where(count_up(LANES) < end - at, value, load(plane, at)))
    else:
        for lane in range(end - at):
            plane[at + lane] = lane_of(value, lane)


@inlined
def _copy(plane: Any, scratch: Any) -> None:
    for at in range(len(plane)):
        scratch[at] = plane[at]


@kernel
def _sharpness(images: Any, table: Any, height: int, width: int, scratch: Any) -> None:
    """Away from Pillow's SMOOTH filter, which leaves the outermost pixels alone."""
    for n in range(len(images)):
        for channel in range(images.shape[1] if table[n, 0] else 0):
            plane, factor = images[n, channel], table[n, 1]
            _copy(plane, scratch)
            for at in range(0, len(plane), LANES):
                _put(plane, at, len(plane), clamp(load(scratch, at), 0, 1))
            for line in range(1, height - 1):
                end = (line + 1) * width - 1
                for at in range(line * width + 1, end, LANES):
                    center = load(scratch, at)
                    near = 4 * center
                    for row in (at - width, at, at + width):
                        near += load(scratch, row - 1) + load(scratch, row) + load(scratch, row + 1)
                    near *= 1 / 13
                    _put(plane, at, end, clamp(near + factor * (center - near), 0, 1))


@inlined
def _mirror(index: int, size: int) -> int:
    if 0 <= index < size:
        return index
    index = abs(index) % max(2 * size - 2, 1)
    return min(index, 2 * size - 2 - index)


@kernel
def _blur(images: Any, table: Any, height: int, width: int, scratch: Any) -> None:
    for n in range(len(images)):
        if not table[n, 0]:
            continue
        weights = table[n, 1:]
        while len(weights) > 1 and weights[0] == 0 and weights[-1] == 0:
            weights = weights[1:-1]
        reach, padded = len(weights) // 2, scratch[height * width + LANES :]
        for channel in range(images.shape[1]):
            plane = images[n, channel]
            _copy(plane, scratch)
            for line in range(height):
                for x in range(0, width, LANES):
                    value = zeros(LANES)
                    for k in range(len(weights)):
                        value += load(scratch, _mirror(line + k - reach, height) * width + x) * weights[k]
                    store(padded, reach + x, value)
                for k in range(1, reach + 1):
                    padded[reach - k] = padded[reach + _mirror(-k, width)]
                    padded[reach + width - 1 + k] = padded[reach + _mirror(width - 1 + k, width)]
                for x in range(0, width, LANES):
                    value = zeros(LANES)
                    for k in range(len(weights)):
                        value += load(padded, x + k) * weights[k]
                    _put(plane, line * width + x, (line + 1) * width, value)


@kernel
def _autocontrast(images: Any, table: Any, height: int, width: int, scratch: Any) -> None:
    count = height * width
    for n in range(len(images)):
        for channel in range(images.shape[1] if table[n, 0] else 0):
            plane = images[n, channel]
            _copy(plane, scratch)
            store(scratch, count, zeros(LANES) + plane[0])
            lows, highs = zeros(LANES) + 1, zeros(LANES)
            for at in range(0, count, LANES):
                lows, highs = minimum(load(scratch, at), lows), maximum(load(scratch, at), highs)
            low, high = np.float32(1), np.float32(0)
            for lane in range(LANES):
                low, high = (
                    min(low, lane_of(clamp(lows, 0, 1), lane)),
                    max(high, lane_of(clamp(highs, 0, 1), lane)),
                )
            if high - low < color.FLAT:
                low, high = np.float32(0), np.float32(1)
            for at in range(0, count, LANES):
                _put(plane, at, count, clamp((load(scratch, at) - low) / (high - low), 0, 1))


@kernel
def _equalize(images: Any, table: Any, height: int, width: int, scratch: Any) -> None:
    """Pillow's rule, on 256 levels."""
    counts, results, levels = scratch[:256].view(np.int32), scratch[256:512], scratch[512:].view(np.int32)
    for n in range(len(images)):
        for channel in range(images.shape[1] if table[n, 0] else 0):
            plane, last = images[n, channel], 255
            _copy(plane, scratch[512:])
            for at in range(0, len(plane), LANES):
                store(levels, at, to_int(clamp(load(scratch, 512 + at), 0, 1) * 255 + 0.5))
            for level in range(256):
                counts[level] = 0
            for at in range(len(plane)):
                counts[np.uint8(levels[at])] += 1
            while counts[last] == 0:
                last -= 1
            step = (len(plane) - counts[last]) // 255
            below = step // 2
            for level in range(256):
                results[level] = np.float32(min(int(below / step), 255) if step else level) / np.float32(255)
                below += counts[level]
            for at in range(0, len(plane), LANES):
                _put(plane, at, len(plane), gather(results, levels, at, 0))


@kernel
def _mix(images: Any, partners: Any, table: Any, width: int, out: Any) -> None:
    for n in range(len(images)):
        amount, left, top = table[n, 0], int(table[n, 1]), int(table[n, 2])
        length, lines, rest = int(table[n, 3]) - left, int(table[n, 4]) - top, np.float32(1) - amount
        if length == width:  # whole rows are one run
            length, lines = length * lines, 1
        for channel in range(images.shape[1]):
            own, other, result = images[n, channel], images[partners[n], channel], out[n, channel]
            _copy(own, result)
            for line in range(top, top + lines if amount > 0 else top):
                start = line * width + left
                tail = start + length - length % LANES
                for at in range(start, tail, LANES):
                    store(result, at, load(own, at) * rest + load(other, at) * amount)
                for at in range(tail, start + length):
                    result[at] = own[at] * rest + other[at] * amount


KERNELS = {
    filters.sharpness: _sharpness,
    filters.separable_convolution: _blur,
    color.autocontrast: _autocontrast,
    color.equalize: _equalize,
}
