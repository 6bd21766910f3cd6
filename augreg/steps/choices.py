"""Steps that decide which other steps a sample gets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg import _old_pickles
from augreg.core import limits
from augreg.core.checks import integer, is_number, show, suggest
from augreg.core.rng import Ints
from augreg.io import config
from augreg.steps.arguments import several
from augreg.steps.base import DrawRequest, Step, Traits


def checked_steps(steps: Any) -> tuple[Step, ...]:
    if isinstance(steps, str | dict | set) or not isinstance(steps, Iterable):
        raise TypeError(f"steps must be a list such as [ar.Rotate(15)], not {show(steps)}")
    steps = tuple(steps)
    if len(steps) > limits.MAX_STEPS:
        raise ValueError(f"{len(steps):,} steps are past the limit of {limits.MAX_STEPS:,}")
    for step in steps:
        if isinstance(step, type) and issubclass(step, Step):
            raise TypeError(f"{step.__name__} is a class, not a step. Call it: {step.__name__}(…)")
        if not isinstance(step, Step):
            external = any(kind.__module__.startswith("albumentations") for kind in type(step).__mro__)
            fix = (
                "Wrap it in ar.Albumentations(…), or convert the whole pipeline with ar.convert"
                if external
                else "Use augreg's steps, subclass ar.PixelStep, or convert a whole pipeline with ar.convert"
            )
            raise TypeError(f"{show(step)} is not an augreg step. {fix}")
    return steps


def conditional_steps(steps: Any) -> tuple[Step, ...]:
    checked = checked_steps(steps)
    if not checked:
        raise ValueError("steps is empty, so there is nothing to choose")
    for step in checked:
        if step.traits.unconditional:
            raise ValueError(f"{type(step).__name__} holds for every sample, so it belongs outside")
    return checked


def eval_forms(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(form for step in steps if (form := step.for_eval()) is not None)


@dataclass(frozen=True)
class Identity(Step):
    """Leave the image as it is. As a choice of `OneOf`, it lets a sample skip a crop and keep its own size.

    Examples:
        >>> step = ar.OneOf([ar.RandomCrop(4), ar.Identity()], weights=[0.8, 0.2])
    """


class Part(Step):
    """One of the parts that an enclosing step is made of. All parts read that step's random stream, and so agree."""


@dataclass(frozen=True)
class OneOf(Step):
    """One of several steps for each sample.

    In evaluation it does nothing, unless every choice is a crop. Then it is the first one's evaluation form.

    Args:
        steps: The choices. A chosen step's own `p` still applies.
        weights: Their relative chances, which are equal by default.
        p: The chance that a sample gets any of them.

    Examples:
        >>> ar.Pipeline([ar.OneOf([ar.Blur(), ar.Grayscale()], weights=[3, 1])])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    steps: tuple[Step, ...]
    weights: tuple[float, ...] | None = None
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        steps = conditional_steps(self.steps)
        weights = None if self.weights is None else several("weights", self.weights, 0, 1e12)
        if weights is not None and (len(weights) != len(steps) or not any(weights)):
            raise ValueError(
                f"weights must be {len(steps)} numbers, one per step and not all 0, not {show(weights)}"
            )
        return {"steps": steps, "weights": weights}

    @property
    def traits(self) -> Traits:
        fallback = eval_forms([self]) if self.p < 1 else ()
        return Traits(
            branches=tuple((step,) for step in self.steps), fallback=fallback, picks_one=True, picks=True
        )

    def pick_branches(self, request: DrawRequest) -> Ints:
        if self.weights is None:
            return request.rng.integers(0, len(self.steps) - 1)
        edges = np.cumsum(self.weights)
        return np.searchsorted(edges / edges[-1], request.rng.uniform(), side="right")

    def for_eval(self) -> Step | None:
        """Nothing, unless every choice sets the size: evaluation needs that size too."""
        forms = eval_forms(self.steps)
        sets_size = len(forms) == len(self.steps) and all(map(_sets_size, forms))
        return forms[0] if sets_size else None


def _sets_size(eval_form: Step) -> bool:
    traits = eval_form.traits
    return traits.moves_pixels or any(_sets_size(step) for branch in traits.branches for step in branch)


class _LabelIndex(int):
    """A file's classes are names, so a label index is written as `{index: 3}`."""

    @classmethod
    def from_config(cls, value: Any) -> int:
        if not isinstance(value, dict) or list(value) != ["index"]:
            raise ValueError(f"a class is a name or {{index: N}}, not {show(config.plain(value))}")
        return config.convert(value["index"], int, "index")


@dataclass(frozen=True)
class Group(Step):
    """Apply several steps together, or not at all.

    A sample that is left out gets the evaluation form of any crops, so that sizes still agree.

    Args:
        steps: The steps, in order.
        p: The chance that a sample gets them.
        classes: Only samples of these names or label indexes get them.
        epochs: (start, stop) limits them to `start <= epoch < stop`, and a `stop` of None has no end. It needs the
            epoch, which `ar.DataLoader` gives.

    Examples:
        >>> ar.Pipeline([ar.Group([ar.Grayscale(), ar.Rotate(30)], p=0.5)])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    steps: tuple[Step, ...]
    p: float = 1.0
    classes: tuple[str | _LabelIndex, ...] | None = None
    epochs: tuple[int, int | None] | None = None

    def checked(self) -> dict[str, Any]:
        return {
            "steps": conditional_steps(self.steps),
            "classes": None if self.classes is None else _class_list(self.classes),
            "epochs": None if self.epochs is None else _epoch_range(self.epochs),
        }

    @property
    def traits(self) -> Traits:
        limited = self.classes is not None or self.epochs is not None
        return Traits(
            branches=(self.steps,),
            fallback=eval_forms(self.steps) if limited or self.p < 1 else (),
            picks=limited,
            reads_classes=self.classes is not None,
            needs_epoch=self.epochs is not None,
        )

    def check_classes(self, names: tuple[str, ...] | None) -> None:
        if self.classes is not None:
            self._indexes(names)

    def _indexes(self, names: tuple[str, ...] | None) -> list[int]:
        indexes: list[int] = []
        for wanted in self.classes or ():
            if not isinstance(wanted, str):
                if names is not None and wanted >= len(names):
                    raise ValueError(
                        f"Group has label index {wanted}, but there are only {len(names)} classes"
                    )
                indexes.append(wanted)
            elif names is None:
                raise ValueError(
                    "Group names classes, so the pipeline needs them: pass classes=dataset.classes"
                )
            elif wanted not in names:
                raise ValueError(
                    f"Group names class {wanted!r}, which is not among the {len(names)} classes."
                    + suggest(wanted, names)
                )
            else:
                indexes += [index for index, name in enumerate(names) if name == wanted]
        return indexes

    def pick_branches(self, request: DrawRequest) -> Ints:
        classes, epochs = request.samples.classes, request.samples.epochs
        chosen = np.ones(len(request.samples.keys), bool)
        if self.epochs is not None:
            assert epochs is not None
            start, stop = self.epochs
            chosen &= (epochs >= start) & (stop is None or epochs < stop)
        if self.classes is not None:
            assert classes is not None
            listed = np.isin(classes.indexes, self._indexes(request.class_names))
            chosen &= listed if classes.rows is None else np.bincount(classes.rows, listed, len(chosen)) > 0
        return np.where(request.select(chosen), 0, -1)

    def for_eval(self) -> Step | None:
        forms = eval_forms(self.steps)
        return Group(forms) if forms else None

    def to_config(self) -> Any:
        written = super().to_config()
        if self.classes is not None:
            (arguments,) = written.values()
            arguments["classes"] = [
                name if isinstance(name, str) else {"index": name} for name in self.classes
            ]
        return written


def _class_list(classes: Any) -> tuple[str | int, ...]:
    if isinstance(classes, str | bytes | dict) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list of names or label indexes, not {show(classes)}")
    listed = tuple(
        str(name) if isinstance(name, str) else integer("each of classes", name, 0, limits.MAX_CLASSES - 1)
        for name in classes
    )
    if not listed:
        raise ValueError("classes is empty, so no sample would get the steps")
    return listed


def _epoch_range(epochs: Any) -> tuple[int, int | None]:
    if is_number(epochs) or not isinstance(epochs, tuple | list) or len(epochs) != 2:
        raise ValueError(f"epochs must be a pair (start, stop), not {show(epochs)}")
    start = integer("the start of epochs", epochs[0], 0, 2**62)
    return start, None if epochs[1] is None else integer("the stop of epochs", epochs[1], start, 2**62)


__getattr__ = _old_pickles.module_getattr(__name__)
