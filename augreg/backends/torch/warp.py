"""A warp as tensor code. Samples are grouped by their path, so that none depends on the rest of its batch."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from augreg.backends import sampling
from augreg.backends.plain import upload
from augreg.backends.sampling import LoweredWarp
from augreg.ops.stages import CONSTANT, REFLECT, SHARP

WHITE = {torch.uint8: 255.0, torch.uint16: 65535.0}


def render(warp: LoweredWarp, images: Tensor, out: Tensor) -> None:
    white = torch.full(
        (), WHITE.get(images.dtype, 1.0), device=out.device
    )  # a Python divisor would be inverted
    images = images if images.dtype == torch.uint8 else images.float()
    paths = warp.geometry[:, [sampling.PATH, sampling.BORDER]]
    for path, border in np.unique(paths, axis=0):
        rows = np.flatnonzero((paths == (path, border)).all(1))
        part = warp.take(rows)
        chosen = slice(None) if len(rows) == len(paths) else upload(rows, out.device)
        values, cover = (_separable if path == sampling.RESIZE else _general)(
            part, images[chosen], *out.shape[2:]
        )
        out[chosen] = torch.where(
            cover > 0, values / white * cover + (1 - cover) * float(warp.fill[0]), float(warp.fill[0])
        )


def _bring_inside(u: Tensor, size: int, border: int) -> tuple[Tensor, Tensor]:
    u = u.nan_to_num(-1.0)
    cover = (size + 1 - 2 * (u - (size - 1) / 2).abs()).clamp(0, 1)
    inside = u.clamp(-0.5, size - 0.5)
    if border == REFLECT:
        period = max(2 * (size - 1), 1)
        mirrored = (u - period * (u / period + 0.5).floor()).abs()
        inside = (mirrored + cover * (inside - mirrored)).clamp(-0.5, size - 0.5)
    if border == SHARP:
        return inside, cover.floor()
    return inside, cover if border == CONSTANT else torch.ones_like(cover)


def _taps(u: Tensor, radius: Tensor, widest: float, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The index and weight of each tap of a triangle filter around `u`."""
    count = min(math.ceil(2 * widest), size)
    start = ((u - radius).floor() + 1).clamp(0, size - count)
    weights = [(radius - (start + tap - u).abs()).clamp(min=0) for tap in range(count)]
    whole, first = sum(weights), start.long()
    return ((first + tap, weight / whole) for tap, weight in enumerate(weights))


def _separable(warp: LoweredWarp, images: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    row = upload(warp.geometry, images.device).T[..., None, None, None]
    cover = torch.ones((), device=images.device)
    for axis, length, scale, offset, radius in (
        (2, height, 4, 5, sampling.RADIUS_Y),
        (3, width, 0, 2, sampling.RADIUS_X),
    ):
        outputs = torch.arange(length, device=images.device).view(-1, *[1] * (3 - axis))
        u, axis_cover = _bring_inside(
            outputs * row[scale] + row[offset], images.shape[axis], int(warp.geometry[0, sampling.BORDER])
        )
        shape = [*images.shape[:axis], length, *images.shape[axis + 1 :]]
        total = torch.zeros(shape, dtype=torch.float32, device=images.device)
        for index, weight in _taps(u, row[radius], warp.geometry[:, radius].max(), images.shape[axis]):
            total += images.gather(axis, index.expand(shape)) * weight
        images, cover = total, cover * axis_cover
    return images, cover


def _general(warp: LoweredWarp, images: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    count, channels, source_height, source_width = images.shape
    row = upload(warp.geometry, images.device).T[..., None, None, None]
    x = x0 = torch.arange(width, dtype=torch.float32, device=images.device)
    y = y0 = torch.arange(height, dtype=torch.float32, device=images.device)[:, None]
    if warp.waves.size:
        for kx, ky, phase, ax, ay in upload(warp.waves, images.device).permute(1, 2, 0)[
            ..., None, None, None
        ]:
            wave = torch.cos(2 * math.pi * (x0 * kx + (y0 * ky + phase)).frac())
            x, y = x + wave * ax, y + wave * ay
    depth = (x * row[6] + (y * row[7] + row[8])).clamp(min=1e-6)
    u, cover_x = _bring_inside(
        (x * row[0] + (y * row[1] + row[2])) / depth, source_width, int(warp.geometry[0, sampling.BORDER])
    )
    v, cover_y = _bring_inside(
        (x * row[3] + (y * row[4] + row[5])) / depth, source_height, int(warp.geometry[0, sampling.BORDER])
    )
    flat = images.flatten(2)

    def read(line: Tensor, column: Tensor) -> Tensor:
        index = (line * source_width + column).flatten(2).expand(-1, channels, -1)
        return flat.gather(2, index).view(count, channels, height, width)

    if warp.geometry[0, sampling.PATH] == sampling.COPY:
        return read(v.long(), u.long()), cover_x * cover_y
    widest = warp.geometry.max(0)
    across = list(_taps(u, row[sampling.RADIUS_X], widest[sampling.RADIUS_X], source_width))
    total = torch.zeros((count, channels, height, width), dtype=torch.float32, device=images.device)
    for line, weight_y in _taps(v, row[sampling.RADIUS_Y], widest[sampling.RADIUS_Y], source_height):
        for column, weight_x in across:
            total += read(line, column) * (weight_y * weight_x)
    return total, cover_x * cover_y
