"""Steps that bend the picture by a displacement field on a lattice, which masks, boxes and keypoints follow."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, number
from augreg.core.rng import Floats, Ints
from augreg.steps import smooth_noise
from augreg.steps.arguments import Range, WholeRange, around, ends, span
from augreg.steps.base import Action, Distortion, DrawRequest, Step, Traits, normals

_NODES = 65  # along each axis of a smooth field
_MOST_POINTS = 32


def _lattices(request: DrawRequest, offsets: Callable[[int, int, int], NDArray[np.floating]]) -> Distortion:
    """From each sample's row, height and width, if it gets the step."""
    lattices = np.full(len(request.size), None, object)
    for n in np.flatnonzero(request.mask).tolist():
        lattices[n] = np.ascontiguousarray(offsets(n, *request.size[n].tolist()), np.float32)
    return Distortion(lattices)


def _nodes(height: int, width: int) -> Floats:
    """The (x, y) of a smooth field's nodes, in pixels from the first one's center."""
    return _unit_grid(_NODES, _NODES) * (width - 1, height - 1)


@functools.lru_cache(64)
def _unit_grid(rows: int, columns: int) -> Floats:
    return np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=-1)


@dataclass(frozen=True)
class GridDistortion(Step):
    """Cut the image into a grid, and stretch each row and each column of it by a random factor.

    Args:
        strength: The range of the change. 0.3 makes a cell show 0.7..1.3 times its share of the image.
        cells: How many cells there are along each axis.
        p: The chance that a sample gets the step.
        normalized: Whether the cells together still show the whole image, and no more.

    Examples:
        >>> ar.Pipeline([ar.GridDistortion(0.3)])(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """

    strength: Range = 0.3
    cells: int = 5
    p: float = 1.0
    _: KW_ONLY
    normalized: bool = True
    traits = Traits(actions=(Distortion, Distortion))  # one for each axis

    def checked(self) -> dict[str, Any]:
        return {
            "strength": span("strength", self.strength, -1, 10, most=1),
            "cells": integer("cells", self.cells, 1, 1000),
            "normalized": flag("normalized", self.normalized),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        across, down = (
            request.rng.block(2 * self.cells + 2, *around(self.strength))
            .T.reshape(-1, 2, self.cells + 1)
            .swapaxes(0, 1)
            + 1
        )
        request.rng.note("grid distortion")
        return [
            _lattices(request, lambda n, height, width: self._offsets(across[n], width, 0)[None]),
            _lattices(request, lambda n, height, width: self._offsets(down[n], height, 1)[:, None]),
        ]

    def _offsets(self, factors: Floats, length: int, axis: int) -> NDArray[np.float32]:
        shares, cell, along, still = _grid_cells(max(length, 2), self.cells)
        spans = factors * (shares if self.normalized else shares[0])
        spans *= length / max(spans.sum(), 1e-9) if self.normalized else 1
        offsets = np.zeros((len(cell), 2), np.float32)
        offsets[:, axis] = spans.cumsum()[cell] + spans[cell] * along - still
        return offsets


@functools.lru_cache(256)
def _grid_cells(length: int, cells: int) -> tuple[Floats, Ints, Floats, Floats]:
    """The cells' lengths, with one more for the remainder. For each pixel: its cell, how far it is from that one's
    end in -1..0, and its index. As in albumentations, a cell's first and last pixels lie on its ends."""
    side, pixels = max(length // cells, 1), np.arange(length)
    cell = np.minimum(pixels // side, cells)
    shares = np.minimum(np.bincount(cell, minlength=cells + 1), side).astype(float)
    along = np.minimum((pixels - cell * side) / np.maximum(shares[cell] - 1, 1), 1) - 1
    return shares, cell, along, pixels.astype(float)


@dataclass(frozen=True)
class OpticalDistortion(Step):
    """Bend straight lines as a lens does.

    Args:
        strength: The range of the coefficient k. Positive is a barrel, which shows the border in the corners.
        p: The chance that a sample gets the step.
        model: A pixel at the distance r from the center shows what was at r·(1 + k·r² + k·r⁴) with "camera", where r
            is relative to the width and height. That is OpenCV's model, which also shifts by half a pixel. With
            "fisheye" it is r·(1 + k·r²), and r is 1 in the corners.

    Examples:
        >>> ar.Pipeline([ar.OpticalDistortion((1, 1))])(np.ones((32, 32), np.float32))[0, 0, 0].item()
        0.0
    """

    strength: Range = 0.05
    p: float = 1.0
    _: KW_ONLY
    model: str = "camera"
    traits = Traits(actions=(Distortion,))

    def checked(self) -> dict[str, Any]:
        return {
            "strength": span("strength", self.strength, -100, 100),
            "model": choice("model", self.model, ("camera", "fisheye")),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        k = request.rng.uniform(*around(self.strength))
        request.rng.note("lens {:+z.2f}", k)
        shift = 0.5 if self.model == "camera" else 0.0
        return [
            _lattices(
                request, lambda n, height, width: float(k[n]) * _lens(height, width, self.model) + shift
            )
        ]


@functools.lru_cache(64)
def _lens(height: int, width: int, model: str) -> NDArray[np.float32]:
    """The offsets for k = 1."""
    points = _nodes(height, width) - (np.array([width, height]) - (model == "camera")) / 2
    scaled = points / ((width, height) if model == "camera" else np.hypot(width, height) / 2)
    square = scaled[..., :1] ** 2 + scaled[..., 1:] ** 2
    return (points * (square + square * square if model == "camera" else square)).astype(np.float32)


@dataclass(frozen=True)
class MeshDistortion(Step):
    """Move the points of a coarse grid at random, and bend the image between them.

    Args:
        scale: The deviation of a point's move, as a fraction of the image. This is the value, or a range.
        rows: How many rows of points there are, or a range.
        columns: The same for columns.
        p: The chance that a sample gets the step.
        method: "spline" bends by a thin plate spline. "shepard" is albumentations' `PiecewiseAffine`: each pixel
            shows a mean of the moved points, weighted by the inverse square of its distance. That magnifies the image
            around the points even if they stay. Its `scale` is a fraction of the shorter side.
        pixels: Whether `scale` is in pixels.

    Examples:
        >>> ar.Pipeline([ar.MeshDistortion(0.03)])(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """

    scale: Range = 0.03
    rows: WholeRange = 4
    columns: WholeRange = 4
    p: float = 1.0
    _: KW_ONLY
    method: str = "spline"
    pixels: bool = False
    traits = Traits(actions=(Distortion,))

    def checked(self) -> dict[str, Any]:
        return {
            "pixels": flag("pixels", self.pixels),
            "scale": span("scale", self.scale, 0, limits.MAX_SIDE if self.pixels else 1),
            "rows": span("rows", self.rows, 2, _MOST_POINTS, check=integer),
            "columns": span("columns", self.columns, 2, _MOST_POINTS, check=integer),
            "method": choice("method", self.method, ("spline", "shepard")),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        rng = request.rng
        scale, rows, columns = (
            rng.uniform(*ends(self.scale)),
            rng.integers(*ends(self.rows)),
            rng.integers(*ends(self.columns)),
        )
        moves = (normals(rng, 2 * ends(self.rows)[1] * ends(self.columns)[1]) * scale).T.reshape(
            len(scale), -1, 2
        )
        rng.note("mesh {}×{}", rows, columns)

        def offsets(n: int, height: int, width: int) -> Floats:
            shape, sides = (int(rows[n]), int(columns[n])), np.array([width, height])
            own = moves[n, : shape[0] * shape[1]]
            if self.method == "spline":
                return _spline_weights(*shape) @ (own if self.pixels else own * sides)
            points = _unit_grid(*shape).reshape(-1, 2) * (sides - 1)
            points = (points + (own if self.pixels else own * sides.min())).clip(0, sides - 1)
            return _shepard_weights(height, width, *shape) @ points - _nodes(height, width)

        return [_lattices(request, offsets)]


def _squared_distances(points: Floats, others: Floats) -> Floats:
    return (points[..., :1] - others[:, 0]) ** 2 + (points[..., 1:] - others[:, 1]) ** 2


@functools.lru_cache(16)
def _shepard_weights(height: int, width: int, rows: int, columns: int) -> Floats:
    points = _unit_grid(rows, columns).reshape(-1, 2) * (width - 1, height - 1)
    weights = 1 / (_squared_distances(_nodes(height, width), points) + 1e-8)
    return weights / weights.sum(2, keepdims=True)


@functools.lru_cache(16)
def _spline_weights(rows: int, columns: int) -> Floats:
    """How much each node follows each point's move."""
    points = _unit_grid(rows, columns).reshape(-1, 2)

    def terms(places: Floats) -> Floats:
        square = _squared_distances(places, points)
        return np.concatenate(
            [square * np.log(square + 1e-12), np.ones_like(places[..., :1]), places], axis=-1
        )

    system = np.zeros((len(points) + 3,) * 2)
    system[: len(points)] = terms(points)
    system[len(points) :, : len(points)] = system[: len(points), len(points) :].T
    return terms(_unit_grid(_NODES, _NODES)) @ np.linalg.inv(system)[:, : len(points)]


@dataclass(frozen=True)
class NoiseDistortion(Step):
    """Bend by blurred noise: the elastic transform as albumentations and torchvision define it.

    `Elastic` is cheaper, and makes a field of the same strength and smoothness from twelve waves.

    Args:
        alpha: The noise is multiplied by this, and is then in pixels.
        sigma: The deviation of the blur, in pixels.
        p: The chance that a sample gets the step.
        noise: "uniform" in -1..1, or "gaussian" and scaled so that its largest value is ±1.
        border: What the blur sees outside the image. "edge" makes the field far stronger along the sides, as in
            albumentations, which blurs the two axes' fields as one tall image. torchvision has "reflect".
        kernel_size: The blur's width in pixels. None is eight deviations.
        same_axes: Whether a pixel moves down as far as it moves right.

    Examples:
        >>> ar.Pipeline([ar.NoiseDistortion(25, 5)])(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """

    alpha: float = 25.0
    sigma: float = 5.0
    p: float = 1.0
    _: KW_ONLY
    noise: str = "uniform"
    border: str = "reflect"
    kernel_size: int | None = None
    same_axes: bool = False
    traits = Traits(actions=(Distortion,))

    def checked(self) -> dict[str, Any]:
        return {
            "alpha": number("alpha", self.alpha, 0, 1e5),
            "sigma": number("sigma", self.sigma, 0.1, 1e4),
            "noise": choice("noise", self.noise, ("uniform", "gaussian")),
            "border": choice("border", self.border, ("reflect", "edge")),
            "kernel_size": None
            if self.kernel_size is None
            else integer("kernel_size", self.kernel_size, 1, 10**5),
            "same_axes": flag("same_axes", self.same_axes),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        seeds, peaks = request.rng.integers(0, 2**52), request.rng.uniform()
        request.rng.note("elastic")
        blur = smooth_noise.Blur(
            self.sigma, (self.kernel_size or round(8 * self.sigma + 1)) // 2, self.border
        )
        count = 1 if self.same_axes else 2

        def offsets(n: int, height: int, width: int) -> NDArray[np.float32]:
            gaussian = self.noise == "gaussian"
            divisor = smooth_noise.largest_normal(count * height * width, peaks[n]) if gaussian else 3**0.5
            return smooth_noise.lattice(int(seeds[n]), height, width, count, blur, self.alpha / divisor)

        return [_lattices(request, offsets)]
