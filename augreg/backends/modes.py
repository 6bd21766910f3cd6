"""Convert images to a loader's `mode`, in whatever form a data set gives them."""

from __future__ import annotations

from typing import Any

import numpy as np
import PIL.Image
import torch

from augreg.backends.plain import upload
from augreg.backends.torch.warp import WHITE
from augreg.io.images import from_pil
from augreg.io.images.pil import over_white
from augreg.ops.batch import Batch
from augreg.ops.color import LUMA

IMPLIED_RGB = "gray to RGB"  # what a three-channel Normalize asks for. Transparency is then still an error
CHANNELS = {"RGB": 3, "L": 1, IMPLIED_RGB: 3}


def converted(images: Any, mode: str | None) -> Any:
    """One image, a stack or a list of them, or clips. What is no image passes, for the pipeline to refuse."""
    if mode is None or (
        type(images) is np.ndarray and images.ndim > 2 and images.shape[-1] == CHANNELS[mode]
    ):
        return images
    if isinstance(images, Batch):
        return _rows(images, mode)
    if isinstance(images, list | tuple):
        return [converted(image, mode) for image in images]
    if isinstance(images, PIL.Image.Image):
        images = from_pil(images)
    if isinstance(images, np.ndarray) and images.ndim >= 2:
        return _array(images[..., None] if images.ndim == 2 else images, mode)
    if not isinstance(images, torch.Tensor) or images.ndim < 2:
        return images
    images = images[None] if images.ndim == 2 else images
    if images.shape[-3] == 1:
        return images if mode == "L" else images.expand(*images.shape[:-3], 3, -1, -1)
    if images.shape[-3] == CHANNELS[mode] or mode == IMPLIED_RGB:
        return images
    if not images.is_cpu:
        return _on_device(images.detach(), mode)
    host = (images.float() if images.is_floating_point() else images).detach().movedim(-3, -1).numpy()
    return torch.from_numpy(_array(host, mode)).movedim(-1, -3)


def _rows(batch: Batch, mode: str) -> Batch:
    """Rows of an ArrayDataset are copied only if they must change."""
    if batch.indexes is None or batch.channels == CHANNELS[mode]:
        return batch
    (stack,) = batch.stacks
    if isinstance(stack, np.ndarray):
        pixels = converted(stack.transpose(0, 2, 3, 1)[batch.indexes], mode)
        return Batch([pixels.transpose(0, 3, 1, 2)], batch.sizes)
    if batch.channels == 1:  # a view
        return batch._replace(stacks=[converted(stack, mode)])
    return Batch([converted(stack[upload(batch.indexes, stack.device)], mode)], batch.sizes)


def _on_device(images: torch.Tensor, mode: str) -> torch.Tensor:
    """What `_array` does, in tensor code, so that nothing waits for the device."""
    integers = images.dtype in WHITE
    if images.shape[-3] > 4 or not (integers or images.is_floating_point()):
        return images
    white, values = WHITE.get(images.dtype, 1.0), images.float()
    if images.shape[-3] in (2, 4):
        values = white - (white - values[..., :-1, :, :]) * (values[..., -1:, :, :] / white)
        values = values.round() if integers else values
    if values.shape[-3] == 3 and mode == "L":
        red, green, blue = values.split(1, -3)
        values = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    return converted((values + 0.5).to(images.dtype) if integers else values, mode)


def _array(pixels: np.ndarray, mode: str) -> np.ndarray:
    if mode != IMPLIED_RGB and pixels.dtype.kind in "uf":
        if pixels.shape[-1] in (2, 4):
            pixels = _opaque(pixels)
        if pixels.shape[-1] == 3 and mode == "L":
            luma = pixels @ np.array(LUMA, np.float32)[:, None]
            return luma if pixels.dtype.kind == "f" else (luma + 0.5).astype(pixels.dtype)
    return np.concatenate([pixels] * 3, axis=-1) if pixels.shape[-1] == 1 and mode != "L" else pixels


def _opaque(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind == "f":
        return 1 - (1 - pixels[..., :-1]) * pixels[..., -1:]
    if pixels.itemsize > 2:
        return pixels
    return over_white(pixels.reshape(-1, *pixels.shape[-2:])).reshape(*pixels.shape[:-1], -1)
