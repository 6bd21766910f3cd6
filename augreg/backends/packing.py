"""Copy a batch's raw pixels into one buffer, which can travel to another process or to a device."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from augreg.backends.numba.sources import to_array
from augreg.backends.regions import regions, within
from augreg.core.threads import parallel_for
from augreg.ops.batch import Batch, of_buffer
from augreg.ops.packing import pack
from augreg.ops.plan import Plan

_WORTH_CROPPING = 128 * 128  # pixels; smaller images are copied faster all at once
_THREAD_BYTES = 2**22  # less is copied before another thread has woken
_MOST_THREADS = 4  # copying is bound by the memory
_DTYPES = {np.uint8: torch.uint8, np.uint16: torch.uint16, np.float32: torch.float32}


def packed(
    batch: Batch, plans: list[Plan], allocate: Callable[[int], torch.Tensor], threads: int = 1
) -> tuple[Batch, list[Plan]]:
    """What the plans read of the batch, in bytes from `allocate`, and the plans for those parts."""
    sizes, frames = batch.sizes, batch.frames
    if batch.packing is None and sizes.prod(1).mean() >= _WORTH_CROPPING:
        starts, sizes = regions(plans)
        boxes = zip(_samples(batch), np.hstack([starts, starts + sizes]).tolist(), strict=True)
        pieces = [sample[..., top:bottom, left:right] for sample, (top, left, bottom, right) in boxes]
        plans = [within(plan, starts, sizes) for plan in plans]
    else:
        pieces = list(map(to_array, batch.gathered().stacks))
    if len({piece.dtype for piece in pieces}) > 1:
        pieces = _in_one_dtype(pieces)
    dtype = _DTYPES[np.float32 if pieces[0].dtype.kind == "f" else pieces[0].dtype.type]
    packing, length = pack(sizes, batch.channels, frames, planar=pieces[0].strides[1] > pieces[0].strides[3])
    buffer = allocate(length * dtype.itemsize).view(dtype)
    flat, offsets = buffer.numpy(), np.cumsum([0, *(piece.size for piece in pieces)]).tolist()

    def copy(n: int) -> None:
        piece = pieces[n] if packing.planar else pieces[n].transpose(0, 2, 3, 1)
        flat[offsets[n] : offsets[n + 1]].reshape(piece.shape)[...] = piece

    parallel_for(copy, range(len(pieces)), min(threads, _MOST_THREADS, buffer.nbytes // _THREAD_BYTES))
    return of_buffer(buffer, sizes, packing, frames), plans


def _samples(batch: Batch) -> list[np.ndarray]:
    """A (frames, C, H, W) view of each. Gathering indexed rows would copy whole images."""
    stacks = batch.stacks
    if batch.indexes is not None or len(stacks) != len(batch.sizes):
        stacks = [sample.stacks[0] for sample in batch.samples()]
    return list(map(to_array, stacks))


def _in_one_dtype(pieces: list[np.ndarray]) -> list[np.ndarray]:
    whites = [1 if piece.dtype.kind == "f" else np.iinfo(piece.dtype).max for piece in pieces]
    if 1 in whites:
        return [piece.astype(np.float32) / white for piece, white in zip(pieces, whites, strict=True)]
    return [piece.astype(np.uint16) * (65535 // white) for piece, white in zip(pieces, whites, strict=True)]
