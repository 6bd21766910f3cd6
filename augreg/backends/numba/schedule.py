"""Lower stages to code for the kernel, and take a batch through it.

Most plans are one call of the kernel. Mixing needs every sample finished up to there, so it starts a new phase, and
an operation with no routine runs its own torch code between two calls.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from augreg.backends import Output, chains, plain, sampling, shapes
from augreg.backends.numba import buffer_pool, code, masks, opcodes, routines, sources
from augreg.backends.numba.code import Code, Instruction
from augreg.backends.numba.vector import LANES
from augreg.core.threads import parallel_for, threads_for
from augreg.ops.batch import Batch, Stack
from augreg.ops.stages import Effect, Mix, Sizes, Stage, all_equal, chained

_CACHE_VALUES = 250_000
_PLANAR_FORMATS = {getattr(torch, name): opcodes.format_of(name, 1) for name in opcodes.ENCODINGS}


class NumbaBackend:
    def __init__(self, first: Instruction | None = None) -> None:
        """`first` takes the place of the first warp."""
        self._first = first

    def lower(self, stages: Sequence[Stage], count: int, channels: int) -> Schedule:
        clamps = iter(sampling.clamped(stages, count))
        phases = [Phase(None, channels)]
        for stage in chained(stages):
            if isinstance(stage, list) and self._first and stage[0] is stages[0]:
                phases[-1].add(self._first, stage[-1].sizes)
                next(clamps)
            elif isinstance(stage, list):
                warp = chains.lower(stage, next(clamps))
                phases[-1].add((opcodes.WARP, (1, *code.warp_parameters(warp))), warp.sizes)
            elif isinstance(stage, Mix):
                phases.append(Phase(stage, channels))
            else:
                assert isinstance(stage, Effect)
                phases[-1].add(code.of_effect(stage) if stage.operation in routines.OPCODES else stage)
        for phase in phases:
            phase.close()
        return Schedule(phases, channels, stages)

    warp_masks = staticmethod(masks.warp)


class Schedule:
    def __init__(self, phases: list[Phase], channels: int, stages: Sequence[Stage]) -> None:
        *self.earlier, self.last = phases
        self.channels, self.clamps = channels, sampling.overshoots(stages)
        self._stages = stages  # the code holds the addresses of their lattices

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        if output.channels_last and self.channels > opcodes.MOST_INTERLEAVED:
            planar = self.run(batch, rows, Output(output.dtype))
            return _result(planar.shape, output).copy_(planar)
        if len(batch.sizes) != rows.stop - rows.start:
            raise ValueError(
                f"the plan is for {rows.stop - rows.start} samples, and the batch has {len(batch.sizes)}"
            )
        from_integers = self.clamps and batch.holds_integers
        if batch.packing is not None:
            batch = batch.unpacked()
        for phase in self.earlier:
            batch = Batch([phase.run(batch, rows, None, from_integers)], batch.sizes, frames=batch.frames)
        return self.last.run(batch, rows, output, from_integers)


def _result(shape: tuple[int, ...], output: Output) -> Tensor:
    if output.into is not None and output.into.shape == shape:
        return output.into
    return buffer_pool.empty(shape, output.dtype, output.channels_last, output.shared)


def _intermediate(shape: tuple[int, ...]) -> Tensor:
    return buffer_pool.empty((math.prod(shape) + LANES,), torch.float32)[:-LANES].view(shape)


class Phase:
    """A mixing stage or the first warp, and all that follows up to the next mixing stage."""

    def __init__(self, mix: Mix | None, channels: int) -> None:
        self.mix, self.channels = mix, channels
        self.tasks: list[Code | Effect] = []
        self.warp_sizes: list[Sizes] = []
        self._open: list[Instruction] = [] if mix is None else [code.of_mix(mix)]
        self._open_sizes: Sizes | None = None
        self._shapes: dict[tuple[int, int], tuple[int, ...]] = {}  # by count and frames

    def add(self, task: Instruction | Effect, sizes: Sizes | None = None) -> None:
        if isinstance(task, Effect):
            self._end_code()
            self.tasks.append(task)
            return
        if not self._open and sizes is None:
            self._open.append(code.UNMIXED)
        self._open.append(task)
        if sizes is not None:
            self._open_sizes = sizes
            self.warp_sizes.append(sizes)

    def _end_code(self) -> None:
        if self._open:
            self.tasks.append(Code(self._open, self._open_sizes, self.channels))
        self._open, self._open_sizes = [], None

    def close(self) -> None:
        self._end_code()
        self._most_values = shapes.most_values(self.warp_sizes[:-1], self.channels)
        first, *others = self.tasks
        self._only_code = first if isinstance(first, Code) and not others else None

    def _shape(self, rows: slice, frames: int) -> tuple[int, ...]:
        sizes = self.warp_sizes[-1] if self.warp_sizes else self.mix.sizes if self.mix else None
        assert sizes is not None
        shape = shapes.output_shape(sizes[rows], self.channels, frames)
        if rows.start and all_equal(sizes):  # it is a plan of many batches, and they are all alike
            self._shapes[rows.stop - rows.start, frames] = shape
        return shape

    def run(self, batch: Batch, rows: slice, output: Output | None, from_integers: bool) -> Tensor:
        """With no `output`, the result is for the next phase."""
        count, frames, first = rows.stop - rows.start, batch.frames, batch.stacks[0]
        shape = self._shapes.get((count, frames)) or self._shape(rows, frames)
        if output is None:
            out, out_format = _intermediate(shape), opcodes.PLANAR_FLOATS
        else:
            out = _result(shape, output)
            out_format = _PLANAR_FORMATS[output.dtype] + (self.channels - 1) * output.channels_last
        threads = values = 1
        if count > 1:
            values, read = (
                frames * max(math.prod(shape[1:]), self._most_values),
                frames * math.prod(first.shape[1:]),
            )
            threads = threads_for(count, max(values, read // 4))  # a strong shrink costs what it reads
            values = max(values, read)

        if self.mix is None:
            table = sources.describe(batch)
        else:
            self._check_partners(rows)
            table = sources.describe_own(first, frames)
        if table is not None and self._only_code:
            indexes = code.NONE if batch.indexes is None else np.ascontiguousarray(batch.indexes, np.int64)
            clamps = from_integers and self.mix is not None  # otherwise each stack's own type tells
            address, owners = out.data_ptr(), (batch, out)
            self._only_code.run(table, indexes, rows, frames, clamps, address, out_format, threads, owners)
            return out

        # What is made on the way then stays in the cache, or at least small.
        most = max(min(max(_CACHE_VALUES // values, count // (16 * threads)), -(-count // threads)), 1)
        if not all(all_equal(sizes[rows]) for sizes in self.warp_sizes[:-1]):
            most = 1

        def work(piece: tuple[int, Stack]) -> None:
            start, images = piece
            stop = start + len(images) // frames
            own = slice(rows.start + start, rows.start + stop)
            with torch.inference_mode(out.is_inference()):
                self._run_piece(
                    images, own, frames, from_integers, out[start * frames : stop * frames], out_format
                )

        parallel_for(work, _pieces(batch.gathered().stacks, most, frames), threads)
        return out

    def _check_partners(self, rows: slice) -> None:
        assert self.mix
        partners = self.mix.offsets[rows] + np.arange(rows.stop - rows.start)
        if (partners.view(np.uint64) >= len(partners)).any():
            raise ValueError("a plan that mixes samples can be sliced only between its batches")

    def _run_piece(
        self, stack: Stack, rows: slice, frames: int, from_integers: bool, out: Tensor, out_format: int
    ) -> None:
        tasks = self.tasks
        if isinstance(tasks[-1], Effect) and out_format != opcodes.PLANAR_FLOATS:
            tasks = [*tasks, Code([code.UNMIXED], None, self.channels)]
        last = [task for task in tasks if isinstance(task, Code)][-1]
        is_own = self.mix is not None
        images: Stack = stack if is_own else sources.readable(stack)
        for task in tasks:
            if isinstance(task, Effect):
                plain.apply_effect(task.take(rows), images, frames)
                continue
            size = images.shape[2:] if task.sizes is None else task.sizes[rows.start].tolist()
            result = out if task is last else _intermediate((len(out), self.channels, *size))
            if is_own:
                table = sources.describe_own(images, frames)
            else:
                described = sources.describe(Batch([images], code.NONE, frames=frames))
                assert described is not None
                table = described
            result_format = out_format if task is last else opcodes.PLANAR_FLOATS
            task.run(
                table, code.NONE, rows, frames, from_integers and is_own, result.data_ptr(), result_format
            )
            images, is_own = result, True


def _pieces(stacks: list[Stack], most: int, frames: int) -> Iterator[tuple[int, Stack]]:
    """Each piece's first sample and its images."""
    start = 0
    for stack in stacks:
        for at in range(0, len(stack), most * frames):
            yield start + at // frames, stack[at : at + most * frames]
        start += len(stack) // frames
