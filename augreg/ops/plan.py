"""A plan: what will happen to each sample of a batch, as plain arrays with one row per sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Sizes = NDArray[np.int64]  # (N, 2): height, width
Matrices = NDArray[np.float64]  # (N, 3, 3), on (x, y, 1) from the image's center, with y pointing down
Table = NDArray[np.float32]
Bools = NDArray[np.bool_]
Rows = slice

# Point operations. Each has a column of a pass's table that says whether it is on, and then:
NORMALIZE = 0  # a count, and as many pairs of scale and offset: one for all channels, or one for each
BRIGHTNESS = 1  # factor
CONTRAST = 2  # factor
SATURATION = 3  # factor
HUE = 4  # fraction of a turn
NOISE = 5  # two 24-bit keys, deviation, whether to clip
SALT_AND_PEPPER = 6  # two 24-bit keys, share of pixels
ERASE = 7  # left, top, right, bottom, value
SOLARIZE = 8  # threshold
POSTERIZE = 9  # distance between the levels that remain, out of 255
# Filters, which need a whole image.
SHARPNESS = 10  # factor
BLUR = 11  # sigma
AUTOCONTRAST = 12
EQUALIZE = 13

# A geometry row has the 3×3 map from an output pixel's (column, row, 1) to the source's, and then:
RADIUS_X, RADIUS_Y = 9, 10  # of the triangle filter, in source pixels; 1 is plain bilinear
PATH = 11  # the cheapest way to compute it
COPY, RESIZE, BILINEAR, FILTERED = range(4)

BORDERS = ("constant", "reflect", "edge")
CONSTANT, REFLECT, EDGE = range(3)
LUMA = (0.299, 0.587, 0.114)
FLAT = 1e-3  # autocontrast leaves a narrower range alone: it is rounding, not contrast


class Warp(NamedTuple):
    """One interpolation of the source.

    Each wave (kx, ky, phase, ax, ay) first moves an output pixel p by (ax, ay)·cos(2π(k·p + phase)).
    """

    geometry: Table
    waves: Table  # (N, count, 5)
    sizes: Sizes
    border: int
    fill: float

    def take(self, rows: Rows) -> Warp:
        return Warp(self.geometry[rows], self.waves[rows], self.sizes[rows], self.border, self.fill)


class Pass(NamedTuple):
    """A warp, or none to work in place, and the point operations that follow it."""

    warp: Warp | None
    program: NDArray[np.int32]  # (count, 2): an operation, and its first column in the table
    table: Table

    def take(self, rows: Rows) -> Pass:
        return Pass(self.warp and self.warp.take(rows), self.program, self.table[rows])


class Filter(NamedTuple):
    operation: int
    table: Table

    def take(self, rows: Rows) -> Filter:
        return Filter(self.operation, self.table[rows])


class Call(NamedTuple):
    """A user's tensor function, for the samples that are `on`."""

    function: Callable[..., Any]
    on: Bools
    table: Table

    def take(self, rows: Rows) -> Call:
        return Call(self.function, self.on[rows], self.table[rows])


class Mix(NamedTuple):
    """Inside a box, each image moves toward its partner."""

    partners: NDArray[np.int64]
    table: Table  # amount, left, top, right, bottom
    shares: NDArray[np.float64]  # of the whole image that comes from the partner


class Foreign(NamedTuple):
    """Another library's function of (image, seed, guarded). Its output's size is known once it has run."""

    function: Callable[..., Any]
    on: Bools
    seeds: NDArray[np.int64]
    guarded: Bools
    sizes: Sizes | None = None


Local = Pass | Filter | Call  # these see one sample at a time, so a batch can be split among threads
Stage = Local | Mix | Foreign


class Verdict(IntEnum):
    FREE = 0
    REDRAWN = 1
    BLOCKED = 2  # every redraw was forbidden too, so the orientation steps were left out
    RELABELED = 3


class Note(NamedTuple):
    on: Bools | None
    template: str
    values: tuple[Any, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Print it to see each sample's draws. Its fields are internal."""

    stages: tuple[Stage, ...]
    sizes: Sizes
    targets: NDArray[Any] | None = None
    labels: NDArray[np.int64] | None = None  # after the guard and label noise
    verdicts: Any = ()
    notes: tuple[Note, ...] = ()
    turns: tuple[Matrices, ...] = ()  # of the steps that can change orientation
    classes: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def orientation(self) -> NDArray[np.float64]:
        return orientation(self.turns, len(self))

    def bare(self) -> Plan:
        """Only what running it needs, to send to another process."""
        return Plan(self.stages, self.sizes, self.targets)

    def caption(self, index: int) -> list[str]:
        return [
            template.format(*(value[index] if np.ndim(value) else value for value in values))
            for on, template, values in self.notes
            if on is None or on[index]
        ]

    def _line(self, index: int) -> str:
        line = f"{index}: {', '.join(self.caption(index)) or 'unchanged'}"
        verdict = Verdict(self.verdicts[index])
        if self.labels is not None:
            label = self.labels[index]
            line += f"; label {self.classes[label]!r}" if self.classes else f"; label {label}"
        return f"{line} (guard: {verdict.name.lower()})" if verdict else line

    def __repr__(self) -> str:
        passes = f"{len(self.stages)} pass{'es' * (len(self.stages) != 1)}"
        return "\n  ".join(
            [f"Plan for a batch of {len(self)}, in {passes}", *map(self._line, range(len(self)))]
        )


def orientation(turns: tuple[Matrices, ...] | list[Matrices], count: int) -> NDArray[np.float64]:
    """The (N, 2, 2) product of `turns`, which are in the order that they act."""
    product = np.eye(2)[..., None]
    for matrices in turns:  # with the samples on the last axis, this is ten times as fast as matmul
        turn = matrices.transpose(1, 2, 0)[:2, :, None]
        product = turn[:, 0] * product[0] + turn[:, 1] * product[1]
    return np.broadcast_to(product, (2, 2, count)).transpose(2, 0, 1)
