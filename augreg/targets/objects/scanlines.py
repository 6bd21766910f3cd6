"""The areas of objects whose polygons cross themselves or overlap, measured along evenly spaced lines.

An object is what its mask shows: the union of its polygons, each filled by the even-odd rule.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.core.jit import helper, kernel
from augreg.core.rng import Floats, Ints
from augreg.ops.stages import Bools

_LINES_TO_CHECK, _LINES_TO_MEASURE = 16, 256
_NEGLIGIBLE = 0.01  # of the area


def tangled(points: Floats, starts: Ints, objects: Ints, count: int) -> Bools:
    """For each ring, whether the shoelace formula is wrong about its object."""
    true, shoelace = _measured(points, starts, objects, np.ones(len(objects), bool), count, _LINES_TO_CHECK)
    return (np.abs(true - shoelace) > _NEGLIGIBLE * true)[objects]


def areas(points: Floats, starts: Ints, objects: Ints, rings: Bools, count: int) -> Floats:
    """For each of `count` objects. Those whose `rings` are not set get 0."""
    return _measured(points, starts, objects, rings, count, _LINES_TO_MEASURE)[0]


def _measured(points: Floats, starts: Ints, objects: Ints, rings: Bools, count: int, lines: int) -> Floats:
    out, scratch = np.zeros((2, count)), (np.empty(len(points)), np.empty(len(points), np.int64))
    _measure(
        points, starts, objects, rings, lines, *scratch, np.zeros(len(objects)), np.zeros_like(rings), out
    )
    return out


@helper
def _sort(places: Any, rings: Any, count: int) -> None:
    """Shell's sort, by place. NumPy's would allocate."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for k in range(gap, count):
            place, ring, at = places[k], rings[k], k
            while at >= gap and places[at - gap] > place:
                places[at], rings[at] = places[at - gap], rings[at - gap]
                at -= gap
            places[at], rings[at] = place, ring


@kernel
def _measure(
    points: Any, starts: Any, objects: Any, wanted: Any, lines: int, places: Any, rings: Any, signed: Any,
    inside: Any, out: Any,
) -> None:  # fmt: skip
    """Each object's true area, and what the shoelace formula would make of the same lines."""
    stop = 0
    while stop < len(objects):
        first, top, bottom = stop, math.inf, -math.inf
        while stop < len(objects) and objects[stop] == objects[first]:
            stop += 1
        for k in range(starts[first], starts[stop] if wanted[first] else 0):
            top, bottom = min(top, points[k, 1]), max(bottom, points[k, 1])
        spacing = (bottom - top) / lines
        for line in range(lines if spacing > 0 else 0):
            y, count, depth = top + (line + 0.5) * spacing, 0, 0
            for ring in range(first, stop):
                before = starts[ring + 1] - 1
                for k in range(starts[ring], starts[ring + 1]):
                    x0, y0, x1, y1 = points[before, 0], points[before, 1], points[k, 0], points[k, 1]
                    if (y0 > y) != (y1 > y):
                        places[count], rings[count] = x0 + (y - y0) / (y1 - y0) * (x1 - x0), ring
                        signed[ring] += places[count] * math.copysign(spacing, y1 - y0)
                        count += 1
                    before = k
            _sort(places, rings, count)
            for k in range(count):
                if depth:
                    out[0, objects[first]] += (places[k] - places[k - 1]) * spacing
                inside[rings[k]] = not inside[rings[k]]
                depth += 1 if inside[rings[k]] else -1
        for ring in range(first, stop):
            out[1, objects[first]] += abs(signed[ring])
