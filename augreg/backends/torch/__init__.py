"""The torch back end, for any device. It reads the plan on the host, and never waits for the device."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch

from augreg.backends.torch import points, warp
from augreg.backends.torch.filters import apply_filter, mix
from augreg.ops.batch import to_tensor
from augreg.ops.plan import Pass

_PIECE_VALUES = 2**26  # bounds the temporaries, which are several times a piece


def adopt(images: Any) -> torch.Tensor:
    return to_tensor(images)


def as_tensor(images: torch.Tensor) -> torch.Tensor:
    return images


def empty(shape: tuple[int, ...], like: torch.Tensor, shared: bool = False) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32, device=like.device)


def pieces(count: int, values: int, stages: Sequence[Any], stacks: Sequence[Any]) -> tuple[int, int]:
    return max(_PIECE_VALUES // values, 1), 1


def render(stage: Pass, images: torch.Tensor | None, out: torch.Tensor) -> None:
    if out.is_cuda and (fused := _fused()):
        with torch.cuda.device(out.device):
            return fused.render(stage, images, out)
    if stage.warp is not None:
        assert images is not None
        warp.render(stage.warp, images, out)
    points.apply(stage, out)


@functools.cache
def _fused() -> ModuleType | None:
    """The Triton kernel, where Triton works: it is missing on Windows, and needs a C compiler."""
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except (ImportError, RuntimeError) as error:
        warnings.warn(
            f"augreg uses slower tensor code on this GPU, because Triton failed: {error}", stacklevel=1
        )
        return None
    from augreg.backends.triton import fused

    return fused
