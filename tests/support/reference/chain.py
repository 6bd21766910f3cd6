"""Geometric steps that each see only their own canvas, followed back one at a time in float64."""

from collections import Counter

import numpy as np

from tests.support.reference import geometry
from tests.support.reference.draws import Draws, sample_key
from tests.support.reference.warp import Canvas


def places(steps, size, border, sample_id, seed=0, name="Resample#0/"):
    """For each output pixel of `Resample(steps, border=border)`: the (x, y) that it shows, and whether it is fill.

    The third result says where it passes within a pixel of some canvas's side, which is where borders blend.
    """
    canvas, seen, done = Canvas(np.zeros((*size, 1)), border, 0, "bilinear"), Counter(), []
    for step in steps:
        kind, before = type(step).__name__, canvas.size
        draws = Draws(sample_key(seed, 0, sample_id, 0), f"{name}{kind}#{seen[kind]}")
        seen[kind] += 1
        canvas.moves = []
        if draws.uniform() < getattr(step, "p", 1):
            geometry.STEPS[kind](step, draws, canvas)
            done.append((np.array(before[::-1])[:, None], canvas.moves))
    points = (np.indices(canvas.size)[::-1] + 0.5).reshape(2, -1) - np.array(canvas.size[::-1])[:, None] / 2
    empty, blends = np.zeros((2, points.shape[1]), bool)
    for sides, moves in reversed(done):
        for move in reversed(moves):
            if callable(move):
                points = points + move(points)
            else:
                x, y, depth = np.linalg.solve(move, np.vstack([points, np.ones(points.shape[1])]))
                points = np.array([x, y]) / np.maximum(depth, 1e-6)
        empty |= (np.abs(points) > sides / 2).any(0) & (border in ("constant", "sharp"))
        blends |= (np.abs(np.abs(points) - sides / 2) < 0.5 - 1e-6).any(0)
        if border == "wrap":
            points = (points + sides / 2) % sides - sides / 2
            blends |= (sides / 2 - np.abs(points) < 0.5 - 1e-6).any(0)
        elif border in ("reflect", "symmetric"):
            span = sides - (border == "reflect")
            points = np.abs((points - span / 2) % (2 * span) - span) - span / 2
        else:
            points = np.where(np.abs(points) > sides / 2, np.sign(points) * sides / 2, points)
    points = points + (np.array(size[::-1])[:, None] - 1) / 2
    return points.T.reshape(*canvas.size, 2), empty.reshape(canvas.size), blends.reshape(canvas.size)
