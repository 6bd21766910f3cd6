"""From the records of a study's runs to the contents of results.json."""

from __future__ import annotations

import math
from statistics import fmean

import numpy as np

from augreg.lab.studies import findings
from augreg.lab.studies.design import Candidate, Design
from augreg.lab.studies.effects import paired_effect
from augreg.lab.training.experiment import Record
from augreg.lab.training.splits import Splits

PER_SEED = (
    "test_error",
    "val_error",
    "train_error",
    "test_loss",
    "ece",
    "confidence",
    "noisy_error",
    "weight_norm",
    "sparsity",
    "best_step",
    "refit_steps",
    "seconds",
)


def pick(strengths: list[list[Record]]) -> int:
    """The index of the runs with the fewest divergences, then the lowest validation error, then loss."""

    def rank(index: int) -> tuple[float, ...]:
        sound = [run for run in strengths[index] if not run["diverged"] and run["val_error"] is not None]
        means = [
            round(fmean(run[key] for run in sound), 12) if sound else math.inf
            for key in ("val_error", "val_loss")
        ]
        return sum(run["diverged"] for run in strengths[index]), *means

    return min(range(len(strengths)), key=rank)


def summarize(
    design: Design, splits: Splits, seeds: list[int], runs: dict[str, list[list[Record]]]
) -> Record:
    picks = {name: pick(strengths) for name, strengths in runs.items()}
    chosen = {name: runs[name][index] for name, index in picks.items()}
    labels = splits.test.labels  # type: ignore[union-attr]
    wrong = {
        name: np.array([run["predictions"] for run in records]) != labels
        for name, records in chosen.items()
        if not any(run["diverged"] for run in records)
    }
    arms = {}
    for name, records in chosen.items():
        baseline = None if name == design.baseline else wrong.get(design.baseline)
        arms[name] = {
            **{key: [None if run["diverged"] else run[key] for run in records] for key in PER_SEED},
            "diverged": [run["diverged"] for run in records],
            **_changes(wrong.get(name), baseline, labels, splits.classes),
            "confusions": [
                {
                    "classes": list(pair),
                    "rate": [_confusion(run, pair, labels, splits.classes) for run in records],
                }
                for pair in design.options.confusions
            ],
            "strengths": _strengths(design.arms[name], runs[name], picks[name]),
            "config": design.arms[name][picks[name]].recipe.to_config(),
            "curves": [run["curve"] for run in records],
        }
    results = {
        "baseline": design.baseline,
        "winner": _winner({name: chosen[name] for name in wrong}),
        "seeds": seeds,
        "images": splits.counts(),
        "classes": splits.classes,
        "test_images_per_class": np.bincount(labels, minlength=len(splits.classes)).tolist(),
        "test_noise": design.options.test_noise,
        "notes": list(splits.notes),
        "arms": arms,
    }
    recipes = {name: design.arms[name][index].recipe for name, index in picks.items()}
    return {
        "conclusion": findings.conclusion(results),
        "warnings": findings.warnings(results, recipes),
        **results,
    }


def _winner(arms: dict[str, list[Record]]) -> str | None:
    """Chosen without the test set, so that its test error is not flattered by the choice."""
    if not arms:
        return None
    if next(iter(arms.values()))[0]["val_error"] is None:
        return min(arms, key=lambda name: fmean(run["test_error"] for run in arms[name]))
    return list(arms)[pick(list(arms.values()))]


def _changes(
    wrong: np.ndarray | None, baseline: np.ndarray | None, labels: np.ndarray, classes: list[str]
) -> Record:
    """An arm with a diverged run has no mean, and so no effect."""
    if wrong is None:
        return {"effect": None, "worst_class": None, "per_class": {}}
    per_class: dict[str, Record] = {}
    for label in np.unique(labels):
        own = labels == label
        effect = {} if baseline is None else paired_effect(wrong[:, own], baseline[:, own])
        per_class[classes[label]] = {"error": float(wrong[:, own].mean()), **effect}
    if baseline is None:
        return {"effect": None, "worst_class": None, "per_class": per_class}
    worst = max(per_class, key=lambda name: per_class[name]["change"])
    return {"effect": paired_effect(wrong, baseline), "worst_class": worst, "per_class": per_class}


def _confusion(run: Record, pair: tuple[str, str], labels: np.ndarray, classes: list[str]) -> float | None:
    """The share of the two classes' test images that are taken for the other one."""
    first, second = map(classes.index, pair)
    own = (labels == first) | (labels == second)
    if run["diverged"] or not own.any():
        return None
    return float((np.array(run["predictions"])[own] == first + second - labels[own]).mean())


def _strengths(candidates: list[Candidate], runs: list[list[Record]], chosen: int) -> list[Record]:
    return [
        {
            "setting": ", ".join(f"{name} {value}" for name, value in candidate.setting),
            "values": [value for _, value in candidate.setting],
            "val_error": [None if run["diverged"] else run["val_error"] for run in records],
            "chosen": index == chosen,
        }
        for index, (candidate, records) in enumerate(zip(candidates, runs, strict=True))
        if len(candidates) > 1
    ]
