"""The masks of single objects: from RLE, from polygons, and to their boxes and areas."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core.checks import show
from augreg.core.jit import kernel
from augreg.core.rng import Floats, Ints
from augreg.ops.stages import Sizes
from augreg.targets.objects.outlines import Outlines, rectangles
from augreg.targets.values import BadSample, check_size

Masks = NDArray[np.uint8]  # (K, H, W)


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


def rasterize(outlines: Outlines, slots: Ints, out: Masks) -> None:
    """Fill each object's polygons into `out[slots[object]]`, unless that slot is negative."""
    import pycocotools.mask as coco

    wanted = np.flatnonzero((slots[outlines.objects] >= 0) & (np.diff(outlines.starts) >= 3))
    if not len(wanted):
        return
    # pycocotools works in column-major order, so it is given the transposed picture.
    flat, starts = outlines.points[:, ::-1].ravel().tolist(), (2 * outlines.starts).tolist()
    polygons = [flat[starts[ring] : starts[ring + 1]] for ring in wanted.tolist()]
    encoded = coco.frPyObjects(polygons, out.shape[2], out.shape[1])
    for slot, rle in zip(slots[outlines.objects[wanted]].tolist(), encoded, strict=True):
        out[slot] |= _decoded([rle])[0]


def measure(masks: Masks) -> tuple[Floats, Floats]:
    """Each mask's box and area. Its values become 0 and 1 in place."""
    boxes, areas = np.zeros((len(masks), 4)), np.zeros(len(masks))
    _measure(masks, np.empty(masks.shape[2], np.uint8), boxes, areas)
    return boxes, areas


def runs(masks: Masks, objects: Ints, rows: Ints) -> Outlines:
    """The same shapes as outlines: a rectangle for each horizontal run of pixels."""
    _, height, width = masks.shape
    changes = np.flatnonzero(np.diff(masks != 0, prepend=False, append=False)).reshape(-1, 2)
    lines, (left, right) = changes[:, 0] // (width + 1), (changes % (width + 1)).T
    top = lines % height
    return rectangles(np.stack([left, top, right, top + 1], axis=1), objects[lines // height], rows)


def _decoded(encoded: list[Any]) -> Masks:
    """(K, W, H)."""
    import pycocotools.mask as coco

    # pycocotools warns about its own use of NumPy 2.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco.decode(encoded).T


@kernel
def _measure(masks: Any, columns: Any, boxes: Any, areas: Any) -> None:
    for n in range(len(masks)):
        columns[:] = 0
        top, bottom, total = 0, 0, 0
        for y in range(masks.shape[1]):
            line, count = masks[n, y], np.uint32(0)
            for x in range(len(line)):  # with no branch, so that it vectorizes
                value = np.uint8(line[x] != 0)
                line[x], columns[x], count = value, columns[x] | value, np.uint32(count + value)
            if count:
                top, bottom, total = top if total else y, y + 1, total + int(count)
        left, right = 0, 0
        for x in range(len(columns)):
            if columns[x]:
                left, right = left if right else x, x + 1
        boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3], areas[n] = left, top, right, bottom, total
