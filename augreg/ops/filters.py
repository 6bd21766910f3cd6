"""Operations that read a pixel's neighbors. None uses torch's convolutions, which autocast or TF32 would round."""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from augreg.ops.operation import operation


def mirrored(images: Tensor, axis: int, radius: int) -> Tensor:
    """Padded along one axis, as `np.pad(mode="reflect")` does for any radius."""
    size = images.shape[axis]
    period = max(2 * size - 2, 1)
    index = torch.arange(-radius, size + radius, device=images.device) % period
    return images.index_select(axis, torch.minimum(index, period - index))


@operation("filter", needs_unit_range=True)
def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    """Moves away from Pillow's SMOOTH filter, which leaves the outermost pixels alone."""
    rows = images[..., :-2, :] + images[..., 1:-1, :] + images[..., 2:, :]
    center = images[..., 1:-1, 1:-1]
    smooth = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * center) / 13
    result = images.clone()
    result[..., 1:-1, 1:-1] = smooth + factor * (center - smooth)
    return result.clamp(0, 1)


@operation("filter", arrays=("weights",))
def separable_convolution(images: Tensor, weights: Tensor) -> Tensor:
    """The same 1-D filter down and across, with mirrored edges. `weights` is (n, k), with k odd."""
    for axis in (3, 4):
        padded = mirrored(images, axis, weights.shape[1] // 2)
        total = torch.zeros_like(images)
        for start, weight in enumerate(weights.T):
            total += padded.narrow(axis, start, images.shape[axis]) * weight.view(-1, 1, 1, 1, 1)
        images = total
    return images


@operation("filter", arrays=("weights",))
def convolution(images: Tensor, weights: Tensor) -> Tensor:
    """Any small filter, with mirrored edges. `weights` is (n, k, k), with k odd, and is not flipped."""
    side, (height, width) = weights.shape[1], images.shape[3:]
    padded = mirrored(mirrored(images, 3, side // 2), 4, side // 2)
    total = torch.zeros_like(images)
    for y in range(side):
        for x in range(side):
            total += padded[..., y : y + height, x : x + width] * weights[:, y, x].view(-1, 1, 1, 1, 1)
    return total


@operation("filter", arrays=("weights",), needs_unit_range=True)
def unsharp_mask(images: Tensor, weights: Tensor, amount: Tensor, threshold: Tensor) -> Tensor:
    """Adds `amount` of what a blur takes away, where that exceeds `threshold`. The same blur softens that mask."""
    detail = images - separable_convolution.apply(images, weights)
    mask = separable_convolution.apply((detail.abs() > threshold).float(), weights)
    return (images + mask * ((images + amount * detail).clamp(0, 1) - images)).clamp(0, 1)


def repeated(images: Tensor, axis: int, start: int, stop: int) -> Tensor:
    """The range start..stop of an axis, with the outermost values repeated past its ends."""
    index = torch.arange(start, stop, device=images.device).clamp(0, images.shape[axis] - 1)
    return images.index_select(axis, index)


@operation("filter", integers=("size",), needs_unit_range=True)
def median(images: Tensor, size: int) -> Tensor:
    """Of the 8-bit levels in a square, with repeated edges. It is found bit by bit, which needs little memory."""
    height, width = images.shape[3:]
    levels = (images.nan_to_num().clamp(0, 1) * 255 + 0.5).to(torch.uint8)
    padded = repeated(
        repeated(levels, 3, -(size // 2), height + size // 2), 4, -(size // 2), width + size // 2
    )
    runs, found = padded.unfold(4, size, 1), torch.zeros_like(levels)
    for bit in range(7, -1, -1):
        guess = found + 2**bit
        rows = ((runs[:, :, :, y : y + height] >= guess[..., None]) for y in range(size))
        at_least = functools.reduce(torch.add, (row.sum(-1, dtype=torch.uint8) for row in rows))
        found = torch.where(at_least > size * size // 2, guess, found)
    return found.float() / 255


def _sampled(images: Tensor, axis: int, places: Tensor) -> Tensor:
    """Interpolated along one axis, at places that lie inside the image."""
    below = places.long()
    above = (below + 1).clamp(max=images.shape[axis] - 1)
    low, high = (images.gather(axis, index.expand(images.shape)) for index in (below, above))
    return low + (places - below) * (high - low)


@operation("filter", integers=("smooth_down", "smooth_up"))
def downscale(
    images: Tensor, ratio: Tensor, rows: Tensor, columns: Tensor, smooth_down: int, smooth_up: int
) -> Tensor:
    """Shrinks by `ratio` to `rows` × `columns`, and enlarges again: as OpenCV's bilinear resize, or its nearest."""
    for axis, small in ((3, rows), (4, columns)):
        size = images.shape[axis]
        at = torch.arange(size, device=images.device).view((-1, 1) if axis == 3 else (-1,))
        down = (at + 0.5) * ratio - 0.5 if smooth_down else (at * ratio).floor()
        up = (at + 0.5) * (small / size) - 0.5 if smooth_up else (at * small.long() // size).float()
        images = _sampled(images, axis, down.clamp(0, size - 1))
        images = _sampled(images, axis, torch.minimum(up.clamp(min=0), small - 1))
    return images
