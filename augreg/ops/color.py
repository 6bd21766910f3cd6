"""Operations on color and tone. All but `normalize` take values in 0..1, and keep them there."""

from __future__ import annotations

import torch
from torch import Tensor

from augreg.ops.operation import operation, per_channel

LUMA = (0.299, 0.587, 0.114)
LEVEL = 1 / 255
FLAT = 1e-3  # autocontrast leaves a narrower range alone, because that is rounding error


def luma(images: Tensor) -> Tensor:
    """The luma of RGB, and the mean of any other number of channels."""
    if images.shape[2] != 3:
        return images.mean(2, keepdim=True)
    red, green, blue = images.split(1, dim=2)
    return red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]


@operation(arrays=("scale", "offset"))
def normalize(images: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return images * per_channel(scale) + per_channel(offset)


@operation(arrays=("scale", "offset"))
def normalize_stored(images: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """`normalize` of the values as the input stores them, such as 0..255. Lowering folds that range into `scale`."""
    return normalize.apply(images, scale, offset)


@operation(needs_unit_range=True)
def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).clamp(0, 1)


@operation(needs_unit_range=True)
def scale_and_shift(images: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return (images * scale + offset).clamp(0, 1)


@operation(arrays=("offsets",), needs_unit_range=True, needs_rgb=True)
def shift_rgb(images: Tensor, offsets: Tensor) -> Tensor:
    """`offsets` is (n, 3). A gray image takes the first."""
    return (images + per_channel(offsets[:, : images.shape[2]])).clamp(0, 1)


@operation("filter", needs_unit_range=True)
def scale_and_shift_by_mean(
    images: Tensor, scale: Tensor, fraction: Tensor, avoids_clipping: Tensor
) -> Tensor:
    offset = images.mean((1, 2, 3, 4), keepdim=True) * fraction
    offset = torch.where(avoids_clipping != 0, offset.clamp(0, 1), offset)
    scale = torch.where(avoids_clipping != 0, torch.minimum(scale, 1 - offset), scale)
    return (images * scale + offset).clamp(0, 1)


@operation(needs_unit_range=True)
def darken(images: Tensor, amount: Tensor) -> Tensor:
    """Subtracts `amount`, and less just below white, so that white stays white."""
    return torch.maximum(images - amount, 2 * images - 1).clamp(0, 1)


@operation(needs_unit_range=True)
def contrast(images: Tensor, factor: Tensor) -> Tensor:
    mean = luma(images).mean((1, 2, 3, 4), keepdim=True)
    return (images * factor + mean * (1 - factor)).clamp(0, 1)


@operation(needs_unit_range=True, needs_rgb=True)
def saturation(images: Tensor, factor: Tensor) -> Tensor:
    if images.shape[2] == 1:
        return images
    return (images * factor + luma(images) * (1 - factor)).clamp(0, 1)


@operation(needs_unit_range=True, needs_rgb=True)
def hue(images: Tensor, shift: Tensor) -> Tensor:
    """`shift` is a fraction of the color wheel."""
    if images.shape[2] == 1:
        return images
    most, chroma, dips = turned(images, shift)
    return most - chroma * dips


def turned(images: Tensor, shift: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The brightest channel, the chroma, and how much of it each channel lies lower once the hue is shifted."""
    images = images.clamp(0, 1)
    red, green, blue = images.split(1, dim=2)
    most = images.amax(2, keepdim=True)
    chroma = most - images.amin(2, keepdim=True)
    other = torch.where(green >= most, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(red >= most, green - blue, other) / chroma.clamp(min=1e-12) + 6 * shift
    sixths = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=2) % 6
    return most, chroma, torch.minimum(sixths, 4 - sixths).clamp(0, 1)


@operation(needs_unit_range=True, needs_rgb=True)
def hsv(
    images: Tensor,
    hue: Tensor,
    saturation_gain: Tensor,
    saturation_shift: Tensor,
    value_gain: Tensor,
    value_shift: Tensor,
) -> Tensor:
    """Gray has no hue, so it stays gray: the shift of the saturation fades in over the first 8-bit level of chroma."""
    most, chroma, dips = turned(images.expand(-1, -1, 3, -1, -1), hue)
    saturation = (chroma / most.clamp(min=LEVEL)) * saturation_gain
    saturation = (saturation + (chroma * 255).clamp(max=1) * saturation_shift).clamp(0, 1)
    value = (most * value_gain + value_shift).clamp(0, 1)
    return value if images.shape[2] == 1 else value - value * saturation * dips


@operation(needs_unit_range=True)
def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    images = images.clamp(0, 1)
    return torch.where(images >= threshold, 1 - images, images)


@operation(needs_unit_range=True)
def solarize_add(images: Tensor, amount: Tensor) -> Tensor:
    """Brightens the darker half of the values."""
    return torch.where(images < 0.5, images + amount, images).clamp(0, 1)


@operation(needs_unit_range=True)
def gamma(images: Tensor, exponent: Tensor) -> Tensor:
    """`exponent` is above 0."""
    return images.clamp(0, 1) ** exponent


@operation(needs_unit_range=True)
def posterize(images: Tensor, spacing: Tensor) -> Tensor:
    """`spacing` is the distance between the levels that remain, out of 255."""
    return ((images.clamp(0, 1) * 255 + 0.5) / spacing).floor() * spacing / 255


@operation(arrays=("matrix",), needs_unit_range=True, needs_rgb=True)
def color_matrix(images: Tensor, matrix: Tensor) -> Tensor:
    """Any affine map of RGB. `matrix` is (n, 3, 4), with the offsets last. A gray image gets the result's luma."""
    rgb = images.expand(-1, -1, 3, -1, -1)
    result = per_channel(matrix[..., 3])
    for channel in range(3):  # not a matmul, which autocast or TF32 would round
        result = result + rgb[:, :, channel : channel + 1] * per_channel(matrix[..., channel])
    result = result.clamp(0, 1)
    return result if images.shape[2] == 3 else luma(result)


@operation(arrays=("table",), needs_unit_range=True)
def lookup_table(images: Tensor, table: Tensor) -> Tensor:
    """Any tone curve. `table` is (n, K): the results at K ≥ 2 evenly spaced values, with straight lines between."""
    last = table.shape[1] - 1
    place = images.nan_to_num().clamp(0, 1).flatten(1) * last
    below = place.long().clamp(max=last - 1)
    return torch.lerp(table.gather(1, below), table.gather(1, below + 1), place - below).view(images.shape)


@operation("filter", needs_unit_range=True)
def autocontrast(images: Tensor) -> Tensor:
    images = images.clamp(0, 1)
    low, high = images.amin((1, 3, 4), keepdim=True), images.amax((1, 3, 4), keepdim=True)
    return torch.where(high - low < FLAT, images, (images - low) / (high - low))


@operation("filter", needs_unit_range=True)
def equalize(images: Tensor) -> Tensor:
    """Pillow's rule, on 256 levels."""
    by_channel = images.transpose(1, 2)
    levels = (by_channel.nan_to_num().clamp(0, 1) * 255 + 0.5).long().flatten(2)
    counts = levels.new_zeros((*levels.shape[:2], 256)).scatter_add_(2, levels, torch.ones_like(levels))
    step = (levels.shape[2] - counts.gather(2, levels.amax(2, keepdim=True))) // 255
    table = ((counts.cumsum(2) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    levels = torch.where(step > 0, table.gather(2, levels), levels)
    return levels.view(by_channel.shape).transpose(1, 2).float() / 255
