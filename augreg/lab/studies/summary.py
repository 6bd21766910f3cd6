"""From the outcomes of a study's arms to the contents of results.json."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Final, cast

import numpy as np

from augreg import __version__
from augreg.lab import outputs
from augreg.lab.studies import findings, selection
from augreg.lab.studies.effects import MEASURES, compare
from augreg.lab.studies.folds import Folds
from augreg.lab.studies.results import ArmResults, Effect, Measure, PerSeed, Strength, StudyResults
from augreg.lab.studies.selection import Outcome
from augreg.lab.studies.setup import Setup
from augreg.lab.studies.store import run_name
from augreg.lab.training.metrics import balanced_error
from augreg.lab.training.records import RunRecord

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


def summarize(setup: Setup, outcomes: Mapping[str, Outcome], notes: list[str]) -> StudyResults:
    folds, baseline = setup.folds, setup.design.baseline
    classes, labels = folds.whole.classes, folds.distinct_labels("test")
    # An arm with a diverged run has no mean, and so no effect.
    tables = {name: _tables(one, folds) for name, one in outcomes.items() if not one.diverged}
    alike, rivals = selection.comparable(outcomes, baseline), _rivals(outcomes, baseline, folds)

    def effects(measure: Measure, images: np.ndarray | slice, comparisons: int) -> dict[str, Effect]:
        own = {name: table[measure][:, images] for name, table in tables.items()}
        found = compare(own, baseline, alike, comparisons) if baseline in own else {}
        return found if measure == "test_loss" else {name: _as_rate(one) for name, one in found.items()}

    overall = {measure: effects(measure, slice(None), rivals * len(MEASURES)) for measure in MEASURES}
    tested = np.unique(labels).tolist()
    by_class = {label: effects("test_error", labels == label, rivals * len(tested)) for label in tested}
    evidence = selection.weigh(outcomes, baseline, folds)
    arms = {}
    for name, outcome in outcomes.items():
        compared, pair = name in overall["test_error"], evidence[name].harmed_pair
        per_class: dict[str, Any] = {
            classes[label]: {"error": float(tables[name]["test_error"][:, labels == label].mean())}
            | by_class[label].get(name, {})
            for label in (tested if name in tables else ())
        }
        arm = {
            **{key: _per_seed(outcome.runs, key) for key in PER_SEED},
            "balanced_error": [
                None if run["diverged"] else balanced_error(run["predictions"], folds.labels("test"))
                for run in outcome.runs
            ],
            "diverged": [run["diverged"] for run in outcome.runs],
            "effect": overall["test_error"].get(name),
            "effects": {measure: overall[measure][name] for measure in MEASURES} if compared else None,
            "validation": vars(evidence[name]) | {"harmed_pair": pair and [classes[label] for label in pair]},
            "worst_class": max(per_class, key=lambda label: per_class[label]["change"]) if compared else None,
            "per_class": per_class,
            "confusions": [
                {"classes": list(pair), "rate": [_confusion(run, pair, folds) for run in outcome.runs]}
                for pair in setup.design.options.confusions
            ],
            "strengths": _strengths(outcome),
            "setting": dict(outcome.candidates[outcome.chosen].setting),
            "network": setup.network(outcome.config),
            "config": setup.saved(outcome.config),
            "curves": [run["curve"] for run in outcome.runs],
        }
        arms[name] = cast(ArmResults, arm)
    head_only = any(one.config.model.finetune == "head" for one in outcomes.values())
    results: StudyResults = {
        "version": outputs.VERSION,
        "augreg": __version__,
        "conclusion": [],
        "warnings": [],
        "baseline": baseline,
        "winner": selection.winner(outcomes, baseline, evidence),
        "network": arms[baseline]["network"],
        "seeds": setup.seeds,
        "images": (folds.splits(0) if folds.tests_on_validation_images else folds.whole).counts(),
        "folds": len(folds),
        "views": setup.bench.views if head_only else None,
        "comparisons": rivals * len(MEASURES),
        "classes": classes,
        "test_images_per_class": np.bincount(labels, minlength=len(classes)).tolist(),
        "test_noise": setup.design.options.test_noise,
        "notes": [*folds.whole.notes, *notes],
        "default_arms": setup.design.open_ended,
        "arms": arms,
    }
    configs = {name: outcome.config for name, outcome in outcomes.items()}
    warnings = [*setup.cautions, *folds.warnings(), *findings.warnings(results, configs)]
    return results | {"conclusion": findings.conclusion(results), "warnings": warnings}


def _per_seed(runs: Sequence[RunRecord], key: str) -> PerSeed:
    return [None if run["diverged"] else run[key] for run in runs]  # type: ignore[literal-required]


def _rivals(outcomes: Mapping[str, Outcome], baseline: str, folds: Folds) -> int:
    """How many configs the intervals allow for. Where a pick has seen the test images, every strength counts."""
    configs = [one.config for one in outcomes.values()]
    if folds.tests_on_validation_images:
        configs = [candidate.config for one in outcomes.values() for candidate in one.candidates]
    return max(1, len({run_name(run, 0) for run in configs}) - 1)


def _tables(outcome: Outcome, folds: Folds) -> dict[str, np.ndarray]:
    keys: Final = ("predictions", "losses", "noisy_predictions")
    answers, losses, noisy = (np.array([run[key] for run in outcome.runs]) for key in keys)
    labels = folds.labels("test")
    by_measure = {"test_error": answers != labels, "test_loss": losses, "noisy_error": noisy != labels}
    return {measure: folds.per_image("test", table) for measure, table in by_measure.items()}


def _as_rate(effect: Effect) -> Effect:
    """No error rate changes by more than 1."""
    if effect["low"] is None or effect["high"] is None:
        return effect
    return effect | {"low": max(effect["low"], -1.0), "high": min(effect["high"], 1.0)}


def _confusion(run: RunRecord, pair: tuple[str, str], folds: Folds) -> float | None:
    """The fraction of the two classes' test images that are taken for the other one."""
    (first, second), labels = map(folds.whole.classes.index, pair), folds.labels("test")
    own = (labels == first) | (labels == second)
    if run["diverged"] or not own.any():
        return None
    return float((np.asarray(run["predictions"])[own] == first + second - labels[own]).mean())


def _strengths(outcome: Outcome) -> list[Strength]:
    return [
        {
            "setting": ", ".join(f"{name} {value}" for name, value in candidate.setting),
            "values": [value for _, value in candidate.setting],
            "val_error": _per_seed(runs, "val_error"),
            "val_scaled_loss": _per_seed(runs, "val_scaled_loss"),
            "chosen": index == outcome.chosen,
        }
        for index, (candidate, runs) in enumerate(zip(outcome.candidates, outcome.tried, strict=True))
        if len(outcome.candidates) > 1
    ]
