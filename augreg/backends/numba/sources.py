"""Describe images to the kernel, which reads them where they are."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.backends.numba import opcodes, render
from augreg.backends.numba.vector import LANES
from augreg.core.rng import Ints
from augreg.ops.batch import Batch, Stack

_ENCODINGS: dict[Any, str] = {
    kind: name for name in ("float32", "uint8", "uint16") for kind in (np.dtype(name), getattr(torch, name))
}


def to_array(images: Stack) -> NDArray[Any]:
    if not isinstance(images, torch.Tensor):
        return images
    return (images.float() if images.dtype == torch.bfloat16 else images).numpy()


def place(stack: Stack) -> tuple[int, tuple[int, ...]]:
    """The address of an array or a tensor, and its strides in bytes."""
    if isinstance(stack, np.ndarray):
        return stack.ctypes.data, stack.strides
    itemsize = stack.itemsize
    return stack.data_ptr(), tuple([stride * itemsize for stride in stack.stride()])


@functools.lru_cache(1024)
def _columns(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...] | None:
    """The columns from FORMAT on, or None if the kernel can't read such images."""
    if dtype not in _ENCODINGS or any(stride % dtype.itemsize for stride in strides):
        return None
    channels, height, width = shape
    channel_stride, row_stride, column_stride = (stride // dtype.itemsize for stride in strides[1:])
    # The stride of an axis of length 1 may be anything.
    channel_stride, column_stride = channel_stride * (channels > 1), column_stride if width > 1 else 1
    group = channels if channel_stride == 1 and column_stride == channels <= opcodes.MOST_INTERLEAVED else 1
    row_stride = row_stride if height > 1 else width * group
    length = (channels - 1) * channel_stride + (height - 1) * row_stride + (width - 1) * group + 1
    if (
        column_stride != group
        or channel_stride < 0
        or row_stride < width * group
        or height * row_stride >= 2**31
    ):
        return None
    return (
        opcodes.format_of(_ENCODINGS[dtype], group),
        height,
        width,
        row_stride,
        channel_stride,
        strides[0],
        length,
    )


def describe(batch: Batch) -> Ints | None:
    """The kernel's table of the stacks, or None if one of them must be copied first."""
    rows: list[int] = []
    for stack in batch.stacks:
        (address, strides), shape = place(stack), stack.shape
        if (columns := _columns(stack.dtype, shape[1:], strides)) is None:
            return None
        rows += (shape[0] // batch.frames, address, *columns)
    return np.array(rows, np.int64)


def describe_own(images: torch.Tensor, frames: int) -> Ints:
    """The same for an intermediate result, which has a vector of slack at its end."""
    count, channels, height, width = images.shape
    values = channels * height * width
    row = [count // frames, images.data_ptr(), opcodes.PLANAR_FLOATS, height, width, width, height * width]
    row += [4 * values, values + LANES]
    assert len(row) == render.COLUMNS
    return np.array(row, np.int64)


def readable(stack: Stack) -> NDArray[Any]:
    """The stack itself if the kernel can read it, and otherwise a copy."""
    images = to_array(stack)
    if _columns(images.dtype, images.shape[1:], images.strides) is not None:
        return images
    dtype = np.float32 if images.dtype.kind == "f" else images.dtype.newbyteorder("=")
    if abs(images.strides[1]) == images.itemsize and images.shape[1] <= opcodes.MOST_INTERLEAVED:
        return np.array(images.transpose(0, 2, 3, 1), dtype, order="C").transpose(0, 3, 1, 2)
    return np.array(images, dtype, order="C")
