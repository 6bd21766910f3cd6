"""The operations that read other pixels than their own, from the float32 planes that an earlier launch has left.

That launch also gathers the statistics that they need, as int64 bins that start at 0. Atomic operations on integers
give the same result in any order, so every run gives the same pixels.
"""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import triton
import triton.language as tl

from augreg.backends.triton.common import clamp, entry_point, inside_box, load_pixels, luma, unit
from augreg.backends.triton.constants import (
    ACROSS,
    AUTOCONTRAST,
    CONTRAST,
    CONVOLUTION,
    DOWN,
    EQUALIZE,
    FLAT,
    INSTRUCTION_COLUMNS,
    MIX,
    OPCODE,
    SHARPNESS,
    START,
)

_FIXED_POINT = tl.constexpr(2.0**24)
_BITS_OF_ONE = tl.constexpr(0x3F800000)


@triton.jit
def _level(value):
    return (unit(value) * 255.0 + 0.5).to(tl.int32)


@triton.jit
def _gather_channel(own, opcode, value, real):
    if opcode == AUTOCONTRAST:  # floats that are not negative have the order of their bits
        bits = unit(value).to(tl.int32, bitcast=True)
        tl.atomic_max(own, tl.max(bits).to(tl.int64), sem="relaxed")
        tl.atomic_max(own + 1, tl.max(-bits + _BITS_OF_ONE).to(tl.int64), sem="relaxed")
    elif opcode == EQUALIZE:
        tl.atomic_add(own + _level(value), tl.full(value.shape, 1, tl.int64), mask=real, sem="relaxed")


@triton.jit
def gather_statistics(statistics, bins, channel, opcode, red, green, blue, real, RGB: tl.constexpr):
    """For the `opcode` that comes next. Where a value is not `real`, it repeats one that is."""
    if opcode == CONTRAST:
        gray = red
        if RGB:
            gray = luma(red, green, blue)
        total = clamp(tl.sum(tl.where(real, gray, 0.0)), -_FIXED_POINT, _FIXED_POINT)
        tl.atomic_add(statistics, (total * _FIXED_POINT).to(tl.int64), sem="relaxed")
    elif opcode > CONTRAST:
        _gather_channel(statistics + channel * bins, opcode, red, real)
        if RGB:
            _gather_channel(statistics + bins, opcode, green, real)
            _gather_channel(statistics + 2 * bins, opcode, blue, real)


@entry_point
def equalizing_tables(statistics, code, jobs, job_count, first_job, channels):
    """Turn one channel's histogram into its table, in place, if its job begins by equalizing."""
    start = tl.load(jobs + START * job_count + first_job + tl.program_id(0) // channels)
    if tl.load(code + (start - 1) * INSTRUCTION_COLUMNS + OPCODE) == EQUALIZE:
        level = tl.arange(0, 256)
        own = statistics + tl.program_id(0).to(tl.int64) * 256 + level
        counts = tl.load(own)
        highest = tl.max(tl.where(counts > 0, level, 0))
        step = tl.sum(tl.where(level < highest, counts, 0)) // 255
        table = tl.minimum((tl.cumsum(counts, 0) - counts + step // 2) // tl.maximum(step, 1), 255)
        tl.store(own, tl.where(step > 0, table, level.to(tl.int64)))


@triton.jit
def _stretched(value, own):
    high = tl.load(own).to(tl.int32).to(tl.float32, bitcast=True)
    low = (-tl.load(own + 1).to(tl.int32) + _BITS_OF_ONE).to(tl.float32, bitcast=True)
    value = unit(value)
    return tl.where(high - low < FLAT, value, tl.div_rn(value - low, high - low))


@triton.jit
def _sharpened(value, at, factor, x, y, height, width):
    inner = (x > 0) & (y > 0) & (x < width - 1) & (y < height - 1)
    total = 4.0 * value
    for j in tl.static_range(3):
        for i in tl.static_range(3):
            total += tl.load(at + ((j - 1) * width + (i - 1)), inner, 0.0)
    smooth = total / 13.0
    return unit(tl.where(inner, smooth + factor * (value - smooth), value))


@triton.jit
def _mixed(value, partner, p, x, y):
    amount = tl.where(inside_box(p + 2, x, y), tl.load(p + 1), 0.0)
    hit = amount > 0.0
    return tl.where(hit, (1.0 - amount) * value + amount * tl.load(partner, hit, 0.0), value)


@triton.jit
def _one_channel(value, at, opcode, p, statistics, own, count, sample_stride, x, y, height, width):
    if opcode == MIX:
        value = _mixed(value, at + tl.load(p).to(tl.int64) * sample_stride, p, x, y)
    elif opcode == SHARPNESS:
        value = _sharpened(value, at, tl.load(p), x, y, height, width)
    elif opcode == CONTRAST:
        factor = tl.load(p)
        mean = tl.load(statistics).to(tl.float32) / (count.to(tl.float32) * _FIXED_POINT)
        value = unit(value * factor + mean * (1.0 - factor))
    elif opcode == AUTOCONTRAST:
        value = _stretched(value, own)
    elif opcode == EQUALIZE:
        value = tl.div_rn(tl.load(own + _level(value)).to(tl.float32), 255.0)
    return value


@triton.jit
def _mirrored(index, radius, size):
    period = tl.maximum(2 * size - 2, 1)
    index = tl.abs(index)
    if radius >= size:  # a remainder is slow, and only a tiny image needs it
        index = index % period
    return tl.minimum(index, period - index)


@triton.jit
def _convolved(plane, opcode, p, x, y, height, width, RGB: tl.constexpr):
    side = tl.load(p).to(tl.int32)
    rows, columns = tl.where(opcode == ACROSS, 1, side), tl.where(opcode == DOWN, 1, side)
    red = tl.full(x.shape, 0.0, tl.float32)
    green, blue = red, red
    for j in range(rows):
        line = plane + _mirrored(y + (j - rows // 2), rows // 2, height) * width
        for i in range(columns):
            weight = tl.load(p + 1 + j * columns + i)
            if weight != 0.0:  # a narrow filter is padded to the widest in its plan
                r, g, b = load_pixels(
                    line + _mirrored(x + (i - columns // 2), columns // 2, width), height * width, RGB
                )
                red, green, blue = red + weight * r, green + weight * g, blue + weight * b
    return red, green, blue


@triton.jit
def read_through(
    plane, opcode, p, statistics, bins, frames, channel, channels, x, y, height, width, RGB: tl.constexpr
):
    """The pixels at (x, y) after an operation of this module, or as they are for the opcode NOTHING."""
    pixels = height * width
    at, sample_stride, own = plane + (y * width + x), frames * channels * pixels, statistics + channel * bins
    count = sample_stride
    if RGB:
        count = frames * pixels
    if (opcode >= CONVOLUTION) & (opcode <= ACROSS):
        red, green, blue = _convolved(plane, opcode, p, x, y, height, width, RGB)
    else:
        red, green, blue = load_pixels(at, pixels, RGB)
        red = _one_channel(red, at, opcode, p, statistics, own, count, sample_stride, x, y, height, width)
        if RGB:
            green = _one_channel(
                green,
                at + pixels,
                opcode,
                p,
                statistics,
                own + bins,
                count,
                sample_stride,
                x,
                y,
                height,
                width,
            )
            blue = _one_channel(
                blue,
                at + 2 * pixels,
                opcode,
                p,
                statistics,
                own + 2 * bins,
                count,
                sample_stride,
                x,
                y,
                height,
                width,
            )
    return red, green, blue
