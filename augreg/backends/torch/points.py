"""Point operations as tensor code."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from augreg.backends import noise
from augreg.backends.runner import upload
from augreg.ops import plan
from augreg.ops.plan import LUMA, Pass


def apply(stage: Pass, out: Tensor) -> None:
    if not len(stage.program):
        return
    images, columns = out, upload(stage.table, out.device).T[..., None, None, None]
    for operation, column in stage.program.tolist():
        on, parameters = stage.table[:, column], columns[column + 1 :]
        if operation == plan.NORMALIZE:
            terms = parameters[1 : 1 + 2 * int(stage.table[0, column + 1]), :, 0].transpose(0, 1)
            images = images * terms[:, 0::2] + terms[:, 1::2]
        elif on.any():
            result = _point(operation, images, parameters)
            images = result if on.all() else torch.where(columns[column] != 0, result, images)
    out.copy_(images)


def _luma(images: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images
    return images[:, :1] * LUMA[0] + images[:, 1:2] * LUMA[1] + images[:, 2:] * LUMA[2]


def _point(operation: int, images: Tensor, p: Tensor) -> Tensor:
    _, channels, height, width = images.shape
    if operation == plan.NOISE:
        images = images + _normal(_hash((channels, height, width), p[0], p[1])) * p[2]
        return torch.where(p[3] != 0, images.clamp(0, 1), images)
    if operation == plan.SALT_AND_PEPPER:
        bits = _hash((1, height, width), p[0], p[1])
        return torch.where(_shift(bits, 8) < p[2] * 2**24, (bits & 1).float(), images)
    if operation == plan.ERASE:
        return torch.where(inside(p[:4], height, width), p[4], images)
    if operation == plan.SOLARIZE:
        images = images.clamp(0, 1)
        return torch.where(images >= p[0], 1 - images, images)
    if operation == plan.POSTERIZE:
        return ((images.clamp(0, 1) * 255 + 0.5) / p[0]).floor() * p[0] / 255
    if operation == plan.BRIGHTNESS:
        return (images * p[0]).clamp(0, 1)
    if operation == plan.CONTRAST:
        mean = _luma(images).mean((1, 2, 3), keepdim=True)
        return (images * p[0] + mean * (1 - p[0])).clamp(0, 1)
    if channels != 3:
        return images
    if operation == plan.SATURATION:
        return (images * p[0] + _luma(images) * (1 - p[0])).clamp(0, 1)
    return _hue(images.clamp(0, 1), p[0])


def inside(box: Tensor, height: int, width: int) -> Tensor:
    x, y = torch.arange(width, device=box.device), torch.arange(height, device=box.device)[:, None]
    return ((x >= box[0]) & (x < box[2])) & ((y >= box[1]) & (y < box[3]))


def _hue(images: Tensor, turn: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    most = images.amax(1, keepdim=True)
    chroma = most - images.amin(1, keepdim=True)
    other = torch.where(green >= most, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(red >= most, green - blue, other) / chroma.clamp(min=1e-12) + 6 * turn
    sixths = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1) % 6
    return most - chroma * torch.minimum(sixths, 4 - sixths).clamp(0, 1)


def _shift(bits: Tensor, by: int) -> Tensor:
    """A logical right shift, which torch lacks."""
    return (bits >> by) & ((1 << (32 - by)) - 1)


def _hash(shape: tuple[int, int, int], key_1: Tensor, key_2: Tensor) -> Tensor:
    index = torch.arange(shape[0] * shape[1] * shape[2], dtype=torch.int32, device=key_1.device).view(shape)
    x = index + key_1.int() * noise.SPREAD
    x = (x ^ _shift(x, 16)) * noise.MULTIPLY_1 + key_2.int() * noise.SPREAD
    x = (x ^ _shift(x, 15)) * noise.MULTIPLY_2
    return x ^ _shift(x, 16)


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    return functools.reduce(
        lambda total, term: total * x + term, coefficients[2:], coefficients[0] * x + coefficients[1]
    )


def _normal(bits: Tensor) -> Tensor:
    tail = (_shift(bits, 1) | 1).float().view(torch.int32)
    mantissa = ((tail & 0x7FFFFF) | 0x3F800000).view(torch.float32)
    depth = (159 - (tail >> 23)).float() - _polynomial(mantissa, noise.LOG2_MANTISSA)
    return (_polynomial(depth.sqrt(), noise.QUANTILE).view(torch.int32) ^ (bits << 31)).view(torch.float32)
