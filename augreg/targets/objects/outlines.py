"""Take the outlines of a batch's objects through its warps, clipping them at each canvas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from augreg.core.jit import helper, kernel
from augreg.core.rng import Floats, Ints
from augreg.ops.joins import picked, ranges
from augreg.ops.stages import Bools, Matrices, Sizes, Warp
from augreg.targets import points as point_maps
from augreg.targets.objects import scanlines

_HALF_ELLIPSE = 48  # vertices. Chords then lie within 0.06% of the radius, and the extreme points are exact
_ON_THE_LINE = 1e-9  # pixels
_MOST_BENT_POINTS = 2**22


class Outlines(NamedTuple):
    """Closed polygons, one after another. An object may have several."""

    points: Floats  # (P, 2)
    cut: Bools  # (P,): whether the edge that leaves this point was made by clipping
    starts: Ints  # (R + 1,)
    objects: Ints  # (R,)
    rows: Ints  # (R,): the sample
    tangled: Bools | None = None  # (R,): whether the object crosses or overlaps itself

    @classmethod
    def of(cls, points: Floats, lengths: Ints | int, objects: Ints, rows: Ints) -> Outlines:
        """`rows` holds the sample of every object in the batch."""
        starts = np.zeros(len(objects) + 1, np.int64)
        starts[1:] = lengths
        flat = np.ascontiguousarray(points.reshape(-1, 2), np.float64)
        return cls(flat, np.zeros(len(flat), bool), starts.cumsum(), objects, rows[objects])

    @property
    def point_rows(self) -> Ints:
        return self.rows.repeat(np.diff(self.starts))

    def areas(self, count: int) -> Floats:
        """For each of `count` objects."""
        areas = np.zeros(count)
        _add_areas(self.points, self.starts, self.objects, areas)
        if self.tangled is not None:
            own = self.objects[self.tangled]
            areas[own] = scanlines.areas(self.points, self.starts, self.objects, self.tangled, count)[own]
        return areas

    def checked_for_tangles(self, count: int) -> Outlines:
        """The same outlines, which know the objects whose area is not the sum that the shoelace formula gives."""
        tangled = scanlines.tangled(self.points, self.starts, self.objects, count)
        return self._replace(tangled=tangled if tangled.any() else None)

    def take(self, objects: Ints, rows: Ints) -> Outlines:
        """The outlines of these objects, numbered anew, and in the samples `rows`."""
        rings, numbers = picked(self.objects, objects)
        lengths = np.diff(self.starts)[rings]
        points, tangled = (
            ranges(self.starts[rings], lengths),
            None if self.tangled is None else self.tangled[rings],
        )
        starts = np.append(0, lengths.cumsum())
        return Outlines(
            self.points.take(points, 0), self.cut[points], starts, numbers, rows[numbers], tangled
        )

    def without(self, gone: Bools) -> Outlines:
        """With no points left for the objects that are `gone`."""
        lengths = np.diff(self.starts) * ~gone[self.objects]
        points = ranges(self.starts[:-1], lengths)
        return self._replace(
            points=self.points[points], cut=self.cut[points], starts=np.append(0, lengths.cumsum())
        )

    def boxes(self, count: int) -> Floats:
        """(count, 4) as x1, y1, x2, y2. An object with no outline has x2 < x1."""
        boxes = np.empty((count, 4))
        boxes[:, :2], boxes[:, 2:] = math.inf, -math.inf
        _add_bounds(self.points, self.cut, self.starts, self.objects, boxes)
        return boxes

    def clipped(self, sizes: Sizes, matrices: Matrices | None = None, margins: Any = 0.0) -> Outlines:
        """The parts that `matrices` put on a canvas of `sizes`. They are not moved."""
        lines = np.zeros((len(sizes), 4, 3))  # each is positive on the inside
        lines[:, 0, 0], lines[:, 1, 1], lines[:, 2, 0], lines[:, 3, 1] = 1, 1, -1, -1
        lines[:, 2:, 2] = sizes[:, ::-1]
        lines[:, :, 2] += margins
        lines = lines if matrices is None else lines @ matrices
        points, cut, starts = self[:3]
        for side in range(4):
            room = 3 * len(points) // 2 + len(starts)
            after = np.empty((room, 2)), np.empty(room, bool), np.empty_like(starts)
            length = _clip(points, cut, starts, self.rows, lines, side, *after)
            points, cut, starts = after[0][:length], after[1][:length], after[2]
        return self._replace(points=points, cut=cut, starts=starts)

    def subdivided(self, spacings: Floats) -> Outlines:
        """With no edge longer than its sample's spacing, so that a displacement field can bend it."""
        following, filled = np.arange(1, len(self.points) + 1), np.diff(self.starts) > 0
        following[self.starts[1:][filled] - 1] = self.starts[:-1][filled]
        edges = self.points[following] - self.points
        wanted = np.hypot(*edges.T) / spacings[self.point_rows]
        pieces = np.ceil(wanted / max(1, wanted.sum() / _MOST_BENT_POINTS)).clip(min=1).astype(np.int64)
        origins, firsts = np.arange(len(pieces)).repeat(pieces), np.append(0, pieces.cumsum())
        along = (np.arange(len(origins)) - firsts[origins]) / pieces[origins]
        points = self.points[origins] + along[:, None] * edges[origins]
        return self._replace(points=points, cut=self.cut[origins], starts=firsts[self.starts])


def rectangles(boxes: Floats, objects: Ints, rows: Ints) -> Outlines:
    return Outlines.of(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]], 4, objects, rows)


def ellipses(boxes: Floats, objects: Ints, rows: Ints, matrices: Matrices) -> Outlines:
    """The ellipse inside each box, with vertices at the four points that `matrices` make its extremes."""
    points = np.empty((len(boxes), 2 * _HALF_ELLIPSE, 2))
    _ellipses(np.ascontiguousarray(boxes), np.ascontiguousarray(matrices[rows[objects]]), points)
    return Outlines.of(points, 2 * _HALF_ELLIPSE, objects, rows)


def follow(outlines: Outlines, warps: Sequence[Warp], count: int) -> tuple[Outlines, Floats]:
    """What is left of the outlines in the output, and the fraction of each of `count` objects that this is."""
    visibility = np.ones(count)

    def clipped(whole: Outlines, *canvas: Any) -> Outlines:
        part = whole.clipped(*canvas)
        visibility[:] *= part.areas(count) / whole.areas(count).clip(min=1e-300)
        return part

    for warp in warps:
        matrices, bent = warp.corner_matrices, warp.waves.size or warp.lattices is not None
        most, straight = point_maps.bending(warp) if bent else (np.zeros(1), np.zeros(1))
        # Clipping comes first, since a perspective has no image of what lies behind the camera.
        outlines = clipped(outlines, warp.sizes, matrices, most[:, None])
        point_maps.transform(outlines.points, outlines.point_rows, matrices)
        if most.any():
            outlines = outlines.subdivided(straight)
            point_maps.displace(outlines.points, outlines.point_rows, warp)
            outlines = clipped(outlines, warp.sizes)
    return outlines, visibility


@kernel
def _ellipses(boxes: Any, matrices: Any, points: Any) -> None:
    for n in range(len(boxes)):
        m = matrices[n]
        rx, ry = (boxes[n, 2] - boxes[n, 0]) / 2, (boxes[n, 3] - boxes[n, 1]) / 2
        cx, cy = boxes[n, 0] + rx, boxes[n, 1] + ry
        x, y = m[0, 0] * cx + m[0, 1] * cy + m[0, 2], m[1, 0] * cx + m[1, 1] * cy + m[1, 2]
        w = m[2, 0] * cx + m[2, 1] * cy + m[2, 2]
        # The angles at which the output's x and y are extreme, from the map's Jacobian at the center.
        first = math.atan2((w * m[0, 1] - x * m[2, 1]) * ry, (w * m[0, 0] - x * m[2, 0]) * rx)
        gap = (
            math.atan2((w * m[1, 1] - y * m[2, 1]) * ry, (w * m[1, 0] - y * m[2, 0]) * rx) - first
        ) % math.pi
        split = min(max(int(gap / math.pi * _HALF_ELLIPSE + 0.5), 1), _HALF_ELLIPSE - 1)
        cos, sin, step_cos, step_sin = math.cos(first), math.sin(first), 1.0, 0.0
        for k in range(_HALF_ELLIPSE):
            if k in (0, split):
                step = (math.pi - gap) / (_HALF_ELLIPSE - split) if k else gap / split
                step_cos, step_sin = math.cos(step), math.sin(step)
            points[n, k, 0], points[n, k, 1] = cx + rx * cos, cy + ry * sin
            points[n, k + _HALF_ELLIPSE, 0], points[n, k + _HALF_ELLIPSE, 1] = cx - rx * cos, cy - ry * sin
            cos, sin = cos * step_cos - sin * step_sin, sin * step_cos + cos * step_sin


@kernel
def _clip(
    points: Any,
    cut: Any,
    starts: Any,
    rows: Any,
    lines: Any,
    side: int,
    out: Any,
    out_cut: Any,
    out_starts: Any,
) -> int:
    """One step of Sutherland–Hodgman. A point on the line is outside, so a part that only touches it vanishes."""
    kept = 0
    for ring in range(len(rows)):
        out_starts[ring], first, stop = kept, starts[ring], starts[ring + 1]
        if first == stop:
            continue
        a, b, c = lines[rows[ring], side, 0], lines[rows[ring], side, 1], lines[rows[ring], side, 2]
        x0, y0, was_cut = points[stop - 1, 0], points[stop - 1, 1], cut[stop - 1]
        d0 = a * x0 + b * y0 + c
        for k in range(first, stop):
            x1, y1 = points[k, 0], points[k, 1]
            d1 = a * x1 + b * y1 + c
            if (d0 > _ON_THE_LINE) != (d1 > _ON_THE_LINE):
                t = min(max(d0 / (d0 - d1), 0.0), 1.0)
                out[kept, 0], out[kept, 1] = x0 + t * (x1 - x0), y0 + t * (y1 - y0)
                out_cut[kept] = was_cut or d0 > _ON_THE_LINE
                kept += 1
            if d1 > _ON_THE_LINE:
                out[kept, 0], out[kept, 1], out_cut[kept] = x1, y1, cut[k]
                kept += 1
            x0, y0, d0, was_cut = x1, y1, d1, cut[k]
    out_starts[len(rows)] = kept
    return kept


@kernel
def _add_areas(points: Any, starts: Any, objects: Any, areas: Any) -> None:
    for ring in range(len(objects)):
        first, twice = starts[ring], 0.0
        for k in range(first + 2, starts[ring + 1]):
            x, y = points[first, 0], points[first, 1]
            twice += (points[k - 1, 0] - x) * (points[k, 1] - y) - (points[k, 0] - x) * (points[k - 1, 1] - y)
        areas[objects[ring]] += abs(twice) / 2


@helper
def _covers_corner(ring: Any, corner: int) -> bool:
    """Whether the polygon holds a point just inside the canvas from this vertex, by the even-odd rule."""
    twice, x, y = 0.0, 0.0, 0.0
    for k in range(len(ring)):  # toward the centroid, which lies inside the canvas
        x0, y0 = ring[k - 1, 0] - ring[corner, 0], ring[k - 1, 1] - ring[corner, 1]
        x1, y1 = ring[k, 0] - ring[corner, 0], ring[k, 1] - ring[corner, 1]
        cross = x0 * y1 - x1 * y0
        twice, x, y = twice + cross, x + cross * (x0 + x1), y + cross * (y0 + y1)
    if abs(twice) < _ON_THE_LINE:
        return False
    x, y, inside = ring[corner, 0] + 1e-5 * x / twice, ring[corner, 1] + 1e-5 * y / twice, False
    for k in range(len(ring)):
        x0, y0, x1, y1 = ring[k - 1, 0], ring[k - 1, 1], ring[k, 0], ring[k, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) / (y1 - y0) * (x1 - x0):
            inside = not inside
    return inside


@kernel
def _add_bounds(points: Any, cut: Any, starts: Any, objects: Any, boxes: Any) -> None:
    """Clipping a concave polygon can leave a thread along the canvas's sides, whose corners must not count."""
    for ring in range(len(objects)):
        first, stop, n = starts[ring], starts[ring + 1], objects[ring]
        left, top, right, bottom = boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3]
        for k in range(first, stop):
            if (
                cut[k]
                and cut[k - 1 if k > first else stop - 1]
                and not _covers_corner(points[first:stop], k - first)
            ):
                continue
            left, right = min(left, points[k, 0]), max(right, points[k, 0])
            top, bottom = min(top, points[k, 1]), max(bottom, points[k, 1])
        boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3] = left, top, right, bottom
