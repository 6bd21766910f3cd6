"""Copy small arrays to a device, and run an operation's own torch code, which works on every back end."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.ops.stages import Effect

_ALIGNMENT = 8  # bytes, of the widest dtype


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Put an array on a device without waiting for the work that is queued there."""
    return upload_all([array], device)[0]


def upload_all(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[torch.Tensor]:
    """Contiguous copies of the arrays, made in one transfer.

    Only CUDA copies asynchronously, from pinned memory, which torch does not hand out again until the copy is done.
    """
    if device.type == "cpu":
        return [torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C")) for array in arrays]
    starts, end = [], 0
    for array in arrays:
        starts.append(end)
        end += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
    pinned = device.type == "cuda"
    staged = torch.empty(max(end, _ALIGNMENT), dtype=torch.uint8, device="cpu", pin_memory=pinned)
    memory = staged.numpy()
    for array, start in zip(arrays, starts, strict=True):
        np.ndarray(array.shape, array.dtype.newbyteorder("="), memory.data, start)[...] = array
    there = staged.to(device, non_blocking=pinned)
    return [
        there[start : start + array.nbytes].view(_torch_dtype(array.dtype)).view(array.shape)
        for array, start in zip(arrays, starts, strict=True)
    ]


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)


def apply_effect(effect: Effect, images: torch.Tensor, frames: int = 1) -> None:
    """In place, on (N · frames, C, H, W) float32 `images`. Samples that are not on are never computed."""
    if not (names := effect.operation.integers):
        return _apply(effect, {}, images, frames)
    count = len(images) // frames
    on = np.ones(count, bool) if effect.on is None else effect.on
    table = np.column_stack([np.broadcast_to(effect.parameters[name], count) for name in names]).astype(int)
    others = {name: value for name, value in effect.parameters.items() if name not in names}
    for row in np.unique(table[on], axis=0):
        group = Effect(effect.operation, on & (table == row).all(1), others)
        _apply(group, dict(zip(names, row.tolist(), strict=True)), images, frames)


def _apply(effect: Effect, integers: dict[str, int], images: torch.Tensor, frames: int) -> None:
    samples, rows = images.unflatten(0, (-1, frames)), []
    if effect.on is not None and not effect.on.all():
        rows = [np.flatnonzero(effect.on)]
        if not len(rows[0]):
            return
        effect = effect.take(rows[0])
    arrays: list[NDArray[Any]] = [
        *(np.atleast_1d(value).astype(np.float32) for value in effect.parameters.values()),
        *rows,
    ]
    tensors = (
        [*map(torch.from_numpy, arrays)] if images.is_cpu or not arrays else upload_all(arrays, images.device)
    )
    chosen = tensors.pop() if rows else None
    given = samples if chosen is None else samples[chosen]
    parameters = {}
    for name, tensor in zip(effect.parameters, tensors, strict=True):
        tensor = tensor.expand(len(given), *tensor.shape[1:])
        parameters[name] = tensor if name in effect.operation.arrays else tensor.view(-1, 1, 1, 1, 1)
    with torch.no_grad():
        result = effect.operation.apply(given, **parameters, **integers)
    if chosen is not None:
        samples[chosen] = result.to(samples.dtype)
    elif result is not samples:  # a user's code may return a view of its input
        shares_memory = result.untyped_storage().data_ptr() == samples.untyped_storage().data_ptr()
        samples.copy_(result.clone() if shares_memory else result)
