"""Walk another library's pipeline, and keep track of what its image is at each point."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from augreg.conversion.rules import RULES, NoNativeForm
from augreg.core.checks import show
from augreg.planning.slots import flatten
from augreg.steps.always import Always, is_deterministic
from augreg.steps.base import Step
from augreg.steps.choices import Group, Identity, OneOf
from augreg.steps.libraries import is_albumentations, is_preprocessing, leaves, members, name_of
from augreg.steps.resample import Resample
from augreg.steps.wrapped import Form, Wrapped

# The type that a torchvision pipeline takes, by the first of these that it has.
_FIRST_TAKES: dict[str, Form] = {
    "tv.ToPILImage": "array",
    **dict.fromkeys(
        ["tv.ToTensor", "tv.ToImage", "tv.PILToTensor", "timm.MaybeToTensor", "timm.MaybePILToTensor"], "pil"
    ),
    **dict.fromkeys(
        ["tv.ToDtype", "tv.ConvertImageDtype", "tv.Normalize", "tv.RandomErasing", "tv.GaussianNoise"],
        "tensor",
    ),
}


class Unconverted(NamedTuple):
    name: str
    reason: str
    in_eval: bool
    moves_targets: bool

    @property
    def gets_image_alone(self) -> bool:
        """Whether it is code that may move pixels, and that takes no targets."""
        return not self.moves_targets and ("." not in self.name or self.name == "tv.Lambda")


@dataclass
class Context:
    form: Form  # the type that the original's image has here
    floats: bool = False  # otherwise it has 8 bits
    normalized: bool = False  # so its values may lie outside 0..1
    conditional: bool = False  # not every sample gets here
    evaluating: bool = False  # it is the pipeline for evaluation
    overrides_mask_fill: bool = False  # the user has given `Segmentation(fill=)`
    mask_fills: list[float] = field(default_factory=list)
    unconverted: list[Unconverted] = field(default_factory=list)
    skippable: list[str] = field(default_factory=list)  # transforms that could skip their preprocessing
    options: dict[str, Any] = field(default_factory=dict)  # what transforms have said of types and boxes

    @classmethod
    def before(cls, transform: Any, **settings: Any) -> Context:
        """At the start of a pipeline, whose input is the library's usual type unless its transforms show otherwise."""
        if isinstance(transform, type | Step) or not callable(transform):
            hint = " Put them in its library's Compose" * isinstance(transform, list | tuple)
            raise TypeError(
                f"{show(transform)} is not a built transform of albumentations, torchvision or timm.{hint}"
            )
        if is_albumentations(transform):
            return cls("array", **settings)
        names = list(map(name_of, leaves(transform)))
        first = next((name for name in names if name in _FIRST_TAKES), None)
        form = _FIRST_TAKES.get(first or "", "pil")
        form = "tensor" if form == "array" and names[0].startswith("tv.") and names[0] != first else form
        return cls(form, floats=first == "tv.Normalize", **settings)

    @property
    def white(self) -> float:
        """The original's value for augreg's 1. Divide its fills and thresholds by this."""
        return 1.0 if self.floats else 255.0

    def copy(self) -> Context:
        return Context(**{name: copy.copy(value) for name, value in vars(self).items()})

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
        saved = self.copy()
        try:
            return self._native(transform, forced)
        except NoNativeForm as reason:
            vars(self).update(vars(saved))
            return [self._wrapped(transform, forced, str(reason))]

    def _wrapped(self, transform: Any, forced: bool, reason: str) -> Wrapped:
        form: Form = "tv_tensor" if self.form == "tensor" and self.options.get("tv_tensor") else self.form
        in_eval = self.evaluating or (not self.conditional and is_preprocessing(transform))
        wrapped = Wrapped((transform,), form, self.floats, forced, in_eval)
        self.unconverted.append(Unconverted(name_of(transform), reason, in_eval, wrapped.moves_targets))
        names = set(map(name_of, leaves(transform)))
        self.normalized = self.normalized or not names.isdisjoint(("A.Normalize", "tv.Normalize"))
        self.floats = (self.floats or self.normalized) and names.isdisjoint(("A.FromFloat", "tv.ToPILImage"))
        self.normalized = self.normalized and self.floats
        self.form = "pil" if "tv.ToPILImage" in names else self.form
        return wrapped

    def _native(self, transform: Any, forced: bool) -> list[Step]:
        name = name_of(transform)
        if (rule := RULES.get(name)) is None:
            raise NoNativeForm(
                "it has no counterpart" if "." in name and "Lambda" not in name else "it is your own code"
            )
        p = 1.0 if forced or rule.own_p else float(getattr(transform, "p", 1))
        if p == 0:
            return []
        normalized, conditional = self.normalized, self.conditional
        self.conditional = conditional or p < 1
        try:
            result = rule.convert(transform, self)
        except ValueError as error:
            raise NoNativeForm(str(error)) from error
        steps, self.conditional = [result] if isinstance(result, Step) else list(result), conditional
        if members(transform) is not None:  # its members have been through here
            is_whole = name in ("A.Compose", "A.ReplayCompose") and transform.main_compose and p < 1
            return (self.always_preprocessed if is_whole else self.with_chance)(steps, p, name)
        if normalized and _any_has(steps, "needs_unit_range"):
            raise NoNativeForm("it follows Normalize, and augreg's step takes values in 0..1")
        if any(one.moves_targets for one in self.unconverted) and _any_has(steps, "needs_regions"):
            raise NoNativeForm("it needs to know where a wrapped transform has put the targets")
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
        if isinstance(step, Resample):  # inside, the chance can be the step's own
            return [dataclasses.replace(step, steps=tuple(self.with_chance(list(step.steps), p, name)))]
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


def _any_has(steps: Sequence[Step], trait: str) -> bool:
    return any(getattr(slot.traits, trait) for slot in flatten(steps))
