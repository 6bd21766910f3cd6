"""Operations that draw shadows and weather on an image. A clip's frames all get the same."""

from __future__ import annotations

import torch
from torch import Tensor

from augreg.ops.filters import separable_convolution
from augreg.ops.noise import random_bits, uniform
from augreg.ops.operation import operation, per_channel


def _coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    height, width = images.shape[3:]
    return torch.arange(width, device=images.device), torch.arange(height, device=images.device)[:, None]


def _scalars(values: Tensor) -> Tensor:
    """From (n, k), k parameters that broadcast over images."""
    return values.T[..., None, None, None, None]


@operation(arrays=("gains", "corners"), needs_unit_range=True)
def shade(images: Tensor, gains: Tensor, corners: Tensor) -> Tensor:
    """Multiplies by (n, K) `gains` in polygons, whose (n, K, V, 2) `corners` are the x and y of pixels.

    A pixel belongs to a polygon by the even-odd rule, or if it is within half a pixel of an edge along an axis.
    """
    x, y = _coordinates(images)
    for gain, polygon in zip(_scalars(gains), corners.unbind(1), strict=True):
        inside = on_edge = torch.zeros((), dtype=torch.bool, device=images.device)
        for x0, y0, x1, y1 in map(_scalars, torch.cat([polygon, polygon.roll(1, 1)], 2).unbind(1)):
            side = (x - x0) * (y1 - y0) - (y - y0) * (x1 - x0)  # whole numbers, so exact
            inside = inside ^ (((y0 <= y) != (y1 <= y)) & (side * (y1 - y0) > 0))
            is_near = 2 * side.abs() <= torch.maximum((x1 - x0).abs(), (y1 - y0).abs())
            on_edge = on_edge | (is_near & ((x - x0) * (x - x1) <= 0) & ((y - y0) * (y - y1) <= 0))
        images = torch.where(inside | on_edge, images * gain, images)
    return images.clamp(0, 1)


def _coverage(images: Tensor, rows: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
    """(n, 1, 1, H, W): how many of the (n, ...) runs of pixels hold each pixel."""
    height, width = images.shape[3:]
    counted = ((rows >= 0) & (rows < height) & (stops > starts)).int().flatten(1)
    changes = counted.new_zeros((len(images), height * (width + 1)))
    for ends, sign in ((starts, 1), (stops, -1)):
        places = rows.clamp(0, height - 1).long() * (width + 1) + ends.clamp(0, width).long()
        changes.scatter_add_(1, places.flatten(1), counted * sign)
    return changes.view(-1, 1, 1, height, width + 1).cumsum(4)[..., :width]


@operation("filter", arrays=("zones",), integers=("count", "least", "most"), needs_unit_range=True)
def fog(
    images: Tensor,
    key_1: Tensor,
    key_2: Tensor,
    opacity: Tensor,
    count: int,
    least: int,
    most: int,
    zones: Tensor,
) -> Tensor:
    """Lays `count` white disks over the image, with whole radii from `least` to `most`.

    Their centers are spread over boxes. A row of (n, K, 5) `zones` has the number of disks in that box and those before
    it, and then its left, top, width and height.
    """
    across, down, size = (
        uniform(random_bits((count, 3), key_1, key_2)).reshape(len(images), count, 3, 1).unbind(2)
    )
    zone = (torch.arange(count, device=images.device)[:, None] >= zones[:, None, :, 0]).sum(2, keepdim=True)
    _, left, top, width, height = zones.gather(1, zone.expand(-1, -1, 5)).split(1, dim=2)
    x, y = left + (across * width).floor(), top + (down * height).floor()
    offsets = torch.arange(-most, most + 1, device=images.device)
    room = (least + (size * (most - least + 1)).floor()) ** 2 - offsets**2
    half = torch.where(room < 0, -1, (room + 0.5).sqrt().floor())
    return 1 - (1 - images.clamp(0, 1)) * (1 - opacity) ** _coverage(
        images, y + offsets, x - half, x + half + 1
    )


@operation(
    "filter", arrays=("weights", "color"), integers=("count", "length"), needs_unit_range=True, needs_rgb=True
)
def rain(
    images: Tensor, key_1: Tensor, key_2: Tensor, count: int, length: int, slant: Tensor, gain: Tensor,
    weights: Tensor, color: Tensor,
) -> Tensor:  # fmt: skip
    """Adds `count` streaks of (n, 3) `color`, blurred by `weights`, and then multiplies by `gain`.

    A streak goes `length` pixels down and `slant` whole pixels to the right, in steps along the axes.
    """
    height, width = images.shape[3:]
    across, down = uniform(random_bits((count, 2), key_1, key_2)).reshape(len(images), count, 2, 1).unbind(2)
    x, y = (across * width).floor(), (down * max(height - length, 1)).floor()
    rows, slant = torch.arange(length + 1, device=images.device), slant.view(-1, 1, 1).long()
    enters, leaves = (
        ((2 * rows + side).clamp(0, 2 * length) * slant + length) // (2 * length) for side in (-1, 1)
    )
    hit = (
        _coverage(images, y + rows, x + torch.minimum(enters, leaves), x + torch.maximum(enters, leaves) + 1)
        > 0
    )
    streaks = separable_convolution.apply(hit.float(), weights) * per_channel(color[:, : images.shape[2]])
    return ((images + streaks).clamp(0, 1) * gain).clamp(0, 1)


@operation(needs_unit_range=True, needs_rgb=True)
def bleach(images: Tensor, threshold: Tensor, factor: Tensor) -> Tensor:
    """Multiplies the L of HLS by `factor`, where it is below `threshold`."""
    images = images.clamp(0, 1)
    light = (images.amax(2, keepdim=True) + images.amin(2, keepdim=True)) / 2
    lighter = torch.where(light < threshold, (light * factor).clamp(max=1), light)
    gain = torch.minimum(lighter, 1 - lighter) / torch.minimum(light, 1 - light).clamp(min=1e-3)
    return (lighter + (images - light) * gain).clamp(0, 1)


@operation(arrays=("disks",), needs_unit_range=True, needs_rgb=True)
def paint_disks(images: Tensor, disks: Tensor) -> Tensor:
    """Paints disks on a copy of the image, and after each moves the image toward that copy.

    A row of (n, K, 7) `disks` has x, y, the radius, how far the image moves, and red, green and blue.
    """
    (x, y), painted = _coordinates(images), images
    for disk in disks.unbind(1):
        center_x, center_y, radius, opacity = _scalars(disk[:, :4])
        inside = (x - center_x) ** 2 + (y - center_y) ** 2 <= radius**2
        painted = torch.where(inside, per_channel(disk[:, 4 : 4 + images.shape[2]]), painted)
        images = images + opacity * (painted - images)
    return images.clamp(0, 1)
