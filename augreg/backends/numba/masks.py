"""Take integer masks through a plan's warps, by the nearest rule in `sampling`. Ids never become floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.backends import chains, sampling, shapes
from augreg.backends.numba import buffer_pool, code, opcodes, routines, sources
from augreg.backends.numba.coordinates import NEAREST_PLANES, is_direct
from augreg.backends.numba.memory import gather_ids, prefetch
from augreg.backends.numba.records import Layout, Parameters, Tile, array, call, whole
from augreg.backends.numba.render import TILE_PIXELS
from augreg.backends.numba.spans import address_of, span_at, span_of, view
from augreg.backends.numba.vector import LANES
from augreg.core.jit import inlined, kernel
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for, threads_for
from augreg.ops.batch import Stack
from augreg.ops.stages import Sizes, Warp

_READ_AS_THEY_ARE = tuple(map(np.dtype, (np.uint8, np.uint16, np.int32, np.int64)))
_ADDRESS, _COUNT, _HEIGHT, _WIDTH, _COLUMNS = range(5)  # of the table of samples


def warp(
    warps: Sequence[Warp],
    masks: Sequence[Stack],
    ignore: int,
    dtype: torch.dtype = torch.int64,
    tables: Ints | None = None,
) -> torch.Tensor:
    return MaskWarp(warps).run(masks, slice(0, len(warps[0].sizes)), ignore, dtype, tables)


class MaskWarp:
    """The warps of a plan, which may be of many batches, lowered once."""

    def __init__(self, warps: Sequence[Warp]) -> None:
        self._source_sizes, self._sizes = warps[0].source_sizes, warps[-1].sizes
        self._lowered = chains.lower_for_masks(warps)  # the code holds the addresses of its lattices
        places, self._values = code.assemble([(opcodes.WARP, code.warp_parameters(self._lowered))])
        self._places = places[2:]

    def run(
        self, masks: Sequence[Stack], rows: slice, ignore: int, dtype: torch.dtype, tables: Ints | None = None
    ) -> torch.Tensor:
        """As a back end's `warp_masks`, for the samples of these rows."""
        sizes = self._source_sizes[rows]
        if len(masks) != len(sizes):
            raise ValueError(f"the plan is for {len(sizes)} samples, and there are masks for {len(masks)}")
        arrays, samples, total = _describe(masks, sizes)
        _, _, height, width = shapes.output_shape(self._sizes[rows], 1)
        shapes.check_size(total, 1, height, width)
        out = buffer_pool.empty((total, height, width), dtype)
        lookups = (
            np.zeros((len(sizes), 0), np.int64) if tables is None else np.array(tables, np.int64, order="C")
        )
        if len(lookups) != len(sizes):
            raise ValueError(f"the plan is for {len(sizes)} samples, and there are tables for {len(lookups)}")
        threads = threads_for(len(sizes), total * height * width // len(sizes))

        def work(first: int) -> None:
            scratch = buffer_pool.aligned(4 * NEAREST_PLANES * (max(TILE_PIXELS, width) + 2 * LANES))
            given = (self._places, self._values, rows.start, samples, np.zeros(0, arrays[0].dtype), lookups)
            others = (int(ignore), scratch.view(np.float32), threads, out.numpy())
            while first >= 0:
                first, lacking = _warp(routines.ADDRESSES, first, *given, *others)
                if lacking:
                    routines.address(lacking)

        parallel_for(work, range(threads), threads)
        return out


def _describe(masks: Sequence[Stack], sizes: Sizes) -> tuple[list[NDArray[Any]], Ints, int]:
    """Contiguous arrays of one type, which must outlive the kernel's call, the table of the samples in them, and
    the number of masks."""
    stacked: Any = masks if isinstance(masks, np.ndarray | torch.Tensor) else None
    arrays = [sources.to_array(one) for one in (masks if stacked is None else [stacked])]
    arrays = [one.view(np.uint8) if one.dtype == np.bool_ else one for one in arrays]
    dtypes = {one.dtype for one in arrays if one.size}
    dtype = dtypes.pop() if len(dtypes) == 1 and dtypes.issubset(_READ_AS_THEY_ARE) else np.int64
    arrays = [np.ascontiguousarray(one, dtype) for one in arrays]
    samples = np.array([(one.ctypes.data, *one.shape[-3:]) for one in arrays], np.int64)
    if stacked is not None:
        samples = samples.repeat(len(stacked), axis=0)
        samples[:, _ADDRESS] += np.arange(len(stacked)) * arrays[0][0].nbytes
    if samples[:, _HEIGHT:].tobytes() != sizes.tobytes():
        for n in np.flatnonzero((samples[:, _HEIGHT:] != sizes).any(1) & (samples[:, _COUNT] > 0)):
            seen = ["×".join(map(str, size)) for size in (samples[n, _HEIGHT:], sizes[n])]
            raise ValueError(f"sample {n} has a mask of {seen[0]}, and an image of {seen[1]}")
    return arrays, samples, sum(samples[:, _COUNT].tolist())


@inlined
def _copies_rows(row: Any, source: Layout, height: int, width: int) -> bool:
    """Whether a sample's warp only crops and flips, and stays inside the source."""
    left, right = row[2], row[2] + row[0] * (width - 1)
    top, bottom = row[5], row[5] + row[4] * (height - 1)
    inside = min(left, right, top, bottom) >= 0 and max(left, right) < source.width
    return row[sampling.PATH] == sampling.COPY and row[1] == 0 and inside and max(top, bottom) < source.height


@inlined
def _copy_rows(mask: Any, row: Any, source: Layout, result: Any, height: int, width: int) -> None:
    for y in range(height):
        start, line = int(row[5] + row[4] * y) * source.width + int(row[2]), result + y * width
        if row[0] > 0:  # each direction has its own loop, so that both vectorize
            for x in range(width):
                line[x] = mask[start + x]
        else:
            for x in range(width):
                line[x] = mask[start - x]


@kernel
def _warp(
    addresses: Any, first: int, places: Any, values: Any, first_row: int, samples: Any, like: Any, lookups: Any,
    ignore: int, scratch: Any, step: int, out: Any,
) -> tuple[int, int]:  # fmt: skip
    """Every `step`-th sample from `first`. All masks of a sample share the places that are found for a tile.

    Returns the first sample that needs a routine that is not compiled yet, and its opcode, or else -1 and 0.
    """
    (_, height, width), work, classes = out.shape, span_of(scratch), lookups.shape[1]
    rows, capacity = max(TILE_PIXELS // width, 1), whole(max(TILE_PIXELS, width)) + LANES
    indexes, coverage = (
        view(work, np.int32),
        view(work + capacity, np.int32),
    )  # only a coverage of 0 has no bits set
    end = 0  # of a sample's masks in the output
    for n in range(len(samples)):
        sample, table = span_of(samples) + n * _COLUMNS, span_of(lookups) + n * classes
        start, end = end, end + sample[_COUNT]
        if n < first or (n - first) % step:
            continue
        pixels = sample[_HEIGHT] * sample[_WIDTH]
        source = Layout(sample[_HEIGHT], sample[_WIDTH], sample[_WIDTH], 1, 0, 0, 1, 0)
        parameters = Parameters(span_of(values), span_of(places), first_row + n)
        row = array(parameters, opcodes.GEOMETRY)
        if not classes and _copies_rows(row, source, height, width):
            for k in range(sample[_COUNT]):
                mask = span_at(span_of(like), sample[_ADDRESS] + k * pixels * like.itemsize, pixels)
                _copy_rows(mask, row, source, span_of(out) + (start + k) * height * width, height, width)
            continue
        opcode = opcodes.LOCATE_NEAREST if is_direct(parameters) else opcodes.TRACE_NEAREST
        if not addresses[opcode]:
            return n, opcode
        for top in range(0, height if sample[_COUNT] else 0, rows):
            tile = Tile(work, capacity, capacity, 1, 0, top, min(rows, height - top), height, width, 0, 0, 0)
            call(addresses[opcode], (work, source, tile, parameters, work))
            # From a pixel's place in the source to that of the pixel about two tiles below it.
            ahead = 2 * (indexes[(tile.rows - 1) * width + width // 2] - indexes[width // 2])
            for k in range(sample[_COUNT]):
                mask = span_at(span_of(like), sample[_ADDRESS] + k * pixels * like.itemsize, pixels)
                result = span_of(out) + ((start + k) * height + top) * width
                # Whole vectors where no class changes, and the rest one pixel at a time.
                in_vectors = 0 if classes else (tile.rows * width) // LANES * LANES
                for at in range(0, in_vectors, LANES):
                    prefetch(address_of(mask + (indexes[at] + ahead)), 0, work)
                    prefetch(address_of(result + (at + TILE_PIXELS)), 0, work)
                    prefetch(address_of(result + (at + TILE_PIXELS + LANES // 2)), 0, work)
                    gather_ids(mask, indexes, coverage, at, ignore, result)
                for at in range(in_vectors, tile.rows * width):
                    value = np.int64(mask[indexes[at]])
                    if 0 <= value < classes:
                        value = table[value]
                    result[at] = value if coverage[at] else ignore
    return -1, 0
