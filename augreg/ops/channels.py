"""Operations that reorder, drop, mix or recount the channels."""

from __future__ import annotations

import torch
from torch import Tensor

from augreg.ops.color import color_matrix
from augreg.ops.noise import random_bits, uniform
from augreg.ops.operation import operation


def _channel_draws(images: Tensor, key_1: Tensor, key_2: Tensor) -> Tensor:
    """The hash's index is the channel alone, so a clip's frames share the draws."""
    return uniform(random_bits((1, images.shape[2], 1, 1), key_1, key_2))


@operation()
def shuffle_channels(images: Tensor, key_1: Tensor, key_2: Tensor) -> Tensor:
    """Fisher and Yates's shuffle: each channel in turn is swapped with itself or an earlier one."""
    places = torch.arange(images.shape[2], device=images.device).view(1, 1, -1, 1, 1)
    partners, order = (_channel_draws(images, key_1, key_2) * (places + 1)).long(), places
    for channel in range(1, images.shape[2]):  # the swaps are followed backward, from output to source
        at = images.shape[2] - channel
        partner = partners[:, :, at : at + 1]
        order = torch.where(order == at, partner, torch.where(order == partner, at, order))
    return images.gather(2, order.expand(images.shape))


@operation()
def drop_channels(images: Tensor, key_1: Tensor, key_2: Tensor, count: Tensor, value: Tensor) -> Tensor:
    """Sets `count` random channels to `value`, but never all of them."""
    channels, draws = images.shape[2], _channel_draws(images, key_1, key_2)
    left, dropped = count.clamp(max=channels - 1), []
    for channel, draw in enumerate(draws.split(1, dim=2)):
        dropped.append(draw * (channels - channel) < left)
        left = left - dropped[-1].float()
    return torch.where(torch.cat(dropped, dim=2), value, images)


@operation(arrays=("matrix",), needs_unit_range=True, needs_rgb=True)
def mix_channels(images: Tensor, matrix: Tensor) -> Tensor:
    """As `color_matrix`, but it leaves a gray image alone."""
    return color_matrix.apply(images, matrix) if images.shape[2] == 3 else images


@operation("filter", integers=("count",), needs_rgb=True)
def set_channel_count(images: Tensor, count: int) -> Tensor:
    """Keeps the first channel, or repeats the only one. It changes the shape, so `backends.render` cuts a plan here."""
    return images[:, :, :count].expand(-1, -1, count, -1, -1)
