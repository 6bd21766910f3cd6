"""albumentations' calling convention: keywords in, and a dict out."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch

from augreg.conversion.context import Context
from augreg.conversion.declarations import objects_of, parameters_of
from augreg.conversion.native_run import NativeRun, Sample, Unsupported
from augreg.steps.foreign_calls import seeded
from augreg.steps.libraries import name_of

Data = dict[str, Any]

_ROLES = ("image", "mask", "masks", "bboxes", "keypoints", "images", "volume", "volumes", "mask3d", "masks3d")


class KeywordConvention:
    def __init__(self, transform: Any) -> None:
        self._root = transform
        self._is_open = name_of(transform) == "A.Compose" and not transform.save_applied_params
        self.members: list[Any] = list(transform.transforms) if self._is_open else [transform]
        self.chance: float = transform.p if self._is_open else 1
        self._roles = {role: role for role in _ROLES} | getattr(transform, "additional_targets", {})
        self._boxes, self._points = parameters_of(transform, "bboxes"), parameters_of(transform, "keypoints")
        self._objects = self._boxes and objects_of(transform, self._boxes)
        # These also return what they drew, which only they can.
        self.needs_original = not self._is_open and hasattr(transform, "is_check_shapes")

    def pack(self, arguments: tuple[Any, ...], keywords: Data) -> tuple[Data, bool]:
        """The sample, and whether the pipeline must run whatever its chance."""
        if arguments:
            raise KeyError("give the data as keywords, as in transform(image=image, mask=mask)")
        forced = keywords.pop("force_apply", False)
        return keywords | ({"force_apply": True} if forced and not self._is_open else {}), forced

    def unpack(self, data: Data) -> Data:
        return data

    def context(self, data: Data) -> Context:
        image = data.get("image")
        if (
            not isinstance(image, np.ndarray)
            or image.dtype not in (np.uint8, np.float32)
            or image.ndim not in (2, 3)
        ):
            raise Unsupported("its image is not an array of uint8 or float32")
        if "force_apply" in data:
            raise Unsupported("it is called with force_apply")
        return Context("array", floats=image.dtype == np.float32)

    def original(self, members: Sequence[Any]) -> Callable[[Data, int], Data]:
        transform: Any = copy.deepcopy(members if self._is_open else self._root)
        if self._is_open:
            with warnings.catch_warnings(action="ignore"):  # that no member takes boxes
                transform = import_module("albumentations").Compose(
                    transform,
                    self._boxes,
                    self._points,
                    self._root.additional_targets,
                    is_check_shapes=self._root.is_check_shapes,
                )

        def call(data: Data, seed: int) -> Data:
            with seeded([transform], seed):
                result: Data = transform(**data)
            return result

        return call

    def native(self, run: NativeRun, data: Data) -> Data:
        boxes = (
            None if self._objects is None or data.get("bboxes") is None else _table(data["bboxes"], 4)[:, :4]
        )
        sample = run.draw(
            _stack(data["image"]), None if boxes is None else self._objects, boxes, data.get("mask")
        )
        result = dict(data)
        for key, value in data.items():
            if value is None or (role := self._roles.get(key)) is None:
                continue
            if role == "image" and isinstance(value, np.ndarray) and value.dtype == data["image"].dtype:
                result[key] = _image(run, sample, value)
            elif role == "mask" and isinstance(value, np.ndarray):
                result[key] = _masks(run, sample, value[None])[0]
            elif role == "masks":
                moved = _masks(run, sample, np.asarray(value)) if len(value) else value
                result[key] = moved if isinstance(value, np.ndarray) else list(moved)
            elif role == "bboxes" and self._objects and self._boxes.max_accept_ratio is None:
                table = _table(value, 4)
                moved, kept = sample.boxes(self._objects, table[:, :4])
                result |= _rows(data, key, np.column_stack([moved, table[kept, 4:]]), kept, self._boxes)
            elif role == "keypoints" and self._points and self._points.format in ("xy", "yx", "xyz"):
                result |= self._keypoints(sample, data, key)
            else:
                raise Unsupported(f"augreg has no form for its {key!r}")
        return result

    def _keypoints(self, sample: Sample, data: Data, key: str) -> Data:
        table, order = _table(data[key], 2), [1, 0] if self._points.format == "yx" else [0, 1]
        points, visible = sample.points(table[:, order])
        table[:, order] = points
        kept = np.flatnonzero(visible & (points >= 0).all(1) | (not self._points.remove_invisible))
        return _rows(data, key, table[kept], kept, self._points)


def _stack(image: np.ndarray) -> np.ndarray:
    return image[None, None] if image.ndim == 2 else image.transpose(2, 0, 1)[None]


def _image(run: NativeRun, sample: Sample, image: np.ndarray) -> Any:
    if run.after.form == "tensor":
        return sample.image(_stack(image), channels_last=False)
    planes = sample.image(_stack(image), channels_last=True).numpy()
    return planes[0] if len(planes) == 1 and image.shape[2:] != (1,) else planes.transpose(1, 2, 0)


def _masks(run: NativeRun, sample: Sample, masks: np.ndarray) -> Any:
    """(N, H, W) or (N, H, W, K)."""
    as_tensor = run.after.form == "tensor"
    if masks.ndim == 3:
        moved = sample.masks(masks)
    elif masks.ndim == 4:
        planes = sample.masks(masks.transpose(0, 3, 1, 2).reshape(-1, *masks.shape[1:3]))
        moved = planes.reshape(len(masks), -1, *planes.shape[1:])
        if not (as_tensor and run.after.options["transpose_mask"]):
            moved = np.ascontiguousarray(moved.transpose(0, 2, 3, 1))
    else:
        raise Unsupported(f"it has a mask of {masks.ndim - 1} axes")
    return torch.from_numpy(moved) if as_tensor else moved


def _table(rows: Any, least_columns: int) -> np.ndarray:
    return np.array(rows, np.float32, ndmin=2) if len(rows) else np.zeros((0, least_columns), np.float32)


def _rows(data: Data, key: str, table: np.ndarray, kept: np.ndarray, parameters: Any) -> Data:
    """Boxes or keypoints, and their label fields, in the types that albumentations returns."""
    result: Data = {key: table.tolist() if isinstance(data[key], Sequence) else table}
    for field in parameters.label_fields or ():
        labels = data.get(field)
        if labels is None or len(labels) != len(data[key]):
            raise Unsupported(f"its {field!r} and its {key!r} differ in length")
        if isinstance(labels, np.ndarray) and len(kept):
            result[field] = labels[kept]
        else:
            numbers = all(isinstance(label, int | float) for label in labels)
            result[field] = [float(labels[row]) if numbers else labels[row] for row in kept.tolist()]
    return result
