"""The kernel that runs one sweep of a pass: it samples or reads, applies operations, and writes the result.

It reads its instructions at run time, as the CPU's does, so a new pipeline compiles nothing. One program makes a run
of pixels of one frame: all three channels of RGB, and otherwise one channel.
"""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import triton.language as tl

from augreg.backends.triton.common import entry_point, instruction, store_pixels
from augreg.backends.triton.constants import (
    BICUBIC,
    BLOCK,
    CLAMP,
    FIRST_POINT,
    GEOMETRY_COLUMNS,
    HEIGHT,
    INSTRUCTION_COLUMNS,
    NEAREST,
    NEXT_JOB,
    OPCODE,
    PLACE,
    READ,
    SAMPLE,
    SOURCE_COLUMNS,
    START,
    STOP,
    TARGET,
    WIDTH,
)
from augreg.backends.triton.points import apply_point
from augreg.backends.triton.warp import blend_with_fill, filtered, nearest
from augreg.backends.triton.whole_image import gather_statistics, read_through


@entry_point
def sweep(
    # What a warp reads: see `sources.Source`. Without a warp, `source` holds float32 planes.
    source, source_table, listed, first_sample, sample_stride: tl.int64, frame_stride: tl.int64,
    channel_stride: tl.int64, row_stride: tl.int64, column_stride: tl.int64,
    source_height: tl.int64, source_width: tl.int64, white, integers,
    # The plan's tables: see `lowering`. A `first_…` is where in the plan a buffer or this launch begins.
    geometry, waves, fill, code, parameters, jobs, job_count, first_job, first_next_job, frames, channels, blocks,
    # What the sweep before has left, and where to leave the same for the next.
    first_place: tl.int64, statistics, bins, pending, first_pending: tl.int64, next_statistics, next_bins,
    out, first_out: tl.int64, channels_last,
    SAMPLER: tl.constexpr, RGB: tl.constexpr,
):  # fmt: skip
    block, image = tl.program_id(0) % blocks, tl.program_id(0) // blocks
    channel = image * 0
    if not RGB:
        channel, image = image % channels, image // channels
    frame, index = image % frames, (image // frames).to(tl.int64)
    job = jobs + first_job + index
    height, width = (
        tl.load(job + HEIGHT * job_count).to(tl.int32),
        tl.load(job + WIDTH * job_count).to(tl.int32),
    )
    pixels = height * width
    if block * BLOCK >= pixels:  # there are blocks for the largest image
        return
    sample = tl.load(job + SAMPLE * job_count)
    start, stop = tl.load(job + START * job_count).to(tl.int32), tl.load(job + STOP * job_count).to(tl.int32)

    # Past the image's end the last pixel is made again, so that no load needs a mask.
    pixel = block * BLOCK + tl.arange(0, BLOCK)
    real = pixel < pixels
    pixel = tl.minimum(pixel, pixels - 1)
    x, y = pixel % width, pixel // width
    planes, plane = frames * channels, (frame * channels + channel) * pixels

    if SAMPLER == READ:
        opening, settings = instruction(code, start - 1, parameters, sample)
        red, green, blue = read_through(
            source + (tl.load(job + PLACE * job_count) - first_place) * planes + plane, opening, settings,
            statistics + index * channels * bins, bins, frames, channel, channels, x, y, height, width, RGB,
        )  # fmt: skip
    else:
        offset = (sample - first_sample) * sample_stride
        if listed != 0:
            entry = source_table + (sample - first_sample) * SOURCE_COLUMNS
            offset, frame_stride, channel_stride = tl.load(entry), tl.load(entry + 1), tl.load(entry + 2)
            row_stride, column_stride = tl.load(entry + 3), tl.load(entry + 4)
            source_height, source_width = tl.load(entry + 5), tl.load(entry + 6)
        own = source + (offset + frame * frame_stride + channel * channel_stride)
        row = geometry + sample * (GEOMETRY_COLUMNS + 5 * waves)
        if SAMPLER == NEAREST:
            red, green, blue, weights, coverage = nearest(
                own,
                channel_stride,
                row_stride,
                column_stride,
                source_height,
                source_width,
                row,
                waves,
                x,
                y,
                RGB,
            )
        else:
            red, green, blue, weights, coverage = filtered(
                own, channel_stride, row_stride, column_stride, source_height, source_width, row, waves, x, y,
                SAMPLER == BICUBIC, RGB,
            )  # fmt: skip
        clamps = (integers != 0) & (tl.load(row + CLAMP) != 0.0)
        red = blend_with_fill(red, weights * white, clamps, coverage, tl.load(fill + channel))
        if RGB:
            green = blend_with_fill(green, weights * white, clamps, coverage, tl.load(fill + 1))
            blue = blend_with_fill(blue, weights * white, clamps, coverage, tl.load(fill + 2))

    for at in range(start, stop):
        opcode, p = instruction(code, at, parameters, sample)
        if (opcode >= FIRST_POINT) & (tl.load(p - 1) != 0.0):
            red, green, blue = apply_point(
                red, green, blue, opcode, p, frame, channel, channels, pixel, pixels, x, y, RGB
            )

    target, next_job = tl.load(job + TARGET * job_count), tl.load(job + NEXT_JOB * job_count)
    if next_job >= 0:
        store_pixels(
            pending + (target - first_pending) * planes + plane + pixel, pixels, real, red, green, blue, RGB
        )
        gather_statistics(
            next_statistics + (next_job - first_next_job) * channels * next_bins, next_bins, channel,
            tl.load(code + stop * INSTRUCTION_COLUMNS + OPCODE), red, green, blue, real, RGB,
        )  # fmt: skip
    else:
        pixel_stride, plane_stride = (
            tl.where(channels_last != 0, channels, 1),
            tl.where(channels_last != 0, 1, pixels),
        )
        corner = out + (target - first_out) * planes + (frame * channels * pixels + channel * plane_stride)
        store_pixels(corner + pixel * pixel_stride, plane_stride, real, red, green, blue, RGB)
