"""Take a batch through the stages as tensor code."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from augreg.backends import Output, chains, sampling, shapes
from augreg.backends.plain import apply_effect, upload, upload_all
from augreg.backends.sampling import LoweredWarp
from augreg.backends.torch import nearest, warp
from augreg.ops.batch import Batch, to_tensor
from augreg.ops.noise import inside_box
from augreg.ops.stages import Effect, Mix, Stage, all_equal, chained

_PIECE_VALUES = 2**26  # bounds the temporaries, which are several times a piece

Task = LoweredWarp | Effect  # these see one sample at a time


class TorchBackend:
    warp_masks = staticmethod(nearest.warp_masks)

    def lower(self, stages: Sequence[Stage], count: int, channels: int) -> Schedule:
        clamps = iter(sampling.clamped(stages, count))
        items: list[Task | Mix] = []
        for stage in chained(stages):
            assert isinstance(stage, list | Effect | Mix)
            items.append(chains.lower(stage, next(clamps)) if isinstance(stage, list) else stage)
        return Schedule(items)


class Schedule(NamedTuple):
    items: list[Task | Mix]

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        stacks = [stack.unflatten(0, (-1, batch.frames)) for stack in plain_tensors(batch)]
        items = [item.take(rows) for item in self.items]
        for mixing, group in itertools.groupby(items, lambda item: isinstance(item, Mix)):
            own: list[Any] = list(group)
            if mixing:
                stacks = [functools.reduce(_mixed, own, stacks[0])]
            else:
                stacks = [_run_tasks(own, stacks, batch.holds_integers)]
        return stacks[0].flatten(0, 1).to(output.dtype).contiguous(memory_format=memory_format(output))


def memory_format(output: Output) -> torch.memory_format:
    return torch.channels_last if output.channels_last else torch.contiguous_format


def plain_tensors(batch: Batch) -> list[Tensor]:
    """The batch as (n, C, H, W) tensors. Indexing a device's tensor with an array would wait for the device."""
    if batch.indexes is None or batch.device is None:
        return [to_tensor(stack) for stack in batch.gathered().stacks]
    samples = batch.stacks[0].unflatten(0, (-1, batch.frames))
    bits = samples.view(torch.int16) if samples.dtype == torch.uint16 else samples  # which torch can index
    return [bits[upload(checked_indexes(batch), batch.device)].view(samples.dtype).flatten(0, 1)]


def checked_indexes(batch: Batch) -> np.ndarray:
    """The indexes, none negative. On a device, one that is out of range would read other memory."""
    assert batch.indexes is not None
    indexes, count = batch.indexes.astype(np.int64, copy=False), len(batch.stacks[0]) // batch.frames
    low, high = indexes.min(), indexes.max()
    if low < -count or high >= count:
        raise IndexError(f"index {low if low < -count else high} is out of range for {count} samples")
    return indexes % count if low < 0 else indexes


def _mixed(samples: Tensor, mix: Mix) -> Tensor:
    partners = checked_partners(mix.offsets)
    table, rows = upload_all(
        [np.column_stack([mix.amounts, mix.boxes]).astype(np.float32), partners], samples.device
    )
    amounts, *box = table.T[..., None, None, None, None]
    mixed = (1 - amounts) * samples + amounts * samples[rows]
    return torch.where(inside_box(samples, *box) & (amounts > 0), mixed, samples).contiguous()


def checked_partners(offsets: np.ndarray) -> np.ndarray:
    partners = offsets + np.arange(len(offsets))
    if partners.min() < 0 or partners.max() >= len(partners):
        raise ValueError(
            "this slice of a plan cuts through a batch whose samples are mixed. Slice whole batches"
        )
    return partners


def _run_tasks(tasks: list[Task], stacks: list[Tensor], integers: bool) -> Tensor:
    """On (n, T, C, H, W) stacks. With no warp among the tasks, the only stack is changed in place."""
    sizes = [task.sizes for task in tasks if isinstance(task, LoweredWarp)]
    out = stacks[0]
    frames, channels = out.shape[1:3]
    if sizes:
        shape = shapes.output_shape(sizes[-1], channels, frames)
        out = out.new_empty(shape, dtype=torch.float32).unflatten(0, (-1, frames))
    values = max(math.prod(out.shape[1:]), frames * shapes.most_values(sizes[:-1], channels))
    uniform, start = all(map(all_equal, sizes[:-1])), 0
    for stack in stacks:
        most = max(_PIECE_VALUES // max(values, math.prod(stack.shape[1:])), 1) if uniform else 1
        for samples in stack.split(most):
            rows = slice(start, start := start + len(samples))
            _run_piece([task.take(rows) for task in tasks], samples, out[rows], len(sizes), integers)
    return out


def _run_piece(tasks: list[Task], samples: Tensor, out: Tensor, warps: int, integers: bool) -> None:
    for task in tasks:
        if isinstance(task, Effect):
            apply_effect(task, samples.flatten(0, 1), samples.shape[1])
            continue
        warps -= 1
        target = out.new_empty((*out.shape[:3], *task.sizes[0].tolist())) if warps else out
        warp.render(task, samples, target, integers)
        samples = target
