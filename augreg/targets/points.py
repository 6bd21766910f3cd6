"""Move points through a warp. In all of these, pixel i covers [i, i + 1], and `rows` holds each point's sample."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from augreg.core.jit import helper, kernel
from augreg.core.rng import Floats, Ints
from augreg.ops.stages import Bools, Matrices, Sizes, Warp

ROUNDING = 1e-6  # pixels
_NEWTON_STEPS = 20
_RESTARTS = 64
_GOLDEN_ANGLE = 2.39996
_NO_WAVES, _NO_LATTICE = np.zeros((0, 5)), np.zeros((0, 0, 2), np.float32)


def transform(points: Floats, rows: Ints, matrices: Matrices) -> None:
    """In place. A point that a perspective puts behind the camera becomes NaN."""
    _transform(points, rows, np.ascontiguousarray(matrices))


def displace(points: Floats, rows: Ints, warp: Warp, backward: bool = False) -> None:
    """In place: from where the warp's matrix puts each point to where its displacement field shows it."""
    if warp.waves.size:
        waves, reaches = np.ascontiguousarray(warp.waves), 2 * np.sqrt((warp.waves[..., 3:] ** 2).sum((1, 2)))
        _displace(points, rows, waves, _NO_LATTICE, reaches, warp.sizes[:, ::-1] / 2, backward)
    for n in () if warp.lattices is None else np.unique(rows).tolist():
        if warp.lattices is not None and (lattice := warp.lattices[n]) is not None:
            own = np.flatnonzero(rows == n)
            steps = (np.array(lattice.shape[:2]) - 1) / (warp.sizes[n] - 1).clip(min=1)
            field = _NO_WAVES, lattice, float(steps[1]), float(steps[0])
            _distort(points, own, field, 2 * float(np.abs(lattice).max()), backward)


def bending(warp: Warp) -> tuple[Floats, Floats]:
    """For each sample: the most that the field moves a point, and the length of a line that stays straight in it."""
    amplitudes = np.hypot(warp.waves[..., 3], warp.waves[..., 4])
    frequencies = np.hypot(warp.waves[..., 0], warp.waves[..., 1]) * (amplitudes > 0)
    most, straight = amplitudes.sum(1), 1 / (8 * frequencies.max(1, initial=1e-9))
    for n, lattice in enumerate(() if warp.lattices is None else warp.lattices):
        if lattice is not None:
            most[n], straight[n] = np.abs(lattice).max(), max((warp.sizes[n] / lattice.shape[:2]).min(), 2)
    return most, straight.clip(min=0.5)


def inside(points: Floats, rows: Ints, sizes: Sizes) -> Bools:
    within = (points >= -ROUNDING) & (points <= sizes[rows, ::-1] + ROUNDING)
    return within[:, 0] & within[:, 1]


@kernel
def _transform(points: Any, rows: Any, matrices: Any) -> None:
    for i in range(len(points)):
        n, x, y = rows[i], points[i, 0], points[i, 1]
        depth = matrices[n, 2, 0] * x + matrices[n, 2, 1] * y + matrices[n, 2, 2]
        depth = depth if depth > 0 else math.nan
        points[i, 0] = (matrices[n, 0, 0] * x + matrices[n, 0, 1] * y + matrices[n, 0, 2]) / depth
        points[i, 1] = (matrices[n, 1, 0] * x + matrices[n, 1, 1] * y + matrices[n, 1, 2]) / depth


@helper
def _between(
    lattice: Any, axis: int, left: int, top: int, across: float, down: float
) -> tuple[float, float, float]:
    """A lattice's offset along one axis inside a cell, and its slopes for one cell."""
    right, bottom = min(left + 1, lattice.shape[1] - 1), min(top + 1, lattice.shape[0] - 1)
    a, b = float(lattice[top, left, axis]), float(lattice[top, right, axis])
    c, d = float(lattice[bottom, left, axis]), float(lattice[bottom, right, axis])
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return upper + (lower - upper) * down, (b - a) + (d - c - b + a) * down, lower - upper


@helper
def _field(field: Any, x: float, y: float) -> tuple[float, float, float, float, float, float]:
    """The point that (x, y) shows, and that map's Jacobian. `field` has waves, a lattice, and its cells a pixel."""
    waves, lattice, step_x, step_y = field
    u, v, a, b, c, d = x, y, 1.0, 0.0, 0.0, 1.0
    if lattice.size and math.isfinite(x + y):
        across = min(max(x * step_x, 0.0), lattice.shape[1] - 1)
        down = min(max(y * step_y, 0.0), lattice.shape[0] - 1)
        step_x, step_y = step_x * (across == x * step_x), step_y * (down == y * step_y)
        left, top = int(across), int(down)
        dx, dx_x, dx_y = _between(lattice, 0, left, top, across - left, down - top)
        dy, dy_x, dy_y = _between(lattice, 1, left, top, across - left, down - top)
        u, v, a, b, c, d = x + dx, y + dy, 1 + dx_x * step_x, dx_y * step_y, dy_x * step_x, 1 + dy_y * step_y
    for k in range(len(waves)):
        kx, ky, ax, ay = waves[k, 0], waves[k, 1], waves[k, 3], waves[k, 4]
        if ax != 0 or ay != 0:
            angle = 2 * math.pi * (kx * x + ky * y + waves[k, 2])
            cos, slope = math.cos(angle), -2 * math.pi * math.sin(angle)
            u, v = u + ax * cos, v + ay * cos
            a, b, c, d = a + ax * slope * kx, b + ax * slope * ky, c + ay * slope * kx, d + ay * slope * ky
    return u, v, a, b, c, d


@helper
def _newton(
    field: Any, goal_x: float, goal_y: float, x: float, y: float, longest: float
) -> tuple[float, float, float]:
    """From (x, y) toward the point that shows the goal, in steps of at most `longest`. The third value is the error."""
    best = (x, y, math.inf)
    for _ in range(_NEWTON_STEPS):
        u, v, a, b, c, d = _field(field, x, y)
        miss_x, miss_y = goal_x - u, goal_y - v
        error = abs(miss_x) + abs(miss_y)
        if error <= ROUNDING:
            return x, y, error
        best = (x, y, error) if error < best[2] else best
        determinant = a * d - b * c
        if abs(determinant) < 1e-9:  # the field is flat here, and gives no direction
            step_x, step_y = miss_x, miss_y
        else:
            step_x, step_y = (d * miss_x - b * miss_y) / determinant, (a * miss_y - c * miss_x) / determinant
        damping = min(1.0, longest / (abs(step_x) + abs(step_y)))
        x, y = x + damping * step_x, y + damping * step_y
    return best


@helper
def _solve(field: Any, reach: float, x: float, y: float) -> tuple[float, float, float]:
    """The point that shows (x, y). A strong field folds, and a start may stall, so further ones lie on a spiral."""
    best = (x, y, math.inf)
    for start in range(_RESTARTS):
        radius, angle = reach * math.sqrt(start / _RESTARTS), start * _GOLDEN_ANGLE
        found = _newton(field, x, y, x + radius * math.cos(angle), y + radius * math.sin(angle), reach / 4)
        if found[2] <= ROUNDING:
            return found
        best = found if found[2] < best[2] else best
    return best


@helper
def _move(
    points: Any, i: int, origin_x: float, origin_y: float, field: Any, reach: float, backward: bool
) -> None:
    """The field is given backward, so going forward takes a search."""
    x, y = points[i, 0] - origin_x, points[i, 1] - origin_y
    if backward:
        x, y, _, _, _, _ = _field(field, x, y)
    elif math.isfinite(x + y):
        x, y, _ = _solve(field, reach, x, y)
    points[i, 0], points[i, 1] = x + origin_x, y + origin_y


@kernel
def _displace(
    points: Any, rows: Any, waves: Any, lattice: Any, reaches: Any, centers: Any, backward: bool
) -> None:
    for i, n in enumerate(rows):
        _move(points, i, centers[n, 0], centers[n, 1], (waves[n], lattice, 0.0, 0.0), reaches[n], backward)


@kernel
def _distort(points: Any, own: Any, field: Any, reach: float, backward: bool) -> None:
    for i in own:
        _move(points, i, 0.5, 0.5, field, reach, backward)
