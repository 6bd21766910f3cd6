"""Targets as users give them: conversions, and the error for one that can't be used."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import PIL.Image
import torch

from augreg.core.checks import show
from augreg.io.images import pil
from augreg.ops.batch import Stack
from augreg.ops.stages import Sizes


class BadSample(ValueError):
    """One sample's target can't be used. The route puts the sample's name in front of the message."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = int(row), problem


def length(value: Any) -> int:
    """The number of rows of a list, an array or a tensor, and -1 for anything else."""
    has_rows = (
        isinstance(value, Sized)
        and not isinstance(value, Mapping | str)
        and getattr(value, "ndim", None) != 0
    )
    return len(value) if has_rows else -1


def to_numpy(value: Any) -> np.ndarray:
    """From a list, an array or a tensor on any device, torchvision's tv_tensors included."""
    if not isinstance(value, torch.Tensor):
        if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            value = list(map(to_numpy, value))
        return np.asarray(value)
    tensor = value.as_subclass(torch.Tensor).detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def numbers(value: Any, row: int, name: str) -> np.ndarray:
    try:
        array = to_numpy(value)
    except ValueError:
        raise BadSample(row, f"the rows of its {name} have unequal lengths") from None
    if array.dtype.kind not in "biuf":
        raise BadSample(row, f"its {name} must be numbers, not {show(value)}")
    return array


def mask_from_pil(image: PIL.Image.Image) -> np.ndarray:
    """A palette image's indexes, or a gray one's values. It is set upright by EXIF, as images are."""
    pixels = np.atleast_3d(np.array(image))
    pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels  # Pillow stores True as 255
    pixels = pil.upright(pixels[..., :1] if image.mode in ("LA", "PA") else pixels, pil.orientation_of(image))
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return plain(value).detach()
    return torch.from_numpy(np.array(mask_from_pil(value) if isinstance(value, PIL.Image.Image) else value))


def check_size(size: tuple[int, ...], row: int, sizes: Sizes, name: str) -> None:
    height, width = sizes[row].tolist()
    if size != (height, width):
        hint = " If the image has an EXIF rotation, it is set upright first." * (size == (width, height))
        raise BadSample(
            row,
            f"its {name} is {'×'.join(map(str, size))}, and must be {height}×{width} like its image.{hint}",
        )


def padded_to(planes: torch.Tensor, canvas: tuple[int, int], fill: float | tuple[float, ...]) -> torch.Tensor:
    """(..., H, W) at the top left of `canvas`. Several values in `fill` go along the first axis."""
    result = planes.new_empty((*planes.shape[:-2], *canvas))
    fills = fill if isinstance(fill, tuple) else (fill,)
    for plane, value in zip(result if len(fills) > 1 else [result], fills, strict=True):
        plane.fill_(value)
    result[..., : planes.shape[-2], : planes.shape[-1]] = planes
    return result


def plain(stack: Stack) -> Stack:
    """Without a tensor's subclass, such as torchvision's Mask."""
    return stack.as_subclass(torch.Tensor) if isinstance(stack, torch.Tensor) else stack
