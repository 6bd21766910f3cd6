"""The median filter. It works on 8-bit levels, so each instruction handles four times as many values as with floats.

Where it counts, a vector of int32 stands for its bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from augreg.backends.numba.copying import to_unit
from augreg.backends.numba.memory import load, store
from augreg.backends.numba.records import Layout, Parameters, Tile, numbers, prefetch_output
from augreg.backends.numba.spans import I64, Access, define, view
from augreg.backends.numba.vector import LANES, clamp, to_int
from augreg.core.jit import routine

_RUN = 4 * LANES
_BYTES = ir.VectorType(ir.IntType(8), _RUN)


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's merge exchange puts in order (Knuth, algorithm 5.2.2M)."""
    step = top = 2 ** ((count - 1).bit_length() - 1)
    while step:
        reach, bit, distance = top, 0, step
        while distance:
            yield from ((n, n + distance) for n in range(count - distance) if n & step == bit)
            reach, bit, distance = reach // 2, step, reach - step
        step //= 2


def _square(builder: Any, levels: Access, at: Any, stride: Any, size: int) -> list[Any]:
    rows = (builder.add(at, builder.mul(stride, I64(y))) for y in range(size))
    return [levels.read(row, x, _RUN) for row in rows for x in range(size)]


@intrinsic(prefer_literal=True)
def _by_sorting(typing: Any, levels: Any, at: Any, stride: Any, out: Any, size: Any) -> Any:
    """Store the medians of a run of squares. LLVM drops the comparisons that don't lead to the middle."""

    def emit(builder: Any, levels: Access, at: Any, stride: Any, out: Access, _: Any) -> None:
        values = _square(builder, levels, at, stride, size.literal_value)
        for low, high in _sorting_network(len(values)):
            a, b = values[low], values[high]
            values[low] = builder.select(builder.icmp_unsigned("<", a, b), a, b)
            values[high] = builder.select(builder.icmp_unsigned(">", a, b), a, b)
        out.write(I64(0), 0, values[len(values) // 2])

    return define(types.none, (levels, at, stride, out, size), emit)


@intrinsic
def _at_least(typing: Any, values: Any, bounds: Any) -> Any:
    """1 in each byte that is at least the bound's, and else 0."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        flags = builder.icmp_unsigned(">=", *(builder.bitcast(one, _BYTES) for one in operands))
        return builder.bitcast(builder.zext(flags, _BYTES), operands[0].type)

    return values(values, bounds), lower


@routine
def median(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """The first tile of a frame makes a padded copy in bytes. Past 5×5, finding the median bit by bit is faster."""
    size, width, height = int(numbers(parameters, 1)[0]), tile.width, tile.height
    reach, stride = size // 2, (width + size + 2 * _RUN) & -_RUN
    plane_length = (height + size) * stride
    needed = (stride + tile.channels * plane_length) // 4
    if len(work) < needed:
        return needed
    medians = view(work, np.uint8)
    for channel in range(tile.channels):
        levels = medians + (stride + channel * plane_length)
        for y in range(0 if tile.top else height + size - 1):
            first = channel * source.channel_stride + min(max(y - reach, 0), height - 1) * width
            line = levels + y * stride
            for x in range(0, width, LANES):
                store(line, reach + x, to_int(clamp(load(image, first + x), 0, 1) * 255 + 0.5))
            for x in range(reach):
                line[x], line[reach + width + x] = line[reach], line[reach + width - 1]
        for row in range(tile.rows):
            first = (tile.top + row) * stride
            for x in range(0, width, _RUN):
                if size == 3:
                    _by_sorting(levels, first + x, stride, medians + x, 3)
                elif size == 5:
                    _by_sorting(levels, first + x, stride, medians + x, 5)
                else:
                    found = zero = load(view(medians, np.int32), 0) * 0
                    for bit in range(7, -1, -1):
                        guess, count = found | (0x01010101 << bit), zero
                        for y in range(size):
                            for at in range(first + x + y * stride, first + x + y * stride + size):
                                count += _at_least(load(view(levels + at, np.int32), 0), guess)
                        found = found | (_at_least(count, zero + 0x01010101 * (size * size // 2 + 1)) << bit)
                    store(view(medians + x, np.int32), 0, found)
            for x in range(0, width, LANES):
                prefetch_output(tile, channel, row * width + x, image)
                store(tile.values, channel * tile.stride + row * width + x, to_unit(load(medians, x), 255.0))
    return 0
