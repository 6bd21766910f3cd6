"""The operations that read only their own pixel. `p` points to the parameters, in their declared order."""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import triton
import triton.language as tl

from augreg.backends.triton.common import inside_box, luma, unit
from augreg.backends.triton.constants import (
    BRIGHTNESS,
    CHANNEL_GAIN,
    COLOR_MATRIX,
    ERASE,
    ERASE_WITH_NOISE,
    GAMMA,
    GAUSSIAN_NOISE,
    HUE,
    L0,
    L1,
    L2,
    L3,
    L4,
    LOOKUP_TABLE,
    MULTIPLY_1,
    MULTIPLY_2,
    NORMALIZE,
    POISSON_EXACT_BELOW,
    POISSON_NOISE,
    POISSON_TERMS,
    POSTERIZE,
    Q0,
    Q1,
    Q2,
    Q3,
    Q4,
    Q5,
    Q6,
    SALT_AND_PEPPER,
    SATURATION,
    SOLARIZE,
    SOLARIZE_ADD,
    SPECKLE_NOISE,
    SPREAD,
)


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
def _uniform(bits):
    return _shift(bits, 8).to(tl.float32) * (1.0 / 16777216.0)


@triton.jit
def _normal(bits):
    tail = (_shift(bits, 1) | 1).to(tl.float32).to(tl.int32, bitcast=True)
    m = ((tail & 0x7FFFFF) | 0x3F800000).to(tl.float32, bitcast=True)
    t = tl.sqrt((159 - (tail >> 23)).to(tl.float32) - ((((L4 * m + L3) * m + L2) * m + L1) * m + L0))
    quantile = (((((Q6 * t + Q5) * t + Q4) * t + Q3) * t + Q2) * t + Q1) * t + Q0
    return tl.where((bits & 1) != 0, -quantile, quantile)


@triton.jit
def _clipped(value, clip):
    return tl.where(tl.load(clip) != 0.0, unit(value), value)


@triton.jit
def _poisson(mean, rest, z):
    term, small = tl.exp(-mean), tl.full(mean.shape, 0.0, tl.float32)
    for k in range(POISSON_TERMS):
        rest -= term
        small += (rest >= 0.0).to(tl.float32)
        term = term * mean * (1.0 / (k + 1.0))
    root = tl.sqrt(mean)
    large = tl.floor(mean + root * z + (z * z + 2.0) * (1.0 / 6.0 - z / (72.0 * root)))
    return tl.where(mean < POISSON_EXACT_BELOW, small, tl.maximum(large, 0.0))


@triton.jit
def _with_normal_draws(value, opcode, p, index, x, y):
    bits = _hash(index, p + tl.where(opcode == ERASE_WITH_NOISE, 4, 0))
    z, amount = _normal(bits), tl.load(p + 2)
    if opcode == GAUSSIAN_NOISE:
        value = _clipped(value + z * amount, p + 3)
    elif opcode == SPECKLE_NOISE:
        value = _clipped(value * (1.0 + z * amount), p + 3)
    elif opcode == POISSON_NOISE:
        value = _clipped(_poisson(tl.maximum(value * amount, 0.0), _uniform(bits), z) / amount, p + 3)
    elif opcode == ERASE_WITH_NOISE:
        value = tl.where(inside_box(p, x, y), z, value)
    return value


@triton.jit
def _normalized(value, p, channel):
    scales = tl.load(p).to(tl.int32)
    offsets = p + scales + 1
    scale = tl.load(p + 1 + tl.where(scales > 1, channel, 0))
    return value * scale + tl.load(offsets + 1 + tl.where(tl.load(offsets) > 1.0, channel, 0))


@triton.jit
def _looked_up(value, p):
    last = tl.load(p) - 1.0
    place = unit(value) * last
    below = tl.minimum(tl.floor(place), last - 1.0)
    entry = p + 1 + below.to(tl.int32)
    low = tl.load(entry)
    return low + (place - below) * (tl.load(entry + 1) - low)


@triton.jit
def _salted(value, p, index):
    bits = _hash(index, p)
    return tl.where(_uniform(bits) < tl.load(p + 2), (bits & 1).to(tl.float32), value)


@triton.jit
def _gained(value, p, channel):
    low = tl.load(p + 2)
    return _clipped(value * (low + (tl.load(p + 3) - low) * _uniform(_hash(channel, p))), p + 4)


@triton.jit
def _each_channel(value, opcode, p, frame, channel, channels, pixel, pixels, x, y):
    amount = tl.load(p)
    if opcode >= GAUSSIAN_NOISE:
        value = _with_normal_draws(value, opcode, p, (frame * channels + channel) * pixels + pixel, x, y)
    elif opcode == NORMALIZE:
        value = _normalized(value, p, channel)
    elif opcode == BRIGHTNESS:
        value = unit(value * amount)
    elif opcode == SOLARIZE:
        value = unit(value)
        value = tl.where(value >= amount, 1.0 - value, value)
    elif opcode == SOLARIZE_ADD:
        value = unit(tl.where(value < 0.5, value + amount, value))
    elif opcode == POSTERIZE:
        value = tl.div_rn(tl.floor(tl.div_rn(unit(value) * 255.0 + 0.5, amount)) * amount, 255.0)
    elif opcode == GAMMA:
        value = tl.where(value > 0.0, tl.exp2(amount * tl.log2(unit(value))), 0.0)
    elif opcode == LOOKUP_TABLE:
        value = _looked_up(value, p)
    elif opcode == ERASE:
        value = tl.where(inside_box(p, x, y), tl.load(p + 4), value)
    elif opcode == SALT_AND_PEPPER:
        value = _salted(value, p, frame * pixels + pixel)
    elif opcode == CHANNEL_GAIN:
        value = _gained(value, p, channel)
    return value


@triton.jit
def _dip(sixths):
    sixths -= 6.0 * tl.floor(sixths / 6.0)
    return unit(tl.minimum(sixths, 4.0 - sixths))


@triton.jit
def _hue(red, green, blue, shift):
    red, green, blue = unit(red), unit(green), unit(blue)
    most = tl.maximum(tl.maximum(red, green), blue)
    chroma = most - tl.minimum(tl.minimum(red, green), blue)
    other = tl.where(green >= most, blue - red + 2.0 * chroma, red - green + 4.0 * chroma)
    sixths = tl.where(red >= most, green - blue, other) / tl.maximum(chroma, 1e-12) + 6.0 * shift
    return (
        most - chroma * _dip(sixths + 5.0),
        most - chroma * _dip(sixths + 3.0),
        most - chroma * _dip(sixths + 1.0),
    )


@triton.jit
def _saturation(red, green, blue, factor):
    gray = luma(red, green, blue) * (1.0 - factor)
    return unit(red * factor + gray), unit(green * factor + gray), unit(blue * factor + gray)


@triton.jit
def _matrix_row(red, green, blue, row):
    return unit(tl.load(row + 3) + red * tl.load(row) + green * tl.load(row + 1) + blue * tl.load(row + 2))


@triton.jit
def _matrix(red, green, blue, p):
    return (
        _matrix_row(red, green, blue, p + 1),
        _matrix_row(red, green, blue, p + 5),
        _matrix_row(red, green, blue, p + 9),
    )


@triton.jit
def apply_point(
    red, green, blue, opcode, p, frame, channel, channels, pixel, pixels, x, y, RGB: tl.constexpr
):
    if opcode < SATURATION:
        red = _each_channel(red, opcode, p, frame, channel, channels, pixel, pixels, x, y)
        if RGB:
            green = _each_channel(green, opcode, p, frame, channel + 1, channels, pixel, pixels, x, y)
            blue = _each_channel(blue, opcode, p, frame, channel + 2, channels, pixel, pixels, x, y)
    elif RGB:
        if opcode == SATURATION:
            red, green, blue = _saturation(red, green, blue, tl.load(p))
        elif opcode == HUE:
            red, green, blue = _hue(red, green, blue, tl.load(p))
        elif opcode == COLOR_MATRIX:
            red, green, blue = _matrix(red, green, blue, p)
    elif opcode == COLOR_MATRIX:
        r, g, b = _matrix(red, red, red, p)
        red = luma(r, g, b)
    return red, green, blue
