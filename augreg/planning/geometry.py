"""Compose a run of geometric draws into one warp, and decide how each sample of it must be filtered."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from augreg.core.jit import inlined, kernel
from augreg.core.rng import Floats
from augreg.ops import plan
from augreg.ops.plan import Matrices, Sizes, Warp
from augreg.steps.base import Move, Ripple, affine


def to_warp(motions: Sequence[Move | Ripple], source: Sizes, border: int, fill: float) -> Warp:
    count, sizes = len(source), source
    first, *later = [motion.matrices for motion in motions if isinstance(motion, Move)] or [affine(count)]
    product, waves = first.transpose(1, 2, 0).copy(), np.empty((count, 0, 5))
    for matrices in later:
        _multiply(np.ascontiguousarray(matrices.transpose(1, 2, 0)), product)
    for motion in motions:
        if isinstance(motion, Ripple):
            waves = np.concatenate([waves, motion.waves], axis=1)
            continue
        sizes = motion.sizes
        if waves.size:
            waves = _carry(waves, motion.matrices)
    if waves.size:
        waves[..., 2] -= (waves[..., :2] * (sizes[:, None, ::-1] - 1) / 2).sum(2)
    geometry = np.empty((count, 12), np.float32)
    table = waves.astype(np.float32, order="C")
    if not _resolve(product, table, source, sizes, geometry):
        raise ValueError(
            "the geometric steps together flatten the image to a line, or give a matrix that is not finite"
        )
    return Warp(geometry, table, sizes, border, fill)


@kernel
def _multiply(left: Any, product: Any) -> None:
    """product = left @ product, each (3, 3, N). NumPy's matmul takes ten times as long over many small matrices."""
    for j in range(3):
        for n in range(product.shape[2]):
            x, y, z = product[0, j, n], product[1, j, n], product[2, j, n]
            for i in range(3):
                product[i, j, n] = left[i, 0, n] * x + left[i, 1, n] * y + left[i, 2, n] * z


def _carry(waves: Floats, matrices: Matrices) -> Floats:
    """The same bends, seen after a later move. A perspective is taken as it is at the center."""
    a, b, x, c, d, y = matrices[:, :2].reshape(-1, 6).T[..., None]
    kx, ky, phase, ax, ay = np.moveaxis(waves, 2, 0)
    kx, ky = (d * kx - c * ky) / (a * d - b * c), (a * ky - b * kx) / (a * d - b * c)
    return np.stack([kx, ky, phase - kx * x - ky * y, a * ax + b * ay, c * ax + d * ay], axis=2)


@inlined
def _snap(value: float, tolerance: float) -> float:
    """cos(90°) is 6e-17, which must not turn a copy into an interpolation."""
    nearest = np.rint(value)
    return nearest if abs(value - nearest) < tolerance else value


@kernel
def _resolve(matrices: Any, waves: Any, sources: Any, sizes: Any, geometry: Any) -> bool:
    """Invert each map into pixel indexes, and choose its filter and path. False if one has no inverse."""
    for n in range(len(geometry)):
        m, row = matrices[:, :, n], geometry[n]
        a, b, c = (
            m[1, 1] * m[2, 2] - m[1, 2] * m[2, 1],
            m[0, 2] * m[2, 1] - m[0, 1] * m[2, 2],
            m[0, 1] * m[1, 2] - m[0, 2] * m[1, 1],
        )
        d, e, f = (
            m[1, 2] * m[2, 0] - m[1, 0] * m[2, 2],
            m[0, 0] * m[2, 2] - m[0, 2] * m[2, 0],
            m[0, 2] * m[1, 0] - m[0, 0] * m[1, 2],
        )
        g, h, i = (
            m[1, 0] * m[2, 1] - m[1, 1] * m[2, 0],
            m[0, 1] * m[2, 0] - m[0, 0] * m[2, 1],
            m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0],
        )
        determinant = m[0, 0] * a + m[0, 1] * d + m[0, 2] * g
        scale = math.copysign(1 / i, determinant)
        if determinant == 0 or not math.isfinite(determinant * scale):
            return False
        a, b, c, d, e, f = a * scale, b * scale, c * scale, d * scale, e * scale, f * scale
        g, h, i = _snap(g * scale, 1e-12), _snap(h * scale, 1e-12), i * scale
        # How far the source moves for one output pixel, at the output's center.
        shrink_x, shrink_y = (
            math.sqrt((a - c * g) ** 2 + (b - c * h) ** 2),
            math.sqrt((d - f * g) ** 2 + (e - f * h) ** 2),
        )

        source_x, source_y, out_x, out_y = (
            (sources[n, 1] - 1) / 2,
            (sources[n, 0] - 1) / 2,
            (sizes[n, 1] - 1) / 2,
            (sizes[n, 0] - 1) / 2,
        )
        a, b, c = _snap(a + source_x * g, 1e-10), _snap(b + source_x * h, 1e-10), c + source_x * i
        d, e, f = _snap(d + source_y * g, 1e-10), _snap(e + source_y * h, 1e-10), f + source_y * i
        c, f = _snap(c - a * out_x - b * out_y, 1e-6), _snap(f - d * out_x - e * out_y, 1e-6)
        row[0], row[1], row[2], row[3], row[4], row[5] = a, b, c, d, e, f
        row[6], row[7], row[8] = g, h, i - g * out_x - h * out_y

        flat = g == 0 and h == 0
        for k in range(waves.shape[1]):
            flat = flat and waves[n, k, 3] == 0 and waves[n, k, 4] == 0
        upright, sideways = flat and b == 0 and d == 0, flat and a == 0 and e == 0
        if (
            (upright or sideways)
            and abs(a + b) == 1
            and abs(d + e) == 1
            and c == np.rint(c)
            and f == np.rint(f)
        ):
            path = plan.COPY
        elif upright:
            path = plan.RESIZE
        else:
            path = (
                plan.FILTERED if max(shrink_x, shrink_y) > (1.0001 if sideways else 1.9999) else plan.BILINEAR
            )
        # An image shrunk to a speck would otherwise make every output pixel read the whole source.
        widest = 16 * max(max(sources[n, 0], sources[n, 1]) / min(sizes[n, 0], sizes[n, 1]), 1.0)
        widest = widest if path in (plan.RESIZE, plan.FILTERED) else 1.0
        row[plan.RADIUS_X], row[plan.RADIUS_Y] = (
            min(max(shrink_x, 1.0), widest),
            min(max(shrink_y, 1.0), widest),
        )
        row[plan.PATH] = path
    return True
