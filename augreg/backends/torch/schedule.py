"""Take a batch through the stages as tensor code, or on CUDA as one Triton kernel for each pass."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from augreg.backends import Output, opcodes, sampling, shapes
from augreg.backends.plain import apply_effect, upload
from augreg.backends.torch import warp
from augreg.ops import color
from augreg.ops.batch import Batch, to_tensor
from augreg.ops.noise import inside_box
from augreg.ops.stages import Effect, Mix, Pass, Stage, Warp, all_equal, passes

_PIECE_VALUES = 2**26  # bounds the temporaries, which are several times a piece


class TorchBackend:
    def lower(self, stages: Sequence[Stage], count: int, channels: int) -> Schedule:
        return Schedule(stages)


class Schedule(NamedTuple):
    stages: Sequence[Stage]

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        if batch.frames > 1:
            raise NotImplementedError("clips")
        stacks = [to_tensor(stack) for stack in batch.gathered().stacks]
        stages = [stage.take(rows) for stage in self.stages]
        for mixing, group in itertools.groupby(stages, lambda stage: isinstance(stage, Mix)):
            own: list[Any] = list(group)
            stacks = [functools.reduce(_mixed, own, stacks[0]) if mixing else _run_local(own, stacks)]
        return stacks[0].to(
            output.dtype,
            memory_format=torch.channels_last if output.channels_last else torch.contiguous_format,
        )


def _mixed(images: Tensor, mix: Mix) -> Tensor:
    table = np.column_stack([mix.amounts, mix.boxes]).astype(np.float32)
    amounts, *box = upload(table, images.device).T[..., None, None, None]
    mixed = (1 - amounts) * images + amounts * images[upload(mix.partners, images.device)]
    return torch.where(inside_box(images, *box) & (amounts > 0), mixed, images)


def _run_local(stages: list[Stage], stacks: list[Tensor]) -> Tensor:
    sizes = [stage.sizes for stage in stages if isinstance(stage, Warp)]
    channels, out = stacks[0].shape[1], stacks[0]
    if sizes:
        out = out.new_empty(shapes.output_shape(sizes[-1], channels), dtype=torch.float32)
    most = max(_PIECE_VALUES // max(out[0].numel(), shapes.most_values(sizes[:-1], channels)), 1)
    start = 0
    for stack in stacks:
        for images in stack.split(most if all(map(all_equal, sizes[:-1])) else 1):
            rows = slice(start, start := start + len(images))
            _run_piece([stage.take(rows) for stage in stages], images, out[rows], len(sizes))
    return out


def _run_piece(stages: list[Stage], images: Tensor, out: Tensor, warps: int) -> None:
    fused = fused_kernel(out.device)
    gray_or_rgb = out.shape[1] in (1, 3)
    for item in passes(
        stages, lambda op: bool(fused) and op in opcodes.OPCODES and (gray_or_rgb or op is not color.contrast)
    ):
        if isinstance(item, Effect):
            apply_effect(item, images)
            continue
        assert isinstance(item, Pass)
        target, lowered = images, sampling.lower_pass(item, len(images))
        if item.warp:
            warps -= 1
            target = out.new_empty((*out.shape[:2], *item.warp.sizes[0].tolist())) if warps else out
        if fused:
            with torch.cuda.device(out.device if out.is_cuda else -1):
                fused.render(lowered, images if item.warp else None, target)
        else:
            assert lowered.warp
            warp.render(lowered.warp, images, target)
        images = target


@functools.cache
def fused_kernel(device: torch.device) -> ModuleType | None:
    """The Triton kernel, where Triton works: it is missing on Windows, and needs a C compiler."""
    if device.type != "cuda":
        return None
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
