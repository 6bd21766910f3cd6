"""Follow output pixels back to the source, and warp masks, by the nearest rule in `sampling`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from augreg.backends import sampling, shapes
from augreg.backends.plain import upload, upload_all
from augreg.backends.sampling import LoweredWarp
from augreg.core.rng import Ints
from augreg.ops.batch import Stack, check_size, to_tensor
from augreg.ops.stages import EDGE, REFLECT, Sizes, Warp

_HAVE_FLOAT64 = ("cpu", "cuda")
_UNINDEXABLE = (torch.uint16, torch.uint32, torch.uint64)


def pixel_grid(size: Sequence[int], dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    height, width = size
    x, y = (torch.arange(length, dtype=dtype, device=device) for length in (width, height))
    return x, y[:, None]


def source_points(row: Tensor, waves: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """`row` is the geometry's columns and `waves` is (n, count, 5), both with axes added to broadcast over pixels."""
    x0, y0 = x, y
    for kx, ky, phase, ax, ay in waves.movedim(0, 2):
        push = torch.cos(2 * math.pi * (x0 * kx + (y0 * ky + phase)).frac())
        x, y = x + push * ax, y + push * ay
    depth = (x * row[6] + (y * row[7] + row[8])).clamp(min=sampling.LEAST_DEPTH)
    return (x * row[0] + (y * row[1] + row[2])) / depth, (x * row[3] + (y * row[4] + row[5])) / depth


def source_pixels(warps: Sequence[LoweredWarp], sizes: Sizes, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each (N, H, W) output pixel: its index in a flattened source of `sizes`, and whether it is not fill."""
    there = device if device.type in _HAVE_FLOAT64 else torch.device("cpu")
    x, y = pixel_grid(warps[-1].sizes[0].tolist(), torch.float64, there)
    inside = torch.ones((), dtype=torch.bool, device=there)
    for warp, source in zip(warps[::-1], [sizes, *(warp.sizes for warp in warps[:-1])][::-1], strict=True):
        geometry, waves, lengths = upload_all([warp.geometry, warp.waves, source.astype(np.float64)], there)
        row, (height, width) = geometry.T[..., None, None], lengths.T[..., None, None]
        x, y = source_points(row, waves[..., None, None], x, y)
        x, inside_x = _bring_inside(x, width, row[sampling.BORDER])
        y, inside_y = _bring_inside(y, height, row[sampling.BORDER])
        inside = inside & inside_x & inside_y
    index = _rounded(y, height) * width + _rounded(x, width)
    return index.long().to(device), inside.to(device)


def _bring_inside(u: Tensor, size: Tensor, border: Tensor) -> tuple[Tensor, Tensor]:
    inside = (u + sampling.ROUND >= 0) & (u + sampling.ROUND < size)
    period = (2 * size - 2).clamp(min=1)
    moved = torch.where(border == REFLECT, (u - period * (u / period + 0.5).floor()).abs(), u)
    return torch.where(inside, u, _within(moved, size)), inside | (border == REFLECT) | (border == EDGE)


def _within(u: Tensor, size: Tensor) -> Tensor:
    return u.nan_to_num().clamp(min=0).minimum(size - 1)


def _rounded(u: Tensor, size: Tensor) -> Tensor:
    return _within((u + sampling.ROUND).floor(), size)


def mask_tensors(masks: Sequence[Stack]) -> list[Tensor]:
    return [mask if isinstance(mask, Tensor) else to_tensor(mask[:, None])[:, 0] for mask in masks]


def empty_masks(warps: Sequence[Warp], masks: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    shape = sum(map(len, masks)), *shapes.output_shape(warps[-1].sizes, 1)[2:]
    check_size(shape[0], 1, *shape[1:])
    return torch.empty(shape, dtype=dtype, device=masks[0].device)


def warp_masks(
    warps: Sequence[Warp],
    masks: Sequence[Stack],
    ignore: int,
    dtype: torch.dtype = torch.int64,
    tables: Ints | None = None,
) -> Tensor:
    tensors = mask_tensors(masks)
    out = empty_masks(warps, tensors, dtype)
    sizes = np.array([mask.shape[1:] for mask in tensors])
    index, inside = source_pixels(sampling.lower_for_masks(warps), sizes, out.device)
    lookups = None if tables is None or not tables.size else upload(tables.astype(np.int64), out.device)
    for n, (mask, part) in enumerate(zip(tensors, out.split([*map(len, tensors)]), strict=True)):
        ids = (mask.long() if mask.dtype in _UNINDEXABLE else mask).flatten(1)[:, index[n]].long()
        if lookups is not None:
            listed = ids.clamp(0, lookups.shape[1] - 1)
            ids = torch.where(listed == ids, lookups[n][listed], ids)
        part.copy_(torch.where(inside[n], ids, ignore))
    return out
