"""Sample the source for a run of output pixels, by the rules in `sampling`. `row` points to their geometry."""

# Triton reads annotations as its own types, and its values are not Python's.
# mypy: ignore-errors

import triton
import triton.language as tl

from augreg.backends.triton.common import clamp, load_pixels, unit
from augreg.backends.triton.constants import (
    BORDER,
    CONSTANT,
    COPY,
    EDGE,
    GEOMETRY_COLUMNS,
    LEAST_DEPTH,
    PATH,
    RADIUS_X,
    RADIUS_Y,
    REFLECT,
    ROUND,
    SHARP,
    TAU,
)


@triton.jit
def _homogeneous(row, waves, x0, y0):
    """The source point, before the division by its depth. A plain constant might be rounded to float32."""
    x, y = x0, y0
    for k in range(waves):
        wave = row + GEOMETRY_COLUMNS + 5 * k
        cycles = x0 * tl.load(wave) + (y0 * tl.load(wave + 1) + tl.load(wave + 2))
        push = tl.cos(tl.full([], TAU, x0.dtype) * (cycles - tl.floor(cycles + 0.5)))
        x, y = x + push * tl.load(wave + 3), y + push * tl.load(wave + 4)
    u = x * tl.load(row) + (y * tl.load(row + 1) + tl.load(row + 2))
    v = x * tl.load(row + 3) + (y * tl.load(row + 4) + tl.load(row + 5))
    depth = x * tl.load(row + 6) + (y * tl.load(row + 7) + tl.load(row + 8))
    return u, v, tl.maximum(depth, tl.full([], LEAST_DEPTH, x0.dtype))


@triton.jit
def _mirrored(u, size):
    period = tl.maximum(2.0 * (size - 1.0), 1.0)
    return tl.abs(u - period * tl.floor(u / period + 0.5))


@triton.jit
def _nearest_inside(u, size, border):
    shifted = u + tl.full([], ROUND, tl.float64)
    inside = (shifted >= 0.0) & (shifted < size)
    moved = u
    if border == REFLECT:
        moved = _mirrored(u, size)
    return tl.where(inside, u, clamp(moved, 0.0, size - 1.0)), inside | (border == REFLECT) | (border == EDGE)


@triton.jit
def nearest_point(row, waves, x, y, height, width):
    """The float64 source point, brought inside, and whether it is not fill."""
    u, v, depth = _homogeneous(row, waves, x, y)
    border = tl.load(row + BORDER).to(tl.int32)
    u, inside_x = _nearest_inside(u / depth, width, border)
    v, inside_y = _nearest_inside(v / depth, height, border)
    return u, v, inside_x & inside_y


@triton.jit
def nearest_index(u, size):
    return clamp(tl.floor(u + tl.full([], ROUND, tl.float64)), 0.0, size - 1.0).to(tl.int64)


@triton.jit
def nearest(
    image, channel_stride, row_stride, column_stride, height, width, row, waves, x, y, RGB: tl.constexpr
):
    """Returns as `filtered` does."""
    rows, columns = height.to(tl.float64), width.to(tl.float64)
    u, v, inside = nearest_point(row, waves, x.to(tl.float64), y.to(tl.float64), rows, columns)
    at = image + nearest_index(v, rows) * row_stride + nearest_index(u, columns) * column_stride
    red, green, blue = load_pixels(at, channel_stride, RGB)
    return red, green, blue, tl.full(red.shape, 1.0, tl.float32), inside.to(tl.float32)


@triton.jit
def _window(u, size, border, reach, copies):
    """A coordinate inside the source, its coverage, its first tap, and the number of taps."""
    coverage = unit(size + 1.0 - 2.0 * tl.abs(u - (size - 1.0) * 0.5))
    inside = clamp(u, -0.5, size - 0.5)
    if border == REFLECT:
        mirrored = _mirrored(u, size)
        inside = clamp(mirrored + coverage * (inside - mirrored), -0.5, size - 0.5)
    coverage = tl.where(border == CONSTANT, coverage, tl.where(border == SHARP, tl.floor(coverage), 1.0))
    taps = tl.where(copies, 1.0, tl.minimum(tl.ceil(2.0 * reach), size))
    first = tl.floor(inside - tl.where(copies, 0.5, reach)) + 1.0
    return inside, coverage, clamp(first, 0.0, size - taps), taps.to(tl.int32)


@triton.jit
def _weight(distance, CUBIC: tl.constexpr):
    weight = tl.maximum(1.0 - distance, 0.0)
    if CUBIC:
        rest = tl.maximum(2.0 - distance, 0.0)
        near = (1.5 * distance - 2.5) * distance * distance + 1.0
        weight = tl.where(distance < 1.0, near, 0.5 * (1.0 - distance) * rest * rest)
    return weight


@triton.jit
def filtered(
    image, channel_stride, row_stride, column_stride, height, width, row, waves, x, y,
    CUBIC: tl.constexpr, RGB: tl.constexpr,
):  # fmt: skip
    """The weighted sums of red, green and blue, the sum of the weights, and the coverage."""
    u, v, depth = _homogeneous(row, waves, x.to(tl.float32), y.to(tl.float32))
    border, copies = tl.load(row + BORDER).to(tl.int32), tl.load(row + PATH) == COPY
    radius_x, radius_y = tl.load(row + RADIUS_X), tl.load(row + RADIUS_Y)
    reach_x, reach_y = radius_x, radius_y
    if CUBIC:
        reach_x, reach_y = 2.0 * radius_x, 2.0 * radius_y
    u, coverage_x, left, taps_x = _window(tl.div_rn(u, depth), width.to(tl.float32), border, reach_x, copies)
    v, coverage_y, top, taps_y = _window(tl.div_rn(v, depth), height.to(tl.float32), border, reach_y, copies)
    corner = image + top.to(tl.int64) * row_stride + left.to(tl.int64) * column_stride
    # A copy's one tap counts as centered, so that its weight is exactly 1.
    scale_x, scale_y = tl.where(copies, 0.0, 1.0 / radius_x), tl.where(copies, 0.0, 1.0 / radius_y)

    weights = tl.full(u.shape, 0.0, tl.float32)
    red, green, blue = weights, weights, weights
    for j in range(taps_y):
        weight_y = _weight(tl.abs(top + j - v) * scale_y, CUBIC)
        for i in range(taps_x):
            weight = weight_y * _weight(tl.abs(left + i - u) * scale_x, CUBIC)
            r, g, b = load_pixels(corner + (j * row_stride + i * column_stride), channel_stride, RGB)
            weights, red, green, blue = (
                weights + weight,
                red + weight * r,
                green + weight * g,
                blue + weight * b,
            )
    return red, green, blue, weights, coverage_x * coverage_y


@triton.jit
def blend_with_fill(total, divisor, clamps, coverage, fill):
    value = tl.div_rn(total, divisor)
    value = tl.where(clamps, unit(value), value)
    return tl.where(coverage > 0.0, value * coverage + (1.0 - coverage) * fill, fill)
