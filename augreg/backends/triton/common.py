"""Small pieces that all kernels use."""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import inspect

import triton
import triton.language as tl

from augreg.backends.triton.constants import (
    BLUE,
    GREEN,
    INSTRUCTION_COLUMNS,
    OPCODE,
    PARAMETER_STRIDE,
    PARAMETERS,
    RED,
)


def entry_point(function):
    """A kernel. Triton would otherwise compile it again whenever an argument is 1 or a multiple of 16."""
    parameters = inspect.signature(function).parameters.values()
    return triton.jit(
        function, do_not_specialize=[one.name for one in parameters if one.annotation is not tl.constexpr]
    )


@triton.jit
def clamp(x, low, high):
    """NaN becomes `low`, so that any coordinate is safe to index with."""
    x = tl.where(x > low, x, low)
    return tl.where(x < high, x, high)


@triton.jit
def unit(x):
    x = tl.where(x > 0.0, x, 0.0)
    return tl.where(x < 1.0, x, 1.0)


@triton.jit
def luma(red, green, blue):
    return red * RED + green * GREEN + blue * BLUE


@triton.jit
def inside_box(box, x, y):
    x, y = x.to(tl.float32), y.to(tl.float32)
    return (x >= tl.load(box)) & (y >= tl.load(box + 1)) & (x < tl.load(box + 2)) & (y < tl.load(box + 3))


@triton.jit
def instruction(code, at, parameters, sample):
    """Its opcode, and a pointer to the sample's parameters. Whether it is on stands just before them."""
    row = code + at * INSTRUCTION_COLUMNS
    own = parameters + tl.load(row + PARAMETERS) + sample * tl.load(row + PARAMETER_STRIDE)
    return tl.load(row + OPCODE).to(tl.int32), own + 1


@triton.jit
def load_pixels(at, channel_stride, RGB: tl.constexpr):
    """Without RGB, green and blue repeat the one channel, and are never stored."""
    red = tl.load(at).to(tl.float32)
    green, blue = red, red
    if RGB:
        green = tl.load(at + channel_stride).to(tl.float32)
        blue = tl.load(at + channel_stride + channel_stride).to(tl.float32)
    return red, green, blue


@triton.jit
def store_pixels(at, channel_stride, real, red, green, blue, RGB: tl.constexpr):
    tl.store(at, red.to(at.dtype.element_ty), real)
    if RGB:
        tl.store(at + channel_stride, green.to(at.dtype.element_ty), real)
        tl.store(at + channel_stride + channel_stride, blue.to(at.dtype.element_ty), real)
