"""Polygons as the result has them: drawn into masks, or padded into one array for each sample."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core.jit import helper, kernel
from augreg.core.rng import Ints
from augreg.ops.stages import Sizes
from augreg.targets.objects.outlines import Outlines

MAX_PADDED_POINTS = 2**24  # in one image
_FINE = 5  # COCO rounds the vertices to a grid that is this much finer than the pixels


def draw(outlines: Outlines, places: Ints, sizes: Sizes, out: NDArray[np.uint8], stride: int = 1) -> None:
    """Fill each object's polygons, by the even-odd rule, into the mask that starts at `out[places[object]]`.

    `out` is flat, `sizes` has each object's mask's, and an object with a negative place is left out. The pixels are
    those that pycocotools gives, so that training and COCO's evaluation see the same masks.
    """
    if len(outlines.objects):
        crossings = np.zeros(int((sizes[:, 0] * (sizes[:, 1] + 1)).max()), np.uint8)
        fine = (outlines.points * (_FINE / stride) + 0.5).astype(np.int64)
        own_sizes = np.ascontiguousarray(sizes[outlines.objects])
        _draw(fine, outlines.starts, places[outlines.objects], own_sizes, crossings, out)


def padded(polygons: Outlines, slots: Ints, owners: Ints, count: int) -> list[NDArray[np.float32]]:
    """For each of `count` samples, (n, P, 2): each of its objects as one polygon, or zeros if it has none.

    `slots` numbers the objects of the result, with -1 for the others, and `owners` has each slot's sample. Several
    parts are joined by edges that go there and back, and the first point is repeated to fill the row.
    """
    lengths, ring_slots = np.diff(polygons.starts), slots[polygons.objects]
    ring_slots[lengths == 0] = -1
    used = ring_slots >= 0
    parts, points = (np.bincount(ring_slots[used], each, len(owners)) for each in (None, lengths[used]))
    # Each part is followed by its own first point and then by the object's, but for what the closing edge does.
    needed = (points + np.where(parts > 1, 2 * parts - 1, 0)).astype(np.int64)
    widths, counts = np.zeros(count, np.int64), np.bincount(owners, minlength=count)
    np.maximum.at(widths, owners, needed)
    if (totals := counts * widths).max() > MAX_PADDED_POINTS:
        worst = totals.argmax()
        raise ValueError(
            f"an image's {counts[worst]:,} polygons, padded to {widths[worst]:,} points each, are past the limit of "
            f"{MAX_PADDED_POINTS:,} points. Simplify the longest, or give it as a mask"
        )
    flat = np.zeros((totals.sum(), 2), np.float32)
    _join(polygons.points, polygons.starts, ring_slots, np.append(0, widths[owners].cumsum()), flat)
    pieces = zip(np.split(flat, totals.cumsum()[:-1]), counts.tolist(), widths.tolist(), strict=True)
    return [piece.reshape(objects, width, 2) for piece, objects, width in pieces]


@kernel
def _join(points: Any, starts: Any, slots: Any, places: Any, out: Any) -> None:
    last, at = -1, 0
    for ring in range(len(slots)):
        slot, first, length = slots[ring], starts[ring], starts[ring + 1] - starts[ring]
        if slot < 0:
            continue
        if slot != last:
            last, at = slot, places[slot]
            for k in range(at, places[slot + 1]):
                out[k, 0], out[k, 1] = points[first, 0], points[first, 1]
        for k in range(min(length + 1, places[slot + 1] - at)):
            source = first + k if k < length else first
            out[at + k, 0], out[at + k, 1] = points[source, 0], points[source, 1]
        at += length + 2


@helper
def _crossing(x0: int, y0: int, x1: int, y1: int, line: int) -> int:
    """Where an edge, drawn on the fine grid, steps from `line` to the next line: the lesser x of the two cells."""
    if abs(y1 - y0) >= abs(x1 - x0):
        x0, y0, x1, y1 = (x0, y0, x1, y1) if y0 < y1 else (x1, y1, x0, y0)
        slope = (x1 - x0) / (y1 - y0)
        return min(int(x0 + slope * (line - y0) + 0.5), int(x0 + slope * (line + 1 - y0) + 0.5))
    x0, y0, x1, y1 = (x0, y0, x1, y1) if x0 < x1 else (x1, y1, x0, y0)
    slope = (y1 - y0) / (x1 - x0)
    steps = max(int((line + 0.5 - y0) / slope) - 1, 0)  # just short of it, so that rounding decides the rest
    while (int(y0 + slope * (steps + 1) + 0.5) > line) == (y0 > line):
        steps += 1
    return x0 + steps


@kernel
def _draw(points: Any, starts: Any, places: Any, sizes: Any, crossings: Any, out: Any) -> None:
    """Mark where the edges cross each row's center, and fill between the marks. `crossings` is left as zeros."""
    middle = _FINE // 2
    for ring in range(len(places)):
        first, stop, height, width = starts[ring], starts[ring + 1], sizes[ring, 0], sizes[ring, 1]
        if places[ring] < 0 or stop - first < 3:
            continue
        left, top, right, bottom = width, height, 0, 0
        x0, y0 = points[stop - 1, 0], points[stop - 1, 1]
        for k in range(first, stop):
            x1, y1 = points[k, 0], points[k, 1]
            low, high = (min(y0, y1) + middle) // _FINE, (max(y0, y1) + middle) // _FINE
            for y in range(max(low, 0), min(high, height)):
                fine = _crossing(x0, y0, x1, y1, _FINE * y + middle)
                x = min(max(math.ceil((fine - middle) / _FINE), 0), width)
                crossings[y * (width + 1) + x] ^= 1
                left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y + 1)
            x0, y0 = x1, y1
        for y in range(top, bottom):
            marks = crossings[y * (width + 1) + left : y * (width + 1) + right + 1]
            line, inside = out[places[ring] + y * width + left :], np.uint8(0)
            for x in range(right - left):
                inside = np.uint8(inside ^ marks[x])
                line[x] |= inside
            marks[:] = 0
