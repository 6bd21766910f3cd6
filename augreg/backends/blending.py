"""Run chains of stages side by side and blend them, on any back end."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from augreg.backends import Lowered, Output
from augreg.backends.plain import upload
from augreg.ops import blending
from augreg.ops.batch import Batch
from augreg.ops.stages import Effect, Stage, Warp, all_equal, unmoved


class Blended:
    """Stages with a `fork` at `at`. `lower` lowers any part of them."""

    def __init__(self, stages: Sequence[Stage], at: int, lower: Callable[[Sequence[Stage]], Lowered]) -> None:
        self.before, rest = lower(stages[:at]), iter(stages[at:])
        self.sizes = [stage.sizes for stage in stages[:at] if isinstance(stage, Warp)][-1]
        fork, self.chains, identity = next(rest), [], unmoved(self.sizes)
        assert isinstance(fork, Effect)
        for _ in range(int(np.max(fork.parameters["chains"]))):
            chain: list[Stage] = []
            while not (isinstance(stage := next(rest), Effect) and stage.operation is blending.blend):
                chain.append(stage)
            weights = np.asarray(stage.parameters["weight"], np.float32)
            self.chains.append((lower(from_a_warp(chain, identity)), weights))
        self.after = lower(from_a_warp(list(rest), identity))

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        sizes = self.sizes[rows]
        if all_equal(sizes):
            images = [self._blended(batch, rows)]
        else:
            own = (slice(*ends) for ends in itertools.pairwise(range(rows.start, rows.stop + 1)))
            images = list(map(self._blended, batch.samples(), own))
        return self.after.run(Batch(images, sizes, frames=batch.frames), rows, output)

    def _blended(self, batch: Batch, rows: slice) -> Tensor:
        base = self.before.run(batch, rows, Output())
        weights = np.array([weights[rows] for _, weights in self.chains]).repeat(batch.frames, axis=1)
        rest, *shares = upload(np.vstack([1 - weights.sum(0), weights]), base.device)[..., None, None, None]
        result, source = base * rest, Batch([base], self.sizes[rows], frames=batch.frames)
        for (chain, _), share in zip(self.chains, shares, strict=True):
            result.addcmul_(chain.run(source, rows, Output()), share)
        return result


def from_a_warp(stages: list[Stage], identity: Warp) -> list[Stage]:
    return stages if stages and isinstance(stages[0], Warp) else [identity, *stages]
