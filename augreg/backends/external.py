"""Hand images to another library, one at a time, and take them back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from augreg import backends
from augreg.backends.numba.sources import to_array
from augreg.ops.batch import Batch, as_batch, as_clips
from augreg.ops.stages import External, Mix, Stage, Warp, all_equal


def run(before: Sequence[Stage], external: External, batch: Batch) -> Batch:
    """Run the stages `before`, and then `external`. Images may differ in size before it and after it."""
    batch, frames = batch.gathered(), batch.frames
    samples = [clip for stack in batch.stacks for clip in _by_sample(to_array(stack), frames)]
    if before:
        lowered = backends.lower(backends.load("cpu"), before, len(samples), batch)
        sizes = [stage.sizes for stage in before if isinstance(stage, Warp)][-1]
        if all_equal(sizes) or any(isinstance(stage, Mix) for stage in before):
            samples = _by_sample(
                lowered.run(batch, slice(0, len(samples)), backends.Output()).numpy(), frames
            )
        else:
            samples = [
                lowered.run(
                    Batch([one], batch.sizes[n : n + 1], frames=frames), slice(n, n + 1), backends.Output()
                ).numpy()
                for n, one in enumerate(samples)
            ]
    results = []
    for n, sample in enumerate(samples):
        images = list(sample.transpose(0, 2, 3, 1))
        if external.function and external.on[n]:  # the frames of a clip get one seed, and so the same draws
            images = [
                external.function(_native(one), int(external.seeds[n]), bool(external.guarded[n]))
                for one in images
            ]
        results.append([np.atleast_3d(image) for image in images])
    result = as_clips(results, True) if frames > 1 else as_batch([image for (image,) in results], True)
    return result._replace(single=batch.single)


def _by_sample(images: np.ndarray, frames: int) -> list[np.ndarray]:
    return [images[start : start + frames] for start in range(0, len(images), frames)]


def _native(image: np.ndarray) -> np.ndarray:
    """A copy in one of the two types that albumentations takes. Some of its transforms write in place."""
    if image.dtype == np.uint8:
        return image.copy()
    return image.astype(np.float32, order="C") / np.float32(65535 if image.dtype.kind == "u" else 1)
