"""Tell the kernel where each sample's pixels are, so that any batch is read in place, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from augreg.backends.torch.schedule import checked_indexes, plain_tensors
from augreg.backends.torch.warp import WHITE
from augreg.core.rng import Ints
from augreg.ops.batch import Batch

DTYPES = (torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32)


class Source(NamedTuple):
    """A sample is (offset, frame stride, channel stride, row stride, column stride, height, width), in values.

    Either `table` has such a row for each sample, or all are like `layout`, whose offset is the distance between them.
    """

    tensors: list[Tensor]  # offsets count from the first, and the others only need to be kept alive
    table: Ints | None
    layout: Sequence[int] = (0,) * 7


def locate(batch: Batch) -> Source:
    stacks, frames = batch.stacks, batch.frames
    dtype = stacks[0].dtype
    if (
        not isinstance(dtype, torch.dtype)
        or dtype not in DTYPES
        or any(one.dtype is not dtype for one in stacks)
    ):
        return locate(Batch(_of_one_dtype(plain_tensors(batch)), batch.sizes, frames=frames))
    if batch.packing is not None:
        offsets, channels, planar = batch.packing
        heights, widths = batch.sizes.T
        strides = (heights * widths, widths, 1) if planar else (1, widths * channels, channels)
        columns = offsets, heights * widths * channels, *strides, heights, widths
        return Source([stacks[0].contiguous()], np.stack(np.broadcast_arrays(*columns), 1, dtype=np.int64))
    layouts = [(one.stride(0) * frames, *one.stride(), *one.shape[2:]) for one in stacks]
    if len(stacks) == 1 and batch.indexes is None:
        return Source(stacks, None, layouts[0])
    if batch.indexes is None:
        owners, within = members([len(stack) // frames for stack in stacks])
    else:
        owners, within = np.zeros(len(batch.indexes), np.int64), checked_indexes(batch)
    table = np.array(layouts, np.int64).take(owners, 0)
    table[:, 0] = table[:, 0] * within + offsets_from_first(stacks)[owners]
    return Source(stacks, table)


def members(counts: Sequence[int]) -> tuple[Ints, Ints]:
    """For stacks of these lengths laid end to end: each item's stack, and its index in that stack."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def offsets_from_first(tensors: Sequence[Tensor]) -> Ints:
    addresses = np.array([tensor.data_ptr() for tensor in tensors], np.int64)
    return (addresses - addresses[0]) // tensors[0].element_size()


def _of_one_dtype(stacks: list[Tensor]) -> list[Tensor]:
    if stacks[0].dtype in DTYPES and len({stack.dtype for stack in stacks}) == 1:
        return stacks
    return [stack.float() / WHITE.get(stack.dtype, 1.0) for stack in stacks]
