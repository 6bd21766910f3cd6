"""What a JPEG file loses: half the resolution of its color, and precision in each 8×8 block's cosine transform.

The rest of the format loses nothing, so no codec is needed. Sampling, tables and rounding are those of libjpeg.
"""

from __future__ import annotations

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from augreg.core.rng import Floats, Ints
from augreg.ops.filters import repeated
from augreg.ops.operation import operation

# Tables K.1 and K.2 of the standard, ITU-T T.81.
_LUMA_STEPS = [
    [16, 11, 10, 16, 24, 40, 51, 61], [12, 12, 14, 19, 26, 58, 60, 55],
    [14, 13, 16, 24, 40, 57, 69, 56], [14, 17, 22, 29, 51, 87, 80, 62],
    [18, 22, 37, 56, 68, 109, 103, 77], [24, 35, 55, 64, 81, 104, 113, 92],
    [49, 64, 78, 87, 103, 121, 120, 101], [72, 92, 95, 98, 112, 100, 103, 99],
]  # fmt: skip
_CHROMA_STEPS = np.pad(
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]], (0, 4), constant_values=99
)

# Row k is the cosine of frequency k.
COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) * np.sqrt([[1 / 8]] + [[1 / 4]] * 7)
BLUE_SPAN, RED_SPAN = 1.772, 1.402  # of B − Y and R − Y, which the file stores in a span of 1
# Whole levels often give ties. These break them as libjpeg's integers do, and so alike on every back end.
LUMA_TIE, CHROMA_TIE, COEFFICIENT_TIE = 0.5004, 0.4997, 1 / 16


def quantization_steps(quality: Ints) -> Floats:
    """(N, 2, 8, 8): the luma's and the chroma's, for qualities in 1..100."""
    percent = np.where(quality < 50, 5000 // quality, 200 - 2 * quality)[:, None, None, None]
    return ((np.array([_LUMA_STEPS, _CHROMA_STEPS]) * percent + 50) // 100).clip(1, 255).astype(float)


def _times(blocks: Tensor, matrix: NDArray[np.float64], axis: int) -> Tensor:
    """Sums of products, not a matmul, which autocast or TF32 would round."""
    parts = blocks.unbind(axis)
    sums = (
        functools.reduce(lambda total, k: total.add_(parts[k], alpha=row[k]), range(1, 8), parts[0] * row[0])
        for row in matrix.tolist()
    )
    return torch.stack(list(sums), axis)


def _whole_blocks(planes: Tensor, axis: int, block: int) -> Tensor:
    return repeated(planes, axis, 0, -(-planes.shape[axis] // block) * block)


def _quantized(planes: Tensor, steps: Tensor) -> Tensor:
    """Levels around 0, through the transform and back. The result is padded to whole blocks."""
    blocks = _whole_blocks(_whole_blocks(planes, 3, 8), 4, 8).unflatten(4, (-1, 8)).unflatten(3, (-1, 8))
    found, steps = _times(_times(blocks, COSINES, 4), COSINES, 6), steps.reshape(-1, 1, 1, 1, 8, 1, 8)
    kept = ((found.abs() + COEFFICIENT_TIE) * (1 / steps) + 0.5).floor() * steps * found.sign()
    return _times(_times(kept, COSINES.T, 6), COSINES.T, 4).flatten(5, 6).flatten(3, 4).clamp(-128, 127)


def _doubled(planes: Tensor, axis: int, size: int) -> Tensor:
    """Bilinear enlargement to `size`."""
    half = (size + 1) // 2
    own = planes.narrow(axis, 0, half)
    pairs = [0.75 * own + 0.25 * repeated(own, axis, side, half + side) for side in (-1, 1)]
    return torch.stack(pairs, axis + 1).flatten(axis, axis + 1).narrow(axis, 0, size)


@operation("filter", arrays=("steps",), integers=("bgr",), needs_unit_range=True, needs_rgb=True)
def jpeg(images: Tensor, bgr: int, steps: Tensor) -> Tensor:
    """`steps` are the `quantization_steps`. With `bgr`, the first channel is treated as blue."""
    height, width = images.shape[3:]
    levels = (images.flip(2) if bgr else images).nan_to_num().clamp(0, 1) * 255
    red, green, blue = levels.expand(-1, -1, 3, -1, -1).split(1, dim=2)
    exact = 0.299 * red + 0.587 * green + 0.114 * blue
    luma = _quantized((exact + LUMA_TIE).floor() - 128, steps[:, 0])[..., :height, :width] + 128
    if images.shape[2] == 1:
        return luma / 255
    chroma = (torch.cat([(blue - exact) / BLUE_SPAN, (red - exact) / RED_SPAN], 2) + CHROMA_TIE).floor()
    sums = (
        _whole_blocks(_whole_blocks(chroma, 3, 2), 4, 16)
        .unflatten(4, (-1, 2))
        .unflatten(3, (-1, 2))
        .sum((4, 6))
    )
    dither = (
        1 + torch.arange(sums.shape[4], device=images.device) % 2
    )  # so that halves round up and down in turn
    chroma = _quantized(((sums + dither) / 4).floor(), steps[:, 1])
    more_blue, more_red = _doubled(_doubled(chroma, 3, height), 4, width).split(1, dim=2)
    red, blue = luma + RED_SPAN * more_red, luma + BLUE_SPAN * more_blue
    green = (luma - 0.299 * red - 0.114 * blue) / 0.587
    return (torch.cat([blue, green, red] if bgr else [red, green, blue], 2) / 255).clamp(0, 1)
