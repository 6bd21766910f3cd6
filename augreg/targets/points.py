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


@kernel
def _displace(points: Any, rows: Any, waves: Any, centers: Any, backward: bool) -> None:
    """The field is given backward, so going forward solves for the output point, by Newton's method.

    A strong field folds, and a start may then stall. Further starts lie on a spiral around the point.
    """
    for i in range(len(points)):
        own, center_x, center_y = waves[rows[i]], centers[rows[i], 0], centers[rows[i], 1]
        goal_x, goal_y = points[i, 0] - center_x, points[i, 1] - center_y
        if backward or not math.isfinite(goal_x + goal_y):
            u, v, _, _, _, _ = _field(own, goal_x, goal_y)
            points[i, 0], points[i, 1] = u + center_x, v + center_y
            continue
        reach, least = 0.0, math.inf
        for k in range(len(own)):
            reach += own[k, 3] ** 2 + own[k, 4] ** 2
        reach = 2 * math.sqrt(reach)
        for start in range(_RESTARTS):
            radius = reach * math.sqrt(start / _RESTARTS)
            x, y = goal_x + radius * math.cos(2.4 * start), goal_y + radius * math.sin(2.4 * start)
            for _ in range(_NEWTON_STEPS):
                u, v, a, b, c, d = _field(own, x, y)
                u, v = goal_x - u, goal_y - v
                if (error := abs(u) + abs(v)) < least:
                    least, points[i, 0], points[i, 1] = error, x + center_x, y + center_y
                if not error > ROUNDING:
                    break
                step_x, step_y = (d * u - b * v) / (a * d - b * c), (a * v - c * u) / (a * d - b * c)
                damping = min(1.0, reach / 4 / (abs(step_x) + abs(step_y)))
                x, y = x + damping * step_x, y + damping * step_y
            if least <= ROUNDING:
                break
