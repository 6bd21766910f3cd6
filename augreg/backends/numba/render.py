"""The kernel that takes samples through their instructions. It runs only what each sample drew.

A sample's work is a series of sweeps. In each, a reader fills one tile after another, and the point operations
that follow it change the tile while it is in the first-level cache. The last sweep ends in the writer, and the
others leave a whole image for the next reader.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.backends import sampling
from augreg.backends.numba import opcodes
from augreg.backends.numba.memory import store
from augreg.backends.numba.records import Layout, Parameters, Tile, array, call, whole
from augreg.backends.numba.spans import address_of, span_at, span_of, take_next, view
from augreg.backends.numba.vector import LANES, WIDE, zeros
from augreg.core.jit import inlined, kernel

# The columns of `sources`, which has a row for each stack. ADDRESS and IMAGE_BYTES count bytes, and the rest values.
SAMPLES, ADDRESS, FORMAT, HEIGHT, WIDTH, ROW_STRIDE, CHANNEL_STRIDE, IMAGE_BYTES, LENGTH, COLUMNS = range(10)
DONE, NEEDS_ROUTINE, NEEDS_SCRATCH, NO_SUCH_SAMPLE = range(4)

TILE_PIXELS = 1024  # with its coordinates, an RGB tile then fits a 32 KiB cache
_SLACK = WIDE + LANES  # it also keeps planes from being 4 KiB apart, where they would evict each other
_MOST_PAIRED = 2**20
_SMALL_OUTPUT = 2**16  # bytes; it can wait in the cache from the first sweep to the last
# An entry in a sample's list has its routine, its locator, where its parameters are, and a reader's output size.
_ROUTINE, _LOCATOR, _PLACES, _HEIGHT, _WIDTH, _ENTRY = range(6)


@inlined
def _choose(
    parameters: Parameters, height: int, width: int, is_first: bool, can_pair: bool
) -> tuple[int, int]:
    """The locator and the reader for one sample's warp, or WARP for none."""
    row, size = array(parameters, opcodes.GEOMETRY), array(parameters, opcodes.SIZE)
    path, cubic = row[sampling.PATH], array(parameters, opcodes.CUBIC)[0]
    if path == sampling.COPY and row[1] == 0:
        unmoved = row[0] + row[4] == 2 and row[2] == 0 and row[5] == 0
        if unmoved and not is_first and size[0] == height and size[1] == width:
            return opcodes.WARP, opcodes.WARP
        if width >= LANES:
            return opcodes.WARP, opcodes.COPY
    if path == sampling.COPY or path == sampling.NEAREST:
        return opcodes.LOCATE_NEAREST, opcodes.PICK
    if path == sampling.RESIZE and width >= LANES:
        return opcodes.FIND_WINDOWS, opcodes.RESIZE
    if path == sampling.INTERPOLATED and cubic == 0 and height > 1 and width > 1:
        # Pairing a source much larger than the output would cost more than it saves.
        paired = can_pair and height * width <= 4 * size[0] * size[1]
        return opcodes.LOCATE, opcodes.BILINEAR_PAIRED if paired else opcodes.BILINEAR
    taps = math.ceil(2 * (1 + cubic) * np.float32(row[sampling.RADIUS_X]))
    return opcodes.LOCATE, opcodes.FILTERED if height > 1 and (
        taps + 3
    ) & -4 <= width else opcodes.FILTERED_NARROW


@kernel
def render(
    code_array: Any, value_array: Any, source_array: Any, index_array: Any, routine_array: Any, scratch_array: Any,
    counter_array: Any, n: int, count: int, first_row: int, frames: int, channels: int, from_integers: bool,
    out_address: int, out_format: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Render samples from `n` on, or with a counter `n` and then those that it hands out; -1 asks it at once.

    An instruction in the code is an opcode, the length of the rest, and the places of `on` and its parameters.
    The last one is the writer's. Returns DONE, or what is lacking, for which sample, and which or how much.
    """
    code, values, stack, indexes = (
        span_of(code_array),
        span_of(value_array),
        span_of(source_array),
        span_of(index_array),
    )
    routines, scratch, counter = span_of(routine_array), span_of(scratch_array), span_of(counter_array)
    tile_start = whole(2 * len(code))  # past the list, since an instruction is no shorter than an entry
    entries, before = view(scratch, np.int64), 0
    out_group = out_format % opcodes.MOST_INTERLEAVED + 1
    out_itemsize = 4 if out_format < opcodes.PLANAR_BYTES else 2
    writer = routines[out_format * opcodes.COUNT + opcodes.WRITE]
    if writer == 0:
        return NEEDS_ROUTINE, n, out_format * opcodes.COUNT + opcodes.WRITE
    if len(scratch) < tile_start:
        return NEEDS_SCRATCH, n, tile_start
    if n < 0:
        n = take_next(counter)

    while n < count:
        if len(indexes):
            sample = indexes[n]
            if sample < 0 or sample >= stack[SAMPLES]:
                return NO_SUCH_SAMPLE, n, sample
        else:
            while n - before >= stack[SAMPLES]:
                before, stack = before + stack[SAMPLES], stack + COLUMNS
            sample = n - before

        # List what this sample drew.
        pixel_format, height, width, row_stride = (
            stack[FORMAT],
            stack[HEIGHT],
            stack[WIDTH],
            stack[ROW_STRIDE],
        )
        can_pair = pixel_format == opcodes.PLANAR_BYTES and height * width > LANES + width
        can_pair = can_pair and row_stride <= 2 * width and channels * height * row_stride <= _MOST_PAIRED
        at = end = sweeps = most_pixels = widest = last_opcode = 0
        while code[at] != opcodes.WRITE:
            opcode, locator, places = code[at], opcodes.WARP, at + 5
            on = values[code[at + 2] + (first_row + n) * code[at + 3]]
            at += 2 + code[at + 1]
            if on == 0:
                continue
            before_pixels = height * width
            if opcode == opcodes.WARP:
                parameters = Parameters(values, code + places, first_row + n)
                locator, opcode = _choose(parameters, height, width, sweeps == 0, can_pair and sweeps == 0)
                if opcode == opcodes.WARP:
                    continue
                size = array(parameters, opcodes.SIZE)
                height, width = int(size[0]), int(size[1])
            entry, slot = entries + end, opcode
            entry[_HEIGHT] = 0
            if opcode < opcodes.FIRST_POINT:
                if sweeps:
                    most_pixels = max(most_pixels, before_pixels)
                else:
                    slot += pixel_format * opcodes.COUNT
                sweeps, widest = sweeps + 1, max(widest, width)
                entry[_HEIGHT], entry[_WIDTH] = height, width
            if routines[slot] == 0:
                return NEEDS_ROUTINE, n, slot
            if locator != opcodes.WARP and routines[locator] == 0:
                return NEEDS_ROUTINE, n, locator
            entry[_ROUTINE], entry[_LOCATOR], entry[_PLACES] = routines[slot], routines[locator], places
            end, last_opcode = end + _ENTRY, opcode
        writer_places = at + 5
        if last_opcode == opcodes.NORMALIZE:  # it costs nothing as part of the final store
            end -= _ENTRY
            writer_places = entries[end + _PLACES]

        # The scratch holds the list, a tile, the spare planes, up to two whole samples, and the readers' work.
        capacity = whole(max(TILE_PIXELS, widest)) + _SLACK
        spare_start = tile_start + channels * capacity
        buffer_start, buffer_length = (
            spare_start + 2 * capacity,
            frames * channels * (whole(most_pixels) + _SLACK),
        )
        work_start = buffer_start + min(sweeps - 1, 2) * buffer_length
        if len(scratch) < work_start + 4 * capacity:
            return NEEDS_SCRATCH, n, work_start + 4 * capacity
        spare, work = span_at(scratch, address_of(scratch + spare_start), 2 * capacity), scratch + work_start

        pixels = height * width
        out_bytes = channels * pixels * out_itemsize
        out_channel = (pixels if out_group == 1 else LANES) * out_itemsize
        integers = int(from_integers or pixel_format >= opcodes.PLANAR_BYTES)
        target = Layout(
            height, width, width * out_group, out_group, pixels, channels * pixels, frames, integers
        )
        source = Layout(
            stack[HEIGHT], stack[WIDTH], row_stride, pixel_format % opcodes.MOST_INTERLEAVED + 1,
            stack[CHANNEL_STRIDE], stack[IMAGE_BYTES] >> 2, frames, integers,
        )  # fmt: skip
        frame_bytes, length = stack[IMAGE_BYTES], stack[LENGTH]
        address, at = stack[ADDRESS] + sample * frames * frame_bytes, 0

        for sweep in range(sweeps):
            entry, stop = entries + at, at + _ENTRY
            while stop < end and entries[stop + _HEIGHT] == 0:
                stop += _ENTRY
            is_last, height, width = stop == end, entry[_HEIGHT], entry[_WIDTH]
            parameters = Parameters(values, code + entry[_PLACES], first_row + n)
            rows, stride = (
                max(TILE_PIXELS // width, 1),
                capacity if is_last else whole(height * width) + _SLACK,
            )
            start = tile_start if is_last else buffer_start + (sweep & 1) * buffer_length
            planes = span_at(
                scratch, address_of(scratch + start), channels * capacity if is_last else buffer_length
            )
            ahead = int(is_last or frames * out_bytes <= _SMALL_OUTPUT)
            for frame in range(frames):
                image = span_at(scratch, address + frame * frame_bytes, length)
                out = span_at(scratch, out_address + (n * frames + frame) * out_bytes, channels * pixels)
                if sweep:  # a reader of statistics reads on into the later frames
                    length -= source.frame_stride
                top = 0
                while top < height:
                    tile = Tile(
                        planes if is_last else planes + (frame * channels * stride + top * width),
                        stride, capacity, channels, frame, top, min(rows, height - top), height, width,
                        address_of(out) + ahead * top * width * out_group * out_itemsize,
                        ahead * out_channel, ahead * out_group * out_itemsize,
                    )  # fmt: skip
                    needed = call(entry[_LOCATOR], (source, tile, parameters, work)) if entry[_LOCATOR] else 0
                    needed = needed or call(entry[_ROUTINE], (image, source, tile, parameters, work))
                    if needed:
                        return NEEDS_SCRATCH, n, work_start + needed
                    if stop > at + _ENTRY and (tile.rows * width) % WIDE:
                        for channel in range(channels):  # leftovers may be denormal, and so very slow
                            store(tile.values, channel * stride + tile.rows * width, zeros(WIDE))
                    point = at + _ENTRY
                    while point < stop:
                        own = Parameters(values, code + entries[point + _PLACES], first_row + n)
                        call(entries[point + _ROUTINE], (tile, own, spare))
                        point += _ENTRY
                    if is_last:
                        call(
                            writer,
                            (
                                out,
                                target,
                                tile,
                                Parameters(values, code + writer_places, first_row + n),
                                spare,
                            ),
                        )
                    top += rows
            source = Layout(height, width, width, 1, stride, channels * stride, frames, integers)
            address, frame_bytes, length, at = address_of(planes), 4 * channels * stride, buffer_length, stop
        n = take_next(counter) if len(counter) else n + 1
    return DONE, n, 0
