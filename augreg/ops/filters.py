"""Operations that read a pixel's neighbors. None uses torch's convolutions, which autocast or TF32 would round."""

from __future__ import annotations

import torch
from torch import Tensor

from augreg.ops.operation import operation


def _mirrored(images: Tensor, axis: int, radius: int) -> Tensor:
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
        padded = _mirrored(images, axis, weights.shape[1] // 2)
        total = torch.zeros_like(images)
        for start, weight in enumerate(weights.T):
            total += padded.narrow(axis, start, images.shape[axis]) * weight.view(-1, 1, 1, 1, 1)
        images = total
    return images


@operation("filter", arrays=("weights",))
def convolution(images: Tensor, weights: Tensor) -> Tensor:
    """Any small filter, with mirrored edges. `weights` is (n, k, k), with k odd, and is not flipped."""
    side, (height, width) = weights.shape[1], images.shape[3:]
    padded = _mirrored(_mirrored(images, 3, side // 2), 4, side // 2)
    total = torch.zeros_like(images)
    for y in range(side):
        for x in range(side):
            total += padded[..., y : y + height, x : x + width] * weights[:, y, x].view(-1, 1, 1, 1, 1)
    return total
