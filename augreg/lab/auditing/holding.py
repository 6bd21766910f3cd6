"""Rewriting a pipeline's steps, however they are nested, so that they stay within an audit's limits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from augreg.lab.auditing.strengths.limits import Harm, Limit
from augreg.steps import (
    Albumentations,
    Blur,
    ColorJitter,
    Erase,
    GaussianNoise,
    Grayscale,
    Group,
    HSVJitter,
    Identity,
    Invert,
    OneOf,
    RandAugment,
    RandomResizedCrop,
    Resample,
    SomeOf,
    TrivialAugment,
    libraries,
)
from augreg.steps.arguments import Range
from augreg.steps.base import Step
from augreg.steps.choices import eval_forms
from augreg.steps.wrapped import Wrapped

# For each kind of step, the argument that each limit bounds.
_BOUNDED: dict[type[Step], dict[str, str]] = {
    ColorJitter: {name: name for name in ("hue", "saturation", "brightness", "contrast")},
    HSVJitter: {"hue": "hue"},
    Grayscale: {"grayscale": "p"},
    Invert: {"invert": "p"},
    RandomResizedCrop: {"crop": "scale"},
    Erase: {"erase": "scale"},
    Blur: {"blur": "sigma"},
    GaussianNoise: {"noise": "std"},
}


class Place(NamedTuple):
    """Where a step stands in a pipeline."""

    preprocessing: tuple[Step, ...] = ()  # the evaluation forms of the steps before it
    only_for: tuple[tuple[str | int, ...], ...] = ()  # the `classes` of the groups around it


class Held(NamedTuple):
    step: Step | None  # None if it has to go
    harms: dict[str, list[Harm]]  # those that it caused, by the limit's name


Rewrite = Callable[[Step, Place], Step | None]


def held_to(steps: Iterable[Step], limits: Mapping[str, Limit]) -> tuple[Step, ...]:
    """For steps that get the images at their stored size and in 0..1. Steps that no limit bounds stay as they are."""
    harms = {name: limit.harms for name, limit in limits.items()}
    return rewritten(steps, lambda step, _: within(step, harms, {}).step, Place())


def rewritten(steps: Iterable[Step], rewrite: Rewrite, place: Place) -> tuple[Step, ...]:
    """With each random step replaced by what `rewrite` makes of it, or left out where that is None."""
    kept = []
    for step in steps:
        kept.append(_rewritten(step, rewrite, place))
        place = place._replace(preprocessing=(*place.preprocessing, *eval_forms([step])))
    return tuple(step for step in kept if step is not None)


def _rewritten(step: Step, rewrite: Rewrite, place: Place) -> Step | None:
    if step.for_eval() == step or getattr(step, "p", 1) == 0:
        return step
    if isinstance(step, OneOf | SomeOf):
        weights = getattr(step, "weights", None) or [1] * len(step.steps)
        choices = (
            (_rewritten(one, rewrite, place) or Identity()) if weight else one
            for one, weight in zip(step.steps, weights, strict=True)
        )
        return replace(step, steps=tuple(choices))
    if isinstance(step, Group | Resample):
        if isinstance(step, Group) and step.classes:
            place = place._replace(only_for=(*place.only_for, step.classes))
        inside = rewritten(step.steps, rewrite, place)
        return replace(step, steps=inside) if inside else None
    if (parts := _taken_apart(step)) is None:
        return rewrite(step, place)
    new = _rewritten(parts, rewrite, place)
    return step if new == parts else new


def _taken_apart(step: Step) -> Group | None:
    """A step that stands for several, as a group of steps that a file can hold."""
    if isinstance(step, TrivialAugment):
        return Group(tuple(TrivialAugment().expand()), step.p)
    if isinstance(step, RandAugment):
        magnitude = step.magnitude * 30 / ((step.bins or 31) - 1)
        return Group(tuple(RandAugment(step.n, magnitude).expand()), step.p)
    if isinstance(step, Wrapped) and len(step.transforms) > 1 and step.form == "array" and not step.forced:
        return Group(tuple(replace(step, transforms=(one,)) for one in step.transforms))
    if isinstance(step, Albumentations) and libraries.name_of(whole := step.transform.wrapped) == "A.Compose":
        return Group(tuple(map(Albumentations, whole.transforms)) or (Identity(),), step.p * whole.p)
    return None


def is_bounded(step: Step) -> bool:
    """Whether the limits say all there is to say about this step."""
    return type(step) in _BOUNDED and not isinstance(step, HSVJitter)


def within(step: Step, harms: Mapping[str, list[Harm]], units: Mapping[str, float]) -> Held:
    """`harms` has the mildest first. `units` turn a limit into the step's own units, where those differ."""
    caused = {}
    for name, argument in _BOUNDED.get(type(step), {}).items():
        value, unit = getattr(step, argument), units.get(name, 1)
        if name == "blur" and (narrow := _widest_sigma(step)):
            value = _bounded(name, value, narrow)
        if found := [one for one in harms.get(name, ()) if _bounded(name, value, one.safe * unit) != value]:
            caused[name] = found
            if argument == "p" or (found[0].safe == 0 and len(_BOUNDED[type(step)]) == 1 and name != "hue"):
                return Held(None, caused)
            step = replace(step, **{argument: _bounded(name, value, found[0].safe * unit)})  # type: ignore[type-var]
    return Held(step, caused)


def _bounded(name: str, value: Range, limit: float) -> Range:
    if not isinstance(value, tuple):
        return min(value, round(limit, 6))
    center = int(name in ("saturation", "brightness", "contrast"))
    low, high = (limit, 1) if name == "crop" else (round(center - limit, 6), round(center + limit, 6))
    return min(max(value[0], low), high), min(max(value[1], low), high)


def _widest_sigma(blur: Step) -> float:
    """A small kernel cuts the Gaussian off, so it blurs no more than a box of its size. 0 if nothing cuts it."""
    assert isinstance(blur, Blur)
    least, most = blur.size if isinstance(blur.size, tuple) else (blur.size, blur.size)
    return round(((max(most, blur.height or 0) | 1) ** 2 - 1) ** 0.5 / 12**0.5, 2) if least else 0
