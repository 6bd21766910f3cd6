"""Hand images to another library, one at a time, and take them back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import PIL.Image
import torch

from augreg import backends
from augreg.backends.batching import render_each
from augreg.backends.numba.sources import to_array
from augreg.core.checks import show
from augreg.ops.batch import Batch, as_batch, as_clips
from augreg.ops.stages import External, Stage, Warp
from augreg.steps.foreign_calls import Annotations


class ExternalStep(Protocol):
    def takes_bytes(self, input_has_bytes: bool) -> bool:
        """Whether the result of the steps before it is rounded to 8 bits for it."""

    def run(
        self, image: np.ndarray, seed: int, guarded: bool, annotations: Annotations | None
    ) -> tuple[Any, Annotations | None]:
        """`image` is its own to change: (H, W, C), as uint8 or float32."""


def run(
    before: Sequence[Stage], step: ExternalStep, drawn: External, batch: Batch, annotations: list[Any]
) -> Batch:
    """Run the stages `before`, and then `step`. It replaces each sample's `annotations`, which may be None."""
    if before:
        lowered = backends.lower(backends.load("cpu"), before, len(batch.sizes), batch)
        sizes = [stage.sizes for stage in before if isinstance(stage, Warp)][-1]
        dtype = torch.uint8 if step.takes_bytes(batch.white == 255) else torch.float32
        stacks = render_each(lowered, batch, slice(0, len(sizes)), sizes, backends.Output(dtype, True))
    else:
        stacks = [sample.stacks[0] for sample in batch.samples()]
    results = []
    for n, stack in enumerate(stacks):
        frames = list(to_array(stack).transpose(0, 2, 3, 1))
        for at, frame in enumerate(frames if drawn.on[n] else ()):  # one seed gives all frames the same draws
            own = frame if before else _own_copy(frame)
            result, annotations[n] = step.run(
                own, int(drawn.seeds[n]), bool(drawn.guarded[n]), annotations[n]
            )
            frames[at] = _checked(result, step)
        results.append(frames)
    joined = as_clips(results, True) if batch.frames > 1 else as_batch([one for (one,) in results], True)
    return joined._replace(single=batch.single)


def _own_copy(image: np.ndarray) -> np.ndarray:
    """In one of the two types that albumentations takes. Some transforms write in place."""
    if image.dtype.kind == "u" and image.itemsize > 1:
        return np.divide(image, np.float32(65535), dtype=np.float32, order="C")
    return image.astype(np.uint8 if image.dtype == np.uint8 else np.float32, order="C")


def _checked(result: Any, step: ExternalStep) -> Any:
    if not isinstance(result, PIL.Image.Image) and getattr(result, "ndim", 0) not in (2, 3):
        raise TypeError(
            f"{step!r:.80} returned {show(result)}, and a pipeline's steps must each return one image. "
            "Do that after the pipeline, or use ar.drop_in"
        )
    return np.atleast_3d(result) if isinstance(result, np.ndarray) else result
