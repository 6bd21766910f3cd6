"""Run an operation's own torch code, which works on every back end and device."""

from __future__ import annotations

import numpy as np
import torch

from augreg.ops.stages import Effect


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Put an array on a device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def apply_effect(effect: Effect, images: torch.Tensor, frames: int = 1) -> None:
    """In place, on (N · frames, C, H, W) float32 `images`. Samples that are not on are never computed."""
    samples, chosen = images.unflatten(0, (-1, frames)), None
    if effect.on is not None and not effect.on.all():
        if not len(rows := np.flatnonzero(effect.on)):
            return
        effect, chosen = effect.take(rows), upload(rows, images.device)
    given = samples if chosen is None else samples[chosen]
    parameters = {}
    for name, value in effect.parameters.items():
        array = np.atleast_1d(value).astype(np.float32)
        tensor = upload(array, images.device).expand(len(given), *array.shape[1:])
        parameters[name] = tensor if name in effect.operation.arrays else tensor.view(-1, 1, 1, 1, 1)
    with torch.no_grad():
        result = effect.operation.apply(given, **parameters)
    if chosen is not None:
        samples[chosen] = result
    elif result is not samples:  # a user's code may return a view of its input
        samples.copy_(
            result.clone()
            if result.untyped_storage().data_ptr() == samples.untyped_storage().data_ptr()
            else result
        )
