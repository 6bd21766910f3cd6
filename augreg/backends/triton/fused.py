"""A whole pass as one Triton kernel, with a second launch where contrast needs the image's mean.

The kernel reads its program at run time, as the CPU's does, so a new pipeline compiles nothing. One program
instance makes a run of pixels of one sample: all three channels of RGB, and otherwise one channel.
"""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import numpy as np
import torch
import triton
import triton.language as tl

from augreg.backends import opcodes, sampling
from augreg.backends.plain import upload
from augreg.backends.torch.warp import WHITE
from augreg.ops import color, noise, stages

_BLOCK = 256

# A kernel can read only those globals that are marked constant.
NORMALIZE, CONTRAST, SATURATION, HUE = map(
    tl.constexpr, (opcodes.NORMALIZE, opcodes.CONTRAST, opcodes.SATURATION, opcodes.HUE)
)
NOISE, SALT_AND_PEPPER, ERASE, SOLARIZE = map(
    tl.constexpr, (opcodes.NOISE, opcodes.SALT_AND_PEPPER, opcodes.ERASE, opcodes.SOLARIZE)
)
RADIUS_X, RADIUS_Y, PATH, COPY = map(
    tl.constexpr, (sampling.RADIUS_X, sampling.RADIUS_Y, sampling.PATH, sampling.COPY)
)
BORDER, COLUMNS = map(tl.constexpr, (sampling.BORDER, sampling.COLUMNS))
CONSTANT, REFLECT, SHARP = map(tl.constexpr, (stages.CONSTANT, stages.REFLECT, stages.SHARP))
RED, GREEN, BLUE = map(tl.constexpr, color.LUMA)
SPREAD, MULTIPLY_1, MULTIPLY_2 = map(tl.constexpr, (noise.SPREAD, noise.MULTIPLY_1, noise.MULTIPLY_2))
L4, L3, L2, L1, L0 = map(tl.constexpr, noise.LOG2_MANTISSA)
Q6, Q5, Q4, Q3, Q2, Q1, Q0 = map(tl.constexpr, noise.QUANTILE)


def render(stage: sampling.LoweredPass, images: torch.Tensor | None, out: torch.Tensor) -> None:
    count, channels, height, width = out.shape
    warp, source = stage.warp, out if images is None else images
    # One transfer: the program, and then a row for each sample with its table, geometry and waves.
    parts = [stage.table, warp.geometry, warp.waves.reshape(count, -1)] if warp else [stage.table]
    rows = np.concatenate(parts, axis=1)
    data = upload(np.concatenate([stage.code.ravel(), rows.ravel()], dtype=np.float32), out.device)

    operations = stage.code[:, 0].tolist()
    stops = [index for index, operation in enumerate(operations) if operation == opcodes.CONTRAST]
    blocks = triton.cdiv(height * width, _BLOCK)
    sums = out.new_empty((len(stops) + 1, count * blocks)) if stops else data
    groups = 1 if channels == 3 else channels
    for sweep, (start, stop) in enumerate(zip([0, *stops], [*stops, len(operations)], strict=True)):
        _pass[(count * blocks * groups,)](
            source, out, data, sums, *source.stride(), *source.shape[2:], height, width, groups, blocks,
            count * blocks, sweep, start, stop, stage.code.size, rows.shape[1], stage.table.shape[1],
            warp.waves.shape[1] if warp else 0, float(warp.fill[0]) if warp else 0.0,
            WHITE.get(source.dtype, 1.0),
            WARP=warp is not None and sweep == 0, SUM=sweep < len(stops), RGB=channels == 3, BLOCK=_BLOCK,
        )  # fmt: skip


@triton.jit
def _clamp(x, low, high):
    """NaN becomes `low`, so that any coordinate is safe to index with."""
    x = tl.where(x > low, x, low)
    return tl.where(x < high, x, high)


@triton.jit
def _window(u, size, border, radius, taps):
    """A coordinate inside the source, its cover, and its first tap."""
    cover = _clamp(size + 1.0 - 2.0 * tl.abs(u - (size - 1.0) * 0.5), 0.0, 1.0)
    inside = _clamp(u, -0.5, size - 0.5)
    if border == REFLECT:
        period = tl.maximum(2.0 * (size - 1.0), 1.0)
        mirrored = tl.abs(u - period * tl.floor(u / period + 0.5))
        inside = _clamp(mirrored + cover * (inside - mirrored), -0.5, size - 0.5)
    cover = tl.where(border == CONSTANT, cover, tl.where(border == SHARP, tl.floor(cover), 1.0))
    return inside, cover, _clamp(tl.floor(inside - radius) + 1.0, 0.0, size - taps)


@triton.jit
def _warp(
    image,
    row,
    x0,
    y0,
    channel_step,
    row_step,
    column_step,
    height,
    width,
    waves,
    fill,
    white,
    RGB: tl.constexpr,
):
    x, y, border = x0, y0, tl.load(row + BORDER)
    for k in range(waves):
        wave = row + COLUMNS + 5 * k
        turns = x0 * tl.load(wave) + (y0 * tl.load(wave + 1) + tl.load(wave + 2))
        push = tl.cos(6.283185307 * (turns - tl.floor(turns + 0.5)))
        x, y = x + push * tl.load(wave + 3), y + push * tl.load(wave + 4)
    depth = tl.maximum(x * tl.load(row + 6) + (y * tl.load(row + 7) + tl.load(row + 8)), 1e-6)
    u = tl.div_rn(x * tl.load(row) + (y * tl.load(row + 1) + tl.load(row + 2)), depth)
    v = tl.div_rn(x * tl.load(row + 3) + (y * tl.load(row + 4) + tl.load(row + 5)), depth)
    radius_x, radius_y, copies = tl.load(row + RADIUS_X), tl.load(row + RADIUS_Y), tl.load(row + PATH) == COPY
    height, width = height.to(tl.float32), width.to(tl.float32)
    taps_x = tl.where(copies, 1.0, tl.minimum(tl.ceil(2.0 * radius_x), width))
    taps_y = tl.where(copies, 1.0, tl.minimum(tl.ceil(2.0 * radius_y), height))
    u, cover_x, left = _window(u, width, border, radius_x, taps_x)
    v, cover_y, top = _window(v, height, border, radius_y, taps_y)
    corner = image + top.to(tl.int64) * row_step + left.to(tl.int64) * column_step

    weights, red, green, blue = tl.zeros_like(u), tl.zeros_like(u), tl.zeros_like(u), tl.zeros_like(u)
    for j in range(taps_y.to(tl.int32)):
        weight_y = tl.maximum(radius_y - tl.abs(top + j - v), 0.0)
        for i in range(taps_x.to(tl.int32)):
            weight = weight_y * tl.maximum(radius_x - tl.abs(left + i - u), 0.0)
            tap = corner + j * row_step + i * column_step
            weights += weight
            red += weight * tl.load(tap).to(tl.float32)
            if RGB:
                green += weight * tl.load(tap + channel_step).to(tl.float32)
                blue += weight * tl.load(tap + 2 * channel_step).to(tl.float32)
    cover, whole = cover_x * cover_y, weights * white
    return (
        _finish(red, whole, cover, fill),
        _finish(green, whole, cover, fill),
        _finish(blue, whole, cover, fill),
    )


@triton.jit
def _finish(total, whole, cover, fill):
    return tl.where(cover > 0, tl.div_rn(total, whole) * cover + (1.0 - cover) * fill, fill)


@triton.jit
def _shift(bits, by: tl.constexpr):
    return (bits.to(tl.uint32, bitcast=True) >> by).to(tl.int32, bitcast=True)


@triton.jit
def _hash(index, keys):
    x = index + tl.load(keys).to(tl.int32) * SPREAD
    x = (x ^ _shift(x, 16)) * MULTIPLY_1 + tl.load(keys + 1).to(tl.int32) * SPREAD
    x = (x ^ _shift(x, 15)) * MULTIPLY_2
    return x ^ _shift(x, 16)


@triton.jit
def _normal(bits):
    tail = (_shift(bits, 1) | 1).to(tl.float32).to(tl.int32, bitcast=True)
    m = ((tail & 0x7FFFFF) | 0x3F800000).to(tl.float32, bitcast=True)
    t = tl.sqrt((159 - (tail >> 23)).to(tl.float32) - ((((L4 * m + L3) * m + L2) * m + L1) * m + L0))
    quantile = (((((Q6 * t + Q5) * t + Q4) * t + Q3) * t + Q2) * t + Q1) * t + Q0
    return tl.where((bits & 1) != 0, -quantile, quantile)


@triton.jit
def _each_channel(value, operation, p, channel, pixel, pixels, x, y, mean):
    amount = tl.load(p)
    if operation == NORMALIZE:
        scale = p + 1 + tl.where(amount > 1, channel, 0)
        value = value * tl.load(scale) + tl.load(scale + amount.to(tl.int32) + 1)
    elif operation <= CONTRAST:
        value = _clamp(value * amount + tl.where(operation == CONTRAST, mean * (1.0 - amount), 0.0), 0.0, 1.0)
    elif operation == NOISE:
        value += _normal(_hash(channel * pixels + pixel, p)) * tl.load(p + 2)
        value = tl.where(tl.load(p + 3) != 0, _clamp(value, 0.0, 1.0), value)
    elif operation == SALT_AND_PEPPER:
        bits = _hash(pixel, p)
        hit = _shift(bits, 8).to(tl.float32) < tl.load(p + 2) * 16777216.0
        value = tl.where(hit, (bits & 1).to(tl.float32), value)
    elif operation == ERASE:
        hit = (x >= amount) & (y >= tl.load(p + 1)) & (x < tl.load(p + 2)) & (y < tl.load(p + 3))
        value = tl.where(hit, tl.load(p + 4), value)
    elif operation == SOLARIZE:
        value = _clamp(value, 0.0, 1.0)
        value = tl.where(value >= amount, 1.0 - value, value)
    else:
        value = tl.floor((_clamp(value, 0.0, 1.0) * 255.0 + 0.5) / amount) * amount / 255.0
    return value


@triton.jit
def _dip(sixths):
    sixths -= 6.0 * tl.floor(sixths / 6.0)
    return _clamp(tl.minimum(sixths, 4.0 - sixths), 0.0, 1.0)


@triton.jit
def _across_channels(red, green, blue, operation, amount):
    if operation == HUE:
        red, green, blue = _clamp(red, 0.0, 1.0), _clamp(green, 0.0, 1.0), _clamp(blue, 0.0, 1.0)
        most = tl.maximum(tl.maximum(red, green), blue)
        chroma = most - tl.minimum(tl.minimum(red, green), blue)
        other = tl.where(green >= most, blue - red + 2.0 * chroma, red - green + 4.0 * chroma)
        sixths = tl.where(red >= most, green - blue, other) / tl.maximum(chroma, 1e-12) + 6.0 * amount
        red = most - chroma * _dip(sixths + 5.0)
        green = most - chroma * _dip(sixths + 3.0)
        blue = most - chroma * _dip(sixths + 1.0)
    else:
        gray = (red * RED + green * GREEN + blue * BLUE) * (1.0 - amount)
        red, green, blue = red * amount + gray, green * amount + gray, blue * amount + gray
    return _clamp(red, 0.0, 1.0), _clamp(green, 0.0, 1.0), _clamp(blue, 0.0, 1.0)


# Triton would otherwise compile again whenever one of these is 1 or a multiple of 16.
_VARYING = """sample_step channel_step row_step column_step source_height source_width
    height width groups blocks sums_step sweep start stop program_size row_size table_size waves
""".split()  # noqa: SIM905


@triton.jit(do_not_specialize=_VARYING)
def _pass(
    source, out, data, sums, sample_step: tl.int64, channel_step: tl.int64, row_step: tl.int64, column_step: tl.int64,
    source_height, source_width, height, width, groups, blocks,
    sums_step, sweep, start, stop, program_size, row_size, table_size, waves, fill, white,
    WARP: tl.constexpr, SUM: tl.constexpr, RGB: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    block, plane = tl.program_id(0) % blocks, tl.program_id(0) // blocks
    sample, channel, pixels = (plane // groups).to(tl.int64), plane % groups, height * width
    pixel = block * BLOCK + tl.arange(0, BLOCK)
    real = pixel < pixels
    x, y = (pixel % width).to(tl.float32), (pixel // width).to(tl.float32)
    table = data + program_size + sample * row_size
    target = out + plane.to(tl.int64) * pixels * (3 if RGB else 1) + pixel

    if WARP:
        image = source + sample * sample_step + channel * channel_step
        red, green, blue = _warp(
            image, table + table_size, x, y, channel_step, row_step, column_step, source_height, source_width,
            waves, fill, white, RGB,
        )  # fmt: skip
    else:
        red = tl.load(target, real, 0.0)
        green = tl.load(target + pixels, real, 0.0) if RGB else red
        blue = tl.load(target + 2 * pixels, real, 0.0) if RGB else red

    # Each block of the last sweep left its own sum, because atomic additions would differ from run to run.
    partial = tl.zeros_like(red)
    for first in range(0, tl.where(sweep > 0, blocks, 0), BLOCK):
        each = first + tl.arange(0, BLOCK)
        partial += tl.load(sums + (sweep - 1) * sums_step + sample * blocks + each, each < blocks, 0.0)
    mean = tl.sum(partial) / pixels

    for k in range(start, stop):
        operation, p = tl.load(data + 2 * k).to(tl.int32), table + tl.load(data + 2 * k + 1).to(tl.int32) + 1
        if tl.load(p - 1) != 0:
            if (operation == SATURATION) | (operation == HUE):
                if RGB:
                    red, green, blue = _across_channels(red, green, blue, operation, tl.load(p))
            else:
                red = _each_channel(red, operation, p, channel, pixel, pixels, x, y, mean)
                if RGB:
                    green = _each_channel(green, operation, p, channel + 1, pixel, pixels, x, y, mean)
                    blue = _each_channel(blue, operation, p, channel + 2, pixel, pixels, x, y, mean)

    tl.store(target, red, real)
    if RGB:
        tl.store(target + pixels, green, real)
        tl.store(target + 2 * pixels, blue, real)
    if SUM:
        luma = red * RED + green * GREEN + blue * BLUE if RGB else red
        tl.store(sums + sweep * sums_step + sample * blocks + block, tl.sum(tl.where(real, luma, 0.0)))
