"""One annotation of a COCO file: checking it, and putting the forms that exporters write into the standard one."""

import math
from typing import Any

import numpy as np

from augreg.core.checks import show
from augreg.data.datasets import frames
from augreg.data.datasets.annotated import OUTSIDE
from augreg.data.datasets.coco_files import Record
from augreg.data.datasets.frames import Size
from augreg.targets.objects.masks import decode
from augreg.targets.objects.reading import FRACTION_SLACK

_MOST_FRACTION = 1 + FRACTION_SLACK


def is_plain(one: Record, height: float, width: float, keypoints: int) -> bool:
    """Whether it needs no `standardized`. Nearly all annotations end here, so this is built for speed."""
    try:
        x, y, w, h = one["bbox"]
        if not (0 < x + w < 1e9 and 0 < y + h < 1e9 and x < width and y < height and w >= 1 and h >= 1):
            return False
        for part in one.get("segmentation") or ():
            if len(part) & 1 or not len(part) * _MOST_FRACTION < sum(part) < 1e12:
                return False
        if (points := one.get("keypoints")) and not (
            len(points) == 3 * keypoints and math.isfinite(sum(points)) and max(points[2::3]) <= 2
        ):
            return False
        if (attributes := one.get("attributes")) and attributes.get("rotation"):
            return False
        return one.get("iscrowd") in (0, 1, None) and (one.get("area") or 0) >= 0
    except (KeyError, TypeError, ValueError, AttributeError):
        return False


def standardized(one: Record, size: Size, keypoints: int, most: int) -> tuple[Record, list[str]]:
    """With the kinds of doubt about it. Its category names so many `keypoints`, and the file has room for `most`.

    A ValueError says what is broken.
    """
    shape, doubts = _shape(one.get("segmentation"), size), list[str]()
    box = box_of(one | {"segmentation": shape}, size).tolist()
    attributes = one.get("attributes")
    if isinstance(attributes, dict) and not shape and (degrees := float(attributes.get("rotation") or 0)):
        left, top, right, bottom = frames.around_rotated(
            [*box[:2], box[0] + box[2], box[1] + box[3]], degrees
        )
        box = [left, top, right - left, bottom - top]
    x, y, w, h = box
    if isinstance(shape, list) and shape and max(map(max, shape)) <= _MOST_FRACTION < max(x + w, y + h) / 2:
        doubts.append("polygons in 0..1 beside a box in pixels. They are scaled to the image's size")
        shape = [(np.reshape(part, (-1, 2)) * size[::-1]).ravel().tolist() for part in shape]
    if not (w > 0 and h > 0 and x < size[1] and y < size[0] and x + w > 0 and y + h > 0):
        doubts.append(OUTSIDE)
    elif max(x + w, y + h) <= _MOST_FRACTION and min(w, h) < 1:
        doubts.append("boxes in 0..1, which COCO takes as pixels, so that a pipeline drops them")
    result = one | {"bbox": box, "segmentation": shape, "iscrowd": int(one.get("iscrowd") or 0)}
    result["area"] = float(one.get("area") or 0)
    if one.get("keypoints"):
        result["keypoints"] = _keypoints(one["keypoints"], keypoints, most, doubts)
    return result, doubts


def box_of(annotation: Record, size: Size) -> np.ndarray:
    shape = annotation.get("segmentation")
    if not annotation.get("bbox") and isinstance(shape, dict):
        return np.array([0, 0, size[1], size[0]])  # ar.Objects takes the box from the mask
    if not annotation.get("bbox") and shape and len(points := np.hstack(shape).astype(float).reshape(-1, 2)):
        return np.concatenate([points.min(0), np.ptp(points, axis=0)])
    box = np.array(annotation.get("bbox") or (), np.float64)
    if box.shape != (4,) or not np.isfinite(box).all() or box[2:].min() < 0:
        raise ValueError(f"its bbox must be x, y, width and height, not {show(annotation.get('bbox'))}")
    return box


def keypoint_count(points: Any) -> int:
    """Where no category names them."""
    if not isinstance(points, list):
        return 0
    return len(points) if isinstance(points[0], list) else len(points) // (2 if _are_pairs(points) else 3)


def _are_pairs(values: list[Any]) -> bool:
    """Whether every third value is no visibility, which is 0, 1 or 2, or a detector's confidence."""
    return len(values) % 2 == 0 and (
        len(values) % 3 > 0 or any(isinstance(value, int | float) and value > 2 for value in values[2::3])
    )


def _shape(shape: Any, size: Size) -> list[list[float]] | Record:
    """Flat polygons, or one RLE."""
    if not shape:
        return []
    runs = [shape] if isinstance(shape, dict) else shape
    if all(isinstance(one, dict) for one in runs):
        for rle in runs:
            if list(rle.get("size") or ()) != list(size) or "counts" not in rle:
                raise ValueError(f"its RLE must have 'counts' and the image's 'size', {list(size)}")
            if not isinstance(rle["counts"], str) and sum(rle["counts"]) != size[0] * size[1]:
                raise ValueError(f"the runs of its RLE do not add up to {size[0]}×{size[1]} pixels")
        if len(runs) == 1:
            return runs[0]
        mask = np.zeros(size, np.uint8)
        for rle in runs:
            mask |= decode(rle, 0, np.array([size]))
        return frames.encoded(mask)
    is_one = np.ndim(shape[0]) == 0 or all(np.shape(point) == (2,) for point in shape)
    parts = [np.array(part, np.float64).ravel() for part in ([shape] if is_one else shape)]
    if not all(len(part) % 2 == 0 and np.isfinite(part).all() for part in parts):
        raise ValueError(f"its polygons must be x, y, x, y, …, not {show(shape)}")
    return [part.tolist() for part in parts if len(part)]


def _keypoints(given: Any, named: int, most: int, doubts: list[str]) -> list[float]:
    array = np.nan_to_num(np.array(given, np.float64))
    values = array.ravel().tolist()
    are_pairs = array.shape[1:] == (2,) or (len(values) == 2 * named if named else _are_pairs(values))
    if are_pairs and len(values) <= 2 * most:
        doubts.append("keypoints with no visibility, which are taken as visible unless they lie at (0, 0)")
        pairs = array.reshape(-1, 2)
        return np.column_stack([pairs, 2 * pairs.any(1)]).ravel().tolist()
    if len(values) % 3 or len(values) > 3 * most:
        raise ValueError(f"its {len(values)} keypoint values are not {named or most} times x, y, v")
    return values
