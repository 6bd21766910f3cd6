"""Steps that mix each image, and its label, with another of the batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import number
from augreg.core.rng import Floats, Stream
from augreg.ops.plan import Mix
from augreg.steps.base import Action, Request, Step


def _beta(rng: Stream, alpha: float) -> Floats:
    """Beta(alpha, alpha), exactly and with no rejection: the polar method for Student's t, mapped to 0..1."""
    radial, turn = rng.block(2)
    rest, cos = radial ** (1 / alpha), np.cos(2 * np.pi * turn)
    return 0.5 + 0.5 * (cos * np.sqrt((1 - rest) / (rest + (1 - rest) * cos**2))).clip(-1, 1)


class Mixing(Step):
    alpha: float

    def checked(self) -> dict[str, Any]:
        return {"alpha": number("alpha", self.alpha, 1e-3, 1e3)}

    def blend(self, request: Request, share: Floats) -> tuple[Any, ...]:
        """The amount and the box (left, top, right, bottom) that take about `share` from the partner."""
        raise NotImplementedError

    def act(self, request: Request) -> list[Action]:
        rng, count = request.rng, len(request.size)
        partners = (np.arange(count) + rng.integers(1, max(count - 1, 1))) % count
        table = np.empty((count, 5), np.float32)
        for column, values in enumerate(self.blend(request, _beta(rng, self.alpha))):
            table[:, column] = values
        table[:, 0] *= request.mask & (count > 1)
        amount, left, top, right, bottom = table.T.astype(np.float64)
        shares = amount * (right - left) * (bottom - top) / request.size.prod(1)
        rng.note(type(self).__name__.lower() + " {:.0%} of #{}", shares, partners)
        return [Mix(partners, table, shares)]


@dataclass(frozen=True)
class MixUp(Mixing):
    """Blend with another image. Each sample draws its weight from Beta(alpha, alpha)."""

    alpha: float = 0.2
    p: float = 1.0

    def blend(self, request: Request, share: Floats) -> tuple[Any, ...]:
        return share, 0, 0, request.size[:, 1], request.size[:, 0]


@dataclass(frozen=True)
class CutMix(Mixing):
    """Paste a box from another image, with an area from Beta(alpha, alpha). Labels weigh what is really pasted."""

    alpha: float = 1.0
    p: float = 1.0

    def blend(self, request: Request, share: Floats) -> tuple[Any, ...]:
        size = request.size.T
        center, half = request.rng.block(2) * size, np.sqrt(share) * size / 2
        (top, left), (bottom, right) = np.rint([center - half, center + half]).clip(0, size)
        return 1, left, top, right, bottom
