"""Change the number of channels in the middle of a plan, on any back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from augreg.backends import Lowered, Output
from augreg.backends.batching import render_each
from augreg.backends.blending import from_a_warp
from augreg.ops.batch import Batch
from augreg.ops.stages import Effect, Sizes, Stage, Warp, all_equal, unmoved


def recounted(
    stages: Sequence[Stage], at: int, channels: int, lower: Callable[[Sequence[Stage], int], Lowered]
) -> Lowered:
    """For stages with a `set_channel_count` at `at`. `lower` lowers any part of them, for a number of channels."""
    before, (change, *after) = list(stages[:at]), stages[at:]
    assert isinstance(change, Effect)
    if (count := int(change.parameters["count"])) == channels:
        return lower([*before, *after], channels)
    # Only the first part knows whether the source holds integers, which a bicubic warp must not overshoot.
    while (
        after
        and isinstance(warp := after[0], Warp)
        and warp.interpolation == "bicubic"
        and len(warp.fill) == 1
    ):
        before.append(after.pop(0))
    sizes = [stage.sizes for stage in before if isinstance(stage, Warp)][-1]
    return _Recounted(lower(before, channels), sizes, count, lower(from_a_warp(after, unmoved(sizes)), count))


class _Recounted(NamedTuple):
    before: Lowered
    sizes: Sizes
    channels: int
    after: Lowered

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        sizes = self.sizes[rows]
        if all_equal(sizes):
            stacks = [self.before.run(batch, rows, Output())]
        else:
            stacks = render_each(self.before, batch, rows, sizes, Output())
        stacks = [stack[:, :1].expand(-1, self.channels, -1, -1) for stack in stacks]
        return self.after.run(Batch([*stacks], sizes, frames=batch.frames), rows, output)
