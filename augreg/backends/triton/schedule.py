"""Run a lowered plan. Its tables go to the device once, in one transfer, and each slice of it is then launches."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from augreg.backends import Output, plain, sampling, shapes
from augreg.backends.torch.schedule import checked_partners, memory_format
from augreg.backends.torch.warp import WHITE
from augreg.backends.triton import constants as c
from augreg.backends.triton import fused, launching, whole_image
from augreg.backends.triton.lowering import HISTOGRAM_BINS, FusedPass, lower
from augreg.backends.triton.sources import Source, locate
from augreg.ops.batch import Batch
from augreg.ops.packing import pack
from augreg.ops.stages import Effect, Stage, all_equal

_PIECE_VALUES = 2**27  # bounds the images between two warps, which may be far larger than the output


class Buffer(NamedTuple):
    """The images that a pass has made, one after another, from a row of the plan on."""

    values: Tensor
    first: int
    channels_last: bool = False


class Input(NamedTuple):
    """What a warp reads, from a row of the plan on."""

    source: Source
    table: Tensor | None
    first: int


class Schedule:
    def __init__(self, stages: Sequence[Stage], count: int, channels: int) -> None:
        self.groups: list[list[FusedPass | Effect]] = []  # each after the first begins with a mix
        for item in lower(stages, count, channels):
            if not self.groups or (isinstance(item, FusedPass) and item.mix):
                self.groups.append([])
            self.groups[-1].append(item)
        self.samplers = {
            item.sampler for group in self.groups for item in group if isinstance(item, FusedPass)
        }
        self.channels = int(channels)  # Triton refuses NumPy's integers
        self._uploads: dict[tuple[torch.device, int], dict[int, list[Tensor]]] = {}

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        source = locate(batch)
        tables, table = self._upload(source)
        run = Run(tables, source.tensors[0].device, int(batch.frames), self.channels, batch.holds_integers)
        given: Input | Buffer = Input(source, table, rows.start)
        for group in self.groups:
            written = output if group is self.groups[-1] and isinstance(group[-1], FusedPass) else Output()
            images = run.group(group, given, rows, written)
            given = Buffer(images, rows.start)
        return (
            images
            if written is output
            else images.to(output.dtype).contiguous(memory_format=memory_format(output))
        )

    def _upload(self, source: Source) -> tuple[dict[int, list[Tensor]], Tensor | None]:
        """Each pass's tables, and the source's. Every stream gets its own copy, so that none waits for another."""
        device = source.tensors[0].device
        key = device, torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0
        tables = self._uploads.get(key)
        if tables is not None:
            return tables, None if source.table is None else plain.upload(source.table, device)
        arrays = {
            id(item): item.arrays for item in itertools.chain(*self.groups) if isinstance(item, FusedPass)
        }
        listed = [] if source.table is None else [source.table]
        tensors = iter(plain.upload_all([*itertools.chain(*arrays.values()), *listed], device))
        tables = self._uploads[key] = {item: [next(tensors) for _ in own] for item, own in arrays.items()}
        return tables, next(tensors, None)


class Run(NamedTuple):
    tables: dict[int, list[Tensor]]  # by the pass's id
    device: torch.device
    frames: int
    channels: int
    integers: bool

    def group(
        self, items: list[FusedPass | Effect], given: Input | Buffer, rows: slice, output: Output
    ) -> Tensor:
        *earlier, last = passes = [item for item in items if isinstance(item, FusedPass)]
        if passes[0].mix:
            checked_partners(passes[0].mix.offsets[rows])
        shape = shapes.output_shape(last.sizes[rows], self.channels, self.frames)
        images = torch.empty(
            shape, dtype=output.dtype, device=self.device, memory_format=memory_format(output)
        )
        between = shapes.most_values([item.sizes[rows] for item in earlier], self.channels * self.frames)
        most = max(_PIECE_VALUES // max(between, 1), 1)
        for start in range(rows.start, rows.stop, most):
            piece, read, made = slice(start, min(start + most, rows.stop)), given, passes[0]
            for item in items:
                if isinstance(item, Effect):
                    assert isinstance(read, Buffer)
                    self._apply(item.take(piece), self._as_batch(made, read, piece))
                    continue
                if item.sampler != c.READ.value and isinstance(read, Buffer):
                    source = locate(self._as_batch(made, read, piece))
                    table = None if source.table is None else plain.upload(source.table, self.device)
                    read = Input(source, table, start)
                if item is last:
                    out = Buffer(images, rows.start, output.channels_last)
                else:
                    out = Buffer(self._empty(item.sweeps[0].places[[start, piece.stop]].tolist()), start)
                self._sweeps(item, read, out, piece)
                read, made = out, item
        return images

    def _empty(self, places: Sequence[int]) -> Tensor:
        values = (places[1] - places[0]) * self.frames * self.channels
        return torch.empty(values, dtype=torch.float32, device=self.device)

    def _as_batch(self, made: FusedPass, buffer: Buffer, rows: slice) -> Batch:
        sizes, places = made.sizes[rows], made.sweeps[0].places
        start, stop = (places[[rows.start, rows.stop]] - places[buffer.first]) * self.frames * self.channels
        values = buffer.values.view(-1)[start:stop]
        if all_equal(sizes):
            return Batch([values.view(-1, self.channels, *sizes[0].tolist())], sizes, frames=self.frames)
        packing, _ = pack(sizes, self.channels, self.frames, planar=True)
        return Batch([values], sizes, frames=self.frames, packing=packing)

    def _apply(self, effect: Effect, batch: Batch) -> None:
        start = 0
        for stack in batch.unpacked().stacks:
            rows = slice(start, start := start + len(stack) // self.frames)
            plain.apply_effect(effect.take(rows), stack, self.frames)

    def _sweeps(self, item: FusedPass, read: Input | Buffer, out: Buffer, rows: slice) -> None:
        geometry, fill, code, parameters, *jobs = self.tables[id(item)]
        places, sizes, groups = (
            item.sweeps[0].places,
            item.sizes[rows],
            1 if self.channels == 3 else self.channels,
        )
        blocks = -(-int((sizes[:, 0] * sizes[:, 1]).max()) // c.BLOCK.value)
        waves = (item.geometry.shape[1] - sampling.COLUMNS) // 5
        source, table, first = (
            (Source([read.values], None), None, read.first) if isinstance(read, Buffer) else read
        )
        pixels, first_place, sampler, span = source.tensors[0], int(places[first]), item.sampler, rows
        statistics, bins = code, 0  # `code` and `parameters` stand in for buffers that are not read
        for at in range(len(item.sweeps)):
            following = item.sweeps[at + 1].span(rows) if at + 1 < len(jobs) else slice(0, 0)
            pending, first_pending, gathered, next_bins = parameters, 0, code, 0
            if count := following.stop - following.start:
                ends = item.sweeps[at + 1].places[[following.start, following.stop]].tolist()
                pending, first_pending = self._empty(ends), ends[0]
                if next_bins := int(item.sweeps[at + 1].bins[following].max()):
                    gathered = code.new_zeros(count * self.channels * next_bins)
            launching.launch(
                fused.sweep, (span.stop - span.start) * self.frames * groups * blocks,
                pixels, code if table is None else table, int(table is not None), first, *source.layout,
                WHITE.get(pixels.dtype, 1.0), int(self.integers),
                geometry if sampler != c.READ.value else fill, waves, fill, code, parameters,
                jobs[at], jobs[at].shape[1], span.start, following.start, self.frames, self.channels, blocks,
                first_place, statistics, bins, pending, first_pending, gathered, next_bins,
                out.values, int(places[out.first]), int(out.channels_last),
                SAMPLER=sampler, RGB=self.channels == 3,
            )  # fmt: skip
            if not count:
                return
            if next_bins == HISTOGRAM_BINS:
                launching.launch(
                    whole_image.equalizing_tables, count * self.channels,
                    gathered, code, jobs[at + 1], jobs[at + 1].shape[1], following.start, self.channels,
                )  # fmt: skip
            pixels, first_place, sampler, span = pending, first_pending, c.READ.value, following
            statistics, bins = gathered, next_bins
