"""Lower a batch's mosaics to one instruction, which `pieces.mosaic` runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends import chains, sampling
from augreg.backends.numba import code, opcodes, render, routines, sources
from augreg.backends.numba import pieces as columns
from augreg.backends.numba.coordinates import is_direct
from augreg.backends.numba.records import Parameters
from augreg.backends.numba.schedule import NumbaBackend
from augreg.backends.numba.spans import span_of
from augreg.backends.pieces import Pieces
from augreg.core.jit import kernel
from augreg.core.rng import Ints
from augreg.ops.batch import Batch
from augreg.ops.stages import Warp


def starting_with(pieces: Pieces, sampled: list[Warp], batch: Batch) -> tuple[NumbaBackend, Batch]:
    """A back end whose first warp is these mosaics, and the batch whose addresses its code will hold."""
    batch = batch.unpacked()
    if (stacks := sources.describe(batch)) is None:
        batch = batch._replace(stacks=list(map(sources.readable, batch.stacks)))
        stacks = sources.describe(batch)
    assert stacks is not None
    images = _each_image(stacks.reshape(-1, render.COLUMNS), batch)[pieces.sources]
    formats = np.ascontiguousarray(images[:, render.FORMAT])

    pixels = chains.lower(pieces.cropped(sampled), sampling.overshoots(sampled))
    regions = pixels if pieces.fills_box.all() else chains.lower_for_masks(pieces.cropped(pieces.warps))
    table = np.zeros((len(images), columns.COLUMNS), np.int64)
    table[:, : columns.ADDRESS] = np.column_stack([pieces.boxes, pieces.warps[0].source_sizes])
    table[:, columns.ADDRESS : columns.READERS] = images[:, _IMAGE_COLUMNS]
    table[:, columns.COLUMN_STRIDE] = formats % opcodes.MOST_INTERLEAVED + 1
    warps = *code.warp_parameters(pixels), *code.warp_parameters(regions)
    places, values = code.assemble([(opcodes.MOSAIC, (0, 0, 0, *warps))])
    _choose_routines(places[2:], values, formats, pieces.fills_box, table)
    slots = table[:, columns.READERS :]
    for slot in np.unique(slots[slots > 0]).tolist():
        routines.address(slot)
    slots[:] = routines.ADDRESSES[slots]
    fill = warps[opcodes.FILL]
    return NumbaBackend((opcodes.MOSAIC, (1, pieces.sizes, fill, table, *warps))), batch


_IMAGE_COLUMNS = [
    render.ADDRESS, render.IMAGE_BYTES, render.LENGTH, render.HEIGHT, render.WIDTH, render.ROW_STRIDE, render.FORMAT,
    render.CHANNEL_STRIDE,
]  # fmt: skip


def _each_image(stacks: Ints, batch: Batch) -> Ints:
    """The table of the stacks, with a row for each sample."""
    counts = stacks[:, render.SAMPLES]
    if batch.indexes is None:
        images = stacks.repeat(counts, axis=0)
        places = np.arange(len(images)) - (counts.cumsum() - counts).repeat(counts)
    else:
        images, places = stacks.repeat(len(batch.indexes), axis=0), batch.indexes
        if places.min() < 0 or places.max() >= counts[0]:
            raise IndexError(f"the batch has no sample {places.min() if places.min() < 0 else places.max()}")
    images[:, render.ADDRESS] += places * batch.frames * images[:, render.IMAGE_BYTES]
    return images


@kernel
def _choose_routines(places: Any, values: Any, formats: Any, fills_box: Any, table: Any) -> None:
    """Write each piece's slots in the table of routines where their addresses will be."""
    for n in range(len(table)):
        row = table[n]
        if row[columns.RIGHT] <= row[columns.LEFT] or row[columns.BOTTOM] <= row[columns.TOP]:
            continue
        warp = Parameters(span_of(values), span_of(places) + 3 * columns.PIXELS, n)
        readers = render.choose(warp, row[columns.HEIGHT], row[columns.WIDTH], True, False)
        for k in range(3):
            row[columns.READERS + k] = formats[n] * opcodes.COUNT + readers[k] if readers[k] else 0
        if not fills_box[n]:
            direct = is_direct(Parameters(span_of(values), span_of(places) + 3 * columns.REGIONS, n))
            row[columns.LOCATOR] = opcodes.LOCATE_NEAREST if direct else opcodes.TRACE_NEAREST
