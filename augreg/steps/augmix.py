"""AugMix, whose chains of operations run side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import flag, integer, number
from augreg.core.rng import Floats, Ints, Stream
from augreg.ops import blending
from augreg.ops.stages import Effect
from augreg.steps import torchvision_policy as operations
from augreg.steps.base import Action, DrawRequest, Step, Traits
from augreg.steps.choices import Part

_RANGES = operations.Ranges(shift=1 / 3, bits=(4, 0))
_DEEPEST = 3  # of a chain whose depth is drawn


@dataclass(frozen=True)
class AugMix(Step):
    """Blend the image with a few copies of it, each changed by a short chain of operations, as torchvision does.

    The copies are shifted and rotated against each other, so no mask or box can follow, and guarded classes skip it.

    Args:
        severity: The operations' greatest strength, from 1 to 10.
        width: The number of chains.
        depth: The number of operations in a chain. None draws 1 to 3.
        alpha: Of the Dirichlet and Beta distributions of the weights.
        all_ops: Whether brightness, color, contrast and sharpness are among the operations.
        p: The chance that a sample gets it.

    Examples:
        >>> ar.Pipeline([ar.AugMix()])(np.zeros((32, 32, 3), np.uint8)).shape
        torch.Size([3, 32, 32])
    """

    severity: int = 3
    width: int = 3
    depth: int | None = None
    alpha: float = 1.0
    all_ops: bool = True
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        return {
            "severity": integer("severity", self.severity, 1, 10),
            "width": integer("width", self.width, 1, 10),
            "depth": None if self.depth is None else integer("depth", self.depth, 1, 10),
            "alpha": number("alpha", self.alpha, 0.01, 1e3),
            "all_ops": flag("all_ops", self.all_ops),
        }

    @property
    def traits(self) -> Traits:
        parts: list[Step] = [ChainMark(self, None)]
        for chain in range(self.width):
            parts += [ChainLayer(self, chain, index) for index in range(self.depth or _DEEPEST)]
            parts.append(ChainMark(self, chain))
        return Traits(branches=(tuple(parts),), hides_geometry=True)

    def weights(self, rng: Stream) -> Floats:
        """(width, samples): each chain's share of the result."""
        from scipy.special import gammaincinv

        gammas = gammaincinv(self.alpha, rng.block(self.width + 2)) + np.finfo(float).tiny
        return gammas[2:] / gammas[2:].sum(0) * (gammas[0] / gammas[:2].sum(0))


class ChainMark(Part):
    """The end of a chain, or with None the start of them all."""

    def __init__(self, owner: AugMix, chain: int | None) -> None:
        self.owner, self.chain = owner, chain

    @property
    def traits(self) -> Traits:
        return Traits(actions=(blending.fork if self.chain is None else blending.blend,))

    def act(self, request: DrawRequest) -> list[Action]:
        if self.chain is None:
            return [Effect(blending.fork, None, {"chains": self.owner.width})]
        weight = self.owner.weights(request.rng)[self.chain]
        request.rng.note("blend {:.0%}", weight)
        return [Effect(blending.blend, None, {"weight": weight})]


class ChainLayer(Part):
    def __init__(self, owner: AugMix, chain: int, index: int) -> None:
        self.owner, self.chain, self.index = owner, chain, index
        self.names = [*operations.MOVES, *operations.TONES, *(operations.FACTORS if owner.all_ops else ())]

    @property
    def traits(self) -> Traits:
        levels = [level / 9 for level in range(self.owner.severity)]
        steps = (operations.operation(name, levels, _RANGES, judged=False) for name in self.names)
        return Traits(branches=tuple((step,) for step in steps), picks=True)

    def pick_branches(self, request: DrawRequest) -> Ints:
        width, layers = self.owner.width, self.owner.depth or _DEEPEST
        # The stream starts with the weights' draws. Then each chain has one for its depth, and one for each layer.
        draws = request.rng.block(width + 2 + width * (1 + layers))[width + 2 + self.chain * (1 + layers) :]
        reached = self.owner.depth is not None or draws[0] * _DEEPEST >= self.index
        return np.where(reached, (draws[1 + self.index] * len(self.names)).astype(np.int64), -1)
