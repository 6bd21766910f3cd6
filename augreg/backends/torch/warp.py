"""A warp as tensor code, by the rules in `sampling`.

Images are (n, T, C, H, W). Samples are grouped by their path, so that none depends on the rest of its batch.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from augreg.backends import sampling
from augreg.backends.plain import upload_all
from augreg.backends.sampling import LoweredWarp
from augreg.backends.torch import nearest
from augreg.ops.stages import CONSTANT, REFLECT, SHARP

WHITE = {torch.uint8: 255.0, torch.uint16: 65535.0}


def render(warp: LoweredWarp, images: Tensor, out: Tensor, integers: bool) -> None:
    """`integers` says that the pipeline's input holds them, so that bicubic is clamped."""
    whites = np.array(
        [WHITE.get(images.dtype, 1.0)], np.float32
    )  # torch would invert a Python divisor, and round
    images = images if images.dtype == torch.uint8 else images.float()
    if warp.interpolation == "nearest":
        white, fill = upload_all([whites, warp.fill[:, None, None]], out.device)
        index, inside = nearest.source_pixels([warp], np.array([images.shape[3:]]), out.device)
        torch.where(
            inside[:, None, None], _read(images.flatten(3), index[:, None, None]) / white, fill, out=out
        )
        return
    paths = warp.geometry[:, [sampling.PATH, sampling.BORDER]]
    for path, border in np.unique(paths, axis=0):
        rows = np.flatnonzero((paths == (path, border)).all(1))
        part = warp.take(rows)
        white, fill, geometry, waves, indexes = upload_all(
            [whites, warp.fill[:, None, None], part.geometry, part.waves, rows], out.device
        )
        chosen = slice(None) if len(rows) == len(paths) else indexes
        row = geometry.T[..., None, None, None, None]
        if path == sampling.RESIZE:
            values, coverage = _separable(part, row, images[chosen], *out.shape[3:])
        else:
            points = nearest.source_points(row, waves[..., None, None, None, None], *_grid(out))
            values, coverage = _general(part, row, images[chosen], *points)
        values = values / white
        if integers and warp.interpolation == "bicubic":
            values = torch.where(row[sampling.CLAMP] != 0, values.clamp(0, 1), values)
        out[chosen] = torch.where(coverage > 0, values * coverage + (1 - coverage) * fill, fill)


def _grid(out: Tensor) -> tuple[Tensor, Tensor]:
    return nearest.pixel_grid(out.shape[3:], torch.float32, out.device)


def _read(flat: Tensor, index: Tensor) -> Tensor:
    """The pixels of (n, T, C, H · W) images at (n, 1, 1, H', W') indexes."""
    return flat.gather(3, index.flatten(3).expand(*flat.shape[:3], -1)).unflatten(3, index.shape[3:])


def _bring_inside(u: Tensor, size: int, warp: LoweredWarp) -> tuple[Tensor, Tensor]:
    """A coordinate inside the source, and the fraction of the output pixel that is not fill."""
    u, border = u.nan_to_num(-1.0), warp.geometry[0, sampling.BORDER]
    coverage = (size + 1 - 2 * (u - (size - 1) / 2).abs()).clamp(0, 1)
    inside = u.clamp(-0.5, size - 0.5)
    if border == REFLECT:
        period = max(2 * (size - 1), 1)
        mirrored = (u - period * (u / period + 0.5).floor()).abs()
        inside = (mirrored + coverage * (inside - mirrored)).clamp(-0.5, size - 0.5)
    if border == SHARP:
        return inside, coverage.floor()
    return inside, coverage if border == CONSTANT else torch.ones_like(coverage)


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp(min=0)


def _cubic(distance: Tensor) -> Tensor:
    rest = (2 - distance).clamp(min=0)
    near = (1.5 * distance - 2.5) * distance * distance + 1
    return torch.where(distance < 1, near, 0.5 * (1 - distance) * rest * rest)


def _taps(
    u: Tensor, size: int, warp: LoweredWarp, row: Tensor, column: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """The index and weight of each tap around `u`. `column` holds the filter's radius."""
    weigh, reach = (_cubic, 2) if warp.interpolation == "bicubic" else (_triangle, 1)
    count, radius = min(math.ceil(2 * reach * warp.geometry[:, column].max()), size), row[column]
    start = ((u - reach * radius).floor() + 1).clamp(0, size - count)
    weights = [weigh((start + tap - u).abs() / radius) for tap in range(count)]
    total, first = sum(weights), start.long()
    return ((first + tap, weight / total) for tap, weight in enumerate(weights))


def _separable(
    warp: LoweredWarp, row: Tensor, images: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    x, y = nearest.pixel_grid((height, width), torch.float32, images.device)
    coverages = []
    for axis, u, radius in (
        (3, y * row[4] + row[5], sampling.RADIUS_Y),
        (4, x * row[0] + row[2], sampling.RADIUS_X),
    ):
        u, coverage = _bring_inside(u, images.shape[axis], warp)
        shape = [*images.shape[:axis], u.shape[axis], *images.shape[axis + 1 :]]
        total = images.new_zeros(shape, dtype=torch.float32)
        for index, weight in _taps(u, images.shape[axis], warp, row, radius):
            total += images.gather(axis, index.expand(shape)) * weight
        images = total
        coverages.append(coverage)
    return images, coverages[0] * coverages[1]


def _general(warp: LoweredWarp, row: Tensor, images: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    height, width = images.shape[3:]
    (u, coverage_x), (v, coverage_y) = _bring_inside(u, width, warp), _bring_inside(v, height, warp)
    flat, coverage = images.flatten(3), coverage_x * coverage_y
    if warp.geometry[0, sampling.PATH] == sampling.COPY:
        return _read(flat, v.long() * width + u.long()), coverage
    across = list(_taps(u, width, warp, row, sampling.RADIUS_X))
    total = u.new_zeros((*images.shape[:3], *u.shape[3:]))
    for line, weight_y in _taps(v, height, warp, row, sampling.RADIUS_Y):
        for column, weight_x in across:
            total += _read(flat, line * width + column) * (weight_y * weight_x)
    return total, coverage
