"""Histogram equalization as OpenCV does it: of the whole image, or of its parts (CLAHE)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from augreg.core.rng import Floats
from augreg.ops.color import luma
from augreg.ops.filters import mirrored
from augreg.ops.noise import polynomial
from augreg.ops.operation import operation


def _fit(function: Callable[[Floats], Floats], low: float, degree: int) -> tuple[float, ...]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, 1.0))
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef[::-1].round(9).tolist())


# sRGB and CIE Lab each have a power law, which is a straight line below a knee. All back ends use these polynomials
# for the powers, so that they put a pixel in the same bin. Those in √x need fewer terms. They are good to 10⁻⁴.
SRGB_KNEE, SRGB_SLOPE, LAB_KNEE, LAB_SLOPE, LAB_BLACK = 0.04045, 12.92, 0.008856, 7.787, 16 / 116
DECODE = _fit(lambda x: ((x + 0.055) / 1.055) ** 2.4, SRGB_KNEE, 6)
ENCODE_OF_ROOT = _fit(lambda root: 1.055 * root ** (2 / 2.4) - 0.055, (SRGB_KNEE / SRGB_SLOPE) ** 0.5, 6)
CUBE_ROOT_OF_ROOT = _fit(lambda root: root ** (2 / 3), LAB_KNEE**0.5, 7)
_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_XYZ /= _XYZ.sum(1, keepdims=True)  # so that white is (1, 1, 1)
TO_XYZ, FROM_XYZ = (tuple(map(tuple, matrix.tolist())) for matrix in (_XYZ, np.linalg.inv(_XYZ)))
# OpenCV finds L with integers. That leaves gaps among the dark levels, which change what a cell's histogram clips.
LINEAR_STEPS, Y_WEIGHTS, L_SCALE = 2040, (871 / 4096, 2929 / 4096, 296 / 4096), 296 / 255


def _mixed(images: Tensor, matrix: Sequence[Sequence[float]]) -> Tensor:
    a, b, c = images.split(1, dim=2)
    return torch.cat([a * row[0] + b * row[1] + c * row[2] for row in matrix], 2)


def _decoded(images: Tensor) -> Tensor:
    return torch.where(images > SRGB_KNEE, polynomial(images, DECODE), images / SRGB_SLOPE)


def _root(xyz: Tensor) -> Tensor:
    """Lab's L rises with the cube root of Y, and a and b are its differences from those of X and Z."""
    return torch.where(xyz > LAB_KNEE, polynomial(xyz.sqrt(), CUBE_ROOT_OF_ROOT), xyz * LAB_SLOPE + LAB_BLACK)


def _from_roots(roots: Tensor) -> Tensor:
    xyz = torch.where(roots > LAB_KNEE ** (1 / 3), roots**3, (roots - LAB_BLACK) / LAB_SLOPE)
    linear = _mixed(xyz, FROM_XYZ).clamp(0, 1)
    is_curved = linear > SRGB_KNEE / SRGB_SLOPE
    return torch.where(is_curved, polynomial(linear.sqrt(), ENCODE_OF_ROOT), linear * SRGB_SLOPE).clamp(0, 1)


def _levels(values: Tensor) -> Tensor:
    return (values.nan_to_num().clamp(0, 1) * 255 + 0.5).long()


def _histograms(levels: Tensor) -> Tensor:
    return levels.new_zeros((*levels.shape[:-1], 256)).scatter_add_(-1, levels, torch.ones_like(levels))


@operation("filter", integers=("rows", "columns"), needs_unit_range=True, needs_rgb=True)
def clahe(images: Tensor, clip_limit: Tensor, rows: int, columns: int) -> Tensor:
    """Of a gray image, or of Lab's L. Each frame has its own histograms, in `rows` × `columns` cells."""
    images = images.nan_to_num().clamp(0, 1)
    if images.shape[2] == 1:
        return _equalized_cells(_levels(images), clip_limit, rows, columns)
    linear = _decoded(images)
    steps = (_mixed((linear * LINEAR_STEPS + 0.5).floor(), [Y_WEIGHTS]) + 0.5).floor()
    light = _equalized_cells(_levels(_root(steps / LINEAR_STEPS) * L_SCALE - 0.16), clip_limit, rows, columns)
    roots = _root(_mixed(linear, TO_XYZ))
    return _from_roots(roots + ((light + 0.16) / 1.16 - roots[:, :, 1:2]))


def _equalized_cells(levels: Tensor, clip_limit: Tensor, rows: int, columns: int) -> Tensor:
    (height, width), device = levels.shape[3:], levels.device
    uneven = bool(height % rows or width % columns)  # OpenCV then enlarges the cells along both axes
    high, wide = height // rows + uneven, width // columns + uneven
    padded = mirrored(mirrored(levels, 3, rows), 4, columns)[:, :, 0, rows:, columns:]
    cells = (
        padded[..., : rows * high, : columns * wide].unflatten(3, (columns, wide)).unflatten(2, (rows, high))
    )
    counts = _histograms(cells.transpose(3, 4).flatten(4))

    # What exceeds the limit is shared among all bins, and the remainder goes to evenly spaced ones.
    counts = torch.minimum(counts, (clip_limit * (high * wide / 256)).long().clamp(min=1))
    excess, bins = high * wide - counts.sum(-1, keepdim=True), torch.arange(256, device=device)
    extra = torch.minimum(bins // (256 // (excess % 256).clamp(min=1)) + 1, excess % 256)
    tables = (
        (counts.cumsum(-1) + (bins + 1) * (excess // 256) + extra) * (255 / (high * wide)) + 0.5
    ).floor()

    y = (torch.arange(height, device=device)[:, None] / high - 0.5).clamp(0, rows - 1)
    x = (torch.arange(width, device=device) / wide - 0.5).clamp(0, columns - 1)

    def looked_up(row: Tensor, column: Tensor) -> Tensor:
        index = (row.long() * columns + column.long()) * 256 + levels
        return tables.flatten(2).gather(2, index.flatten(2)).view(levels.shape)

    above, below = (
        torch.lerp(looked_up(row, x), looked_up(row, x.ceil()), x.frac()) for row in (y, y.ceil())
    )
    return torch.lerp(above, below, y.frac()) / 255


@operation("filter", integers=("of_luma", "bins"), needs_unit_range=True)
def equalize_from_darkest(images: Tensor, of_luma: int, bins: int) -> Tensor:
    """The darkest level becomes 0, and each other the fraction of the rest that is no brighter.

    With 255 `bins`, white is left out of the count. With `of_luma`, all channels move as far as the luma does.
    """
    values = (luma(images) if of_luma else images).transpose(1, 2)
    levels = _levels(values).flatten(2)
    totals = (_histograms(levels) * (torch.arange(256, device=images.device) < bins)).cumsum(2)
    darkest = totals.gather(2, levels.amin(2, keepdim=True))
    rest = totals[..., -1:] - darkest
    table = (510 * (totals - darkest) + rest) // (2 * rest).clamp(min=1)
    result = (torch.where(rest > 0, table.gather(2, levels), levels) / 255).view(values.shape)
    return (images + (result - values).transpose(1, 2)).clamp(0, 1) if of_luma else result.transpose(1, 2)
