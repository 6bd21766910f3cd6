"""What the libraries' crops have in common."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from augreg.steps import RandomResizedCrop


def resized_crop(
    size: Sequence[int],
    scale: Sequence[float],
    ratio: Sequence[float],
    heights: tuple[int, int] | None = None,
) -> RandomResizedCrop:
    """The libraries take ranges in either order, and a scale of 0."""
    with warnings.catch_warnings(action="ignore"):  # the original stretches its crops just as much
        return RandomResizedCrop(
            (size[0], size[-1]),
            (max(min(scale), 1e-6), max(scale)),
            (min(ratio), max(ratio)),
            heights=heights,
        )
