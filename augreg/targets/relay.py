"""Targets that a wrapped transform moves itself.

They follow the plan up to the transform, are handed to it as masks, boxes and points, and are then read afresh.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from augreg.backends.batching import Batching
from augreg.ops.plan import Plan
from augreg.ops.stages import Sizes
from augreg.planning.program import Program
from augreg.steps.foreign_calls import UNKNOWN_ROW, Annotations
from augreg.targets.base import Read
from augreg.targets.entries import follower
from augreg.targets.keypoints import Keypoints
from augreg.targets.objects import Objects, boxes
from augreg.targets.target import Declaration, Target

_FIRST_INDEX = "index in the source"

Finish = Callable[[Annotations], Any]  # gives a sample's target from what the transform has made of it


class _Values(NamedTuple):
    values: Any
    handed_over: bool


class Relay:
    """The `Follower` of declared targets, in a pipeline with a wrapped transform that may move them."""

    def __init__(self, targets: Declaration, program: Program, clips: bool, batching: Batching) -> None:
        if clips or program.mixing_step:
            raise ValueError(
                f"targets can't follow a wrapped transform together with {program.mixing_step or 'clips'}"
            )
        self._targets = targets
        # The guard and the label steps act in the first leg alone.
        plain = Program((), program.class_names, None, program.seed, program.sampling)
        listed = Batching("list")
        self._first = follower(_each(targets, _handing_over), program, None, False, listed)
        self._middle = follower(
            _each(targets, lambda one: _handing_over(_resuming(one))), plain, "cpu", False, listed
        )
        self._last = follower(_each(targets, _resuming), plain, None, False, batching)
        self.needed_by = self._first.needed_by

    def read(self, values: Any, sizes: Sizes, single: bool, frames: int = 1) -> Read:
        read = self._first.read(values, sizes, single)
        return read._replace(values=_Values(read.values, False))

    def hand_over(
        self, values: _Values, plan: Plan, single: bool, is_last: bool
    ) -> tuple[list[Annotations], Callable[[list[Annotations], Sizes], _Values]]:
        """Each sample's annotations after `plan`, and the function that takes them back."""
        leg = self._middle if values.handed_over else self._first
        result = leg.follow(values.values, plan, single, torch.device("cpu"))
        kinds = self._targets if isinstance(self._targets, Mapping) else {"": self._targets}
        columns = result if isinstance(self._targets, Mapping) else {"": result}
        samples = [_Sample() for _ in range(len(plan))]
        finishers = {
            key: [
                sample.add(kind, one)
                for sample, one in zip(samples, [columns[key]] if single else columns[key], strict=True)
            ]
            for key, kind in kinds.items()
        }

        def take_back(moved: list[Annotations], sizes: Sizes) -> _Values:
            new = {
                key: [finish(one) for finish, one in zip(own, moved, strict=True)]
                for key, own in finishers.items()
            }
            new = dict(columns) | {key: column[0] if single else column for key, column in new.items()}
            given = new if isinstance(self._targets, Mapping) else new[""]
            return _Values((self._last if is_last else self._middle).read(given, sizes, single).values, True)

        return [sample.annotations for sample in samples], take_back

    def follow(self, values: _Values, plan: Plan, single: bool, device: torch.device) -> Any:
        result = (self._last if values.handed_over else self._first).follow(
            values.values, plan, single, device
        )
        kinds = self._targets if isinstance(self._targets, Mapping) else {"": self._targets}
        for key, kind in kinds.items():
            column: Any = result[key] if key else result
            for objects in ([column] if single else column) if isinstance(kind, Objects) else ():
                objects[_key(kind, "index")] = objects.pop(_FIRST_INDEX)
        return result

    def to_source(self, predictions: Any, plan: Plan, single: bool, frames: int) -> Any:
        raise ValueError(
            "a wrapped transform may have moved the pixels, so there is no way back to the source"
        )


def _each(targets: Declaration, change: Callable[[Target], Target]) -> Declaration:
    return (
        {key: change(one) for key, one in targets.items()}
        if isinstance(targets, Mapping)
        else change(targets)
    )


def _handing_over(target: Target) -> Target:
    if isinstance(target, Objects) and target.box_format not in boxes.ORIENTED:
        return dataclasses.replace(target, output_format="xyxy", mask_stride=1, min_size=0, min_area=0)
    if not isinstance(target, Keypoints) and target.outside is None:
        raise ValueError(f"a wrapped transform may move pixels, and it can't move {target!r:.60} with them")
    return target


def _resuming(target: Target) -> Target:
    if not isinstance(target, Objects) or target.box_format in boxes.ORIENTED:
        return target
    return dataclasses.replace(target, box_format="xyxy", fields=(*target.fields, _FIRST_INDEX))


def _key(kind: Any, name: str) -> str:
    return str((kind.keys or {}).get(name, name))


class _Sample:
    """Gathers one sample's targets as annotations."""

    def __init__(self) -> None:
        self.annotations = Annotations([], np.zeros((0, 6)), np.zeros((0, 3)))

    def add(self, kind: Target, value: Any) -> Finish:
        if isinstance(kind, Objects):
            return self._add_objects(kind, value)
        return (
            self._add_points(kind, value.numpy()) if isinstance(kind, Keypoints) else self._add_planes(value)
        )

    def _add_planes(self, planes: torch.Tensor) -> Finish:
        """(H, W) or (K, H, W)."""
        at, array = len(self.annotations.masks), planes.numpy()
        if array.dtype == np.int64:  # which OpenCV doesn't take
            array = array.astype(np.uint8 if array.min() >= 0 and array.max() <= 255 else np.int32)
        self.annotations.masks.append(array if array.ndim == 2 else array.transpose(1, 2, 0).copy())
        if array.ndim == 2:
            return lambda moved: moved.masks[at]
        return lambda moved: torch.from_numpy(np.atleast_3d(moved.masks[at]).transpose(2, 0, 1).copy())

    def _add_points(self, kind: Keypoints | None, points: np.ndarray) -> Finish:
        """(..., 3). A point that the transform drops is no longer visible."""
        flat, first = points.reshape(-1, 3), len(self.annotations.points)
        shift = 0.0 if kind and kind.origin == "center" else 0.5
        added = np.column_stack([flat[:, :2] - shift, first + np.arange(len(flat))])
        self.annotations = self.annotations._replace(points=np.vstack([self.annotations.points, added]))

        def finish(moved: Annotations) -> np.ndarray:
            rows, at = np.unique(moved.points[:, 2].astype(np.int64) - first, return_index=True)
            own, result = (rows >= 0) & (rows < len(flat)), np.zeros(flat.shape)
            result[rows[own]] = np.column_stack([moved.points[at[own], :2] + shift, flat[rows[own], 2]])
            return (result * flat.any(1, keepdims=True)).reshape(points.shape)

        return finish

    def _add_objects(self, kind: Objects, objects: dict[str, Any]) -> Finish:
        box_key, label_key, mask_key, point_key = (
            _key(kind, name) for name in ("boxes", "labels", "masks", "keypoints")
        )
        objects = {_FIRST_INDEX: objects[_key(kind, "index")]} | objects
        for name in ("index", "polygons"):  # the polygons live on as masks
            objects.pop(_key(kind, name), None)
        first, count = len(self.annotations.boxes), len(objects[box_key])
        added = np.column_stack([objects[box_key], objects[label_key], first + np.arange(count)])
        self.annotations = self.annotations._replace(
            boxes=np.vstack([self.annotations.boxes, added]), min_visibility=kind.min_visibility
        )
        moving: dict[str, Finish] = {}
        if objects.get(mask_key) is not None and count:
            moving[mask_key] = self._add_planes(objects[mask_key])
        if objects.get(point_key) is not None:
            moving[point_key] = self._add_points(kind.keypoints, objects[point_key].numpy())
        by_row = [
            key
            for key in (*moving, *(_key(kind, name) for name in kind.fields))
            if objects.get(key) is not None
        ]

        def finish(moved: Annotations) -> dict[str, Any]:
            rows = moved.boxes[:, 5].astype(np.int64)
            if (unknown := (rows == UNKNOWN_ROW).any()) and by_row:
                raise ValueError(
                    f"a wrapped transform has added or removed boxes, so {by_row} no longer match them"
                )
            own = unknown | ((rows >= first) & (rows < first + count))
            kept, result = (
                (rows[own] - first).tolist(),
                objects | {key: one(moved) for key, one in moving.items()},
            )
            for key in () if unknown else (*by_row, _FIRST_INDEX):
                result[key] = (
                    [result[key][row] for row in kept] if isinstance(result[key], list) else result[key][kept]
                )
            if unknown:
                result[_FIRST_INDEX] = rows
            return result | {box_key: moved.boxes[own, :4], label_key: moved.boxes[own, 4].astype(np.int64)}

        return finish
