"""Hand images to another library, one at a time, and take them back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from augreg.backends import numba as cpu
from augreg.backends import runner
from augreg.ops.batch import Batch, as_batch
from augreg.ops.plan import Mix, Pass


def run(stages: Sequence[Any], batch: Batch) -> Batch:
    """Run `stages`, of which the last is the foreign one. Images may differ in size before it and after it."""
    *before, (function, on, seeds, guarded, _) = stages
    images = [image for stack in batch.stacks for image in cpu.adopt(stack)]
    if before:
        sizes = [stage.warp.sizes for stage in before if isinstance(stage, Pass) and stage.warp][-1]
        if runner.all_equal(sizes) or any(isinstance(stage, Mix) for stage in before):
            images = list(runner.run(cpu, before, batch.stacks).numpy())
        else:
            images = [
                runner.run(cpu, [stage.take(slice(n, n + 1)) for stage in before], [image[None]]).numpy()[0]
                for n, image in enumerate(images)
            ]
    results = []
    for n, image in enumerate(images):
        image = image.transpose(1, 2, 0)
        if on[n]:
            image = function(_native(image), int(seeds[n]), bool(guarded[n]))
        results.append(image if image.ndim == 3 else image[..., None])
    return as_batch(results, in_loader=True)._replace(single=batch.single)


def _native(image: np.ndarray) -> np.ndarray:
    """A copy in one of the two types that albumentations takes. Some of its transforms write in place."""
    if image.dtype == np.uint8:
        return image.copy()
    return image.astype(np.float32, order="C") / np.float32(65535 if image.dtype.kind == "u" else 1)
