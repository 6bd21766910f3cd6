"""The arms of a study whose file names none, with the strengths that each tries."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from augreg.guard import Guard
from augreg.lab.studies.design import Candidate
from augreg.lab.training import defaults
from augreg.lab.training.defaults import Appearance
from augreg.lab.training.run_config import RunConfig
from augreg.steps import ColorJitter, CutMix, Flip, MixUp, OneOf, Rotate, TrivialAugment
from augreg.steps.base import Step

BASELINE, COMBINED = "none", "all"
GUARD_ARMS = ("half_turn", "half_turn_guarded")

_SHRINKAGES = (0.4, 3.8, 12)  # see Training.decay_for
_PRETRAINED_SHRINKAGES = {"head": (0.1, 0.5, 2), "all": (0.01, 0.1)}
_CROP_AREA = 0.35  # the least
_REDUCED = 0.3  # regularizers that each help alone are often too much together


@dataclass(frozen=True)
class Regularizer:
    """`setting` names the strength. One that is `reducible` works at any lower strength at no extra cost."""

    setting: str
    strengths: tuple[float, ...]
    apply: Callable[[RunConfig, float], RunConfig]
    reducible: bool = True

    def candidates(self, plain: RunConfig) -> list[Candidate]:
        values = dict.fromkeys(self.strengths)
        return [Candidate(self.apply(plain, value), ((self.setting, value),)) for value in values]


def regularizers(plain: RunConfig, look: Appearance, photos: bool) -> dict[str, Regularizer]:
    """By the names of their arms, in the order in which `all` applies them."""
    shrinkages = _PRETRAINED_SHRINKAGES.get(plain.model.finetune or "", _SHRINKAGES)
    if photos and not plain.model.pretrained:
        shrinkages = (0.01, 0.1, 1)  # a user's model may or may not be pretrained
    decay = Regularizer(
        "weight_decay", tuple(map(plain.training.decay_for, shrinkages)), defaults.with_weight_decay
    )
    smoothing = Regularizer("epsilon", (0.03, 0.15), defaults.with_smoothing)
    if not photos:
        return {
            "weight_decay": decay,
            "augment": Regularizer(
                "strength", (0.5, 1), functools.partial(defaults.with_geometry, look=look)
            ),
            "noise": Regularizer("std", (look.noise(1 / 3), look.noise(1.5)), defaults.with_noise),
            "smoothing": smoothing,
        }
    return {
        "weight_decay": decay,
        "resized_crop": Regularizer(
            "p", (0.5, 1), lambda run, p: defaults.with_crop(run, look, _CROP_AREA, p), reducible=False
        ),
        "flip": _sometimes(Flip(), (0.5,)),
        "color": _sometimes(ColorJitter(0.4, 0.4, 0.4)),
        "trivial_augment": _sometimes(TrivialAugment()),
        "mixing": _sometimes(OneOf([MixUp(0.4), CutMix(1.0)])),  # type: ignore[arg-type]
        "smoothing": smoothing,
    }


def combinations(
    plain: RunConfig, known: Mapping[str, Regularizer], picks: Mapping[str, float], best: str | None
) -> list[Candidate]:
    """The strengths of `all`: the `picks` together, and the same with all but the `best` one reduced."""
    candidates: list[Candidate] = []
    for factor in (1, _REDUCED):
        values = {
            name: float(f"{factor * value:.2g}") if name != best and known[name].reducible else value
            for name, value in picks.items()
        }
        run = plain
        for name, value in values.items():
            run = known[name].apply(run, value)
        if all(run != one.config for one in candidates):
            candidates.append(Candidate(run, tuple(values.items())))
    return candidates


def guard_arms(plain: RunConfig, six_and_nine: Sequence[str]) -> dict[str, list[Candidate]]:
    """A 180° rotation of half the images, which makes sixes into nines unless they are guarded."""
    rotated = plain.with_steps([Rotate((180, 180), p=0.5)])
    guarded = rotated.with_pipeline(guard=Guard(list(six_and_nine)))
    return {name: [Candidate(run)] for name, run in zip(GUARD_ARMS, (rotated, guarded), strict=True)}


def six_and_nine(classes: Sequence[str]) -> tuple[str, str] | None:
    """torchvision names its digits as in "6 - six"."""
    six, nine = (next((name for name in classes if re.fullmatch(rf"{n}( - \w+)?", name)), None) for n in "69")
    return (six, nine) if six and nine else None


def _sometimes(step: Step, chances: tuple[float, ...] = (0.5, 1)) -> Regularizer:
    """The strength is a probability, so that a head's training can try several on the same features."""
    return Regularizer("p", chances, lambda run, p: run.with_steps([replace(step, p=p)]), reducible=False)  # type: ignore[type-var]
