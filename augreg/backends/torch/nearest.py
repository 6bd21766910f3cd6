"""Find the source's pixel for each of the output's, and warp masks, by the nearest rule in `sampling`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from augreg.backends import chains, sampling, shapes
from augreg.backends.plain import upload, upload_all
from augreg.backends.sampling import LoweredWarp
from augreg.backends.torch import tracing
from augreg.core.rng import Ints
from augreg.ops.batch import Stack, check_size, to_tensor
from augreg.ops.stages import FILLING, REPEATING, Sizes, Warp

_HAVE_FLOAT64 = ("cpu", "cuda")
_UNINDEXABLE = (torch.uint16, torch.uint32, torch.uint64)


def source_pixels(warp: LoweredWarp, sizes: Sizes, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each (N, H, W) output pixel: its index in a flattened source of `sizes`, and whether it is not fill."""
    there = device if device.type in _HAVE_FLOAT64 else torch.device("cpu")
    index = torch.empty((len(warp.sizes), *warp.sizes[0].tolist()), dtype=torch.int64, device=there)
    inside = torch.empty_like(index, dtype=torch.bool)
    for rows, part in tracing.alike(warp):
        x, y, coverage = tracing.trace(part, sizes[rows], bring_inside, torch.float64, there)
        lengths, chosen = upload_all([sizes[rows].astype(np.float64), rows], there)
        height, width = lengths.T[..., None, None]
        index[chosen], inside[chosen] = (
            (rounded(y, height) * width + rounded(x, width)).long(),
            coverage > 0,
        )
    return index.to(device), inside.to(device)


def bring_inside(u: Tensor, size: Tensor, border: int) -> tuple[Tensor, Tensor]:
    inside = (u + sampling.ROUND >= 0) & (u + sampling.ROUND < size)
    moved = tracing.folded(u, size, border) if border in REPEATING else u
    return torch.where(inside, u, _within(moved, size)), inside | (border not in FILLING)


def _within(u: Tensor, size: Tensor) -> Tensor:
    return u.nan_to_num().clamp(min=0).minimum(size - 1)


def rounded(u: Tensor, size: Tensor) -> Tensor:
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
    index, inside = source_pixels(chains.lower_for_masks(warps), sizes, out.device)
    lookups = None if tables is None or not tables.size else upload(tables.astype(np.int64), out.device)
    for n, (mask, part) in enumerate(zip(tensors, out.split([*map(len, tensors)]), strict=True)):
        ids = (mask.long() if mask.dtype in _UNINDEXABLE else mask).flatten(1)[:, index[n]].long()
        if lookups is not None:
            listed = ids.clamp(0, lookups.shape[1] - 1)
            ids = torch.where(listed == ids, lookups[n][listed], ids)
        part.copy_(torch.where(inside[n], ids, ignore))
    return out
