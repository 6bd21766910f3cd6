"""The change in a measure between arms that have the same seeds and the same images.

A table holds one arm's measure, with a row for each seed and a column for each image.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, stdtrit

from augreg.lab.studies.results import Effect, Measure

LEVEL = 0.95
MEASURES: dict[Measure, str] = {
    "test_error": "error",
    "test_loss": "loss",
    "noisy_error": "error under noise",
}
BETTER, WORSE, UNCLEAR = "better", "worse", "no clear effect"
ONE_SEED = "too few seeds to say"

_UNSTABLE = 0.99  # the quantile of F past which an arm varies too much to borrow the others' variance


class SeedVariance(NamedTuple):
    """Of one seed's mean change."""

    value: float
    degrees_of_freedom: int


def margin(changes: np.ndarray, tail: float, by_seed: SeedVariance | None = None) -> float:
    """How far the mean of `changes` may be from the truth, on one side, but for the probability `tail`.

    Chance enters twice: other seeds would give other models, and other images other scores. The two margins
    add in quadrature. Both hold the noise of single scores, which is counted only once.
    """
    seeds, images = changes.shape
    # One imagined gain and one loss, or a few images that happen to agree would look like certainty.
    by_image = float(np.append(changes.mean(0), [-1, 1]).var(ddof=1))
    image_quantile = stdtrit(max(images - 1, 1), 1 - tail)
    if seeds < 2:
        return image_quantile * math.sqrt(by_image / images)
    by_seed = by_seed or SeedVariance(float(changes.mean(1).var(ddof=1)), seeds - 1)
    noise = _residual_variance(changes) if images > 1 else 0
    return math.hypot(
        stdtrit(by_seed.degrees_of_freedom, 1 - tail) * math.sqrt(by_seed.value / seeds),
        image_quantile
        * math.sqrt(max(by_image - min(noise, by_seed.value * images) / seeds, 2 / images) / images),
    )


def paired_effect(
    table: np.ndarray, baseline: np.ndarray, comparisons: int = 1, by_seed: SeedVariance | None = None
) -> Effect:
    """The mean change, a verdict, and an interval that holds together with those of the other `comparisons`."""
    changes = table.astype(np.float64) - baseline
    change = float(changes.mean())
    if len(changes) < 2:
        return {"change": change, "low": None, "high": None, "verdict": ONE_SEED}
    reach = margin(changes, (1 - LEVEL) / 2 / comparisons, by_seed)  # Bonferroni's correction
    verdict = UNCLEAR if abs(change) <= reach else BETTER if change < 0 else WORSE
    return {"change": change, "low": change - reach, "high": change + reach, "verdict": verdict}


def compare(
    tables: Mapping[str, np.ndarray], baseline: str, comparable: Collection[str], comparisons: int
) -> dict[str, Effect]:
    """The effect of each arm against `baseline`."""
    pooled = seed_variances(tables, baseline, comparable)
    return {
        name: paired_effect(table, tables[baseline], comparisons, pooled.get(name))
        for name, table in tables.items()
        if name != baseline
    }


def seed_variances(
    tables: Mapping[str, np.ndarray], baseline: str, comparable: Collection[str]
) -> dict[str, SeedVariance]:
    """For the arms that may borrow it, the variance pooled over the `comparable` ones, and never less than their own.

    The variance of an error rate grows with the rate, so it is pooled over square roots, where it is level.
    """
    means = {name: table.mean(1) for name, table in tables.items()}
    seeds = len(means[baseline])
    # Arms that are the same runs would add degrees of freedom but no evidence.
    runs = {name: tables[name].tobytes() for name in (baseline, *comparable)}
    roots = {key: np.sqrt(means[name]) for name, key in runs.items()}
    if seeds < 2 or len(roots) < 3:
        return {}
    pooled, variances = _residual_variance(np.array(list(roots.values()))), {}
    for name in comparable:
        if runs[name] == runs[baseline]:
            continue
        own = float((means[name] - means[baseline]).var(ddof=1))
        scale = 4 * float(means[name].mean() + means[baseline].mean())
        others = _residual_variance(np.array([row for key, row in roots.items() if key != runs[name]]))
        if own <= scale * others * fdtri(seeds - 1, (len(roots) - 2) * (seeds - 1), _UNSTABLE):
            variances[name] = SeedVariance(max(own, scale * pooled), (len(roots) - 1) * (seeds - 1))
    return variances


def _residual_variance(table: np.ndarray) -> float:
    """What is left after the rows' and the columns' means, as in a two-way analysis of variance."""
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    return float(np.square(residuals).sum()) / ((table.shape[0] - 1) * (table.shape[1] - 1))
