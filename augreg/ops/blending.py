"""Marks in a plan's stages that make chains run side by side, as in AugMix.

The stages from `fork` to each `blend` are a chain, which starts from the image as it was at `fork`. The result is that
image, moved toward each chain's by its weight. `backends.lower` takes the marks out, so their own code never runs.
"""

from __future__ import annotations

from torch import Tensor

from augreg.ops.operation import operation


@operation("filter", needs_unit_range=True)
def fork(images: Tensor, chains: Tensor) -> Tensor:
    return images


@operation("filter")
def blend(images: Tensor, weight: Tensor) -> Tensor:
    return images
