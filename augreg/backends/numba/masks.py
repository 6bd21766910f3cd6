"""Take integer masks through a plan's warps, by the nearest rule in `sampling`. Ids never become floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.backends import chains, shapes
from augreg.backends.numba import buffer_pool, code, opcodes, routines, sources
from augreg.backends.numba.coordinates import NEAREST_PLANES, is_direct
from augreg.backends.numba.memory import gather_ids, prefetch
from augreg.backends.numba.records import Layout, Parameters, Tile, call, whole
from augreg.backends.numba.render import TILE_PIXELS
from augreg.backends.numba.spans import address_of, span_at, span_of, view
from augreg.backends.numba.vector import LANES
from augreg.core.jit import kernel
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for, threads_for
from augreg.ops.batch import Stack
from augreg.ops.stages import Warp

_READ_AS_THEY_ARE = tuple(map(np.dtype, (np.uint8, np.uint16, np.int32, np.int64)))
# The columns of the table of samples. FIRST is where a sample's masks start in the output.
_ADDRESS, _COUNT, _FIRST, _HEIGHT, _WIDTH, _COLUMNS = range(6)


def warp(
    warps: Sequence[Warp],
    masks: Sequence[Stack],
    ignore: int,
    dtype: torch.dtype = torch.int64,
    tables: Ints | None = None,
) -> torch.Tensor:
    sizes = warps[0].source_sizes
    if len(masks) != len(sizes):
        raise ValueError(f"the plan is for {len(sizes)} samples, and there are masks for {len(masks)}")
    arrays, samples = _describe(masks)
    wrong = (samples[:, _HEIGHT:] != sizes).any(1) & (samples[:, _COUNT] > 0)
    if wrong.any():
        n = int(wrong.argmax())
        shapes_seen = ["×".join(map(str, size)) for size in (samples[n, _HEIGHT:], sizes[n])]
        raise ValueError(f"sample {n} has a mask of {shapes_seen[0]}, and an image of {shapes_seen[1]}")
    _, _, height, width = shapes.output_shape(warps[-1].sizes, 1)
    shape = (int(samples[:, _COUNT].sum()), height, width)
    shapes.check_size(shape[0], 1, height, width)
    out = buffer_pool.empty(shape, dtype)

    places, values = code.assemble([(opcodes.WARP, code.warp_parameters(chains.lower_for_masks(warps)))])
    lookups = np.zeros((len(sizes), 0), np.int64) if tables is None else np.array(tables, np.int64, order="C")
    if len(lookups) != len(sizes):
        raise ValueError(f"the plan is for {len(sizes)} samples, and there are tables for {len(lookups)}")
    threads = threads_for(len(sizes), out.numel() // len(sizes))

    def work(first: int) -> None:
        scratch = buffer_pool.aligned(4 * NEAREST_PLANES * (max(TILE_PIXELS, width) + 2 * LANES))
        like, result = np.zeros(0, arrays[0].dtype), out.numpy()
        given = (
            places[2:],
            values,
            samples,
            like,
            lookups,
            int(ignore),
            scratch.view(np.float32),
            threads,
            result,
        )
        while first >= 0:
            first, lacking = _warp(routines.ADDRESSES, first, *given)
            if lacking:
                routines.address(lacking)

    parallel_for(work, range(threads), threads)
    return out


def _describe(masks: Sequence[Stack]) -> tuple[list[NDArray[Any]], Ints]:
    """Contiguous arrays of one type, which must outlive the kernel's call, and the table of the samples in them."""
    stacked: Any = masks if isinstance(masks, np.ndarray | torch.Tensor) else None
    arrays = [sources.to_array(one) for one in (masks if stacked is None else [stacked])]
    arrays = [one.view(np.uint8) if one.dtype == np.bool_ else one for one in arrays]
    dtypes = {one.dtype for one in arrays if one.size}
    dtype = dtypes.pop() if len(dtypes) == 1 and dtypes.issubset(_READ_AS_THEY_ARE) else np.int64
    arrays = [np.ascontiguousarray(one, dtype) for one in arrays]
    samples = np.array([(one.ctypes.data, one.shape[-3], 0, *one.shape[-2:]) for one in arrays], np.int64)
    if stacked is not None:
        samples = samples.repeat(len(stacked), axis=0)
        samples[:, _ADDRESS] += np.arange(len(stacked)) * arrays[0][0].nbytes
    samples[1:, _FIRST] = samples[:-1, _COUNT].cumsum()
    return arrays, samples


@kernel
def _warp(
    addresses: Any, first: int, places: Any, values: Any, samples: Any, like: Any, lookups: Any, ignore: int,
    scratch: Any, step: int, out: Any,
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
    for n in range(first, len(samples), step):
        sample, table = span_of(samples) + n * _COLUMNS, span_of(lookups) + n * classes
        pixels = sample[_HEIGHT] * sample[_WIDTH]
        source = Layout(sample[_HEIGHT], sample[_WIDTH], sample[_WIDTH], 1, 0, 0, 1, 0)
        parameters = Parameters(span_of(values), span_of(places), n)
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
                result = span_of(out) + ((sample[_FIRST] + k) * height + top) * width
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
