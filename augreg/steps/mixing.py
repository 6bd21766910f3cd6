"""Steps that mix each image, and its label, with another of the batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import number
from augreg.core.rng import Floats, Ints, Stream
from augreg.ops.stages import Mix
from augreg.steps.base import Action, DrawRequest, Step, Traits


def _beta(rng: Stream, alpha: float) -> Floats:
    """Beta(alpha, alpha), exactly and with no rejection: the polar method for Student's t, mapped to 0..1."""
    radial, angle = rng.block(2)
    rest, cos = radial ** (1 / alpha), np.cos(2 * np.pi * angle)
    return 0.5 + 0.5 * (cos * np.sqrt((1 - rest) / (rest + (1 - rest) * cos**2))).clip(-1, 1)


def places_in_batch(request: DrawRequest) -> tuple[Ints, Ints]:
    """Each sample's position in its batch, and that batch's size."""
    total = len(request.samples.keys)
    counts = np.array(request.samples.batch_sizes or [total])
    positions = np.arange(total) - (counts.cumsum() - counts).repeat(counts)
    return request.select(positions), request.select(counts.repeat(counts))


class Mixing(Step):
    alpha: float
    traits = Traits(actions=(Mix,))

    def checked(self) -> dict[str, Any]:
        return {"alpha": number("alpha", self.alpha, 1e-3, 1e3)}

    def blend(self, request: DrawRequest, fraction: Floats) -> tuple[Any, ...]:
        """The amount and the box (left, top, right, bottom) that take about `fraction` from the partner."""
        raise NotImplementedError

    def act(self, request: DrawRequest) -> list[Action]:
        rng, (positions, counts) = request.rng, places_in_batch(request)
        partners = (positions + rng.integers(1, np.maximum(counts - 1, 1))) % counts
        amounts, *sides = self.blend(request, _beta(rng, self.alpha))
        boxes = np.empty((len(rng), 4), np.int64)
        for column, side in enumerate(sides):
            boxes[:, column] = side
        amounts = (amounts * (request.mask & (counts > 1))).astype(np.float32)
        mix = Mix(partners - positions, amounts, boxes, request.size)
        rng.note(type(self).__name__.lower() + " {:.0%} of #{}", mix.fractions, partners)
        return [mix]


@dataclass(frozen=True)
class MixUp(Mixing):
    """Blend with another image of the batch. With `Objects`, the result has the objects of both.

    Args:
        alpha: each sample draws its partner's weight from Beta(alpha, alpha). For detection use about 32, so that
            the objects of both images can be seen.
        p: the chance for each sample.

    Examples:
        >>> images, labels = ar.Pipeline([ar.MixUp()], classes=2)(np.zeros((2, 8, 8, 3), np.uint8), [0, 1])
        >>> labels.shape
        torch.Size([2, 2])
    """

    alpha: float = 0.2
    p: float = 1.0

    def blend(self, request: DrawRequest, fraction: Floats) -> tuple[Any, ...]:
        return fraction, 0, 0, request.size[:, 1], request.size[:, 0]


@dataclass(frozen=True)
class CutMix(Mixing):
    """Paste a box from another image of the batch. Labels weigh the area that is really pasted.

    Args:
        alpha: The box's share of the area is drawn from Beta(alpha, alpha).
        p: The chance that a sample gets the step.

    Examples:
        >>> ar.Pipeline([ar.CutMix()], classes=3)(np.zeros((2, 8, 8, 3), np.uint8), [0, 2])[1].shape
        torch.Size([2, 3])
    """

    alpha: float = 1.0
    traits = Traits(actions=(Mix,), pastes_boxes=True)
    p: float = 1.0

    def blend(self, request: DrawRequest, fraction: Floats) -> tuple[Any, ...]:
        size = request.size.T
        center, half = request.rng.block(2) * size, np.sqrt(fraction) * size / 2
        (top, left), (bottom, right) = np.rint([center - half, center + half]).clip(0, size)
        return 1, left, top, right, bottom
