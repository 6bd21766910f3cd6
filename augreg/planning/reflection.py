"""The reflected border shows mirror images of the source, which must not take a guarded subject's place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from augreg.core.jit import kernel
from augreg.core.rng import Floats, Ints
from augreg.guard.poses import POSES, nearest
from augreg.ops.joins import Collage
from augreg.ops.plan import Plan
from augreg.ops.stages import EDGE, FILLING, MIRRORING, Bools, External, Matrices, Mix, Stage, Warp

_MOST_REFLECTED = 0.5 + 1e-9
_GRID = 8


def without_mirror_images(stages: Sequence[Stage], guarded: Bools) -> list[Stage]:
    """The stages, with the edge border for each guarded sample that would be over half reflection."""
    result, chain = list(stages), list[int]()

    def mend() -> None:
        rows = np.flatnonzero(guarded)
        warps: list[Any] = [result[at] for at in chain]
        if warps and len(rows):
            rows = rows[reflected_fractions([warp.take(rows) for warp in warps]) > _MOST_REFLECTED]
            for at, warp in zip(chain, warps, strict=True):
                borders = warp.borders.copy()
                borders[rows[np.isin(borders[rows], MIRRORING)]] = EDGE
                result[at] = warp._replace(borders=borders)

    for at, stage in enumerate(stages):
        if isinstance(stage, Warp):
            chain.append(at)
        elif isinstance(stage, Mix):
            mend()  # a partner is mixed in as it is at this point
            guarded = guarded | (guarded[stage.partners] & (stage.fractions > 0))
        elif isinstance(stage, External | Collage):
            mend()
            chain.clear()
    mend()
    return result


def reflected_fractions(warps: Sequence[Warp]) -> Floats:
    """How much of what each output shows is reflection, after all of `warps`. Fill counts for neither side."""
    backward, sides, fill_sides = np.eye(3), [], []
    for warp in reversed(warps):
        backward = _inverses(warp.matrices) @ backward
        # The source's four sides, as lines in the final output that are positive on the inside.
        reach = warp.source_sizes[:, ::-1, None] / 2 * backward[:, 2:]
        lines = np.concatenate([reach - backward[:, :2], reach + backward[:, :2]], axis=1)
        borders = warp.borders[:, None, None]
        sides.append(np.where(np.isin(borders, FILLING + MIRRORING), lines, 0.0))
        fill_sides.append(np.where(np.isin(borders, FILLING), lines, 0.0))
    original, shown = (
        _areas_inside(np.concatenate(each, axis=1), warps[-1].sizes) for each in (sides, fill_sides)
    )
    return (shown - original) / np.maximum(shown, 1e-12)


def mirrorings(plan: Plan) -> Floats:
    """(N, 2, 2): how the subject is mirrored in each output that is over half reflection, or else the identity."""
    result, warps = np.tile(np.eye(2), (len(plan), 1, 1)), plan.warps
    if not any(np.isin(warp.borders, MIRRORING).any() for warp in warps):
        return result
    rows = np.flatnonzero(reflected_fractions(warps) > _MOST_REFLECTED)
    warps = [warp.take(rows) for warp in warps]
    y, x = (np.indices((_GRID, _GRID)).reshape(2, -1) + 0.5) / _GRID - 0.5
    points = np.stack([x, y]) * warps[-1].sizes[:, ::-1, None]
    # Follow a grid of points back to the source, and compose the mirrorings that each meets on its way.
    mirrored, plain = np.eye(2), np.eye(2)
    for warp in reversed(warps):
        moved = _inverses(warp.matrices) @ np.concatenate([points, np.ones_like(points[:, :1])], axis=1)
        points, size = moved[:, :2] / np.maximum(moved[:, 2:], 1e-9), warp.source_sizes[:, ::-1, None]
        copies = np.rint(points / size) * np.isin(warp.borders, MIRRORING)[:, None, None]
        signs = np.where(copies % 2 == 1, -1.0, 1.0)
        points, linear = (points - copies * size) * signs, warp.matrices[:, None, :2, :2]
        mirrored, plain = mirrored @ (linear * signs.transpose(0, 2, 1)[:, :, None]), plain @ linear
    seen = mirrored @ np.linalg.pinv(plain)
    # The commonest pose other than upright wins.
    poses = nearest(seen.reshape(-1, 2, 2))[0].reshape(len(rows), _GRID**2)
    votes = (poses[..., None] == np.arange(len(POSES))).sum(1)
    winners = (poses == 1 + votes[:, 1:].argmax(1)[:, None]).argmax(1)
    result[rows] = seen[np.arange(len(rows)), winners]
    return result


def _inverses(matrices: Matrices) -> Matrices:
    """Up to a positive factor, which changes no map. A flat one is refused when it is lowered."""
    first, second, third = matrices.transpose(2, 0, 1)
    adjugate = np.stack([np.cross(second, third), np.cross(third, first), np.cross(first, second)], axis=1)
    return adjugate * np.sign((adjugate[:, 0] * first).sum(1))[:, None, None]


def _areas_inside(lines: Floats, sizes: Ints) -> Floats:
    areas = np.empty(len(lines))
    scratch = np.empty((2, 2 * (lines.shape[1] + 4), 2))
    _clip(np.ascontiguousarray(lines), np.ascontiguousarray(sizes), scratch, areas)
    return areas


@kernel
def _clip(lines: Any, sizes: Any, corners: Any, areas: Any) -> None:
    """The area of each centered rectangle that lies on the positive side of all its lines (Sutherland–Hodgman)."""
    for n in range(len(areas)):
        count, side = 4, 0
        for k in range(4):
            corners[0, k, 0] = sizes[n, 1] * (0.5 if k in (1, 2) else -0.5)
            corners[0, k, 1] = sizes[n, 0] * (0.5 if k >= 2 else -0.5)
        for line in range(lines.shape[1]):
            a, b, c, kept = lines[n, line, 0], lines[n, line, 1], lines[n, line, 2], 0
            for k in range(min(count, corners.shape[1] // 2)):
                x0, y0 = corners[side, k, 0], corners[side, k, 1]
                x1, y1 = corners[side, (k + 1) % count, 0], corners[side, (k + 1) % count, 1]
                d0, d1 = a * x0 + b * y0 + c, a * x1 + b * y1 + c
                if d0 >= 0:
                    corners[1 - side, kept, 0], corners[1 - side, kept, 1] = x0, y0
                    kept += 1
                if (d0 >= 0) != (d1 >= 0):
                    t = d0 / (d0 - d1)
                    corners[1 - side, kept, 0], corners[1 - side, kept, 1] = (
                        x0 + t * (x1 - x0),
                        y0 + t * (y1 - y0),
                    )
                    kept += 1
            count, side = kept, 1 - side
        twice = 0.0
        for k in range(count):
            following = (k + 1) % count
            twice += (
                corners[side, k, 0] * corners[side, following, 1]
                - corners[side, following, 0] * corners[side, k, 1]
            )
        areas[n] = abs(twice) / 2
