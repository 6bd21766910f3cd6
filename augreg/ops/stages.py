"""The stages of a plan: what happens to the pixels, as arrays with one row per sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.rng import Floats, Ints
from augreg.ops.joins import Collage, Paste
from augreg.ops.operation import Operation

Sizes = NDArray[np.int64]  # (N, 2): height, width
Matrices = NDArray[np.float64]  # (N, 3, 3), on (x, y, 1) from the image's center, with y pointing down
Bools = NDArray[np.bool_]
Lattices = NDArray[np.object_]  # for each sample a lattice, as a Warp describes it, or None
Parameter = float | NDArray[Any]  # a number or one row for all samples, or else a row for each

INTERPOLATIONS = ("bilinear", "bicubic", "nearest")
BORDERS = ("constant", "reflect", "edge")
# SHARP is the constant border without its fade over the half pixel outside the source, and FADED blends with the fill
# over a whole pixel, as OpenCV and torch do. REPLICATE is EDGE for masks too. SYMMETRIC mirrors about the source's
# side, and REFLECT about its last pixel's center.
CONSTANT, REFLECT, EDGE, SHARP, FADED, REPLICATE, SYMMETRIC, WRAP = range(8)
MIRRORING, FILLING = (REFLECT, SYMMETRIC), (CONSTANT, SHARP, FADED)
REPEATING = (*MIRRORING, WRAP)


class Warp(NamedTuple):
    """A map of the source onto a canvas of `sizes`. `matrices` say where each point of the source goes.

    A displacement field is given backward: the output's point p shows what the matrix alone would put at p + field(p).
    The field is the sum of the `waves`, Σ (ax, ay)·cos(2π(kx·x + ky·y + phase)) with p measured from the center, or a
    lattice: (rows, columns, 2) float32 offsets, spread evenly from the canvas's first pixel to its last, and linear
    in between. A lattice with one row or one column is the same all along that axis.

    A `joined` warp and those before it are a chain, which interpolates once: a pixel is followed back through each
    map and each border, and only the first source is read. All warps of a chain have the same fill.
    """

    matrices: Matrices
    waves: Floats  # (N, count, 5): kx, ky, phase, ax, ay
    source_sizes: Sizes
    sizes: Sizes
    borders: NDArray[np.uint8]
    fill: tuple[float, ...]  # one value for all channels, or one for each
    interpolation: str
    reductions: Floats | None = None  # how much the decoder has shrunk each source already
    own_sampling: bool = False  # its steps have a border and an interpolation of their own
    antialias: bool | None = None  # None is always along the axes, and otherwise from a shrink of 2 on
    mask_fill: int | None = None  # None leaves it to the target
    lattices: Lattices | None = None
    joined: bool = False
    by_center: Bools | None = None  # the samples that keep only the objects whose centers are on the canvas

    def take(self, rows: slice | Ints) -> Warp:
        return Warp(
            self.matrices[rows],
            self.waves[rows],
            self.source_sizes[rows],
            self.sizes[rows],
            self.borders[rows],
            self.fill,
            self.interpolation,
            None if self.reductions is None else self.reductions[rows],
            self.own_sampling,
            self.antialias,
            self.mask_fill,
            None if self.lattices is None else self.lattices[rows],
            self.joined,
            None if self.by_center is None else self.by_center[rows],
        )

    @property
    def is_plain(self) -> bool:
        """Whether it has only what a pipeline's own border, fill and interpolation can ask for."""
        return not self.own_sampling and not self.joined and self.lattices is None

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
    """The draws for another library's transform, which runs on the host, one image at a time."""

    on: Bools
    seeds: Ints
    guarded: Bools

    def take(self, rows: slice | Ints) -> External:
        return External(self.on[rows], self.seeds[rows], self.guarded[rows])


Join = Mix | Collage | Paste  # the stages that bring in other samples
Stage = Warp | Effect | Join | External


class Pass(NamedTuple):
    """A warp, or None to work in place, and the point operations that are fused with it."""

    warp: Warp | None
    effects: list[Effect]


def passes(
    stages: Sequence[Stage], fusable: Callable[[Operation], bool] = lambda operation: True
) -> Iterator[Pass | Effect | Join | External]:
    """The stages, with each run of `fusable` point operations joined to the warp before it."""
    current: Pass | None = None
    for at, stage in enumerate(stages):
        if isinstance(stage, Collage):  # it is part of the next warp, and so is a first warp just before it
            current = None if at == 1 else current
            continue
        if isinstance(stage, Effect) and stage.operation.kind == "point" and fusable(stage.operation):
            current = current or Pass(None, [])
            current.effects.append(stage)
            continue
        if isinstance(stage, Warp) and stage.joined:
            continue
        if current:
            yield current
        current = Pass(stage, []) if isinstance(stage, Warp) else None
        if not isinstance(stage, Warp):
            yield stage
    if current:
        yield current


def chained(stages: Sequence[Stage]) -> list[list[Warp] | Effect | Join | External]:
    """The stages, with the warps of each chain in a list."""
    result: list[Any] = []
    for stage in stages:
        if isinstance(stage, Warp) and stage.joined and result:
            result[-1].append(stage)
        else:
            result.append([stage] if isinstance(stage, Warp) else stage)
    return result


def unmoved(sizes: Sizes) -> Warp:
    """The warp that leaves images of these sizes as they are."""
    count = len(sizes)
    matrices, waves = np.tile(np.eye(3), (count, 1, 1)), np.empty((count, 0, 5))
    return Warp(matrices, waves, sizes, sizes, np.zeros(count, np.uint8), (0.0,), "bilinear")


def all_equal(sizes: Sizes) -> bool:
    return len(sizes) <= 1 or sizes.tobytes() == sizes[0].tobytes() * len(sizes)


def _translations(heights_and_widths: Floats) -> Matrices:
    matrices = np.zeros((len(heights_and_widths), 3, 3))
    matrices.reshape(-1, 9)[:, ::4] = 1
    matrices[:, :2, 2] = heights_and_widths[:, ::-1]
    return matrices
