"""Masks of yes or no: one plane for a binary segmenter, or several that may overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import PIL.Image

from augreg.core.checks import show
from augreg.ops.batch import Batch, of_stacks
from augreg.ops.plan import Regions
from augreg.ops.stages import Sizes
from augreg.targets.geometry import Geometry
from augreg.targets.paired import PairedImage
from augreg.targets.segmentation import foreground
from augreg.targets.target import Target
from augreg.targets.values import BadSample, check_size, mask_from_pil, numbers

_AS_IMAGE, _AS_SCORES = PairedImage("nearest"), PairedImage("bilinear")
_ROUNDING = 1e-4


@dataclass(frozen=True)
class BinaryMasks(Target):
    """One (H, W) mask or K of them, to (N, K, H, W) float32 in 0..1, as `binary_cross_entropy_with_logits` takes.

    The K planes come last in an array and first in a tensor, as an image's channels do. Values are bools, 0 and 1,
    0 to 255, or floats in 0..1. Each pixel takes the value under its center, and outside the source it is 0.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Flip(p=1)], targets=ar.BinaryMasks())
        >>> image, mask = pipeline(np.zeros((1, 3), np.uint8), np.array([[255, 0, 0]], np.uint8))
        >>> mask.tolist()
        [[[0.0, 0.0, 1.0]]]
    """

    follows_cutmix: ClassVar[bool] = True

    @property
    def outside(self) -> float:
        return 0.0

    def read(self, targets: Sequence[Any], sizes: Sizes) -> Batch | None:
        stacks = [_scaled(_planes(given, row, sizes), row)[None] for row, given in enumerate(targets)]
        for row, stack in enumerate(stacks):
            if stack.shape[1] != stacks[0].shape[1]:
                raise BadSample(row, f"it has {stack.shape[1]} masks, and others have {stacks[0].shape[1]}")
        if len({stack.dtype for stack in stacks}) > 1:
            stacks = [stack / np.float32(255 if stack.dtype == np.uint8 else 1) for stack in stacks]
        return of_stacks(stacks) if stacks else None

    def apply(self, values: Batch | None, geometry: Geometry) -> Any:
        masks = _AS_IMAGE.apply(values, geometry.for_masks())
        return geometry.with_holes(masks, lambda value: min(max(value / (255 if value > 1 else 1), 0), 1))

    def to_source(self, predictions: Sequence[Any], geometry: Geometry) -> Any:
        """Scores are interpolated, and are 0 where the output doesn't reach."""
        return _AS_SCORES.to_source(predictions, geometry)

    def find_regions(self, values: Batch | None) -> Regions:
        stacks = values.stacks if values else []
        return foreground(stack[0].max(0) > (127 if stack.dtype == np.uint8 else 0.5) for stack in stacks)

    def is_sequence(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and np.ndim(value[0]) >= 2
        return getattr(value, "ndim", 3) > 3


def _planes(given: Any, row: int, sizes: Sizes) -> np.ndarray:
    """As (K, H, W). Where only the other order of the axes fits the image, it is taken."""
    is_pil = isinstance(given, PIL.Image.Image)
    if is_pil and given.mode in ("RGB", "RGBA"):  # a mask that was saved in color is still one mask
        given = given.convert("RGB").convert("L")
    mask = mask_from_pil(given) if is_pil else numbers(given, row, "mask")
    if mask.ndim not in (2, 3) or not mask.size:
        raise BadSample(row, f"its mask must be (H, W), or K planes of that size, not {show(given)}")
    if mask.ndim == 2:
        mask = mask[None]
    else:
        orders = [mask.transpose(2, 0, 1), mask][:: 1 if isinstance(given, np.ndarray) else -1]
        mask = next((one for one in orders if one.shape[1:] == tuple(sizes[row])), orders[0])
    check_size(mask.shape[1:], row, sizes, "mask")
    return mask


def _scaled(mask: np.ndarray, row: int) -> np.ndarray:
    """As an image: uint8 in 0..255, or float32 in 0..1."""
    low, high = mask.min(), mask.max()
    if mask.dtype.kind == "f" and low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return mask.clip(0, 1).astype(np.float32, copy=False)
    if low >= 0 and high <= 1:
        return mask.astype(np.uint8, copy=False) * np.uint8(255)
    if low >= 0 and 128 <= high <= 255:
        levels = mask.astype(np.uint8, copy=False)
        # Soft edges and JPEG's noise have levels on both sides. Low ones alone are class indexes, beside "ignore".
        between = (levels + np.uint8(1)) > 1
        if not between.any() or levels[between].max() >= 128:
            return levels
    raise BadSample(
        row,
        f"its mask holds {show(np.unique(mask).tolist())}, and must be bools, 0 and 1, 0 and 255, or floats in "
        "0..1. For class indexes, use ar.Segmentation()",
    )
