"""Warn of a target that looks like a mask, a second image or boxes, and that nobody has declared."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import PIL.Image

from augreg.core.rng import Ints
from augreg.planning.program import Program

_POSITIONS = ("boxes", "bboxes", "bbox", "keypoints", "polygons")


def warn_if_undeclared(values: Any, program: Program, size: Ints, stacked: bool) -> None:
    """`size` is the first image's. With `stacked`, the values are a batch's."""
    if not program.moving_step or getattr(values, "ndim", 2) < 2:
        return
    height, width = size.tolist()
    shapes = _shapes(values, stacked) if min(height, width) > 1 else []
    if any((height, width) in (shape[:2], shape[-2:], shape[1:3]) for shape in shapes):
        warnings.warn(
            f"a target has the image's size, {height}×{width}, but {program.moving_step} moves only the image. To move "
            "both, declare it: targets=ar.Segmentation(), targets=ar.PairedImage(), or a dict of these",
            stacklevel=1,
        )
    elif name := _positions(values):
        warnings.warn(
            f"a target has {name}, but {program.moving_step} moves only the image. To move both, declare it: "
            "targets=ar.Objects('xyxy'), targets=ar.Keypoints(…), or a dict of these",
            stacklevel=1,
        )


def may_hold_images(values: Any) -> bool:
    return any(len(shape) >= 2 for shape in _shapes(values, stacked=True)) or bool(_positions(values))


def _positions(value: Any) -> str | None:
    """What in the first sample holds boxes or points, for a message."""
    if isinstance(value, Mapping):
        own = (f"the entry {key!r}" for key in _POSITIONS if value.get(key) is not None)
        return next(own, None) or next(filter(None, map(_positions, value.values())), None)
    if isinstance(value, list | tuple):
        return _positions(value[0]) if value else None
    return f"torchvision's {type(value).__name__}" if hasattr(value, "canvas_size") else None


def _shapes(value: Any, stacked: bool) -> list[tuple[int, ...]]:
    """Of each array in the first sample."""
    if isinstance(value, Mapping):
        return [shape for item in value.values() for shape in _shapes(item, stacked)]
    if isinstance(value, list | tuple):
        return _shapes(value[0], stacked=False) if value else []
    if isinstance(value, PIL.Image.Image):
        return [value.size[::-1]]
    return [tuple(getattr(value, "shape", ()))[stacked:]]
