"""A step that runs another library's transforms, or a user's own, as their original pipeline did."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from augreg.ops.stages import External
from augreg.steps.base import Action, Request, Step, Traits

Form = Literal["array", "pil", "tensor"]


@dataclass(frozen=True)
class Wrapped(Step):
    transforms: tuple[Any, ...]
    form: Form
    floats: bool = False
    forced: bool = False
    in_eval: bool = False

    @classmethod
    def of(cls, transform: Any, form: Form, floats: bool, forced: bool, conditional: bool) -> Wrapped:
        return cls((copy.deepcopy(transform),), form, floats, forced)

    def after(self, earlier: Step) -> Wrapped | None:
        """Both as one step, if that can be, so that nothing comes between what one returns and the other takes."""
        if not isinstance(earlier, Wrapped) or earlier.in_eval != self.in_eval:
            return None
        return dataclasses.replace(earlier, transforms=earlier.transforms + self.transforms)

    @property
    def traits(self) -> Traits:
        return Traits(actions=(External,))

    def act(self, request: Request) -> list[Action]:
        seeds = request.rng.integers(0, 2**52)
        return [External(None, request.mask, seeds, np.zeros(len(seeds), bool))]
