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
from augreg.backends.torch import nearest, tracing
from augreg.ops.stages import FADED, FILLING, REFLECT, REPEATING, SHARP

WHITE = {torch.uint8: 255.0, torch.uint16: 65535.0}


def render(warp: LoweredWarp, images: Tensor, out: Tensor, integers: bool) -> None:
    """`integers` says that the pipeline's input holds them, so that bicubic is clamped."""
    whites = np.array(
        [WHITE.get(images.dtype, 1.0)], np.float32
    )  # torch would invert a Python divisor, and round
    images = images if images.dtype == torch.uint8 else images.float()
    for rows, part in tracing.alike(warp, [sampling.PATH, sampling.FILTER]):
        white, fill, geometry, indexes = upload_all(
            [whites, warp.fill[: images.shape[2], None, None], part.geometry.astype(np.float32), rows],
            out.device,
        )
        chosen = slice(None) if len(rows) == len(warp.geometry) else indexes
        row, sizes = geometry.T[..., None, None, None, None], np.tile(images.shape[3:], (len(rows), 1))
        if part.geometry[0, sampling.PATH] == sampling.NEAREST:
            index, inside = nearest.source_pixels(part, sizes, out.device)
            values = _read(images[chosen].flatten(3), index[:, None, None])
            out[chosen] = torch.where(inside[:, None, None], values / white, fill)
            continue
        if part.geometry[0, sampling.PATH] == sampling.RESIZE:
            values, coverage = _separable(part, row, images[chosen], *out.shape[3:])
        else:
            traced = tracing.trace(part, sizes, bring_inside, torch.float32, out.device)
            u, v, coverage = (plane[:, None, None] for plane in traced)
            values = _general(part, row, images[chosen], u, v)
        values = values / white
        if integers and part.geometry[0, sampling.FILTER] >= sampling.CUBIC:
            values = torch.where(row[sampling.CLAMP] != 0, values.clamp(0, 1), values)
        out[chosen] = torch.where(coverage > 0, values * coverage + (1 - coverage) * fill, fill)


def _read(flat: Tensor, index: Tensor) -> Tensor:
    """The pixels of (n, T, C, H · W) images at (n, 1, 1, H', W') indexes."""
    return flat.gather(3, index.flatten(3).expand(*flat.shape[:3], -1)).unflatten(3, index.shape[3:])


def bring_inside(u: Tensor, size: Tensor, border: int) -> tuple[Tensor, Tensor]:
    """A coordinate inside the source, and the fraction of the output pixel that is not fill."""
    u = u.nan_to_num(-1.0)
    coverage = ((size + 1 - 2 * (u - (size - 1) / 2).abs()) * (0.5 if border == FADED else 1)).clamp(0, 1)
    inside = u.clamp(min=-0.5).minimum(size - 0.5)
    if border in FILLING:
        return inside, coverage.floor() if border == SHARP else coverage
    if border in REPEATING:
        moved = tracing.folded(u, size, border)
        inside = moved + coverage * (inside - moved) if border == REFLECT else moved
    return inside.clamp(min=-0.5).minimum(size - 0.5), torch.ones_like(coverage)


def filter_weight(kind: float, distance: Tensor, radius: Tensor) -> Tensor:
    if kind == sampling.AREA:
        return ((radius + 1) / 2 - distance).clamp(0, 1).minimum(radius)
    t = distance / radius
    if kind <= sampling.LINEAR:
        return (1 - t).clamp(min=0)
    if kind >= sampling.LANCZOS3:
        lobes = sampling.reach_of(kind, 1)
        return t.sinc() * (t / lobes).sinc() * (t < lobes)
    a, rest = -0.5 if kind == sampling.CUBIC else -0.75, (2 - t).clamp(min=0)
    return torch.where(t < 1, ((a + 2) * t - (a + 3)) * t * t + 1, a * (t - 1) * rest * rest)


def _taps(
    u: Tensor, size: int, warp: LoweredWarp, row: Tensor, column: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """The index and weight of each tap around `u`. `column` holds the filter's radius."""
    kind, radius = warp.geometry[0, sampling.FILTER], row[column]
    count = min(math.ceil(2 * sampling.reach_of(kind, np.float32(warp.geometry[:, column].max()))), size)
    start = ((u - sampling.reach_of(kind, radius)).floor() + 1).clamp(0, size - count)
    weights = [filter_weight(kind, (start + tap - u).abs(), radius) for tap in range(count)]
    total, first = sum(weights), start.long()
    return ((first + tap, weight / total) for tap, weight in enumerate(weights))


def _separable(
    warp: LoweredWarp, row: Tensor, images: Tensor, height: int, width: int
) -> tuple[Tensor, Tensor]:
    x, y = tracing.pixel_grid((height, width), torch.float32, images.device)
    coverages = []
    for axis, u, radius in (
        (3, y * row[4] + row[5], sampling.RADIUS_Y),
        (4, x * row[0] + row[2], sampling.RADIUS_X),
    ):
        u, coverage = bring_inside(
            u, u.new_full((), images.shape[axis]), int(warp.geometry[0, sampling.BORDER])
        )
        shape = [*images.shape[:axis], u.shape[axis], *images.shape[axis + 1 :]]
        total = images.new_zeros(shape, dtype=torch.float32)
        for index, weight in _taps(u, images.shape[axis], warp, row, radius):
            total += images.gather(axis, index.expand(shape)) * weight
        images = total
        coverages.append(coverage)
    return images, coverages[0] * coverages[1]


def _general(warp: LoweredWarp, row: Tensor, images: Tensor, u: Tensor, v: Tensor) -> Tensor:
    (height, width), flat = images.shape[3:], images.flatten(3)
    if warp.geometry[0, sampling.PATH] == sampling.COPY:
        return _read(flat, v.long() * width + u.long())
    across = list(_taps(u, width, warp, row, sampling.RADIUS_X))
    total = u.new_zeros((*images.shape[:3], *u.shape[3:]))
    for line, weight_y in _taps(v, height, warp, row, sampling.RADIUS_Y):
        for column, weight_x in across:
            total += _read(flat, line * width + column) * (weight_y * weight_x)
    return total
