"""Decode large JPEGs at a half, a quarter or an eighth of their size, where the plan shrinks them that much."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from augreg.backends.joining import least_shrink
from augreg.backends.modes import converted
from augreg.core.threads import parallel_map
from augreg.io.images import image_size, read_reduced
from augreg.ops.batch import Batch, as_batch
from augreg.ops.plan import Plan
from augreg.ops.stages import Sizes
from augreg.steps.base import affine


@dataclass
class Unread:
    """Image files as the route's `Source`."""

    paths: list[str]
    mode: str | None
    threads: int
    loader_mode: str | None = None

    @functools.cached_property
    def sizes(self) -> Sizes:
        return np.array([image_size(path) for path in self.paths], np.int64)

    def read(self, plan: Plan | None) -> tuple[Batch, Plan | None]:
        """The images, each as small as its draws allow, and the plan changed to suit. With no plan, they are whole."""
        factors = np.ones(len(self.paths), np.int64)
        if plan is not None:
            factors = 2 ** np.log2(least_shrink(plan.stages)).astype(np.int64).clip(0, 3)
        files = list(zip(self.paths, factors.tolist(), strict=True))
        results = parallel_map(lambda file: read_reduced(file[0], self.mode, file[1]), files, self.threads)
        batch = as_batch(converted([result.pixels for result in results], self.loader_mode), in_loader=True)
        if plan is None:
            return batch, None
        factor, top, left = np.array([(result.factor, *result.offset) for result in results], np.float64).T
        to_source = affine(len(factor), xx=factor, yy=factor, x=-left, y=-top)
        return batch, plan.from_stored(to_source, batch.sizes, factor)
