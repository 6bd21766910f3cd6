"""Every choice that a study makes: strengths, what `all` combines, and the winner. Only validation data counts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from augreg.lab.studies.design import Candidate
from augreg.lab.studies.effects import margin, seed_variances
from augreg.lab.studies.folds import Folds
from augreg.lab.training.records import RunRecord
from augreg.lab.training.run_config import RunConfig
from augreg.steps import Flip
from augreg.steps.base import Step

BY_ERROR, BY_SCALED_LOSS = ("val_error", "val_loss"), ("val_scaled_loss", "val_error")

_HELPED = 0.16  # the tail beyond one standard error
_FAVORED = (
    0.2  # for all arms together. A choice between near equals costs little, so it needs less than a verdict
)
_SUFFERS = 0.1  # lenient, since it only ever rules a flip out


@dataclass(frozen=True)
class Outcome:
    """An arm's `candidates`, the runs on which each was `tried`, and each seed's run of the `chosen` one."""

    candidates: list[Candidate]
    tried: list[list[RunRecord]]
    chosen: int
    runs: list[RunRecord]

    @property
    def config(self) -> RunConfig:
        return self.candidates[self.chosen].config

    @property
    def diverged(self) -> bool:
        return any(run["diverged"] for run in self.runs)


@dataclass(frozen=True)
class Evidence:
    """What the validation data says of an arm, against the baseline."""

    helped: bool = False
    favored: bool = False
    harmed_pair: tuple[int, int] | None = None


def pick(strengths: Sequence[Sequence[RunRecord]], keys: tuple[str, ...] = BY_ERROR) -> int:
    """The index of the runs with the fewest divergences, then the lowest mean of each key in turn."""

    def rank(index: int) -> tuple[float, ...]:
        sound = [run for run in strengths[index] if not run["diverged"] and run["val_error"] is not None]
        means = [round(fmean(run[key] for run in sound), 12) if sound else math.inf for key in keys]  # type: ignore[literal-required]
        return sum(run["diverged"] for run in strengths[index]), *means

    return min(range(len(strengths)), key=rank)


def screen(strengths: Sequence[Sequence[RunRecord]]) -> int:
    """A default arm's pick. Of three strengths, the middle one stays unless another is a standard error better.

    It is the likeliest beforehand, and between two that nearly tie, one seed's runs decide by chance.
    """
    best = pick(strengths, BY_SCALED_LOSS)
    if len(strengths) != 3 or any(run["diverged"] for run in (*strengths[1], *strengths[best])):
        return best
    rival, middle = (np.array([run["val_scaled_losses"] for run in strengths[at]]) for at in (best, 1))
    return best if (middle - rival).mean() > margin(rival - middle, _HELPED) else 1


def comparable(outcomes: Mapping[str, Outcome], baseline: str) -> list[str]:
    """The arms that differ from the baseline only in how they regularize."""
    kinds = {
        name: (one.config.model.unregularized(), one.config.training.unregularized())
        for name, one in outcomes.items()
        if not one.diverged
    }
    return [name for name, kind in kinds.items() if name != baseline and kind == kinds.get(baseline)]


def weigh(outcomes: Mapping[str, Outcome], baseline: str, folds: Folds) -> dict[str, Evidence]:
    """An arm helped if its error is no higher, and its error or scaled loss is a standard error lower.

    It is favored if its error is lower, and one of the two is lower beyond chance, given the number of arms.
    An arm that adds a flip is neither if a pair of classes suffers.
    """
    sound = {name: one for name, one in outcomes.items() if not one.diverged}
    if not folds.validated or baseline not in sound:
        return {name: Evidence() for name in outcomes}
    labels = folds.labels("val")
    answers = {name: np.array([run["val_predictions"] for run in one.runs]) for name, one in sound.items()}
    wrong = {name: (table != labels).astype(float) for name, table in answers.items()}
    losses = {name: np.array([run["val_scaled_losses"] for run in one.runs]) for name, one in sound.items()}
    alike = comparable(sound, baseline)
    measures = [(tables, seed_variances(tables, baseline, alike)) for tables in (wrong, losses)]

    def is_lower(name: str, tail: float) -> bool:
        changes = [(tables[name] - tables[baseline], pooled.get(name)) for tables, pooled in measures]
        return any(change.mean() < -margin(change, tail, by_seed) for change, by_seed in changes)

    evidence = {name: Evidence() for name in outcomes}
    for name in sound.keys() - {baseline}:
        adds_flip = _flips(sound[name].config.pipeline.steps) > _flips(sound[baseline].config.pipeline.steps)
        if adds_flip and (pair := harmed_pair(answers[name], answers[baseline], labels)):
            evidence[name] = Evidence(harmed_pair=pair)
            continue
        extra_mistakes = wrong[name].sum() - wrong[baseline].sum()
        evidence[name] = Evidence(
            helped=bool(extra_mistakes <= 0 and is_lower(name, _HELPED)),
            favored=bool(extra_mistakes < 0 and is_lower(name, _FAVORED / (len(sound) - 1))),
        )
    return evidence


def winner(outcomes: Mapping[str, Outcome], baseline: str, evidence: Mapping[str, Evidence]) -> str | None:
    """The favored arm with the lowest validation error, or else the baseline."""
    if outcomes[baseline].diverged:
        names = [name for name, one in outcomes.items() if not one.diverged]
    else:
        names = [name for name in outcomes if evidence[name].favored] or [baseline]
    return names[pick([outcomes[name].runs for name in names])] if names else None


def harmed_pair(answers: np.ndarray, baseline: np.ndarray, labels: np.ndarray) -> tuple[int, int] | None:
    """The two classes whose confusions rose most, if by more than chance. Answers are (seeds, images)."""
    rises: dict[tuple[int, int], dict[int, int]] = {}
    for table, sign in ((answers, 1), (baseline, -1)):
        for seed, image in np.argwhere(table != labels).tolist():
            low, high = sorted((int(labels[image]), int(table[seed, image])))
            by_image = rises.setdefault((low, high), {})
            by_image[image] = by_image.get(image, 0) + sign
    changed = sum(any(by_image.values()) for by_image in rises.values())
    limit = ndtri(1 - _SUFFERS / max(changed, 1))
    harmed = {
        pair: total
        for pair, by_image in rises.items()
        if (total := sum(by_image.values())) > limit * math.hypot(*by_image.values())
    }
    return max(harmed, key=harmed.__getitem__, default=None)


def _flips(steps: Sequence[Step]) -> int:
    return sum(isinstance(step, Flip) + sum(map(_flips, step.traits.branches)) for step in steps)
