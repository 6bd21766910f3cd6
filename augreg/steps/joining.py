"""Steps that put parts of other samples of the batch into a picture, along with their targets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import number
from augreg.ops.joins import PIECES, Collage, Paste, fitted
from augreg.steps import arguments
from augreg.steps.arguments import Size, ends
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine
from augreg.steps.mixing import places_in_batch
from augreg.steps.resizing import Letterbox


@dataclass(frozen=True)
class Mosaic(Step):
    """The sample and three others of its batch, each fitted inside `size`, meet at a random point.

    As after any crop, later steps can uncover what lies around the canvas: a `Scale` below 1 shows more of the four
    images. The mosaic and the geometric steps after it are one pass. A batch of fewer than four repeats some images.
    Objects, masks and paired images follow, and class labels become soft targets by the area shown.
    Skipped, or in evaluation, it is `Letterbox(size)`.

    Args:
        size: the canvas, in pixels: one side, or (height, width).
        p: the chance for each sample.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Mosaic(32), ar.Scale(0.5)], classes=4, seed=0)
        >>> images, labels = pipeline(np.zeros((4, 30, 40, 3), np.uint8), [0, 1, 2, 3])
        >>> images.shape, labels.shape
        (torch.Size([4, 3, 32, 32]), torch.Size([4, 4]))
    """

    size: Size
    p: float = 1.0
    traits = Traits(actions=(Collage, Move), pads_with_fill=True)

    def checked(self) -> dict[str, Any]:
        return {"size": arguments.size("size", self.size)}

    def act(self, request: DrawRequest) -> list[Action]:
        rng, canvas, on = request.rng, ends(self.size), request.mask
        positions, counts = places_in_batch(request)
        y, x = (rng.integers(0, side) for side in canvas)
        # Three different steps forward in the batch: each draw passes over those taken before it.
        steps = np.zeros((len(rng), PIECES), np.int64)
        for piece in range(1, PIECES):
            step = rng.integers(1, np.maximum(counts - piece, 1))
            for taken in np.sort(steps[:, 1:piece], axis=1).T:
                step += step >= taken
            steps[:, piece] = step
        partners = (positions[:, None] + steps * on[:, None]) % counts[:, None]
        rng.note("mosaic at {},{} with #{}, #{}, #{}", x, y, *partners.T[1:])

        points = np.stack([x - canvas[1] / 2, y - canvas[0] / 2], axis=1)
        scales, centers = (own[:, 0] for own in fitted(request.size[:, None], points, canvas))
        boxed = (
            (np.rint(scales * request.size[:, ::-1]) - canvas[::-1]) % 2 / -2
        )  # as Letterbox centers an image
        (across, down), (left, top) = scales.T, np.where(on[:, None], centers, boxed).T
        return [
            Collage(partners - positions[:, None], points, on, request.size, canvas),
            Move(affine(len(rng), xx=across, yy=down, x=left, y=top), np.tile(canvas, (len(rng), 1))),
        ]

    def for_eval(self) -> Step:
        return Letterbox(self.size)


@dataclass(frozen=True)
class CopyPaste(Step):
    """Paste some of the objects of another sample of the batch, by their masks or polygons, where they are in it.

    What they cover shrinks and gets a new box, or is dropped as `Objects` says. It needs `targets=ar.Objects(…)`, and
    images that have one size by then. Crowd regions are never pasted.

    Args:
        fraction: how many of the partner's objects are pasted, from 0 to 1. It is rounded up or down at random.
        p: the chance for each sample.

    Examples:
        >>> left = {"boxes": [[0, 0, 4, 8]], "labels": [1], "polygons": [[0, 0, 4, 0, 4, 8, 0, 8]]}
        >>> empty = {"boxes": [], "labels": []}
        >>> pipeline = ar.Pipeline([ar.CopyPaste(1.0)], targets=ar.Objects("xyxy"))
        >>> images, targets = pipeline(np.zeros((2, 8, 8, 3), np.uint8), [left, empty])
        >>> targets[1]["boxes"].tolist()
        [[0.0, 0.0, 4.0, 8.0]]
    """

    fraction: float = 0.5
    p: float = 1.0
    traits = Traits(actions=(Paste,))

    def checked(self) -> dict[str, Any]:
        return {"fraction": number("fraction", self.fraction, 0, 1)}

    def act(self, request: DrawRequest) -> list[Action]:
        rng, (positions, counts) = request.rng, places_in_batch(request)
        partners = (positions + rng.integers(1, np.maximum(counts - 1, 1))) % counts
        rng.note("objects of #{}", partners)
        offsets = (partners - positions) * request.mask
        return [Paste(offsets, self.fraction, rng.integers(0, 2**52), request.size)]
