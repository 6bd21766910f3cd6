"""From what a search found to the contents of results.json, and its conclusion in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean
from typing import TypedDict

import numpy as np

from augreg import __version__
from augreg.lab import outputs
from augreg.lab.studies.effects import BETTER, ONE_SEED, WORSE, paired_effect
from augreg.lab.studies.findings import mean
from augreg.lab.studies.results import Effect, PerSeed
from augreg.lab.studies.setup import Setup
from augreg.lab.studies.table import aligned, change, wrapped
from augreg.lab.training.metrics import balanced_error
from augreg.lab.training.records import Config
from augreg.lab.tuning.allowed import Allowed
from augreg.lab.tuning.plan import Clock
from augreg.lab.tuning.search import Found

_FEW_TEST_IMAGES, _FEW_TRIALS = 200, 8
_NAMES = {"none": "no augmentation", "trivial_augment": "TrivialAugment"}


class Compared(TypedDict):
    arm: str
    weight_decay: float
    val_error: float | None


class AuditFindings(TypedDict):
    guarded: list[str]
    limits: dict[str, float]


class TuneResults(TypedDict):
    """`effects` are those of `best` against each baseline. `source` is where `best` came from."""

    version: int
    augreg: str
    conclusion: list[str]
    warnings: list[str]
    test_error: dict[str, PerSeed]
    balanced_error: dict[str, PerSeed]
    effects: dict[str, Effect]
    source: str
    network: str
    steps: int
    configs: dict[str, Config]
    seeds: list[int]
    images: dict[str, int]
    classes: list[str]
    audit: AuditFindings | None
    trials: int
    compared: list[Compared]
    minutes: float
    seconds: float


def summarize(setup: Setup, found: Found, clock: Clock) -> TuneResults:
    splits, best = setup.folds.whole, found.configs["best"]
    labels = splits.test.labels
    wrong = {
        name: np.array([run["predictions"] != labels for run in runs])
        for name, runs in found.runs.items()
        if not any(run["diverged"] for run in runs)
    }
    results: TuneResults = {
        "version": outputs.VERSION,
        "augreg": __version__,
        "conclusion": [],
        "warnings": [],
        "test_error": {name: [run.get("test_error") for run in runs] for name, runs in found.runs.items()},
        "balanced_error": {
            name: [None if run["diverged"] else balanced_error(run["predictions"], labels) for run in runs]
            for name, runs in found.runs.items()
        },
        "effects": {
            name: paired_effect(wrong["best"], wrong[name], len(_NAMES))
            for name in _NAMES
            if {"best", name} <= wrong.keys()
        },
        "source": found.source,
        "network": setup.network(best),
        "steps": best.training.length,
        # With the classes, so that smoothing and mixing work in any loop that loads the file.
        "configs": {
            name: setup.saved(run.with_pipeline(classes=splits.classes))
            for name, run in found.configs.items()
        },
        "seeds": setup.seeds,
        "images": splits.counts(),
        "classes": splits.classes,
        "audit": None if found.allowed is None else _audit(found.allowed, splits.classes),
        "trials": found.trials,
        "compared": [
            {
                "arm": one.arm,
                "weight_decay": best.training.decay_for(one.shrinkage),
                "val_error": one.error,
            }
            for one in found.compared
        ],
        "minutes": clock.budget / 60,
        "seconds": round(clock.spent, 1),
    }
    warnings = [*setup.cautions, *setup.folds.warnings(), *_warnings(results)]
    return results | {"conclusion": list(_conclusion(results)), "warnings": warnings}


def _audit(allowed: Allowed, classes: list[str]) -> AuditFindings:
    guarded = (
        np.flatnonzero(allowed.guard.bind(classes).guarded(np.arange(len(classes)))) if allowed.guard else ()
    )
    return {"guarded": [classes[at] for at in guarded], "limits": allowed.limits}


def _conclusion(results: TuneResults) -> Iterator[str]:
    errors = {name: mean(own) for name, own in results["test_error"].items()}
    if errors["best"] is None:
        yield "The best config diverged in its final runs. Lower learning_rate in a config, and search again."
        return
    verdicts = {name: effect["verdict"] for name, effect in results["effects"].items()}
    beaten = [_NAMES[name] for name, verdict in verdicts.items() if verdict == BETTER]
    error = f"Its test error is {errors['best']:.2%}."
    if results["source"] in _NAMES:
        yield f"Nothing beat the baselines: {_NAMES[results['source']]} did best on the validation data. {error}"
    elif beaten:
        yield f"The pipeline in best.yaml clearly beats {' and '.join(beaten)}. {error}"
    elif ONE_SEED in verdicts.values():
        yield f"One seed can't tell whether the pipeline in best.yaml beats the baselines. {error}"
    else:
        yield f"Nothing clearly beat the baselines. The pipeline in best.yaml is the best guess. {error}"
    for name, words in _NAMES.items():
        if errors[name] is None:
            yield f"With {words}, training diverged."
        elif name != results["source"]:
            ending = {BETTER: "is clearly better", WORSE: "is clearly worse, so prefer that baseline"}
            verdict = ending.get(verdicts[name], "can't be told from that")
            yield f"With {words}, the test error is {errors[name]:.2%}, and best.yaml {verdict}."
    if results["source"] == "config":
        yield "Your own pipeline did better on the validation data than the search's, so best.yaml has yours."
    yield f"The network is {results['network']}, for {results['steps']:,} steps."


def _warnings(results: TuneResults) -> Iterator[str]:
    if results["audit"] is None:
        yield "The audit did not finish in time, so only validation data spoke for or against a step. Raise --minutes."
    if results["trials"] < _FEW_TRIALS:
        yield f"Only {results['trials']} trials fit in the time, so the pipeline is mostly a default. Raise --minutes."
    if (tested := results["images"]["test"]) < _FEW_TEST_IMAGES:
        yield f"With only {tested} test images, just a very large effect can be clear."


def text_summary(results: TuneResults) -> str:
    rows = [["arm", "test error", "by seed", "best against it", "95% interval"]]
    for name, errors in results["test_error"].items():
        known = [error for error in errors if error is not None]
        by_seed = ", ".join("diverged" if error is None else f"{error:.2%}" for error in errors)
        rows.append(
            [
                name,
                f"{fmean(known):.2%}" if known == errors else "",
                by_seed,
                *change("test_error", results["effects"].get(name)),
            ]
        )
    sentences = [*results["conclusion"], *(f"Warning: {warning}" for warning in results["warnings"])]
    return "\n".join([*aligned(rows, left=(0, 2)), "", *map(wrapped, sentences)])
