"""The stages of a plan that put parts of other samples into a picture."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from augreg.core.rng import Floats, Ints

PIECES = 4
_DIRECTIONS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])  # from the meeting point to each piece's center


class Collage(NamedTuple):
    """Four images, each fitted inside `canvas`, that meet at a point. The warp that follows shows all of them.

    That warp is the one of the sample's own image, which is the first piece. A sample that is not `on` has no other.
    """

    offsets: Ints  # (N, 4): each piece's row minus the sample's own, which stays true when whole batches are sliced
    points: Floats  # (N, 2): x and y from the canvas's center
    on: NDArray[np.bool_]
    sizes: Ints  # (N, 2), of the images that are put together
    canvas: tuple[int, int]
    relabels: Ints | None = None  # (N, L): what the guard makes of each class under L, in this picture

    def take(self, rows: slice | Ints) -> Collage:
        relabels = None if self.relabels is None else self.relabels[rows]
        return Collage(
            self.offsets[rows], self.points[rows], self.on[rows], self.sizes[rows], self.canvas, relabels
        )

    @property
    def sources(self) -> Ints:
        """(N, 4): the row that each piece shows."""
        return rows_of(self.offsets)

    @property
    def shown(self) -> NDArray[np.bool_]:
        """(N, 4)."""
        return self.on[:, None] | (np.arange(PIECES) == 0)

    def placements(self) -> Floats:
        """(N, 4, 3, 3) maps from each piece's image to where it lies beside the sample's own, between their centers."""
        scales, centers = fitted(self.sizes[self.sources], self.points, self.canvas)
        matrices = np.zeros((*self.offsets.shape, 3, 3))
        matrices[..., [0, 1], [0, 1]] = scales / scales[:, :1]
        matrices[..., :2, 2], matrices[..., 2, 2] = (centers - centers[:, :1]) / scales[:, :1], 1
        return matrices


class Paste(NamedTuple):
    """Some of a partner's objects, pasted by their masks. The objects' target fills in `chosen` and `masks`."""

    offsets: Ints  # the partner's row minus the sample's own, or 0 for no partner
    fraction: float  # of the partner's objects
    seeds: Ints
    sizes: Ints
    chosen: NDArray[np.object_] | None = None  # for each sample, a bool for each of its partner's objects
    masks: NDArray[np.bool_] | None = None  # (N, H, W): the pixels that come from the partner

    def take(self, rows: slice | Ints) -> Paste:
        chosen = None if self.chosen is None else self.chosen[rows]
        masks = None if self.masks is None else self.masks[rows]
        return Paste(self.offsets[rows], self.fraction, self.seeds[rows], self.sizes[rows], chosen, masks)

    @property
    def partners(self) -> Ints:
        return rows_of(self.offsets)


def fitted(sizes: Ints, points: Floats, canvas: tuple[int, int]) -> tuple[Floats, Floats]:
    """The scales and the centers on the canvas, as x and y, of each sample's first K pieces, of (N, K, 2) `sizes`."""
    whole = np.rint(sizes * (canvas / sizes).min(2, keepdims=True)).clip(1, canvas)
    return (whole / sizes)[..., ::-1], points[:, None] + _DIRECTIONS[: sizes.shape[1]] * whole[..., ::-1] / 2


def rows_of(offsets: Ints) -> Ints:
    rows: Ints = (offsets.T + np.arange(len(offsets))).T
    if rows.size and (rows.min() < 0 or rows.max() >= len(rows)):
        raise ValueError("a plan that mixes samples can be sliced only between its batches")
    return rows


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The numbers from each start on, `lengths` of them, one range after another."""
    return np.arange(lengths.sum()) + (starts - (lengths.cumsum() - lengths)).repeat(lengths)


def picked(rows: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """The items whose sorted `rows` are each of `wanted` in turn, and for each item its place in `wanted`."""
    starts = rows.searchsorted(wanted)
    lengths = rows.searchsorted(wanted, "right") - starts
    return ranges(starts, lengths), np.arange(len(wanted)).repeat(lengths)
