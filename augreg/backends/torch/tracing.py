"""Follow output pixels back to the source, through a warp's links, as tensor code."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from augreg.backends import chains, sampling
from augreg.backends.plain import upload, upload_all
from augreg.backends.sampling import LoweredWarp
from augreg.core.rng import Ints
from augreg.ops.stages import SYMMETRIC, WRAP, Sizes

# From a coordinate, the canvas's length and its border: a coordinate inside, and the fraction that is not fill.
BringInside = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]


def pixel_grid(size: Sequence[int], dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    height, width = size
    x, y = (torch.arange(length, dtype=dtype, device=device) for length in (width, height))
    return x, y[:, None]


def alike(warp: LoweredWarp, columns: Sequence[int] = ()) -> Iterator[tuple[Ints, LoweredWarp]]:
    """The samples in groups that have the same borders, and the same values in these columns of the geometry."""
    keys = warp.geometry[:, [*columns, sampling.BORDER, sampling.LINKS]]
    if warp.links is not None:
        keys = np.column_stack([keys, warp.links[..., sampling.BORDER]])
    for key in np.unique(keys, axis=0):
        rows = np.flatnonzero((keys == key).all(1))
        yield rows, warp.take(rows)


def folded(u: Tensor, size: Tensor, border: int) -> Tensor:
    """The place in the source that a mirroring or wrapping border shows at `u`."""
    if border == WRAP:
        return u - size * ((u + 0.5) / size).floor()
    shift = 0.5 if border == SYMMETRIC else 0.0
    period, u = (2 * (size - 1) + 4 * shift).clamp(min=1), u + shift
    return (u - period * (u / period + 0.5).floor()).abs() - shift


def trace(
    warp: LoweredWarp, sizes: Sizes, bring_inside: BringInside, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """For samples that are `alike`, with sources of `sizes`: each (n, H, W) pixel's u, v and coverage."""
    if count := int(warp.geometry[0, sampling.LINKS]):
        assert warp.links is not None
        links = warp.links[:, :count]
    else:
        links = np.zeros((len(warp.geometry), 1, chains.LINK))
        links[:, 0, : sampling.BORDER + 1] = warp.geometry[:, : sampling.BORDER + 1]
        links[:, 0, [chains.HEIGHT, chains.WIDTH]], links[:, 0, chains.LAST_WAVE] = sizes, warp.waves.shape[1]
    x, y = pixel_grid(warp.sizes[0].tolist(), dtype, device)
    coverage, precision = torch.ones((), dtype=dtype, device=device), f"f{dtype.itemsize}"
    for link in links.swapaxes(0, 1):
        numbers = np.arange(warp.waves.shape[1])
        own = (numbers >= link[:, chains.FIRST_WAVE, None]) & (numbers < link[:, chains.LAST_WAVE, None])
        waves = (warp.waves * own[..., None])[:, own.any(0)]
        table, wave_table = upload_all([link.astype(precision), waves.astype(precision)], device)
        row, border = table.T[..., None, None], int(link[0, sampling.BORDER])
        x, y = _bent(wave_table[..., None, None], x, y)
        if link[:, chains.LATTICE].any():
            points = torch.stack(torch.broadcast_tensors(x, y, row[0])[:2], -1)
            for n in np.flatnonzero(link[:, chains.LATTICE]):
                lattice = upload(warp.lattices[int(link[n, chains.LATTICE])], device).to(dtype)
                points[n] += _offsets(lattice, points[n] * table[n, chains.STEP_X : chains.STEP_Y + 1])
            x, y = points.unbind(-1)
        depth = (x * row[6] + (y * row[7] + row[8])).clamp(min=sampling.LEAST_DEPTH)
        u, v = (x * row[0] + (y * row[1] + row[2])) / depth, (x * row[3] + (y * row[4] + row[5])) / depth
        (x, across), (y, down) = (
            bring_inside(u, row[chains.WIDTH], border),
            bring_inside(v, row[chains.HEIGHT], border),
        )
        coverage = coverage * across * down
    return x, y, coverage


def _bent(waves: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x0, y0 = x, y
    for kx, ky, phase, ax, ay in waves.movedim(0, 2):
        push = torch.cos(2 * math.pi * (x0 * kx + (y0 * ky + phase)).frac())
        x, y = x + push * ax, y + push * ay
    return x, y


def _offsets(lattice: Tensor, cells: Tensor) -> Tensor:
    """At (H, W, 2) places that count the lattice's cells."""
    rows, columns = lattice.shape[:2]
    x, y = cells[..., 0].clamp(0, columns - 1), cells[..., 1].clamp(0, rows - 1)
    left, top = x.long(), y.long()
    right, bottom = (left + 1).clamp(max=columns - 1), (top + 1).clamp(max=rows - 1)
    upper, lower = (
        lattice[line, left].lerp(lattice[line, right], x.frac()[..., None]) for line in (top, bottom)
    )
    return upper.lerp(lower, y.frac()[..., None])
