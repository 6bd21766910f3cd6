"""The shapes that a batch takes on its way through the stages, checked against the limits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from augreg.core import limits
from augreg.ops.batch import check_size
from augreg.ops.stages import Sizes, all_equal


def output_shape(sizes: Sizes, channels: int, frames: int = 1) -> tuple[int, int, int, int]:
    if not all_equal(sizes):
        shown = ", ".join(f"{height}×{width}" for height, width in np.unique(sizes, axis=0)[:3])
        raise ValueError(
            f"the images come out in different sizes ({shown}), so they can't be stacked. "
            "Add a crop, such as RandomResizedCrop or CenterCrop, or a Resize to (height, width). "
            "Or give the pipeline batching='list' or batching='pad'"
        )
    height, width = sizes[0].tolist()
    check_size(len(sizes) * frames, channels, height, width)
    return len(sizes) * frames, channels, height, width


def check_total(values: int) -> None:
    if values > limits.MAX_BATCH_VALUES:
        raise ValueError(
            f"an output of {values:,} values is past the limit of {limits.MAX_BATCH_VALUES:,} in a batch. "
            "Use smaller batches"
        )


def most_values(warp_sizes: Sequence[Sizes], channels: int) -> int:
    """The most values that one image has after any of the warps."""
    most = 0
    for sizes in warp_sizes:
        height, width = sizes[sizes.prod(1, dtype=float).argmax()].tolist()
        check_size(1, channels, height, width)
        most = max(most, channels * height * width)
    return most
