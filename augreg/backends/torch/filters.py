"""Operations that need a whole image, as tensor code. None is a convolution, which autocast or TF32 would round."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from augreg.backends.runner import upload
from augreg.backends.torch.points import inside
from augreg.ops import plan
from augreg.ops.plan import Filter, Mix, Table


def apply_filter(stage: Filter, images: Tensor) -> None:
    on = np.flatnonzero(stage.table[:, 0])
    if len(on):
        rows = upload(on, images.device)
        images[rows] = _FILTERS[stage.operation](images[rows], stage.table[on, 1])


def mix(stage: Mix, images: Tensor, out: Tensor) -> None:
    columns = upload(stage.table, images.device).T[..., None, None, None]
    mixed = (1 - columns[0]) * images + columns[0] * images[upload(stage.partners, images.device)]
    torch.where(inside(columns[1:], *images.shape[2:]) & (columns[0] > 0), mixed, images, out=out)


def _sharpness(images: Tensor, factors: Table) -> Tensor:
    rows = images[..., :-2, :] + images[..., 1:-1, :] + images[..., 2:, :]
    center = images[..., 1:-1, 1:-1]
    near = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * center) / 13
    center.copy_(near + upload(factors, images.device).view(-1, 1, 1, 1) * (center - near))
    return images.clamp(0, 1)


def _blur(images: Tensor, sigmas: Table) -> Tensor:
    reaches = np.ceil(3 * sigmas.astype(np.float64))
    reach = int(reaches.max())
    offsets = np.arange(-reach, reach + 1)[:, None]
    weights = np.exp(-0.5 * (offsets / np.maximum(sigmas, 1e-6)) ** 2) * (abs(offsets) <= reaches)
    taps = upload((weights / weights.sum(0)).astype(np.float32), images.device)[..., None, None, None]
    for axis in (2, 3):
        size = images.shape[axis]
        padded = images.index_select(axis, upload(np.pad(np.arange(size), reach, "reflect"), images.device))
        images = torch.zeros_like(images)
        for start, weight in enumerate(taps):
            images += padded.narrow(axis, start, size) * weight
    return images


def _autocontrast(images: Tensor, _: Table) -> Tensor:
    images = images.clamp(0, 1)
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where(high - low < plan.FLAT, images, (images - low) / (high - low))


def _equalize(images: Tensor, _: Table) -> Tensor:
    levels = (images.nan_to_num().clamp(0, 1) * 255 + 0.5).long().flatten(2)
    counts = levels.new_zeros((*levels.shape[:2], 256)).scatter_add_(2, levels, torch.ones_like(levels))
    step = (levels.shape[2] - counts.gather(2, levels.amax(2, keepdim=True))) // 255
    table = ((counts.cumsum(2) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    return torch.where(step > 0, table.gather(2, levels), levels).view(images.shape).float() / 255


_FILTERS = {
    plan.SHARPNESS: _sharpness,
    plan.BLUR: _blur,
    plan.AUTOCONTRAST: _autocontrast,
    plan.EQUALIZE: _equalize,
}
