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
from augreg.backends.numba.coordinates import is_direct, reach_of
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
# An entry in a sample's list has its opcode, its routine and where its parameters are. The first of a sweep also
# has the size of the sweep's result, and the others a height of 0.
_OPCODE, _ROUTINE, _PLACES, _HEIGHT, _WIDTH, _ENTRY = range(6)
_NONE = opcodes.WARP


@inlined
def choose(
    parameters: Parameters, height: int, width: int, is_first: bool, can_pair: bool
) -> tuple[int, int, int]:
    """The readers for one sample's warp of an image of this size."""
    row, size = array(parameters, opcodes.GEOMETRY), array(parameters, opcodes.SIZE)
    path, kind, direct = row[sampling.PATH], row[sampling.FILTER], is_direct(parameters)
    locate = opcodes.LOCATE if direct else opcodes.TRACE
    if path == sampling.COPY and row[1] == 0:
        unmoved = row[0] + row[4] == 2 and row[2] == 0 and row[5] == 0
        if unmoved and not is_first and size[0] == height and size[1] == width:
            return _NONE, _NONE, _NONE
        if width >= LANES:
            return opcodes.COPY, _NONE, _NONE
    if path == sampling.COPY or path == sampling.NEAREST:
        return opcodes.LOCATE_NEAREST if direct else opcodes.TRACE_NEAREST, opcodes.PICK, _NONE
    if path == sampling.RESIZE and width >= LANES:
        return opcodes.FIND_WINDOWS, opcodes.RESIZE_DOWN, opcodes.RESIZE_ACROSS
    if path == sampling.INTERPOLATED and kind == sampling.LINEAR and height > 1 and width > 1:
        # Pairing a source much larger than the output would cost more than it saves.
        paired = can_pair and height * width <= 4 * size[0] * size[1]
        return locate, opcodes.BILINEAR_PAIRED if paired else opcodes.BILINEAR, _NONE
    if path == sampling.INTERPOLATED and kind >= sampling.CUBIC and height >= 4 and width >= 4:
        return locate, opcodes.BICUBIC, _NONE
    taps = math.ceil(2 * reach_of(kind, np.float32(row[sampling.RADIUS_X])))
    fits = height > 1 and (taps + 3) & -4 <= width
    return locate, opcodes.FILTERED if fits else opcodes.FILTERED_NARROW, _NONE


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
    code, values, routines = span_of(code_array), span_of(value_array), span_of(routine_array)
    stack, indexes = span_of(source_array), span_of(index_array)
    scratch, counter = span_of(scratch_array), span_of(counter_array)
    tile_start = whole(2 * len(code))  # past the list, since an instruction is longer than its entries
    entries, before = view(scratch, np.int64), 0
    out_group = out_format % opcodes.MOST_INTERLEAVED + 1
    out_itemsize = opcodes.ITEMSIZES[out_format // opcodes.MOST_INTERLEAVED]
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
        pixel_format, row_stride = stack[FORMAT], stack[ROW_STRIDE]
        height, width, row = stack[HEIGHT], stack[WIDTH], first_row + n
        can_pair = pixel_format == opcodes.PLANAR_BYTES and height * width > LANES + width
        can_pair = can_pair and row_stride <= 2 * width and channels * height * row_stride <= _MOST_PAIRED
        at = end = sweeps = most_pixels = widest = 0
        while code[at] != opcodes.WRITE:
            opcode, second, third, places = code[at], _NONE, _NONE, at + 5
            on = values[code[at + 2] + row * code[at + 3]]
            at += 2 + code[at + 1]
            if on == 0:
                continue
            source_pixels, first_slot, entry = height * width, 0, entries + end
            if opcode == opcodes.WARP:
                parameters = Parameters(values, code + places, row)
                opcode, second, third = choose(
                    parameters, height, width, sweeps == 0, can_pair and sweeps == 0
                )
                size = array(parameters, opcodes.SIZE)
                height, width = int(size[0]), int(size[1])
            elif opcode == opcodes.MOSAIC:
                size = array(Parameters(values, code + places, row), 0)
                height, width = int(size[0]), int(size[1])
            starts_sweep = _NONE < opcode < opcodes.FIRST_POINT
            if starts_sweep:
                first_slot = 0 if sweeps else pixel_format * opcodes.COUNT
                most_pixels = max(most_pixels, source_pixels if sweeps else 0)
                sweeps, widest = sweeps + 1, max(widest, width)
            while opcode != _NONE:
                if routines[first_slot + opcode] == 0:
                    return NEEDS_ROUTINE, n, first_slot + opcode
                entry[_OPCODE], entry[_ROUTINE], entry[_PLACES] = (
                    opcode,
                    routines[first_slot + opcode],
                    places,
                )
                entry[_HEIGHT], entry[_WIDTH] = height * starts_sweep, width
                opcode, second, third, starts_sweep = second, third, _NONE, False
                entry, end = entry + _ENTRY, end + _ENTRY
        places = at + 5
        if (
            entries[end - _ENTRY + _OPCODE] == opcodes.NORMALIZE
        ):  # it costs nothing as part of the final store
            end -= _ENTRY
            places = entries[end + _PLACES]
        scaling = Parameters(values, code + places, row)

        # The scratch holds the list, a tile, the spare planes, up to two whole samples, and the readers' work.
        capacity = whole(max(TILE_PIXELS, widest)) + _SLACK
        spare_start = tile_start + channels * capacity
        buffer_start = spare_start + 2 * capacity
        buffer_length = frames * channels * (whole(most_pixels) + _SLACK)
        work_start = buffer_start + min(sweeps - 1, 2) * buffer_length
        if len(scratch) < work_start + 4 * capacity:
            return NEEDS_SCRATCH, n, work_start + 4 * capacity
        spare, work = span_at(scratch, address_of(scratch + spare_start), 2 * capacity), scratch + work_start

        pixels = height * width
        out_bytes = channels * pixels * out_itemsize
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
            stop, has_noise = at + _ENTRY, False
            while stop < end and entries[stop + _HEIGHT] == 0:
                has_noise |= opcodes.NORMALIZE < entries[stop + _OPCODE] <= opcodes.LAST_NOISE
                stop += _ENTRY
            is_last, height, width = stop == end, entries[at + _HEIGHT], entries[at + _WIDTH]
            rows, stride = max(TILE_PIXELS // width, 1), capacity
            planes = span_at(scratch, address_of(scratch + tile_start), channels * capacity)
            if not is_last:
                planes = span_at(
                    scratch, address_of(scratch + buffer_start + (sweep & 1) * buffer_length), buffer_length
                )
                stride = whole(height * width) + _SLACK
            for frame in range(frames):
                image = span_at(scratch, address + frame * frame_bytes, length)
                out = span_at(scratch, out_address + (n * frames + frame) * out_bytes, channels * pixels)
                if sweep:  # a reader of statistics reads on into the later frames
                    length -= source.frame_stride
                first, ahead = frame * channels * stride, address_of(out)
                channel_bytes = (pixels if out_group == 1 else LANES) * out_itemsize
                pixel_bytes = out_group * out_itemsize
                if not is_last and frames * out_bytes > _SMALL_OUTPUT:
                    ahead = address_of(planes + (first + rows * width))
                    channel_bytes, pixel_bytes = 4 * stride, 4
                # Noise takes longest, so it hides the wait for memory best, and the readers leave prefetching to it.
                early, top = int(not has_noise), 0
                while top < height:
                    tile_rows, own = min(rows, height - top), planes + (0 if is_last else first + top * width)
                    output = ahead + top * width * pixel_bytes
                    tile = Tile(
                        own, stride, capacity, channels, frame, top, tile_rows, height, width,
                        output, channel_bytes, pixel_bytes,
                    )  # fmt: skip
                    readers_tile = Tile(
                        own, stride, capacity, channels, frame, top, tile_rows, height, width,
                        output, early * channel_bytes, early * pixel_bytes,
                    )  # fmt: skip
                    step = at
                    while step < stop and entries[step + _OPCODE] < opcodes.FIRST_POINT:
                        parameters = Parameters(values, code + entries[step + _PLACES], row)
                        needed = call(
                            entries[step + _ROUTINE], (image, source, readers_tile, parameters, work)
                        )
                        if needed:
                            return NEEDS_SCRATCH, n, work_start + needed
                        step += _ENTRY
                    if step < stop and (tile_rows * width) & (WIDE - 1):
                        for channel in range(channels):  # leftovers may be denormal, and so very slow
                            store(own, channel * stride + tile_rows * width, zeros(WIDE))
                    while step < stop:
                        parameters = Parameters(values, code + entries[step + _PLACES], row)
                        call(entries[step + _ROUTINE], (tile, parameters, spare))
                        step += _ENTRY
                    if is_last:
                        call(writer, (out, target, tile, scaling, spare))
                    top += rows
            source = Layout(height, width, width, 1, stride, channels * stride, frames, integers)
            address, frame_bytes, length, at = address_of(planes), 4 * channels * stride, buffer_length, stop
        n = take_next(counter) if len(counter) else n + 1
    return DONE, n, 0
