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


def transform(points: Floats, rows: Ints, matrices: Matrices) -> None:
    """In place. A point that a perspective puts behind the camera becomes NaN."""
    _transform(points, rows, np.ascontiguousarray(matrices))


def displace(points: Floats, rows: Ints, warp: Warp, backward: bool = False) -> None:
    """In place: from where the warp's matrix puts each point to where its displacement field shows it."""
    if warp.waves.size:
        _displace(points, rows, np.ascontiguousarray(warp.waves), warp.sizes[:, ::-1] / 2, backward)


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
def _field(waves: Any, x: float, y: float) -> tuple[float, float, float, float, float, float]:
    """The point that (x, y) shows, and that map's Jacobian."""
    u, v, a, b, c, d = x, y, 1.0, 0.0, 0.0, 1.0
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
    waves: Any, goal_x: float, goal_y: float, x: float, y: float, longest: float
) -> tuple[float, float, float]:
    """From (x, y) toward the point that shows the goal, in steps of at most `longest`. The third value is the error."""
    best = (x, y, math.inf)
    for _ in range(_NEWTON_STEPS):
        u, v, a, b, c, d = _field(waves, x, y)
        miss_x, miss_y = goal_x - u, goal_y - v
        error = abs(miss_x) + abs(miss_y)
        if error <= ROUNDING:
            return x, y, error
        best = (x, y, error) if error < best[2] else best
        determinant = a * d - b * c
        step_x, step_y = (d * miss_x - b * miss_y) / determinant, (a * miss_y - c * miss_x) / determinant
        damping = min(1.0, longest / (abs(step_x) + abs(step_y)))
        x, y = x + damping * step_x, y + damping * step_y
    return best


@helper
def _solve(waves: Any, x: float, y: float) -> tuple[float, float, float]:
    """The point that shows (x, y). A strong field folds, and a start may stall, so further ones lie on a spiral."""
    power, best = 0.0, (x, y, math.inf)
    for k in range(len(waves)):
        power += waves[k, 3] * waves[k, 3] + waves[k, 4] * waves[k, 4]
    reach = 2 * math.sqrt(power)
    for start in range(_RESTARTS):
        radius, angle = reach * math.sqrt(start / _RESTARTS), start * _GOLDEN_ANGLE
        found = _newton(waves, x, y, x + radius * math.cos(angle), y + radius * math.sin(angle), reach / 4)
        if found[2] <= ROUNDING:
            return found
        best = found if found[2] < best[2] else best
    return best


@kernel
def _displace(points: Any, rows: Any, waves: Any, centers: Any, backward: bool) -> None:
    """The field is given backward, so going forward takes a search."""
    for i in range(len(points)):
        n = rows[i]
        x, y = points[i, 0] - centers[n, 0], points[i, 1] - centers[n, 1]
        if backward:
            x, y, _, _, _, _ = _field(waves[n], x, y)
        elif math.isfinite(x + y):
            x, y, _ = _solve(waves[n], x, y)
        points[i, 0], points[i, 1] = x + centers[n, 0], y + centers[n, 1]
