"""Fill a tile through flips and whole-pixel shifts and crops.

Whatever the border, the pixels of one output vector lie within one vector of the source. So it is one load and
one permutation, and both are the same for every row.
"""

from __future__ import annotations

from typing import Any

from augreg.backends.numba.memory import gather, load, load_rgb, store
from augreg.backends.numba.records import Layout, Tile
from augreg.backends.numba.vector import LANES, clamp, count_up, permute, to_float, to_int, where
from augreg.backends.numba.warp import bring_inside
from augreg.core.jit import helper, inlined


@inlined
def keeps_rows(row: Any, source: Layout) -> bool:
    """Whether `copy` can do it. Quarter turns and narrow images are left to `pick`."""
    return row[1] == 0 and source.width >= LANES and source.column_step in (1, 3)


@inlined
def _find(first: int, scale: float, offset: float, size: int, border: int) -> tuple[Any, Any]:
    """The source's indexes for a vector of outputs along one axis, and their cover."""
    u, cover = bring_inside(to_float(count_up(LANES) + first) * scale + offset, size, border)
    return to_int(clamp(u, 0, size - 1)), cover


@helper
def copy(image: Any, source: Layout, tile: Tile, row: Any, places: Any, indexes: Any) -> None:
    """Division, unlike a reciprocal, gives exactly value / 255."""
    out, stride, white, fill = tile.values, tile.stride, source.white, source.fill
    for line in range(0, tile.rows, LANES):
        lines, cover = _find(tile.top + line, row[4], row[5], source.height, source.border)
        store(indexes, line, lines * source.row_step)
        store(places, line, cover)
    # Right to left, because the last vector of a row spills into the start of the next row.
    for column in range((tile.width - 1) // LANES * LANES, -1, -LANES):
        picks, cover = _find(column, row[0], row[2], source.width, source.border)
        store(indexes, stride, picks)
        start = source.width - LANES
        for lane in range(LANES):
            start = min(start, indexes[stride + lane])
        picks -= start
        for plane in range(source.channels // source.column_step):
            first = plane * source.channel_step + start * source.column_step
            for line in range(tile.rows):
                inside, at = cover * places[line] > 0, plane * stride + line * tile.width + column
                if source.column_step == 1:
                    store(
                        out,
                        at,
                        where(inside, permute(load(image, first + indexes[line]), picks) / white, fill),
                    )
                    continue
                red, green, blue = load_rgb(image, first + indexes[line])
                store(out, at, where(inside, permute(red, picks) / white, fill))
                store(out, stride + at, where(inside, permute(green, picks) / white, fill))
                store(out, 2 * stride + at, where(inside, permute(blue, picks) / white, fill))


@helper
def pick(image: Any, source: Layout, tile: Tile, places: Any, indexes: Any) -> None:
    """Copy pixel by pixel, from the places that `warp.locate` has found."""
    for at in range(0, tile.rows * tile.width, LANES):
        x, y = to_int(load(places, at)), to_int(load(places, tile.stride + at))
        store(indexes, at, x * source.column_step + y * source.row_step)
    for channel in range(source.channels):
        for at in range(0, tile.rows * tile.width, LANES):
            value = gather(image, indexes, at, channel * source.channel_step) / source.white
            inside = load(places, 2 * tile.stride + at) > 0
            store(tile.values, channel * tile.stride + at, where(inside, value, source.fill))
