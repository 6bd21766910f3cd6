"""Steps that draw nothing, as preprocessing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.rng import Stream, derive
from augreg.ops.plan import Samples
from augreg.steps.base import Distortion, DrawRequest, Step, Traits
from augreg.steps.choices import checked_steps

_TRIAL_SAMPLES = 64
_TRIAL_SIZE = (1200, 1600)


@dataclass(frozen=True)
class Always(Step):
    """Apply `steps` to every sample, in evaluation too. They must give every image the same treatment.

    Resizes, center crops and `Normalize` stay in evaluation by themselves. This is for other preprocessing.

    Args:
        steps: Steps with `p=1` and no range to draw from.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Always([ar.Invert()]), ar.Rotate(10)])
        >>> pipeline.for_eval()(np.zeros((8, 8), np.uint8)).min().item()
        1.0
    """

    steps: tuple[Step, ...]

    def checked(self) -> dict[str, Any]:
        steps = checked_steps(self.steps)
        for step in steps:
            if not is_deterministic(step):
                raise ValueError(
                    f"steps must draw nothing, since they run in evaluation, and {step!r} is random"
                )
        if not steps:
            raise ValueError("steps is empty")
        return {"steps": steps}

    @property
    def traits(self) -> Traits:
        return Traits(branches=(self.steps,))

    def for_eval(self) -> Step:
        return self


def is_deterministic(step: Step) -> bool:
    """Whether some trial samples all get the same from `step`."""
    traits = step.traits
    if step.for_eval() == step:
        return True
    if getattr(step, "p", 1) < 1 or traits.picks or traits.is_external or traits.mixes_samples:
        return False
    if traits.branches:
        return all(is_deterministic(one) for one in traits.branches[0])
    if traits.needs_regions or not traits.actions or Distortion in traits.actions:
        return False
    keys, sizes = derive(0, np.arange(_TRIAL_SAMPLES)), np.tile(_TRIAL_SIZE, (_TRIAL_SAMPLES, 1))
    try:
        return _rows_are_equal(
            step.act(DrawRequest(Stream(keys, 0), sizes, None, Samples(keys, sizes), None, None))
        )
    except ValueError:  # a random crop that is larger than the trial's images
        return False


def _rows_are_equal(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.ndim == 0 or (value == value[:1]).all())
    if isinstance(value, Mapping):
        return all(map(_rows_are_equal, value.values()))
    return not isinstance(value, tuple | list) or all(map(_rows_are_equal, value))
