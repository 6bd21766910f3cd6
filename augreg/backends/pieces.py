"""The pieces of mosaics, each as an ordinary chain of warps from one image to a whole picture.

A pixel shows the piece whose image holds its center, by the nearest rule in `sampling`, or else the fill.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from augreg.core.rng import Ints
from augreg.ops.joins import PIECES, Collage
from augreg.ops.stages import CONSTANT, FILLING, SHARP, Bools, Sizes, Warp, all_equal, unmoved

_TIE = 2.0**-26  # as in the nearest rule
_WORTH_A_CALL = 2**15  # pixels in a picture; below this, a call for each piece costs more than it saves


class Pieces(NamedTuple):
    """Four rows for each picture."""

    sources: Ints  # the sample that each piece shows
    warps: list[Warp]  # where the piece lies. Outside its image, the first one has a sharp border
    boxes: Ints  # (4N, 4): left, top, right, bottom of the pixels that may show it
    fills_box: Bools  # whether all of those do

    @classmethod
    def of(cls, collage: Collage, warps: Sequence[Warp]) -> Pieces:
        """`warps` are those that follow the collage, with a row for each picture."""
        first, *later = (warp.take(np.arange(len(collage.on)).repeat(PIECES)) for warp in warps)
        chain = [placed(first, collage, np.arange(collage.offsets.size)), *later]
        boxes, fills_box = _boxes(chain)
        return cls(collage.sources.ravel(), chain, boxes * collage.shown.reshape(-1, 1), fills_box)

    @property
    def sizes(self) -> Sizes:
        """The pictures'."""
        return self.warps[-1].sizes[::PIECES]

    def sampled(self, before: Warp | None) -> list[Warp]:
        """The chain that gives a piece's pixels, from the images that `before` reads, if there is such a warp.

        Its border is not sharp, so that rounding opens no gap between two pieces.
        """
        first, *later = self.warps
        if before is None:
            return [first._replace(borders=np.full_like(first.borders, CONSTANT)), *later]
        before = before.take(self.sources)
        first = first._replace(
            matrices=first.matrices @ before.matrices,
            source_sizes=before.source_sizes,
            borders=before.borders,
            reductions=before.reductions,
        )
        return [first, *later]

    def cropped(self, warps: Sequence[Warp], rows: Ints | slice = slice(None)) -> list[Warp]:
        """These rows of a chain that ends in the pictures, so that it ends in their boxes. None is empty."""
        boxes, warps = self.boxes[rows], [warp.take(rows) for warp in warps]
        whole, sizes = warps[-1].sizes, (boxes[:, 2:] - boxes[:, :2]).clip(min=1)[:, ::-1]
        crop = unmoved(whole)._replace(sizes=np.ascontiguousarray(sizes), fill=warps[0].fill, joined=True)
        crop.matrices[:, :2, 2] = (whole - sizes)[:, ::-1] / 2 - boxes[:, :2]
        return [*warps, crop]

    def calls(self, on_host: bool) -> Iterator[tuple[Ints, tuple[slice, slice] | None]]:
        """Which pieces to render together: one alone, in the rows and columns of its box, or one of every picture."""
        used = np.asarray((self.boxes[:, 2:] > self.boxes[:, :2]).all(1))
        if all_equal(self.sizes) and not (on_host and self.sizes[0].prod() > _WORTH_A_CALL):
            for piece in range(PIECES):
                if len(rows := np.flatnonzero(used[piece::PIECES])):
                    yield rows * PIECES + piece, None
            return
        for row in np.flatnonzero(used).tolist():
            left, top, right, bottom = self.boxes[row].tolist()
            yield np.array([row]), (slice(top, bottom), slice(left, right))


def placed(warp: Warp, collage: Collage, pieces: Ints) -> Warp:
    """The warp that follows a collage, with a row for each of these pieces, as a warp of that piece's image."""
    return warp._replace(
        matrices=warp.matrices @ collage.placements().reshape(-1, 3, 3)[pieces],
        source_sizes=collage.sizes[collage.sources.ravel()[pieces]],
        borders=np.full(len(pieces), SHARP, np.uint8),
        mask_fill=None,
    )


def _boxes(warps: Sequence[Warp]) -> tuple[Ints, Bools]:
    """Take each image's rectangle through the warps, as far as a field may push it."""
    count = len(warps[0].sizes)
    low, high = np.zeros((count, 2)), warps[0].source_sizes[:, ::-1].astype(float)
    upright, reversed_axes = np.full(count, len(warps) == 1), np.zeros((count, 2), bool)
    for warp in warps:
        matrices, canvas = warp.corner_matrices, warp.sizes[:, ::-1]
        corners = np.stack([low, high], axis=2)[:, [[0], [1]], [[0, 1, 0, 1], [0, 0, 1, 1]]]
        moved = matrices[:, :, :2] @ corners + matrices[:, :, 2:]
        points, sway = moved[:, :2] / moved[:, 2:].clip(min=1e-9), np.abs(warp.waves[..., 3:]).sum(1)
        for row, lattice in enumerate(() if warp.lattices is None else warp.lattices):
            sway[row] += 0 if lattice is None else np.abs(lattice).max((0, 1))
        anywhere = ((moved[:, 2].min(1) < 1e-9) | ~np.isin(warp.borders, FILLING))[:, None]
        low = np.where(anywhere, 0, points.min(2) - sway).clip(0, canvas)
        high = np.where(anywhere, canvas, points.max(2) + sway).clip(0, canvas)
        upright &= ~(matrices[:, [0, 1, 2, 2], [1, 0, 0, 1]].any(1) | sway.any(1))
        reversed_axes = matrices[:, [0, 1], [0, 1]] < 0
    # A center that lies on a side belongs to the image that starts there. Other boxes have a pixel to spare.
    tie, spare = np.where(reversed_axes, -_TIE, _TIE), ~upright[:, None] & (high > low)
    starts, stops = np.ceil(low - 0.5 - tie) - spare, np.ceil(high - 0.5 - tie) + spare
    return np.concatenate([starts.clip(0, canvas), stops.clip(0, canvas)], axis=1).astype(np.int64), upright
