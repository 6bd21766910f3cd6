"""Lower a warp for the kernels: invert each sample's matrix, and decide how it must be filtered."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.backends import opcodes
from augreg.backends.opcodes import Table
from augreg.core.jit import inlined, kernel
from augreg.core.rng import Ints
from augreg.ops.stages import Pass, Sizes, Warp

# A geometry row has the 3×3 map from an output pixel's (column, row, 1) to the source's, and then:
RADIUS_X, RADIUS_Y = 9, 10  # of the triangle filter, in source pixels; 1 is plain bilinear
PATH = 11  # the cheapest way to compute it
BORDER = 12
COLUMNS = 13
COPY, RESIZE, BILINEAR, FILTERED = range(4)

_NOT_REDUCED = np.zeros(0)


class LoweredWarp(NamedTuple):
    """Each wave (kx, ky, phase, ax, ay) first moves an output pixel p by (ax, ay)·cos(2π(k·p + phase))."""

    geometry: Table
    waves: Table  # (N, count, 5)
    sizes: Sizes
    fill: float

    def take(self, rows: slice | Ints) -> LoweredWarp:
        return LoweredWarp(self.geometry[rows], self.waves[rows], self.sizes[rows], self.fill)


class LoweredPass(NamedTuple):
    warp: LoweredWarp | None
    code: NDArray[np.int32]
    table: Table

    def take(self, rows: slice) -> LoweredPass:
        return LoweredPass(self.warp and self.warp.take(rows), self.code, self.table[rows])


def lower_pass(item: Pass, count: int) -> LoweredPass:
    return LoweredPass(item.warp and lower_warp(item.warp), *opcodes.pack(item.effects, count))


def lower_warp(warp: Warp) -> LoweredWarp:
    if warp.interpolation != "bilinear" or len(warp.fill) > 1:
        raise NotImplementedError("other interpolations, and a fill for each channel")
    waves = warp.waves.astype(np.float32, order="C")
    if waves.size:  # from the center to pixel indexes
        waves[..., 2] = warp.waves[..., 2] - (warp.waves[..., :2] * (warp.sizes[:, None, ::-1] - 1) / 2).sum(
            2
        )
    geometry = np.empty((len(waves), COLUMNS), np.float32)
    geometry[:, BORDER] = warp.borders
    matrices, sources, sizes = map(
        np.ascontiguousarray, (warp.matrices.transpose(1, 2, 0), warp.source_sizes, warp.sizes)
    )
    reductions = _NOT_REDUCED if warp.reductions is None else np.ascontiguousarray(warp.reductions)
    if not _resolve(matrices, waves, sources, sizes, reductions, geometry):
        raise ValueError(
            "the geometric steps together flatten the image to a line, or give a matrix that is not finite"
        )
    return LoweredWarp(geometry, waves, sizes, warp.fill[0])


def least_shrink(warp: Warp) -> Table:
    """By how much each source may be reduced before the warp, with no loss of detail."""
    return lower_warp(warp).geometry[:, RADIUS_X:PATH].min(1)


@inlined
def _snap(value: float, tolerance: float) -> float:
    """cos(90°) is 6e-17, which must not turn a copy into an interpolation."""
    nearest = np.rint(value)
    return nearest if abs(value - nearest) < tolerance else value


@kernel
def _resolve(matrices: Any, waves: Any, sources: Any, sizes: Any, reductions: Any, geometry: Any) -> bool:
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
            path = COPY
        elif upright:
            path = RESIZE
        else:
            shrink = max(shrink_x, shrink_y) * (reductions[n] if len(reductions) else 1.0)
            path = FILTERED if shrink > (1.0001 if sideways else 1.9999) else BILINEAR
        # An image shrunk to a speck would otherwise make every output pixel read the whole source.
        widest = 16 * max(max(sources[n, 0], sources[n, 1]) / min(sizes[n, 0], sizes[n, 1]), 1.0)
        widest = widest if path in (RESIZE, FILTERED) else 1.0
        row[RADIUS_X], row[RADIUS_Y] = (
            min(max(shrink_x, 1.0), widest),
            min(max(shrink_y, 1.0), widest),
        )
        row[PATH] = path
    return True
