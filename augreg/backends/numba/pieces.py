"""Fill a tile from the four pieces of a mosaic. Each piece is an ordinary warp into its box, with the usual readers."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends.numba import opcodes
from augreg.backends.numba.coordinates import NEAREST_PLANES
from augreg.backends.numba.memory import load, store
from augreg.backends.numba.records import Layout, Parameters, Tile, array, call
from augreg.backends.numba.spans import address_of, span_at
from augreg.backends.numba.vector import LANES, count_up, where, zeros
from augreg.core.jit import inlined, routine
from augreg.ops.joins import PIECES

# The instruction's parameters. From TABLE on they have a row for each piece. PIXELS and REGIONS each start a warp's.
SIZE, FILL, TABLE, PIXELS = range(4)
REGIONS = PIXELS + opcodes.LINKS + 1
# A piece's row. It has the addresses of its three readers, and of the routine that finds its region, or 0 for none.
LEFT, TOP, RIGHT, BOTTOM, REGION_HEIGHT, REGION_WIDTH = range(6)
ADDRESS, FRAME_BYTES, LENGTH, HEIGHT, WIDTH, ROW_STRIDE, COLUMN_STRIDE, CHANNEL_STRIDE = range(6, 14)
READERS, LOCATOR, COLUMNS = 14, 17, 18


@inlined
def _lay_down(part: Tile, tile: Tile, start: int, coverage: Any, is_masked: bool) -> None:
    for channel in range(tile.channels):
        for line in range(part.rows):
            first, to = line * part.width, channel * tile.stride + start + line * tile.width
            own, at = part.values + (channel * part.stride + first), 0
            while not is_masked and at + LANES <= part.width:  # the usual case, in a short loop
                store(tile.values, to + at, load(own, at))
                at += LANES
            while at < part.width:
                old, new = load(tile.values, to + at), load(own, at)
                if is_masked:
                    new = where(load(coverage, first + at) > 0, new, old)
                store(tile.values, to + at, where(count_up(LANES) < part.width - at, new, old))
                at += LANES


@routine
def mosaic(image: Any, source: Layout, tile: Tile, parameters: Parameters, work: Any) -> int:
    """`work` holds a piece's part of the tile, the planes that find its region, and then a share for each piece."""
    capacity, fill = tile.capacity, array(parameters, FILL)
    region, shares = work + tile.channels * capacity, (tile.channels + NEAREST_PLANES) * capacity
    share = (len(work) - shares) // PIECES & -LANES
    if share < 4 * capacity:
        return shares + PIECES * 4 * capacity
    for channel in range(tile.channels):
        value = zeros(LANES) + np.float32(fill[min(channel, len(fill) - 1)])
        for at in range(0, tile.rows * tile.width, LANES):
            store(tile.values, channel * tile.stride + at, value)

    for piece in range(PIECES):
        values, places, number = parameters.values, parameters.places, parameters.row * PIECES + piece
        row = array(Parameters(values, places, number), TABLE)
        left, top, width, height = (
            int(row[LEFT]),
            int(row[TOP]),
            int(row[RIGHT] - row[LEFT]),
            int(row[BOTTOM] - row[TOP]),
        )
        first, stop = max(tile.top, top), min(tile.top + tile.rows, top + height)
        if stop <= first or width <= 0:
            continue
        start = (first - tile.top) * tile.width + left
        output = tile.output + start * tile.output_pixel
        pixels = span_at(work, int(row[ADDRESS]) + tile.frame * int(row[FRAME_BYTES]), int(row[LENGTH]))
        layout = Layout(
            int(row[HEIGHT]), int(row[WIDTH]), int(row[ROW_STRIDE]), int(row[COLUMN_STRIDE]), int(row[CHANNEL_STRIDE]),
            0, 1, source.from_integers,
        )  # fmt: skip
        own, part = span_at(work, address_of(work + (shares + piece * share)), share), tile
        for reader in range(3):
            # A resize makes room for its first tile's rows, and a piece's first tile may be shorter than the others.
            rows = tile.rows if reader == 0 and row[READERS + 2] != 0 else stop - first
            part = Tile(
                work, capacity, capacity, tile.channels, tile.frame, first - top, rows, height, width,
                output, tile.output_channel, tile.output_pixel,
            )  # fmt: skip
            if row[READERS + reader] != 0:
                warp = Parameters(values, places + 3 * PIXELS, number)
                needed = call(int(row[READERS + reader]), (pixels, layout, part, warp, own))
                if needed:
                    return shares + PIECES * (needed + LANES)
        if row[LOCATOR] != 0:
            shape = Layout(int(row[REGION_HEIGHT]), int(row[REGION_WIDTH]), 0, 0, 0, 0, 1, 0)
            call(
                int(row[LOCATOR]),
                (work, shape, part, Parameters(values, places + 3 * REGIONS, number), region),
            )
        _lay_down(part, tile, start, region + capacity, row[LOCATOR] != 0)
    return 0
