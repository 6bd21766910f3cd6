"""Take a batch through a plan's stages on one back end."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch

from augreg.core.threads import parallel_for
from augreg.ops.batch import check_size
from augreg.ops.plan import Call, Filter, Mix, Pass, Sizes


def run(backend: ModuleType, stages: Sequence[Any], stacks: list[Any], shared: bool = False) -> torch.Tensor:
    """One (N, C, H, W) float32 tensor. `shared` puts it where another process can read it."""
    stacks = [backend.adopt(stack) for stack in stacks]
    for mixing, group in itertools.groupby(stages, lambda stage: isinstance(stage, Mix)):
        if not mixing:
            stacks = [_run_local(backend, list(group), stacks, shared)]
            continue
        for stage in group:
            mixed = backend.empty(stacks[0].shape, stacks[0], shared)
            backend.mix(stage, stacks[0], mixed)
            stacks = [mixed]
    return backend.as_tensor(stacks[0])


def all_equal(sizes: Sizes) -> bool:
    return len(sizes) == 1 or sizes.tobytes() == sizes[0].tobytes() * len(sizes)


def _run_local(backend: ModuleType, stages: list[Any], stacks: list[Any], shared: bool) -> Any:
    """Stages that see one sample at a time: each piece of the batch goes through all of them while in cache."""
    sizes = [stage.warp.sizes for stage in stages if isinstance(stage, Pass) and stage.warp]
    channels, out = stacks[0].shape[1], stacks[0]
    if sizes:
        if not all_equal(sizes[-1]):
            shown = ", ".join(f"{height}×{width}" for height, width in np.unique(sizes[-1], axis=0)[:3])
            raise ValueError(
                f"the images come out in different sizes ({shown}), so they can't be stacked. "
                "Add a crop, such as RandomResizedCrop or CenterCrop, or a Resize to (height, width)"
            )
        shape = (len(sizes[-1]), channels, *sizes[-1][0].tolist())
        check_size(*shape)
        out = backend.empty(shape, stacks[0], shared)
    values = channels * out.shape[2] * out.shape[3]
    for between in sizes[:-1]:
        height, width = between[between.prod(1, dtype=float).argmax()].tolist()
        check_size(1, channels, height, width)
        values = max(values, channels * height * width)
    most, threads = backend.pieces(len(out), values, stages, stacks)
    if not all(map(all_equal, sizes[:-1])):
        most = 1
    if len(stacks) == 1 and most >= len(out):
        _run_piece(backend, stages, stacks[0], out, len(sizes))
        return out

    def work(job: tuple[int, Any]) -> None:
        start, images = job
        rows = slice(start, start + len(images))
        _run_piece(backend, [stage.take(rows) for stage in stages], images, out[rows], len(sizes))

    parallel_for(work, _pieces(stacks, len(out), most, threads), threads)
    return out


def _pieces(stacks: list[Any], count: int, most: int, threads: int) -> Iterator[tuple[int, Any]]:
    """Each piece's first row and its images. The last ones are smaller, so that threads end together."""
    start = 0
    for stack in stacks:
        while len(stack):
            size = most if threads == 1 else max(min(most, (count - start) // (2 * threads)), most // 8, 1)
            piece, stack = stack[:size], stack[size:]
            yield start, piece
            start += len(piece)


def _run_piece(backend: ModuleType, stages: list[Any], images: Any, out: Any, warps: int) -> None:
    for stage in stages:
        if isinstance(stage, Filter):
            backend.apply_filter(stage, images)
        elif isinstance(stage, Call):
            _call(stage, backend.as_tensor(images))
        elif stage.warp is None:
            backend.render(stage, None, images)
        else:
            warps -= 1
            target = backend.empty((*out.shape[:2], *stage.warp.sizes[0].tolist()), out) if warps else out
            backend.render(stage, images, target)
            images = target


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Put an array on a device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def _call(stage: Call, images: torch.Tensor) -> None:
    if not stage.on.any():
        return
    rows = upload(np.flatnonzero(stage.on), images.device)
    chosen = images[rows]
    with torch.no_grad():
        result = stage.function(
            chosen, *upload(stage.table[stage.on], images.device).T[..., None, None, None]
        )
    if not isinstance(result, torch.Tensor) or result.shape != chosen.shape:
        got = tuple(result.shape) if isinstance(result, torch.Tensor) else type(result).__name__
        raise ValueError(
            f"{stage.function.__qualname__} must return a tensor of the shape {tuple(chosen.shape)}, not {got}"
        )
    images[rows] = result.float()
