"""A warp along the axes as tensor code that can be exported, by the rules in `backends.sampling`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from augreg.backends import chains, sampling
from augreg.backends.torch import nearest, warp
from augreg.ops.stages import Warp

Number = Any  # a float or an int, or where the input's size is free, a symbol or a tensor with one value


class Link(NamedTuple):
    """A place u becomes u · `scale` + `offset`, and is brought inside `size` pixels. None is the source's size."""

    scale: Number
    offset: Number
    border: int
    size: float | None = None


class Axis(NamedTuple):
    """Each of `length` output pixels goes back through `links`, and reads `taps` pixels around where it lands."""

    length: int
    links: list[Link]
    radius: Number
    taps: Number


class AlongAxes(NamedTuple):
    """An axis that stays as it is has None. With `transposes`, the source is transposed first."""

    down: Axis | None
    across: Axis | None
    transposes: bool
    filter: int
    fill: list[float]
    clamps: bool


def lowered(warps: Sequence[Warp], clamps: bool) -> AlongAxes:
    """For one sample's chain of warps."""
    chain = chains.lower(warps)
    row, source = chain.geometry[0].tolist(), warps[0].source_sizes[0].tolist()
    rows = chain.links[0, : int(row[sampling.LINKS])].tolist() if chain.links is not None else []
    rows = rows or [row]
    if (
        chain.waves.size
        or chain.lattices
        or any(any(m[6:8]) or ((m[0] or m[4]) and (m[1] or m[3])) for m in rows)
    ):
        raise ValueError(
            "to_module() can resize, crop and flip, and this pipeline's evaluation form does more"
        )

    def traced(length: int, along: int) -> tuple[Axis | None, int]:
        """An output axis, where 0 is x and 1 is y, and the source's axis that it comes from."""
        links = []
        for m in rows:
            before, along = along, along if m[0] else 1 - along
            size = None if m is rows[-1] else m[(chains.WIDTH, chains.HEIGHT)[along]]
            links.append(Link(m[3 * along + before], m[3 * along + 2], int(m[sampling.BORDER]), size))
        radius = row[sampling.RADIUS_X + along]
        taps = math.ceil(2 * sampling.reach_of(row[sampling.FILTER], radius))
        stays = (len(links), *links[0][:2], length) == (1, 1, 0, source[1 - along])
        return None if stays else Axis(length, links, radius, taps), along

    height, width = warps[-1].sizes[0].tolist()
    (down, origin), (across, _) = traced(height, 1), traced(width, 0)
    return AlongAxes(down, across, origin == 0, int(row[sampling.FILTER]), list(warps[0].fill), clamps)


def size_along(images: Tensor, dim: int) -> Tensor:
    """As a tensor, in a way that every exporter follows."""
    return torch.arange(images.shape[dim], device=images.device).max() + 1


def resampled(images: Tensor, along: AlongAxes, fill: Tensor, integers: bool) -> Tensor:
    """(N, T, C, H, W) floats. Sums of taps, not matrix products, which autocast or TF32 would round."""
    images, coverage = images.transpose(3, 4) if along.transposes else images, None
    for dim, axis in ((3, along.down), (4, along.across)):
        if axis is not None:
            indexes, weights, covered = _taps(axis, size_along(images, dim), along)
            taps = images.index_select(dim, indexes.flatten())
            taps = taps.reshape(*images.shape[:dim], axis.length, -1, *images.shape[dim + 1 :])
            images = (taps * (weights[..., None] if dim == 3 else weights)).sum(dim + 1)
            coverage = (covered if dim == 3 else covered[:, 0]) * (1 if coverage is None else coverage)
    images = images.clamp(0, 1) if along.clamps and integers else images
    return (
        images
        if coverage is None
        else torch.where(coverage > 0, images * coverage + fill * (1 - coverage), fill)
    )


def _taps(axis: Axis, size: Tensor, along: AlongAxes) -> tuple[Tensor, Tensor, Tensor]:
    """(length, taps) indexes and weights, and (length, 1) fractions that are not fill."""
    is_nearest = along.filter <= sampling.POINT
    dtype = torch.float64 if is_nearest and size.device.type != "mps" else torch.float32
    size = size.to(dtype)
    u, coverage = torch.arange(axis.length, dtype=dtype, device=size.device)[:, None], torch.ones_like(size)
    for link in axis.links:
        canvas = size if link.size is None else torch.full_like(size, link.size)
        bring_inside = nearest.bring_inside if is_nearest else warp.bring_inside
        u, covered = bring_inside((u * link.scale + link.offset).to(dtype), canvas, link.border)
        coverage = coverage * covered
    if is_nearest:
        return nearest.rounded(u, size).long(), torch.ones_like(u).float(), coverage.float()
    radius = (torch.ones_like(size) * axis.radius).to(dtype)
    first = (u - sampling.reach_of(along.filter, radius)).floor() + 1
    places = first + torch.arange(axis.taps, device=size.device)
    weights = warp.filter_weight(along.filter, (places - u).abs(), radius) * ((places >= 0) & (places < size))
    return places.clamp(min=0).minimum(size - 1).long(), weights / weights.sum(1, keepdim=True), coverage
