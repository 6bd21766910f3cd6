"""Operations that add noise or hide pixels.

All back ends give the same noise. A value's index in its (T, C, H, W) sample and the sample's two keys are hashed
to 32 bits. One bit is a sign, and the other 31 are a tail probability p, which a polynomial in √(−log₂ p) turns
into a Gaussian quantile.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from augreg.ops.color import turned
from augreg.ops.operation import operation, per_channel

# Odd multipliers as signed 32-bit numbers. The last two are those of Chris Wellons's "lowbias32" hash.
SPREAD, MULTIPLY_1, MULTIPLY_2 = -0x61C88647, 0x7FEB352D, -0x7B935975

# Minimax fits, highest power first. Together they are within 0.001 of the true quantile, out to 6.3σ.
LOG2_MANTISSA = (-0.0816176385, 0.645153701, -2.12070131, 4.07011747, -2.51286459)
QUANTILE = (-0.000229935293, 0.00535307592, -0.0515931621, 0.267789334, -0.820843101, 2.74432087, -2.14435077)

# A Poisson count below this mean is found exactly, by summing its distribution. Under one in 10⁶ needs more terms.
POISSON_EXACT_BELOW, POISSON_TERMS = 4.0, 17
ISO_TERMS = 8  # the mean of its counts is at most 1


def _shift(bits: Tensor, by: int) -> Tensor:
    """A logical right shift, which torch lacks."""
    return (bits >> by) & ((1 << (32 - by)) - 1)


def random_bits(shape: Sequence[int], key_1: Tensor, key_2: Tensor) -> Tensor:
    """32 bits for each sample and each value of `shape`."""
    index = torch.arange(math.prod(shape), dtype=torch.int32, device=key_1.device).view(*shape)
    x = index + key_1.int() * SPREAD
    x = (x ^ _shift(x, 16)) * MULTIPLY_1 + key_2.int() * SPREAD
    x = (x ^ _shift(x, 15)) * MULTIPLY_2
    return x ^ _shift(x, 16)


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    return functools.reduce(
        lambda total, term: total * x + term, coefficients[2:], coefficients[0] * x + coefficients[1]
    )


def standard_normal(bits: Tensor) -> Tensor:
    tail = (_shift(bits, 1) | 1).float().view(torch.int32)
    mantissa = ((tail & 0x7FFFFF) | 0x3F800000).view(torch.float32)
    depth = (159 - (tail >> 23)).float() - polynomial(mantissa, LOG2_MANTISSA)
    return (polynomial(depth.sqrt(), QUANTILE).view(torch.int32) ^ (bits << 31)).view(torch.float32)


def uniform(bits: Tensor) -> Tensor:
    """From 0 to just under 1."""
    return _shift(bits, 8).float() * 2**-24


def _clipped(images: Tensor, clip: Tensor) -> Tensor:
    return torch.where(clip != 0, images.clamp(0, 1), images)


def inside_box(images: Tensor, left: Tensor, top: Tensor, right: Tensor, bottom: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    x, y = torch.arange(width, device=images.device), torch.arange(height, device=images.device)[:, None]
    return ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))


@operation()
def gaussian_noise(images: Tensor, key_1: Tensor, key_2: Tensor, std: Tensor, clip: Tensor) -> Tensor:
    return _clipped(images + standard_normal(random_bits(images.shape[1:], key_1, key_2)) * std, clip)


def _bits_for(images: Tensor, key_1: Tensor, key_2: Tensor, per_channel: int) -> Tensor:
    """Channels that share their noise all take that of the first."""
    bits = random_bits(images.shape[1:], key_1, key_2)
    return bits if per_channel else bits[:, :, :1]


@operation(integers=("per_channel",))
def general_gaussian_noise(
    images: Tensor,
    key_1: Tensor,
    key_2: Tensor,
    std: Tensor,
    clip: Tensor,
    mean: Tensor,
    shrink: Tensor,
    per_channel: int,
) -> Tensor:
    """Each value of the noise is moved toward 0 by `shrink`."""
    noise = standard_normal(_bits_for(images, key_1, key_2, per_channel)) * std + mean
    return _clipped(images + (noise - noise.clamp(-shrink, shrink)), clip)


@operation(integers=("multiply", "per_channel"))
def uniform_noise(
    images: Tensor,
    key_1: Tensor,
    key_2: Tensor,
    low: Tensor,
    high: Tensor,
    clip: Tensor,
    multiply: int,
    per_channel: int,
) -> Tensor:
    noise = low + (high - low) * uniform(_bits_for(images, key_1, key_2, per_channel))
    return _clipped(images * noise if multiply else images + noise, clip)


@operation("filter", needs_unit_range=True, needs_rgb=True)
def iso_noise(images: Tensor, key_1: Tensor, key_2: Tensor, intensity: Tensor, hue_std: Tensor) -> Tensor:
    """In HLS. Each of a Poisson count of specks adds `intensity` of the way to white, and the hue gets Gaussian noise.

    The count's mean is `intensity` times the standard deviation of the sample's lightness.
    """
    bits = random_bits((images.shape[1], 2, *images.shape[3:]), key_1, key_2)
    most, chroma, dips = turned(images.expand(-1, -1, 3, -1, -1), standard_normal(bits[:, :, 1:]) * hue_std)
    light = most - chroma / 2
    mean = light.std((1, 2, 3, 4), correction=0, keepdim=True) * intensity
    rest, term, specks = uniform(bits[:, :, :1]), (-mean).exp(), torch.zeros_like(light)
    for count in range(1, ISO_TERMS + 1):
        rest = rest - term
        specks = specks + (rest >= 0)
        term = term * mean / count
    lighter = light + (specks * intensity).clamp(max=1) * (1 - light)
    chroma = chroma * torch.minimum(lighter, 1 - lighter) / torch.minimum(light, 1 - light).clamp(min=1e-3)
    return (lighter + chroma * (0.5 - dips[:, :, : images.shape[2]])).clamp(0, 1)


@operation()
def speckle_noise(images: Tensor, key_1: Tensor, key_2: Tensor, std: Tensor, clip: Tensor) -> Tensor:
    return _clipped(images * (1 + standard_normal(random_bits(images.shape[1:], key_1, key_2)) * std), clip)


@operation()
def poisson_noise(images: Tensor, key_1: Tensor, key_2: Tensor, peak: Tensor, clip: Tensor) -> Tensor:
    """Each value becomes a count with the mean value × `peak`, divided by `peak`. Negative values count as 0."""
    bits = random_bits(images.shape[1:], key_1, key_2)
    mean = (images * peak).clamp(min=0)

    rest, term, small = uniform(bits), (-mean).exp(), torch.zeros_like(mean)
    for count in range(1, POISSON_TERMS + 1):
        rest = rest - term
        small = small + (rest >= 0)
        term = term * mean * (1 / count)

    # The quantile's Cornish-Fisher expansion. Its distribution function is within 0.001 of Poisson's.
    z, root = standard_normal(bits), mean.sqrt()
    large = (mean + root * z + (z * z + 2) * (1 / 6 - z / (72 * root))).floor().clamp(min=0)
    return _clipped(torch.where(mean < POISSON_EXACT_BELOW, small, large) / peak, clip)


@operation()
def channel_gain(
    images: Tensor, key_1: Tensor, key_2: Tensor, low: Tensor, high: Tensor, clip: Tensor
) -> Tensor:
    """A factor in low..high for each channel. The hash's index is the channel alone, so a clip's frames share it."""
    draws = uniform(random_bits((1, images.shape[2], 1, 1), key_1, key_2))
    return _clipped(images * (low + (high - low) * draws), clip)


@operation()
def salt_and_pepper(images: Tensor, key_1: Tensor, key_2: Tensor, amount: Tensor) -> Tensor:
    _, frames, _, height, width = images.shape
    bits = random_bits((frames, 1, height, width), key_1, key_2)
    return torch.where(_shift(bits, 8) < amount * 2**24, (bits & 1).float(), images)


@operation(integers=("per_channel",))
def uneven_salt_and_pepper(
    images: Tensor, key_1: Tensor, key_2: Tensor, amount: Tensor, salt: Tensor, per_channel: int
) -> Tensor:
    """`salt` is the fraction of the changed values that become 1."""
    draws = uniform(_bits_for(images, key_1, key_2, per_channel))
    return torch.where(draws < amount, (draws < amount * salt).float(), images)


@operation(integers=("per_channel",), needs_unit_range=True)
def tone_curve(images: Tensor, key_1: Tensor, key_2: Tensor, std: Tensor, per_channel: int) -> Tensor:
    """A cubic Bézier curve from 0 to 1, whose control values are drawn around 1/4 and 3/4."""
    channels = images.shape[2] if per_channel else 1
    draws = standard_normal(random_bits((channels, 2), key_1, key_2)).reshape(-1, 1, channels, 1, 2) * std
    low, high = (draws[..., :1] + 0.25).clamp(0, 1), (draws[..., 1:] + 0.75).clamp(0, 1)
    x = images.clamp(0, 1)
    return (x * (3 * (1 - x) * (low + (high - low) * x) + x * x)).clamp(0, 1)


@operation()
def erase(images: Tensor, left: Tensor, top: Tensor, right: Tensor, bottom: Tensor, value: Tensor) -> Tensor:
    return torch.where(inside_box(images, left, top, right, bottom), value, images)


@operation()
def erase_with_noise(
    images: Tensor, left: Tensor, top: Tensor, right: Tensor, bottom: Tensor, key_1: Tensor, key_2: Tensor
) -> Tensor:
    values = standard_normal(random_bits(images.shape[1:], key_1, key_2))
    return torch.where(inside_box(images, left, top, right, bottom), values, images)


# What `fill_boxes` puts in a box: its `value`, uniform noise in 0..1, or one random color for each box.
VALUE, NOISE, COLOR = range(3)


@operation(arrays=("boxes", "value"), integers=("content",))
def fill_boxes(
    images: Tensor, key_1: Tensor, key_2: Tensor, content: int, boxes: Tensor, value: Tensor,
    mask_value: Tensor, hides_objects: Tensor,
) -> Tensor:  # fmt: skip
    """`boxes` is (n, K, 4): left, top, right and bottom. `value` has one number, or one for each channel.

    The last two parameters are for the targets. A `mask_value` of NaN leaves masks alone.
    """
    channels, height, width = images.shape[2:]
    if content == COLOR:
        colors = uniform(random_bits((boxes.shape[1], channels, 1, 1), key_1, key_2))
        for box, color in zip(boxes.unbind(1), colors.split(1, dim=1), strict=True):
            images = torch.where(inside_box(images, *box.T[..., None, None, None, None]), color, images)
        return images
    left, top, right, bottom = boxes[..., None].unbind(2)
    x, y = torch.arange(width, device=images.device), torch.arange(height, device=images.device)
    # How many boxes hold each pixel. However the product is rounded, it is 0 only where none does.
    counts = ((y >= top) & (y < bottom)).float().mT @ ((x >= left) & (x < right)).float()
    filling = uniform(random_bits(images.shape[1:], key_1, key_2)) if content == NOISE else per_channel(value)
    return torch.where(counts[:, None, None] > 0, filling, images)
