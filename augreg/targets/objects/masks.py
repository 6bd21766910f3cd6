"""The masks of single objects: from RLE, and to their boxes and areas."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core import limits
from augreg.core.checks import show
from augreg.core.jit import kernel
from augreg.ops.stages import Sizes
from augreg.targets.objects.outlines import Outlines, rectangles
from augreg.targets.values import BadSample, check_size

Masks = NDArray[np.uint8]  # (K, H, W), or one of those


def decode(rle: Mapping[str, Any], row: int, sizes: Sizes) -> Masks:
    """One (H, W) mask from COCO's run-length encoding, compressed or not."""
    import pycocotools.mask as coco

    counts, size = rle.get("counts"), rle.get("size")
    if counts is None or np.shape(size) != (2,):  # type: ignore[arg-type]
        raise BadSample(row, f"an RLE mask needs 'counts' and 'size', and one is {show(rle)}")
    check_size(tuple(map(int, size)), row, sizes, "RLE mask")  # type: ignore[arg-type]
    height, width = sizes[row].tolist()
    damaged = BadSample(row, f"the runs of an RLE mask do not add up to its {height}×{width} pixels")
    encoded = {"counts": counts, "size": [height, width]}
    try:
        if not isinstance(counts, str | bytes):
            if np.sum(counts) != height * width or np.min(counts) < 0:
                raise damaged
            encoded = coco.frPyObjects(encoded | {"counts": np.asarray(counts).tolist()}, height, width)
        mask = _decoded([encoded])[0].T
    except (ValueError, TypeError):
        raise damaged from None
    if np.count_nonzero(mask) != coco.area(encoded):
        raise damaged
    return mask


def check_limit(pixels: int, count: int) -> None:
    if pixels > limits.MAX_MASK_VALUES:
        raise ValueError(
            f"{count:,} masks with {pixels:,} pixels in all are past the limit of {limits.MAX_MASK_VALUES:,} pixels "
            "in a batch. Use smaller batches"
        )


def measure(mask: Masks) -> tuple[tuple[int, int, int, int], int]:
    """A contiguous (H, W) mask's box and area. Its values become 0 and 1 in place."""
    return _measure(mask, np.zeros(mask.shape[1], np.uint8))


def runs(mask: Masks, row: int) -> Outlines:
    """An (H, W) mask as the outlines of one object of sample `row`: a rectangle for each horizontal run of pixels.

    Visibility is measured on these. Counting the output's pixels would miss 1 by chance, most for small objects.
    """
    changes = np.flatnonzero(np.diff(mask != 0, prepend=False, append=False)).reshape(-1, 2)
    top, (left, right) = changes[:, 0] // (mask.shape[1] + 1), (changes % (mask.shape[1] + 1)).T
    return rectangles(np.stack([left, top, right, top + 1], axis=1), np.zeros_like(top), np.array([row]))


def _decoded(encoded: list[Any]) -> Masks:
    """(K, W, H)."""
    import pycocotools.mask as coco

    # pycocotools warns about its own use of NumPy 2.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco.decode(encoded).T


@kernel
def _measure(mask: Any, columns: Any) -> tuple[tuple[int, int, int, int], int]:
    top, bottom, total = 0, 0, 0
    for y in range(len(mask)):
        line, count = mask[y], np.uint32(0)
        for x in range(len(line)):  # with no branch, so that it vectorizes
            value = np.uint8(line[x] != 0)
            line[x], columns[x], count = value, columns[x] | value, np.uint32(count + value)
        if count:
            top, bottom, total = top if total else y, y + 1, total + int(count)
    left, right = 0, 0
    for x in range(len(columns)):
        if columns[x]:
            left, right = left if right else x, x + 1
    return (left, top, right, bottom), total
