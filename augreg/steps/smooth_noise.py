"""Blurred white noise on a lattice, at a fraction of the cost of drawing and blurring every pixel.

A cell of pixels gets one random value, which stands for their sum, and the blur is evaluated only at the lattice's
nodes. Both are about three quarters of a deviation apart, where the field is still smooth.
"""

from __future__ import annotations

import functools
import math
import statistics
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.jit import kernel
from augreg.core.rng import Ints, Stream, derive


class Blur(NamedTuple):
    sigma: float
    radius: int
    border: str  # "edge" or "reflect"


class _Axis(NamedTuple):
    starts: Ints  # for each node, the first cell that it weighs
    weights: NDArray[np.float32]  # (nodes, band)
    cells: int


def largest_normal(count: int, unit: float) -> float:
    """The largest magnitude among `count` standard normal values, from a uniform value."""
    beyond = -math.expm1(math.log(max(unit, 1e-300)) / count)
    return max(-statistics.NormalDist().inv_cdf(max(beyond / 2, 1e-300)), 1e-6)


def lattice(
    seed: int, height: int, width: int, count: int, blur: Blur, deviation: float
) -> NDArray[np.float32]:
    """(rows, columns, 2) from `count` fields, whose noise has this deviation before the blur."""
    down, across = _axis(height, count, blur), _axis(width, 1, blur)
    reach = deviation * math.sqrt(3)
    noise = (
        Stream(derive(seed, np.arange(across.cells)), 0).block(down.cells, -reach, reach).astype(np.float32)
    )
    fields = _blurred(np.ascontiguousarray(_blurred(noise, down).T), across).T
    fields = fields.reshape(count, -1, len(across.starts))
    return np.stack([fields[0], fields[-1]], axis=2)


def _blurred(values: NDArray[np.float32], axis: _Axis) -> NDArray[np.float32]:
    out = np.zeros((len(axis.starts), values.shape[1]), np.float32)
    _weigh_rows(values, axis.starts, axis.weights, out)
    return out


@kernel
def _weigh_rows(values: Any, starts: Any, weights: Any, out: Any) -> None:
    for node in range(len(starts)):
        for k in range(min(weights.shape[1], len(values) - starts[node])):
            line, total, weight = values[starts[node] + k], out[node], weights[node, k]
            for at in range(len(total)):
                total[at] += weight * line[at]


@functools.lru_cache(512)
def _axis(length: int, count: int, blur: Blur) -> _Axis:
    """For `count` fields in a row. With the edge border they are blurred as one, and otherwise each on its own."""
    if count > 1 and blur.border != "edge":
        one = _axis(length, 1, blur)
        return _Axis(
            np.append(one.starts, one.starts + one.cells), np.tile(one.weights, (2, 1)), 2 * one.cells
        )
    # A kernel that is cut short has a step at its end, which leaves a much rougher field.
    smoothness = blur.sigma if blur.radius >= 3 * blur.sigma else min(blur.sigma, max(blur.radius, 1) / 6)
    step, total = max(round(0.75 * smoothness), 1), count * length
    places = np.linspace(0, length - 1, max(math.ceil((length - 1) / step), 1) + 1)
    spacing, places = places[1], (places + length * np.arange(count)[:, None]).reshape(-1, 1)
    pixels = np.rint(places).astype(np.int64) + np.arange(-blur.radius, blur.radius + 1)
    taps = np.exp(-0.5 * ((pixels - places) / blur.sigma) ** 2)
    taps /= taps.sum(1, keepdims=True)
    if blur.border == "reflect":
        period = max(2 * total - 2, 1)
        pixels = np.minimum(pixels % period, -pixels % period)
    pixels = pixels.clip(0, total - 1)

    # The first and last pixels have cells of their own, because the edge border gives them great weight.
    cell_of = (np.arange(total) + step - 1) // step
    cell_of[-1] = cell_of[-2:][0] + (total > 1)
    starts, weights = _summed(cell_of[pixels], taps / np.sqrt(np.bincount(cell_of))[cell_of[pixels]])
    # Make up for the variance that is lost within the cells, and by interpolating between the nodes.
    wanted = np.linalg.norm(_summed(pixels, taps)[1], axis=1) * (
        1 + (step > 1) * (spacing / smoothness) ** 2 / 24
    )
    weights *= (wanted / np.linalg.norm(weights, axis=1))[:, None]
    return _Axis(starts, weights.astype(np.float32), int(cell_of[-1]) + 1)


def _summed(indexes: Ints, values: NDArray[np.float64]) -> tuple[Ints, NDArray[np.float64]]:
    """For each row: its least index, and the sums of its values by index from there on."""
    starts = indexes.min(1)
    band = int((indexes.max(1) - starts).max()) + 1
    flat = indexes - starts[:, None] + band * np.arange(len(starts))[:, None]
    return starts, np.bincount(flat.ravel(), values.ravel(), band * len(starts)).reshape(-1, band).astype(
        np.float64
    )
