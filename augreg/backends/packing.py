"""Copy the pixels that a batch's plans read into one buffer, which can travel to another process or to a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch

from augreg.backends import sampling
from augreg.backends.numba.sources import to_array
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for
from augreg.ops.batch import Batch, of_buffer
from augreg.ops.joins import Collage
from augreg.ops.packing import pack
from augreg.ops.plan import Plan
from augreg.ops.stages import REPEATING, Stage, Warp
from augreg.steps.base import affine

_WORTH_CROPPING = 128 * 128  # pixels; smaller images are copied faster all at once
_THREAD_BYTES = 2**22  # less is copied before another thread has woken
_MOST_THREADS = 4  # copying is bound by the memory
_MARGIN = 2  # pixels, for rounding
_WIDEST = 16  # a wider filter's radius is limited by the source's size, so cropping would change it
_DTYPES = {np.uint8: torch.uint8, np.uint16: torch.uint16, np.float32: torch.float32}


def packed(
    batch: Batch, plans: list[Plan], allocate: Callable[[int], torch.Tensor], threads: int = 1
) -> tuple[Batch, list[Plan]]:
    """What the plans read of the batch, in bytes from `allocate`, and the plans for those parts."""
    sizes, frames = batch.sizes, batch.frames
    if batch.packing is None and sizes.prod(1).mean() >= _WORTH_CROPPING:
        all_starts, all_stops = zip(*(_box(plan.stages) for plan in plans), strict=True)
        starts, stops = np.min(all_starts, 0), np.max(all_stops, 0)
        boxes = zip(_samples(batch), np.hstack([starts, stops]).tolist(), strict=True)
        pieces = [sample[..., top:bottom, left:right] for sample, (top, left, bottom, right) in boxes]
        sizes, to_source = stops - starts, affine(len(starts), x=starts[:, 1], y=starts[:, 0])
        plans = [plan.from_stored(to_source, sizes, plan.warps[0].reductions) for plan in plans]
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


def _box(stages: Sequence[Stage]) -> tuple[Ints, Ints]:
    """The (N, 2) starts and stops, as rows and columns, of the parts of the sources that these stages read."""
    warp, following = stages[0], stages[min(1, len(stages) - 1)]
    assert isinstance(warp, Warp)
    # A mosaic, or the rest of a chain, reads the source through this warp with a filter of its own.
    if warp.lattices is not None or isinstance(following, Collage) or getattr(following, "joined", False):
        return np.zeros_like(warp.source_sizes), warp.source_sizes
    geometry, whole = sampling.lower_warp(warp).geometry.astype(np.float64), warp.source_sizes
    # A homography takes the output's rectangle to the hull of its corners. Waves first move a point by `sway` at most.
    sway = np.abs(warp.waves[..., 3:]).sum(1)
    (left, top), (right, bottom) = -sway.T, (warp.sizes[:, ::-1] - 1 + sway).T
    corners = np.array([[left, right, left, right], [top, top, bottom, bottom], np.ones((4, len(whole)))])
    x, y, depth = np.einsum("nij,jkn->ikn", geometry[:, :9].reshape(-1, 3, 3), corners)
    points = np.stack([y, x], -1) / depth.clip(sampling.LEAST_DEPTH)[..., None]

    radii = geometry[:, [sampling.RADIUS_Y, sampling.RADIUS_X]]
    reach = sampling.reach_of(sampling.filter_of(warp), radii) + _MARGIN
    low, high = points.min(0), points.max(0)
    mirrored = np.isin(warp.borders, REPEATING)[:, None] & ((low < 0) | (high > whole - 1))
    # Outside the source, the other borders read what the nearest point inside would.
    low, high = low.clip(0, whole - 1), high.clip(0, whole - 1)
    everything = mirrored | ((depth.min(0) < 0.01) | (radii.max(1) >= _WIDEST))[:, None]
    starts = np.where(everything, 0, np.floor(low - reach).clip(0))
    stops = np.where(everything, whole, np.minimum(np.ceil(high + reach) + 1, whole))
    return starts.astype(np.int64), stops.astype(np.int64)
