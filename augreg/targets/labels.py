"""Class labels: the kind of target that a pipeline has unless it declares another."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from augreg.backends.plain import upload
from augreg.core import limits
from augreg.core.classes import class_indexes, one_hot, untouched
from augreg.ops.plan import Classes, Plan
from augreg.ops.stages import Sizes
from augreg.planning.program import Program, needs_classes
from augreg.targets.base import Read
from augreg.targets.mixing import mixed_targets


class _Untouched(NamedTuple):
    values: Any


class Labels:
    """Class indexes or (N, K) floats if a step or the guard reads them. Otherwise anything, which passes untouched."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._needs_indexes = program.reads_classes or program.label_step
        self.needed_by = self._needs_indexes or program.mixer
        self._mover = program.first(lambda traits: traits.moves_pixels or traits.hides_geometry)

    def read(self, values: Any, sizes: Sizes, single: bool) -> Read:
        if not self.needed_by:
            if not (single or isinstance(values, dict)):
                _check_count(
                    len(values) if hasattr(values, "__len__") and getattr(values, "ndim", 1) else 1, sizes
                )
            if self._mover and len(sizes):
                self._warn_of_undeclared_mask(values, sizes, single)
            return Read(_Untouched(values))
        if not self._needs_indexes and (floats := _float_rows(values, single)) is not None:
            _check_count(len(floats), sizes)
            return Read(floats)
        program = self._program
        other = "" if self._needs_indexes else ", or (N, K) floats"
        indexes = class_indexes(values, program.class_count, self.needed_by, other).reshape(-1)
        if program.mixer and program.class_count is None:
            raise ValueError(needs_classes(program.mixer))
        if program.mixer and program.class_count == 1:
            raise ValueError(f"{program.mixer} needs at least two classes, and there is one class only")
        _check_count(len(indexes), sizes)
        return Read(indexes, Classes(indexes))

    def follow(self, values: Any, plan: Plan, single: bool, device: torch.device) -> Any:
        if isinstance(values, _Untouched):
            return untouched(values.values, single)
        program = self._program
        targets = plan.labels if program.reads_classes else values
        assert targets is not None
        if targets.ndim == 1 and (program.mixer or program.smoothings):
            assert program.class_count
            if len(targets) * program.class_count > limits.MAX_BATCH_VALUES:
                raise ValueError(
                    f"{len(targets):,} soft targets over {program.class_count:,} classes are past the limit. "
                    "Use smaller batches"
                )
            targets = one_hot(targets, program.class_count)
        if program.mixer:
            targets = mixed_targets(targets, plan.stages)
        for smooth in program.smoothings:
            targets = smooth(targets)
        return upload(targets[0, ...] if single else targets, device)

    def _warn_of_undeclared_mask(self, values: Any, sizes: Sizes, single: bool) -> None:
        if getattr(values, "ndim", 2) < 2:
            return
        height, width = sizes[0].tolist()
        if min(height, width) > 1 and _has_size(values, (height, width), stacked=not single):
            warnings.warn(
                f"the target has the image's size, {height}×{width}, but {self._mover} moves only the image. To move "
                "both, give the pipeline targets=ar.Segmentation() or targets=ar.PairedImage()",
                stacklevel=1,
            )


def _has_size(target: Any, size: tuple[int, int], stacked: bool) -> bool:
    if isinstance(target, dict):
        return any(_has_size(value, size, stacked) for value in target.values())
    if stacked and isinstance(target, list | tuple):
        return bool(target) and _has_size(target[0], size, stacked=False)
    if isinstance(target, PIL.Image.Image):
        return target.size[::-1] == size
    shape = tuple(getattr(target, "shape", ()))[stacked:]
    return size in (shape[:2], shape[-2:])


def _check_count(count: int, sizes: Sizes) -> None:
    if count != len(sizes):
        raise ValueError(f"there are {len(sizes)} images and {count} labels; give one label per image")


def _float_rows(values: Any, single: bool) -> NDArray[np.float32] | None:
    """Multi-label, soft or binary targets as (N, K), or None if `values` are something else."""
    tensor = untouched(values, single)
    if not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point() or tensor.ndim != 2 - single:
        return None
    return np.array(tensor.detach().cpu().float().numpy(), ndmin=2)
