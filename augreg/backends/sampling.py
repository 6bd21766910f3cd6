"""Lower a warp for the kernels: invert each sample's matrix, and decide how it must be filtered.

Every back end follows these rules. A coordinate u counts source pixels, with pixel i centered on i.

Bilinear and bicubic: pixel i weighs `filter(|i - u| / radius)`, and the weights of the pixels inside the source
are scaled to sum to 1. The filter is a triangle that ends at 1, or Keys's cubic with a = -0.5 that ends at 2.
A step's own sampling may also ask for the cubic with a = -0.75, for Lanczos's filter, or for the area that a pixel
shares with a box as wide as the radius.
Where a pixel's coverage is 0 it is the fill, whatever the source holds. Bicubic overshoots, so its result is
clamped to 0..1 before the fill is blended in, if the pipeline's input holds integers and the row says CLAMP.

Nearest: u is computed in float64, and the pixel is `floor(u + ROUND)`. If that lies outside, the constant and
sharp borders give the fill, the edge border clamps u, and the reflected border mirrors it about the first and
last pixels' centers. A mask goes backward through all of a plan's warps like this, with u rounded only at the end.

`chains` lowers the warps that are not plain.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.jit import inlined, kernel
from augreg.core.rng import Floats, Ints
from augreg.ops import color, filters, noise
from augreg.ops.stages import Bools, Effect, Mix, Sizes, Stage, Warp, chained

# A geometry row has the 3×3 map from an output pixel's (column, row, 1) to the source's, and then:
RADIUS_X, RADIUS_Y = 9, 10  # by how much the filter is widened; 1 is plain interpolation
PATH = 11  # the cheapest way to compute it
BORDER = 12
CLAMP = 13  # 1 if the filter overshoots, and integer input is still within 0..1 when it gets there
FILTER = 14
LINKS = 15  # how many links a pixel goes through. With 0, this row says it all
COLUMNS = 16
COPY, RESIZE, INTERPOLATED, FILTERED, NEAREST = range(5)
# From the worst to the best. FLOOR is nearest as OpenCV and torch resize: to an output pixel's corner.
FLOOR, POINT, LINEAR, AREA, CUBIC, SHARP_CUBIC, LANCZOS3, LANCZOS4 = range(8)
# With antialiasing, as in Pillow, and without, as in OpenCV.
_FILTERS = {
    "nearest-floor": (FLOOR, FLOOR),
    "nearest": (POINT, POINT),
    "bilinear": (LINEAR, LINEAR),
    "area": (AREA, AREA),
    "bicubic": (CUBIC, SHARP_CUBIC),
    "lanczos": (LANCZOS3, LANCZOS4),
}
_SUPPORTS = (1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 3.0, 4.0)

# An exact tie goes to the higher index. The excess is far above float64's rounding error, so that the order of
# operations and fused multiply-adds can't decide a tie.
ROUND = 0.5 + 2.0**-26
LEAST_DEPTH = 1e-6  # the third coordinate is at least this, so what lies behind the camera is far outside

_NOT_REDUCED = np.zeros(0)


class LoweredWarp(NamedTuple):
    """Each wave (kx, ky, phase, ax, ay) first moves an output pixel p by (ax, ay)·cos(2π(k·p + phase))."""

    geometry: NDArray[
        np.floating
    ]  # float64 for nearest, whose paths are COPY and NEAREST, and otherwise float32
    waves: NDArray[np.floating]  # (N, count, 5), of the same type
    sizes: Sizes
    fill: NDArray[np.float32]  # one value for all channels, or one for each
    interpolation: str  # of a chain, its best
    links: Floats | None = None  # as `chains` describes them
    lattices: Mapping[int, NDArray[np.float32]] = {}  # by their addresses

    def take(self, rows: slice | Ints) -> LoweredWarp:
        links = None if self.links is None else self.links[rows]
        return self._replace(
            geometry=self.geometry[rows], waves=self.waves[rows], sizes=self.sizes[rows], links=links
        )


def filter_of(warp: Warp) -> int:
    return _FILTERS[warp.interpolation][warp.antialias is False]


def reach_of(kind: float, radius: Any) -> Any:
    """How far from a place the filter of this kind has weights."""
    return (radius + 1) / 2 if kind == AREA else _SUPPORTS[int(kind)] * radius


def lower_warp(warp: Warp, clamp: Bools | bool = False) -> LoweredWarp:
    dtype: type[np.floating] = np.float64 if filter_of(warp) <= POINT else np.float32
    geometry, waves = (array.astype(dtype, copy=False) for array in invert(warp, clamp))
    return LoweredWarp(geometry, waves, warp.sizes, np.array(warp.fill, np.float32), warp.interpolation)


def lower_for_masks(warps: Sequence[Warp]) -> list[LoweredWarp]:
    return [lower_warp(warp._replace(interpolation="nearest")) for warp in warps]


def least_shrink(warp: Warp) -> NDArray[np.float32]:
    """By how much each source may be reduced before the warp, with no loss of detail. Nearest allows none."""
    if warp.antialias is False:
        return np.ones(len(warp.sizes), np.float32)
    return lower_warp(warp).geometry[:, RADIUS_X:PATH].min(1).astype(np.float32)


def overshoots(stages: Sequence[Stage]) -> bool:
    return any(isinstance(stage, Warp) and filter_of(stage) >= CUBIC for stage in stages)


def clamped(stages: Sequence[Stage], count: int) -> list[Bools | bool]:
    """The CLAMP column of each chain of warps."""
    chains = sum(isinstance(stage, Warp) and not stage.joined for stage in stages)
    if not overshoots(stages):
        return [False] * chains
    columns: list[Bools | bool] = []
    within = np.ones(count, bool)
    for stage in chained(stages):
        if isinstance(stage, list):
            columns.append(within & overshoots(stage))
            if len(columns) == chains:
                break
            within = within & all(0 <= value <= 1 for value in stage[0].fill)
        elif isinstance(stage, Effect):
            within = within & (_keeps_unit_range(stage) | (stage.on is not None and ~stage.on))
        elif isinstance(stage, Mix):
            within = within & (within[stage.partners] | (stage.fractions == 0))
    return columns


def _keeps_unit_range(effect: Effect) -> Bools | bool:
    operation, parameters = effect.operation, effect.parameters
    if not getattr(operation.apply, "__module__", "").startswith("augreg.ops."):
        return False  # a user's code promises nothing
    if "clip" in operation.parameters:
        return np.asarray(parameters["clip"]) != 0
    if "value" in operation.parameters:
        values = np.atleast_1d(parameters["value"])
        return (np.abs(values.reshape(len(values), -1) - 0.5) <= 0.5).all(1)
    if operation in (filters.separable_convolution, filters.convolution):
        weights = np.asarray(parameters["weights"])
        weights = weights.reshape(len(weights), -1)
        return (weights.min(1) >= 0) & (weights.sum(1) < 1.0001)
    return operation not in (noise.erase_with_noise, color.normalize, color.normalize_stored)


def invert(warp: Warp, clamp: Bools | bool = False) -> tuple[Floats, Floats]:
    """A plain warp's geometry rows and waves, before they are rounded to float32."""
    waves, kind = indexed_waves(warp), filter_of(warp)
    geometry = np.empty((len(waves), COLUMNS))
    resolve(warp, waves, geometry)
    if kind <= POINT:
        geometry[:, PATH] = np.where(geometry[:, PATH] == COPY, COPY, NEAREST)
        geometry[:, RADIUS_X:PATH] = 1
    if clamp is not False:
        geometry[:, CLAMP] = clamp
    return geometry, waves


def indexed_waves(warp: Warp) -> Floats:
    """The waves as functions of a pixel's column and row."""
    waves = warp.waves.astype(np.float64, order="C")
    if waves.size:
        waves[..., 2] -= (waves[..., :2] * (warp.sizes[:, None, ::-1] - 1) / 2).sum(2)
    return waves


def resolve(warp: Warp, waves: Floats, geometry: Floats) -> None:
    """Fill in the geometry rows, as for a plain warp that interpolates."""
    geometry[:, BORDER] = warp.borders
    matrices, sources, sizes = map(
        np.ascontiguousarray, (warp.matrices.transpose(1, 2, 0), warp.source_sizes, warp.sizes)
    )
    if not _resolve(matrices, waves, sources, sizes, reductions_of(warp), filter_of(warp), geometry):
        raise ValueError(
            "the geometric steps together flatten the image to a line, or give a matrix that is not finite"
        )


def reductions_of(warp: Warp) -> Floats:
    return _NOT_REDUCED if warp.reductions is None else np.ascontiguousarray(warp.reductions)


@inlined
def snap(value: float, tolerance: float) -> float:
    """cos(90°) is 6e-17, which must not turn a copy into an interpolation."""
    nearest = np.rint(value)
    return nearest if abs(value - nearest) < tolerance else value


@inlined
def copies(a: float, b: float, c: float, d: float, e: float, f: float) -> bool:
    """Whether an affine map takes whole pixels to whole pixels, one to one."""
    along_axes = (b == 0 and d == 0) or (a == 0 and e == 0)
    return along_axes and abs(a + b) == 1 and abs(d + e) == 1 and c == np.rint(c) and f == np.rint(f)


@inlined
def widest_radius(source: Any, size: Any) -> float:
    """An image shrunk to a speck would otherwise make every output pixel read the whole source."""
    return 16 * max(max(source[0], source[1]) / min(size[0], size[1]), 1.0)


@kernel
def _resolve(
    matrices: Any, waves: Any, sources: Any, sizes: Any, reductions: Any, kind: int, geometry: Any
) -> bool:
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
        g, h, i = snap(g * scale, 1e-12), snap(h * scale, 1e-12), i * scale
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
        a, b, c = snap(a + source_x * g, 1e-10), snap(b + source_x * h, 1e-10), c + source_x * i
        d, e, f = snap(d + source_y * g, 1e-10), snap(e + source_y * h, 1e-10), f + source_y * i
        c, f = snap(c - a * out_x - b * out_y, 1e-6), snap(f - d * out_x - e * out_y, 1e-6)
        row[0], row[1], row[2], row[3], row[4], row[5] = a, b, c, d, e, f
        row[6], row[7], row[8] = g, h, i - g * out_x - h * out_y

        flat = g == 0 and h == 0
        for k in range(waves.shape[1]):
            flat = flat and waves[n, k, 3] == 0 and waves[n, k, 4] == 0
        upright, sideways = flat and b == 0 and d == 0, flat and a == 0 and e == 0
        if flat and copies(a, b, c, d, e, f):
            path = COPY
        elif upright:
            path = RESIZE
        else:
            shrink = max(shrink_x, shrink_y) * (reductions[n] if len(reductions) else 1.0)
            path = FILTERED if shrink > (1.0001 if sideways else 1.9999) else INTERPOLATED
        widest = widest_radius(sources[n], sizes[n]) if path in (RESIZE, FILTERED) else 1.0
        row[RADIUS_X], row[RADIUS_Y] = (
            min(max(shrink_x, 1.0), widest),
            min(max(shrink_y, 1.0), widest),
        )
        row[PATH], row[CLAMP], row[FILTER], row[LINKS] = path, 0, kind, 0
    return True
