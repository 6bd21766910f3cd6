"""The stages of a plan: what happens to the pixels, as arrays with one row per sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.rng import Floats, Ints
from augreg.ops.operation import Operation

Sizes = NDArray[np.int64]  # (N, 2): height, width
Matrices = NDArray[np.float64]  # (N, 3, 3), on (x, y, 1) from the image's center, with y pointing down
Bools = NDArray[np.bool_]
Parameter = float | NDArray[Any]  # a number or one row for all samples, or else a row for each

INTERPOLATIONS = ("bilinear", "bicubic", "nearest")
BORDERS = ("constant", "reflect", "edge")
# SHARP is the constant border without its fade over the half pixel outside the source.
CONSTANT, REFLECT, EDGE, SHARP = range(4)


class Warp(NamedTuple):
    """One interpolation of the source. `matrices` say where each point of the source goes.

    `waves` are a displacement field, given backward: the output's point p, measured from its center, shows what the
    matrix alone would put at p + Σ (ax, ay)·cos(2π(kx·x + ky·y + phase)).
    """

    matrices: Matrices
    waves: Floats  # (N, count, 5): kx, ky, phase, ax, ay
    source_sizes: Sizes
    sizes: Sizes
    borders: NDArray[np.uint8]
    fill: tuple[float, ...]  # one value for all channels, or one for each
    interpolation: str
    reductions: Floats | None = None  # how much the decoder has shrunk each source already

    def take(self, rows: slice | Ints) -> Warp:
        reductions = None if self.reductions is None else self.reductions[rows]
        return Warp(
            self.matrices[rows],
            self.waves[rows],
            self.source_sizes[rows],
            self.sizes[rows],
            self.borders[rows],
            self.fill,
            self.interpolation,
            reductions,
        )

    @property
    def corner_matrices(self) -> Matrices:
        """The same maps, in coordinates where pixel i covers [i, i + 1]."""
        return _translations(self.sizes / 2) @ self.matrices @ _translations(-self.source_sizes / 2)

    def from_stored(self, to_source: Matrices, sizes: Sizes, reductions: Floats | None = None) -> Warp:
        """The same warp of images that were read smaller, cropped or not yet upright, and have `sizes`.

        `to_source` maps their points to the full images', with pixel i covering [i, i + 1] in both.
        """
        centered = _translations(-self.source_sizes / 2) @ to_source @ _translations(sizes / 2)
        return self._replace(matrices=self.matrices @ centered, source_sizes=sizes, reductions=reductions)


class Effect(NamedTuple):
    """An operation, for the samples that are `on`. None means all of them."""

    operation: Operation
    on: Bools | None
    parameters: Mapping[str, Parameter]

    def take(self, rows: slice | Ints) -> Effect:
        parameters = {
            name: value[rows] if isinstance(value, np.ndarray) and len(value) > 1 else value
            for name, value in self.parameters.items()
        }
        return Effect(self.operation, None if self.on is None else self.on[rows], parameters)


class Mix(NamedTuple):
    """Inside a box, each image moves toward its partner's by `amounts`."""

    offsets: Ints  # the partner's row minus the sample's own, which stays true when whole batches are sliced
    amounts: NDArray[np.float32]
    boxes: Ints  # (N, 4): left, top, right, bottom
    sizes: Sizes

    def take(self, rows: slice | Ints) -> Mix:
        return Mix(self.offsets[rows], self.amounts[rows], self.boxes[rows], self.sizes[rows])

    @property
    def partners(self) -> Ints:
        return self.offsets + np.arange(len(self.offsets))

    @property
    def fractions(self) -> Floats:
        """How much of each whole image comes from its partner."""
        left, top, right, bottom = self.boxes.T
        return self.amounts.astype(np.float64) * (right - left) * (bottom - top) / self.sizes.prod(1)


class External(NamedTuple):
    """Another library's function of (image, seed, guarded), which runs on the host, one image at a time."""

    function: Callable[[NDArray[Any], int, bool], NDArray[Any]] | None  # None if no sample is on
    on: Bools
    seeds: Ints
    guarded: Bools

    def take(self, rows: slice | Ints) -> External:
        return External(self.function, self.on[rows], self.seeds[rows], self.guarded[rows])


Stage = Warp | Effect | Mix | External


class Pass(NamedTuple):
    """A warp, or None to work in place, and the point operations that are fused with it."""

    warp: Warp | None
    effects: list[Effect]


def passes(
    stages: Sequence[Stage], fusable: Callable[[Operation], bool] = lambda operation: True
) -> Iterator[Pass | Effect | Mix | External]:
    """The stages, with each run of `fusable` point operations joined to the warp before it."""
    current: Pass | None = None
    for stage in stages:
        if isinstance(stage, Effect) and stage.operation.kind == "point" and fusable(stage.operation):
            current = current or Pass(None, [])
            current.effects.append(stage)
            continue
        if current:
            yield current
        current = Pass(stage, []) if isinstance(stage, Warp) else None
        if not isinstance(stage, Warp):
            yield stage
    if current:
        yield current


def all_equal(sizes: Sizes) -> bool:
    return len(sizes) <= 1 or sizes.tobytes() == sizes[0].tobytes() * len(sizes)


def _translations(heights_and_widths: Floats) -> Matrices:
    matrices = np.tile(np.eye(3), (len(heights_and_widths), 1, 1))
    matrices[:, :2, 2] = heights_and_widths[:, ::-1]
    return matrices
