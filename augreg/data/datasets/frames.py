"""Taking annotations from the picture that they were drawn on to the pixels that a data set returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from augreg.io.images import pil
from augreg.targets.objects.masks import decode

Size = tuple[int, int]  # height and width


def shrunk_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    """Sampled at the centers of the new pixels."""
    if mask.shape[:2] == size:
        return mask
    rows, columns = (
        ((np.arange(size[at]) + 0.5) * mask.shape[at] / size[at]).astype(np.intp) for at in (0, 1)
    )
    return mask[rows[:, None], columns]


def turned(size: Size, orientation: int) -> Size:
    """The stored size of an upright image, or the other way round."""
    return (size[1], size[0]) if pil.ORIENTATIONS[orientation][0] else size


def moved_objects(
    target: dict[str, Any], box_format: str, old: Size, new: Size, orientation: int = 1
) -> dict[str, Any]:
    """The objects of a picture of size `old`, once it is set upright by its EXIF `orientation` and scaled."""
    transpose, reverse_rows, reverse_columns = pil.ORIENTATIONS[orientation]

    def move(points: np.ndarray) -> np.ndarray:
        fractions = (points / old[::-1])[..., :: -1 if transpose else 1]
        return np.where([reverse_columns, reverse_rows], 1 - fractions, fractions) * new[::-1]

    def move_shape(shape: Any) -> Any:
        if isinstance(shape, Mapping):
            mask = pil.upright(decode(shape, 0, np.array([old]))[..., None], orientation)
            return encoded(shrunk_mask(mask[..., 0], new))
        parts = [shape] if shape and np.ndim(shape[0]) == 0 else shape
        return [move(np.reshape(part, (-1, 2))).ravel().tolist() for part in parts]

    pairs, has_extent = target["boxes"].reshape(-1, 2, 2), box_format == "xywh"
    corners = np.sort(move(pairs.cumsum(1) if has_extent else pairs), axis=1)
    pairs = np.diff(corners, axis=1, prepend=0) if has_extent else corners
    moved = target | {"boxes": pairs.reshape(-1, 4).astype(np.float32)}
    if "area" in target:
        moved["area"] = target["area"] * np.float32(np.prod(new) / np.prod(old))
    if "polygons" in target:
        moved["polygons"] = list(map(move_shape, target["polygons"]))
    if "keypoints" in target:
        points = moved["keypoints"] = target["keypoints"].copy()
        points[..., :2] = move(points[..., :2]) * points.any(-1, keepdims=True)
    return moved


def encoded(mask: np.ndarray) -> dict[str, Any]:
    """COCO's run-length encoding, uncompressed."""
    flat = mask.ravel("F") != 0
    edges = np.flatnonzero(np.diff(flat, prepend=False))
    return {"counts": np.diff(edges, prepend=0, append=len(flat)).tolist(), "size": list(mask.shape)}


def around_rotated(corners: list[float], degrees: float) -> list[float]:
    """The upright box around one that is turned about its center, as CVAT stores it. Both are x1, y1, x2, y2."""
    first, second = np.reshape(corners, (2, 2))
    cos, sin = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]).round(12)
    center, half = (first + second) / 2, np.array([[cos, sin], [sin, cos]]) @ (second - first) / 2
    return [*(center - half).tolist(), *(center + half).tolist()]
