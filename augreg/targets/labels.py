"""Class labels: the kind of target that a pipeline has unless it declares another."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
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
from augreg.targets.undeclared import warn_if_undeclared


class _Untouched(NamedTuple):
    values: Any


class Labels:
    """Class indexes or (N, K) floats if a step or the guard reads them. Otherwise anything, which passes untouched."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._needs_indexes = program.reads_classes or program.label_step
        self.needed_by = self._needs_indexes or program.mixing_step

    def read(self, values: Any, sizes: Sizes, single: bool, frames: int = 1) -> Read:
        program = self._program
        if not self.needed_by:
            if not (single or isinstance(values, dict)):
                has_rows = hasattr(values, "__len__") and getattr(values, "ndim", None) != 0
                _check_count(len(values) if has_rows else 1, sizes)
            if len(sizes):
                warn_if_undeclared(values, program, sizes[0], stacked=not single)
            return Read(_Untouched(values))
        if not self._needs_indexes and (floats := _float_rows(values, single)) is not None:
            _check_count(len(floats), sizes)
            return Read(floats)
        other = "" if self._needs_indexes else ", or (N, K) floats"
        indexes = class_indexes(values, program.class_count, self.needed_by, other).reshape(-1)
        if program.mixing_step and program.class_count is None:
            raise ValueError(needs_classes(program.mixing_step))
        if program.mixing_step and program.class_count == 1:
            raise ValueError(f"{program.mixing_step} needs at least two classes, and there is one class only")
        _check_count(len(indexes), sizes)
        return Read(indexes, Classes(indexes))

    def follow(self, values: Any, plan: Plan, single: bool, device: torch.device) -> Any:
        if isinstance(values, _Untouched):
            return untouched(values.values, single)
        program = self._program
        targets: Any = plan.labels if program.reads_classes else values
        if targets.ndim == 1 and (program.mixing_step or program.smoothings):
            assert program.class_count
            if len(targets) * program.class_count > limits.MAX_BATCH_VALUES:
                raise ValueError(
                    f"{len(targets):,} soft targets over {program.class_count:,} classes are past the limit. "
                    "Use smaller batches"
                )
            targets = one_hot(targets, program.class_count)
        if program.mixing_step:
            targets = mixed_targets(targets, plan.stages)
        for smooth in program.smoothings:
            targets = smooth(targets)
        return upload(targets[0, ...] if single else targets, device)


def _check_count(count: int, sizes: Sizes) -> None:
    if count != len(sizes):
        raise ValueError(f"there are {len(sizes)} images and {count} labels; give one label per image")


def _float_rows(values: Any, single: bool) -> NDArray[np.float32] | None:
    """Multi-label, soft or binary targets as (N, K), or None if `values` are something else."""
    tensor = untouched(values, single)
    if not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point() or tensor.ndim != 2 - single:
        return None
    return np.array(tensor.detach().cpu().float().numpy(), ndmin=2)
