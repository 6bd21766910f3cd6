"""Decode large JPEGs at a half, a quarter or an eighth of their size, where the plan shrinks them that much."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import torch

from augreg.core.threads import parallel_for
from augreg.io.images import image_size, read_reduced
from augreg.ops import plan
from augreg.ops.batch import Batch, as_batch
from augreg.ops.plan import Pass, Plan, Sizes


class Unread(NamedTuple):
    paths: list[str]
    mode: str

    def sizes(self) -> Sizes:
        return np.array([image_size(path) for path in self.paths], np.int64)

    def read(self, drawn: Plan | None) -> tuple[Batch, Plan | None]:
        """The images, each as small as its draws allow, and the plan changed to suit. No plan reads them whole."""
        first = drawn.stages[0] if drawn else None
        factors = np.ones(len(self.paths), np.int64)
        if isinstance(first, Pass) and first.warp:
            # The narrower filter radius is how far the warp shrinks at least, so this loses no detail.
            shrink = first.warp.geometry[:, plan.RADIUS_X : plan.PATH].min(1)
            factors = 2 ** np.log2(shrink).astype(np.int64).clip(0, 3)
        results: list[Any] = [None] * len(self.paths)

        def work(n: int) -> None:
            results[n] = read_reduced(self.paths[n], self.mode, int(factors[n]))

        parallel_for(work, range(len(results)), torch.get_num_threads())
        batch = as_batch([result.pixels for result in results], in_loader=True)
        if not (drawn and isinstance(first, Pass) and first.warp):
            return batch, drawn
        factor = np.array([[result.factor] for result in results], np.float64)
        geometry = first.warp.geometry.astype(np.float64)
        for columns, offset in ((slice(0, 3), 1), (slice(3, 6), 0)):
            start = np.array([[result.offset[offset]] for result in results]) + 0.5 - factor / 2
            geometry[:, columns] = (geometry[:, columns] + start * geometry[:, 6:9]) / factor
        geometry[:, plan.RADIUS_X : plan.PATH] /= factor
        first = first._replace(warp=first.warp._replace(geometry=geometry.astype(np.float32)))
        return batch, dataclasses.replace(drawn, stages=(first, *drawn.stages[1:]))
