"""The formats of boxes. Each function takes (M, 4) boxes, and the (M, 2) height and width of each one's image."""

from __future__ import annotations

import numpy as np

from augreg.core.rng import Floats
from augreg.ops.stages import Sizes

ORIENTED = {"cxcywhr": 5, "xyxyxyxy": 8}  # the number of values in a box
RELATIVE = ("yolo", "albumentations")  # cxcywh and xyxy, as fractions of the image
ALIASES = {"pascal_voc": "xyxy", "coco": "xywh"}
FORMATS = ("xyxy", "xywh", "cxcywh", *RELATIVE, *ORIENTED, *ALIASES)
_CORNERS = ("xyxy", "albumentations")


def to_corners(boxes: Floats, box_format: str, sizes: Sizes) -> Floats:
    boxes = boxes * _limits(sizes) if box_format in RELATIVE else boxes
    if box_format in _CORNERS:
        return boxes
    first = boxes[:, :2] if box_format == "xywh" else boxes[:, :2] - boxes[:, 2:] / 2
    return np.concatenate([first, first + boxes[:, 2:]], axis=1)


def from_corners(boxes: Floats, box_format: str, sizes: Sizes) -> Floats:
    if box_format not in _CORNERS:
        extent = boxes[:, 2:] - boxes[:, :2]
        boxes = np.concatenate([boxes[:, :2] + (box_format != "xywh") * extent / 2, extent], axis=1)
    return boxes / _limits(sizes) if box_format in RELATIVE else boxes


def inside(corners: Floats, sizes: Sizes) -> Floats:
    return np.minimum(np.maximum(corners, 0), _limits(sizes))


def _limits(sizes: Sizes) -> Sizes:
    return sizes[:, [1, 0, 1, 0]]
