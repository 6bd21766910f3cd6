"""Walk another library's pipeline, and keep track of what its image is at each point."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from augreg.conversion.rules import RULES, NoNativeForm
from augreg.steps.always import Always, is_deterministic
from augreg.steps.base import Step
from augreg.steps.choices import Group, Identity, OneOf
from augreg.steps.libraries import name_of
from augreg.steps.wrapped import Form, Wrapped


class Unconverted(NamedTuple):
    name: str
    reason: str
    in_eval: bool


@dataclass
class Context:
    form: Form  # the type that the original's image has here
    floats: bool = False  # otherwise it has 8 bits
    normalized: bool = False  # so its values may lie outside 0..1
    conditional: bool = False  # not every sample gets here
    overrides_mask_fill: bool = False  # the user has given `Segmentation(fill=)`
    mask_fills: list[float] = field(default_factory=list)
    unconverted: list[Unconverted] = field(default_factory=list)
    skippable: list[str] = field(default_factory=list)  # transforms that could skip their preprocessing
    options: dict[str, Any] = field(
        default_factory=dict
    )  # what transforms have said of `dtype` and of the boxes

    @property
    def white(self) -> float:
        """The original's value for augreg's 1. Divide its fills and thresholds by this."""
        return 1.0 if self.floats else 255.0

    def mask_fill(self, value: float) -> float | None:
        """Record what a transform puts outside a mask. Returns None where the target's own `fill` will be that."""
        self.mask_fills.append(value)
        return None if self.overrides_mask_fill or value == self.mask_fills[0] else value

    def sequence(self, transforms: Iterable[Any]) -> list[Step]:
        steps: list[Step] = []
        for step in (step for transform in transforms for step in self.steps_of(transform)):
            if steps and isinstance(step, Wrapped) and (joined := step.after(steps[-1])):
                steps[-1] = joined
            else:
                steps.append(step)
        return steps

    def alternatives(self, transforms: Iterable[Any], forced: bool = False) -> list[Step]:
        """One step for each transform, of which a sample gets only some. With `forced`, their own `p` is ignored."""
        before, self.conditional = (self.form, self.floats, self.conditional), True
        branches = [self.steps_of(transform, forced) for transform in transforms]
        self.conditional = before[2]
        if (self.form, self.floats) != before[:2] or any(map(_normalizes, branches)):
            raise NoNativeForm("only some of its choices normalize the image or change its type")
        return [as_one(branch) for branch in branches]

    def steps_of(self, transform: Any, forced: bool = False) -> list[Step]:
        """The native steps, or else the transform itself, wrapped."""
        saved = {name: copy.copy(value) for name, value in vars(self).items()}
        try:
            return self._native(transform, forced)
        except NoNativeForm as reason:
            vars(self).update(saved)
            wrapped = Wrapped.of(transform, self.form, self.floats, forced, self.conditional)
            self.unconverted.append(Unconverted(name_of(transform), str(reason), wrapped.in_eval))
            if name_of(transform) == "A.Normalize":
                self.floats = self.normalized = True
            return [wrapped]

    def _native(self, transform: Any, forced: bool) -> list[Step]:
        name = name_of(transform)
        if (rule := RULES.get(name)) is None:
            raise NoNativeForm("it has no counterpart" if "." in name else "it is your own code")
        p = 1.0 if forced or rule.own_p else float(getattr(transform, "p", 1))
        if p == 0:
            return []
        normalized, conditional, self.conditional = (
            self.normalized,
            self.conditional,
            self.conditional or p < 1,
        )
        try:
            result = rule.convert(transform, self)
        except ValueError as error:
            raise NoNativeForm(str(error)) from error
        steps, self.conditional = [result] if isinstance(result, Step) else list(result), conditional
        if hasattr(transform, "transforms") or name == "nn.Sequential":  # its members have been through here
            return self.with_chance(steps, p, name)
        if normalized and any(map(_needs_unit_range, steps)):
            raise NoNativeForm("it follows Normalize, and augreg's step takes values in 0..1")
        if p == 1 and not conditional and all(map(is_deterministic, steps)):
            return [step if step.for_eval() == step else Always((step,)) for step in steps]
        return self.with_chance(steps, p, name)

    def with_chance(self, steps: list[Step], p: float, name: str) -> list[Step]:
        """`steps` with the chance `p`. A sample that is left out stays as it is, unless it would go unnormalized."""
        if p == 1 or not steps:
            return steps
        if _normalizes(steps):
            return self.always_preprocessed(steps, p, name)
        step = as_one(steps)
        if any(one.for_eval() is not None for one in steps):
            return [OneOf((step, Identity()), (p, round(1 - p, 12)))]
        return [dataclasses.replace(step, p=step.p * p) if hasattr(step, "p") else Group((step,), p)]  # type: ignore[type-var]

    def always_preprocessed(self, steps: list[Step], p: float, name: str) -> list[Step]:
        """`steps` with the chance `p`. A sample that is left out is still resized, cropped and normalized."""
        if all(step.for_eval() is None for step in steps):
            return self.with_chance(steps, p, name)
        self.skippable.append(f"{name}(p={p:g})")
        result: list[Step] = []
        run: list[Step] = []
        for step in [*steps, None]:
            if step is not None and not step.traits.unconditional:
                run.append(step)
                continue
            result += run if all(one.for_eval() == one for one in run) else [Group(tuple(run), p)]
            result += [step] if step else []
            run = []
        return result


def as_one(steps: Sequence[Step]) -> Step:
    return steps[0] if len(steps) == 1 else Group(tuple(steps)) if steps else Identity()


def _normalizes(steps: Iterable[Step]) -> bool:
    return any(step.traits.unconditional for step in steps)


def _needs_unit_range(step: Step) -> bool:
    traits = step.traits
    return traits.needs_unit_range or any(
        _needs_unit_range(one) for branch in traits.branches for one in branch
    )
