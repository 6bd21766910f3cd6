"""Consecutive transforms that have native forms, run on one sample with the original's types."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from augreg import backends
from augreg.backends.numba.masks import MaskWarp
from augreg.conversion.context import Context
from augreg.core.keys import Counter
from augreg.core.rng import Floats, Ints
from augreg.engine.route import Route
from augreg.engine.spec import PipelineSpec
from augreg.ops.batch import Batch, Stack, check_size
from augreg.ops.plan import Plan, PlanData
from augreg.ops.stages import Bools, Warp
from augreg.planning.slots import flatten
from augreg.steps.base import Step
from augreg.targets import Keypoints, Objects, Segmentation, Target
from augreg.targets.geometry import Geometry

_CPU = torch.device("cpu")
_POINTS = Keypoints(swap=(), origin="center")
_FIRST_INDEX = 2**30  # above any mask's fill
_WORDS = {1: (np.uint8, torch.uint8), 4: (np.int32, torch.int32), 8: (np.int64, torch.int64)}


class Unsupported(ValueError):
    """This sample is one that only the original can run."""


class NativeRun:
    """`after` is what the original's image is once these steps have run."""

    def __init__(self, steps: Sequence[Step], after: Context, seed: int, counter: Counter) -> None:
        self.after, self.steps = after, tuple(steps)
        self.dtype = after.options.get("dtype", torch.float32) if after.floats else torch.uint8
        self.mask_fill = next(iter(after.mask_fills), 0)
        self._reads_targets = any(slot.traits.needs_regions for slot in flatten(steps))
        self.moves_targets = any(
            slot.traits.moves_pixels or slot.traits.covers_targets for slot in flatten(steps)
        )
        self._seed, self._counter = seed, counter
        self._routes: dict[Target | None, Route] = {}
        self._backend = backends.load("cpu")

    def _route(self, targets: Target | None) -> Route:
        """Building one checks that the steps keep such targets true."""
        if (route := self._routes.get(targets)) is None:
            spec = PipelineSpec(self.steps, seed=self._seed, targets=targets)
            route = self._routes[targets] = Route(spec, "cpu", self._counter)
        return route

    def draw(
        self, image: Stack, objects: Objects | None = None, boxes: Any = None, mask: Any = None
    ) -> Sample:
        """For a (1, C, H, W) image. The targets are for the steps that read them."""
        check_size(*image.shape)
        batch = Batch([image], np.array([image.shape[2:]]))
        declared: Target | None = objects
        given = None
        if self._reads_targets and objects is not None:
            given = [_as_objects(boxes)]
        elif self._reads_targets and mask is not None:
            declared, given = Segmentation(ignore=-1), [mask if mask.ndim == 2 else mask.any(-1)]
        return Sample(self, self._route(declared).prepare(batch, given, None).plan)


class Sample:
    """One sample's draws, which all of its images and targets get."""

    def __init__(self, run: NativeRun, plan: Plan) -> None:
        self._run, self._plan = run, plan

    @property
    def size(self) -> tuple[int, int]:
        height, width = self._plan.sizes[0].tolist()
        return height, width

    @functools.cached_property
    def _geometry(self) -> Geometry:
        return Geometry.of(self._plan, self._run._backend, _CPU)

    def _check(self, size: Sequence[int]) -> None:
        if list(size) != self._plan.source_sizes[0].tolist():
            raise Unsupported("its images and masks differ in size")

    def image(self, image: Stack, channels_last: bool) -> torch.Tensor:
        """(C, H, W), from (1, C, H, W)."""
        self._check(image.shape[2:])
        output = backends.Output(self._run.dtype, channels_last)
        return backends.render(
            self._run._backend, self._plan, Batch([image], self._plan.source_sizes), output
        )[0]

    def masks(self, planes: np.ndarray) -> np.ndarray:
        """(K, H, W) of any type. Their values are only moved, so they travel as the integers that have their bits."""
        self._check(planes.shape[1:])
        dtype, fill = planes.dtype, self._run.mask_fill
        if not len(planes):
            return np.empty((0, *self.size), dtype)
        warp, has_holes = _for_masks(self._plan.drawn)
        if warp and dtype.itemsize in _WORDS:
            word, result = _WORDS[dtype.itemsize]
            bits = int(np.array(fill).astype(dtype).view(word))
            moved = warp.run([planes.view(word)], self._plan.rows, bits, result).numpy().view(dtype)
            return np.asarray(self._geometry.with_holes(moved[None])[0]) if has_holes else moved
        # There are several fills, so find each output pixel's place in the source, or else its fill.
        kind, geometry, sizes = Segmentation(fill=int(fill)), self._geometry, self._plan.source_sizes
        places = np.arange(_FIRST_INDEX, _FIRST_INDEX + planes[0].size, dtype=np.int32).reshape(
            planes.shape[1:]
        )
        found = kind.apply(kind.read([places], sizes), geometry)[0].numpy()
        values = planes.reshape(len(planes), -1).take(found - _FIRST_INDEX, axis=1, mode="clip")
        return np.where(found >= _FIRST_INDEX, values, found.astype(dtype))

    def boxes(self, objects: Objects, boxes: Any) -> tuple[np.ndarray, Ints]:
        """The boxes that stay, and their rows."""
        bound = self._run._route(objects).target.target  # type: ignore[union-attr]
        (result,) = bound.apply(bound.read([_as_objects(boxes)], self._plan.source_sizes), self._geometry)
        return result["boxes"].numpy(), result["index"].numpy()

    def points(self, points: np.ndarray) -> tuple[Floats, Bools]:
        """Where (K, 2) pixel indexes go, and whether they can be seen there."""
        moved = _POINTS.apply(np.column_stack([points, np.ones(len(points))])[None], self._geometry)[0]
        return moved[:, :2], moved[:, 2] > 0


def _for_masks(drawn: PlanData) -> tuple[MaskWarp | None, bool]:
    """For all calls planned together: the warp, unless a step has its own fill, and whether there are holes."""
    if MaskWarp not in drawn.lowered:
        whole = Geometry.of(Plan(drawn), backends.load("cpu"), _CPU)
        has_one_fill = all(isinstance(one, Warp) and one.mask_fill is None for one in whole.stages)
        drawn.lowered[MaskWarp] = (
            MaskWarp(whole.for_masks().warps) if has_one_fill else None,
            bool(whole.holes),
        )
    result: tuple[MaskWarp | None, bool] = drawn.lowered[MaskWarp]
    return result


def _as_objects(boxes: Any) -> dict[str, Any]:
    return {"boxes": boxes, "labels": np.zeros(len(boxes), np.int64)}
