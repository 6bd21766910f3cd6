"""Lower stages to kernel calls, and take a batch through them in pieces that stay in the cache."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

from augreg.backends import Output, opcodes, plain, sampling, shapes
from augreg.backends.numba import filters
from augreg.backends.numba.buffer_pool import recycled
from augreg.backends.numba.render import render
from augreg.backends.sampling import LoweredPass
from augreg.core.threads import parallel_for
from augreg.ops.batch import Batch, Stack
from augreg.ops.stages import Effect, External, Mix, Pass, Stage, all_equal, passes

_THREAD_VALUES = 500_000  # less work than this is done before another thread has woken
_CACHE_VALUES = 250_000

Images = NDArray[Any]
Task = LoweredPass | filters.LoweredFilter | Effect  # these see one sample at a time


class NumbaBackend:
    def lower(self, stages: Sequence[Stage], count: int, channels: int) -> Schedule:
        groups: list[list[Task] | Mix] = [[]]
        for item in passes(stages, opcodes.OPCODES.__contains__):
            assert not isinstance(item, External)
            if isinstance(item, Mix):
                groups.append(item)
                continue
            if isinstance(tasks := groups[-1], Mix):
                groups.append(tasks := [])
            if isinstance(item, Pass):
                tasks.append(sampling.lower_pass(item, count))
            else:
                tasks.append(filters.lower(item, count) if item.operation in filters.KERNELS else item)
        return Schedule(groups)


class Schedule(NamedTuple):
    groups: list[list[Task] | Mix]

    def run(self, batch: Batch, rows: slice, output: Output) -> torch.Tensor:
        if batch.frames > 1:
            raise NotImplementedError("clips")
        stacks = [to_array(stack) for stack in batch.gathered().stacks]
        for group in self.groups:
            if isinstance(group, Mix):
                mixed = _empty(stacks[0].shape, output.shared)
                filters.mix(group.take(rows), stacks[0], mixed)
                stacks = [mixed]
            else:
                stacks = [_run_tasks(group, rows, stacks, output.shared)]
        images = _to_tensor(stacks[0])
        if output.dtype is torch.float32 and not output.channels_last:
            return images
        return images.to(
            output.dtype,
            memory_format=torch.channels_last if output.channels_last else torch.contiguous_format,
        )


def to_array(images: Stack) -> Images:
    if not isinstance(images, torch.Tensor):
        return images
    return (images.float() if images.dtype == torch.bfloat16 else images).numpy()


def _to_tensor(images: Images) -> torch.Tensor:
    owner = images.base  # only a tensor that owns shared memory knows that it is shared
    return (
        owner if isinstance(owner, torch.Tensor) and owner.shape == images.shape else torch.from_numpy(images)
    )


def _empty(shape: tuple[int, ...], shared: bool = False) -> Images:
    if not shared:
        return recycled(math.prod(shape)).reshape(shape)
    # As torch's own collate does, so that a worker need not copy the batch to hand it over.
    storage = torch.UntypedStorage._new_shared(4 * math.prod(shape))
    return torch.empty(0, dtype=torch.float32, device="cpu").set_(storage).view(shape).numpy()


def _run_tasks(tasks: list[Task], rows: slice, stacks: list[Images], shared: bool) -> Images:
    sizes = [task.warp.sizes[rows] for task in tasks if isinstance(task, LoweredPass) and task.warp]
    channels = stacks[0].shape[1]
    out = _empty(shapes.output_shape(sizes[-1], channels), shared) if sizes else stacks[0]
    values = max(out[0].size, shapes.most_values(sizes[:-1], channels))
    most, threads = _piece_size(len(out), values, len(tasks), stacks[0])
    if not all(map(all_equal, sizes[:-1])):
        most = 1

    def work(job: tuple[int, Images]) -> None:
        start, images = job
        own = slice(rows.start + start, rows.start + start + len(images))
        _run_piece([task.take(own) for task in tasks], images, out[start : start + len(images)], len(sizes))

    if len(stacks) == 1 and most >= len(out):
        work((0, stacks[0]))
    else:
        parallel_for(work, _pieces(stacks, len(out), most, threads), threads)
    return out


def _piece_size(count: int, values: int, tasks: int, first: Images) -> tuple[int, int]:
    """How many samples of `values` each to run at a time, and on how many threads."""
    if count == 1:
        return 1, 1
    work = count * max(values, first[0].size // 4)  # a strong shrink costs what it reads
    threads = max(min(torch.get_num_threads(), work // _THREAD_VALUES, count), 1)
    size = -(-count // (2 * threads)) if threads > 1 else count
    direct = first.itemsize <= 4 and (
        first.flags.c_contiguous or first.transpose(0, 2, 3, 1).flags.c_contiguous
    )
    if tasks > 1 or not direct:  # what is made on the way then stays in cache, or at least small
        values = max(values, first[0].size)
        size = min(size, max(_CACHE_VALUES // values, count // (16 * threads), 1))
    return size, threads


def _pieces(stacks: list[Images], count: int, most: int, threads: int) -> Iterator[tuple[int, Images]]:
    """Each piece's first row and its images. The last ones are smaller, so that threads end together."""
    start = 0
    for stack in stacks:
        while len(stack):
            size = most if threads == 1 else max(min(most, (count - start) // (2 * threads)), most // 8, 1)
            piece, stack = stack[:size], stack[size:]
            yield start, piece
            start += len(piece)


def _run_piece(tasks: list[Task], images: Images, out: Images, warps: int) -> None:
    for task in tasks:
        if isinstance(task, filters.LoweredFilter):
            filters.apply(task, images)
        elif isinstance(task, Effect):
            plain.apply_effect(task, torch.from_numpy(images))
        elif task.warp is None:
            render(task, None, images)
        else:
            warps -= 1
            target = _empty((*out.shape[:2], *task.warp.sizes[0].tolist())) if warps else out
            render(task, images, target)
            images = target
