"""Judging the steps of a user's pipeline, and making a pipeline of them that does no harm."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from augreg import steps as kinds
from augreg.engine.spec import PipelineSpec
from augreg.guard import Guard
from augreg.lab.auditing.holding import Place, is_bounded, rewritten, within
from augreg.lab.auditing.strengths.changes import Change, Level
from augreg.lab.auditing.strengths.limits import Examiner, Harm, Limit
from augreg.pipeline import Pipeline
from augreg.steps.base import Step
from augreg.steps.policies import Policy

_DRAWS = 4
_LEAST_HARM = 0.15  # lower than for a fixed strength, as only the strongest of a step's draws may harm
_FRACTIONS = (0.25, 0.5)  # of a step's strength, to fall back on
_LARGEST_CANVAS = 512**2  # pixels
_POSES = (kinds.Flip, kinds.Rotate, kinds.Rotate90)  # the guard's business

# The arguments that make a step weaker, each with the value at which a range of it changes nothing.
_NEUTRAL: dict[type[Step], dict[str, int]] = {
    kinds.Shift: {"pixels": 0, "x": 0, "y": 0, "fraction": 0},
    kinds.Scale: {"factor": 1},
    kinds.Shear: {"degrees": 0},
    kinds.Tilt: {"degrees": 0},
    kinds.RandomCrop: {"padding": 0},
    kinds.Gamma: {"gamma": 1},
    kinds.BrightnessContrast: {"brightness": 0, "contrast": 1},
    kinds.RGBShift: {"red": 0, "green": 0, "blue": 0},
    kinds.HSVJitter: {"saturation": 0, "value": 0},
    kinds.Holes: {"height": 0, "width": 0, "area": 0},
    kinds.SpeckleNoise: {"std": 0},
    kinds.SaltAndPepper: {"amount": 0},
}


@dataclass(frozen=True)
class HarmfulStep:
    """`step` and `safe` are as they print, and `safe` is None if the step has to go."""

    step: str
    safe: str | None
    harms: dict[str, list[Harm]]  # by the limit that it exceeds, or under OWN if it was tried itself


OWN = "as it is"


@dataclass(frozen=True)
class StepCheck:
    harmful: list[HarmfulStep]
    untried: list[str]  # steps that could not be run on the probe's images
    doubtful: list[str]  # steps that may harm classes with too few images to tell
    safe: PipelineSpec


def check_steps(spec: PipelineSpec, examiner: Examiner, limits: dict[str, Limit]) -> StepCheck:
    """Steps that the limits bound are held to them. The probe is shown what each of the others does."""
    checker = _Checker(spec, examiner, limits)
    rewritten(spec.steps, checker.collect, Place())
    tried = examiner.limits_together(list(checker.changes.values()))
    checker.tried = dict(zip(checker.changes, tried, strict=True))
    safe = replace(spec, steps=rewritten(spec.steps, checker.hold, Place()))
    return StepCheck(list(checker.harmful.values()), list(checker.untried), list(checker.doubtful), safe)


Key = tuple[str, tuple[int, int]]  # a step, and the size of the images that it gets


class _Checker:
    def __init__(self, spec: PipelineSpec, examiner: Examiner, limits: dict[str, Limit]) -> None:
        self.spec, self.probe, self.limits = spec, examiner.probe, limits
        self.changes: dict[Key, Change] = {}
        self.tried: dict[Key, Limit] = {}
        self.harmful: dict[str, HarmfulStep] = {}
        self.untried: dict[str, None] = {}
        self.doubtful: dict[str, None] = {}
        names = self.probe.classes
        guarded = spec.guard.bind(names).guarded(np.arange(len(names))) if spec.guard else np.zeros(0, bool)
        # Upright, and with no relabeling, so that a swap which the guard prevents is not counted here.
        self.guard = Guard(np.flatnonzero(guarded).tolist(), spec.guard.max_angle) if spec.guard else None

    def collect(self, step: Step, place: Place) -> Step:
        held = within(step, self._harms(place), {}).step
        for key, part in self._to_try(held, place):
            if key in self.changes:
                continue
            try:
                change = self._change(part, key[1])
                self.probe.render(change, change.training, np.arange(len(self.probe.labels))[:8])
            except Exception:  # a wrapped step is the user's own code, and may raise anything
                self.untried[_shown(step)] = None
            else:
                self.changes[key] = change
        return step

    def hold(self, step: Step, place: Place) -> Step | None:
        needs_units = isinstance(step, kinds.Blur | kinds.GaussianNoise)
        safe, harms = within(step, self._harms(place), self._units(place) if needs_units else {})
        for key, part in self._to_try(safe, place):
            if key not in self.tried:
                continue
            if own := self._applying(self.tried[key].harms, place):
                harms[OWN] = own
                safe = _weakened(part, own[0].safe) if part is safe and own[0].safe else step.for_eval()
                break
            if self.tried[key].doubts:
                self.doubtful[_shown(step)] = None
        if harms:
            self.harmful[_shown(step)] = HarmfulStep(_shown(step), _shown(safe) if safe else None, harms)
        return safe

    def _to_try(self, step: Step | None, place: Place) -> Iterator[tuple[Key, Step]]:
        parts = [] if step is None else [one for one in _parts(step) if _needs_trying(one)]
        canvas = self._canvas(place) if parts else (0, 0)
        for part in parts:
            yield (repr(part if dataclasses.is_dataclass(part) else vars(part)), canvas), part

    def _change(self, step: Step, canvas: tuple[int, int]) -> Change:
        if not step.traits.moves_pixels:  # a warp costs no more on a large canvas
            shrink = min(1, math.sqrt(_LARGEST_CANVAS / math.prod(canvas)))
            canvas = max(1, round(canvas[0] * shrink)), max(1, round(canvas[1] * shrink))
        size, spec = self.probe.size, self.spec

        def in_place(one: Step | None) -> Step:
            always = replace(one, p=1) if hasattr(one, "p") else one  # type: ignore[type-var]
            own = kinds.Resample((always or kinds.Identity(),), border=spec.border, fill=spec.fill)
            return kinds.Group((kinds.Resize(canvas), own, kinds.Resize(size)))

        ladder = [
            Level(fraction, in_place(weaker), f"at {fraction:.0%} of the step's strength")
            for fraction in _FRACTIONS
            if (weaker := _weakened(step, fraction))
        ]
        ladder.append(Level(1, in_place(step), f"after {_shown(step).partition('(')[0]}"))
        unchanged = in_place(None) if step.traits.is_external else None
        return Change(OWN, ladder[-1].step, [ladder], _DRAWS, 0, _LEAST_HARM, self.guard, unchanged)

    def _canvas(self, place: Place) -> tuple[int, int]:
        """The size that a typical image has at this place."""
        blank = np.zeros((*self.probe.stored_size, self.probe.images.shape[3]), np.uint8)
        steps = [step for step in place.preprocessing if not isinstance(step, kinds.Orient)]
        height, width = Pipeline(steps, seed=0)(blank).shape[-2:]
        return height, width

    def _units(self, place: Place) -> dict[str, float]:
        zoom = math.sqrt(math.prod(self._canvas(place)) / math.prod(self.probe.stored_size))
        normalizing = (one for step in place.preprocessing for one in _leaves(step) if one.traits.normalizes)
        gains = [
            np.mean([255 / (one.max_value or 255) / std for _, std in one.per_channel()])
            for one in normalizing
            if isinstance(one, kinds.Normalize)
        ]
        return {"blur": zoom, "noise": min(zoom, 1) * float(math.prod(gains))}

    def _harms(self, place: Place) -> dict[str, list[Harm]]:
        return {name: self._applying(limit.harms, place) for name, limit in self.limits.items()}

    def _applying(self, harms: list[Harm], place: Place) -> list[Harm]:
        index = self.probe.classes.index
        return [
            harm
            for harm in harms
            if all(harm.a in group or index(harm.a) in group for group in place.only_for)
        ]


def _parts(step: Step) -> list[Step]:
    """A policy's operations are tried one by one, as each is too rare to show in the whole."""
    return list(_leaves(step)) if isinstance(step, Policy) else [step]


def _leaves(step: Step) -> Iterator[Step]:
    if not step.traits.branches:
        yield step
    for branch in step.traits.branches:
        for one in branch:
            yield from _leaves(one)


def _needs_trying(step: Step) -> bool:
    traits = step.traits
    acts = bool(traits.actions or traits.branches) and not traits.mixes_samples
    return acts and not isinstance(step, _POSES) and (isinstance(step, kinds.Invert) or not is_bounded(step))


def _weakened(step: Step, fraction: float) -> Step | None:
    """None if there is no way to make the step weaker."""

    def toward(value: float, neutral: int) -> float:
        weaker = neutral + (value - neutral) * fraction
        return int(weaker) if isinstance(value, int) else round(weaker, 6)

    gain = isinstance(step, kinds.HSVJitter) and step.mode == "gain"
    arguments = {
        name: tuple(toward(end, neutral + gain) for end in value)
        if isinstance(value, tuple)
        else toward(value, 0)
        for name, neutral in _NEUTRAL.get(type(step), {}).items()
        if (value := getattr(step, name))
    }
    with suppress(ValueError):  # such as a hole of no pixels
        return replace(step, **arguments) if arguments else None  # type: ignore[type-var]
    return None


def _shown(step: Step) -> str:
    return repr(step) if dataclasses.is_dataclass(step) else getattr(step, "name", type(step).__name__)
