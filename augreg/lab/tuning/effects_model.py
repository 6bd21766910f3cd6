"""What the trials so far say about each level of each factor: a Bayesian linear regression.

Every trial varies all the factors at once, so each trial is evidence about all of them. A single lucky trial
can't win, as it would in a search that keeps its best trial.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from augreg.lab.tuning.space import Factor, Point

_PRIOR_COST = 0.35  # of each level away from a factor's start, in its spreads
_SCALES = (0.5, 1, 2, 4)  # of all the effects. Easy data has larger ones
_NOISES, _USUAL_NOISE = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16), 0.025


@dataclass(frozen=True)
class Trial:
    """`score` is a logarithm, and lower is better. Trials of one `seed` share their images and initial weights."""

    point: Point
    seed: int
    score: float


class EffectsModel:
    """A trial's score is the sum of its levels' effects, its seed's effect, and noise."""

    def __init__(self, factors: Sequence[Factor], trials: Sequence[Trial]) -> None:
        self._edges = np.cumsum([0, *(len(factor.levels) for factor in factors)])
        means, covariances = zip(*map(_prior, factors), strict=True)
        self._mean, self._covariance = np.concatenate(means), block_diag(*covariances)
        if trials:
            self._learn(trials)

    def _learn(self, trials: Sequence[Trial]) -> None:
        design = np.zeros((len(trials), len(self._mean)))
        for row, trial in zip(design, trials, strict=True):
            row[self._edges[:-1] + trial.point] = 1
        seeds, scores = np.array([(trial.seed, trial.score) for trial in trials]).T
        by_seed, by_levels = np.equal.outer(seeds, seeds), design @ self._covariance @ design.T

        def residuals_and_covariance(scale: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
            residuals = scores - scale * design @ self._mean
            return residuals - residuals.mean(), scale**2 * by_levels + by_seed + noise**2 * np.eye(
                len(seeds)
            )

        def improbability(sizes: tuple[float, float]) -> float:
            residuals, covariance = residuals_and_covariance(*sizes)
            unusual = math.log(sizes[0]) ** 2 + math.log(sizes[1] / _USUAL_NOISE) ** 2
            return (
                float(residuals @ np.linalg.solve(covariance, residuals) + np.linalg.slogdet(covariance)[1])
                + unusual
            )

        scale, noise = min(itertools.product(_SCALES, _NOISES), key=improbability)
        residuals, covariance = residuals_and_covariance(scale, noise)
        shared = scale**2 * design @ self._covariance
        gain = np.linalg.solve(covariance, shared).T
        self._mean = scale * self._mean + gain @ residuals
        self._covariance = scale**2 * self._covariance - gain @ shared

    def effects(self) -> list[np.ndarray]:
        """For each factor, the expected effect of each level."""
        return np.split(self._mean, self._edges[1:-1])

    def best(self) -> Point:
        return self._lowest(self._mean)

    def draws(self, count: int, seed: int) -> list[Point]:
        """Points to try next, each level as often as it is likely to be the best (Thompson sampling)."""
        drawn = np.random.default_rng(seed % 2**64).multivariate_normal(
            self._mean, self._covariance + 1e-10 * np.eye(len(self._mean)), count, method="cholesky"
        )
        return [self._lowest(effects) for effects in drawn]

    def _lowest(self, effects: np.ndarray) -> Point:
        return tuple(int(part.argmin()) for part in np.split(effects, self._edges[1:-1]))


def _prior(factor: Factor) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the levels' effects. Ordered levels share a slope, and wander from it."""
    away = np.arange(len(factor.levels)) - factor.start
    if not factor.ordered:
        return _PRIOR_COST * factor.spread * (away != 0), factor.spread**2 / 2 * np.eye(len(away))
    slope = np.outer(away, away)
    wander = (slope > 0) * np.minimum.outer(abs(away), abs(away))
    return _PRIOR_COST * factor.spread * abs(away) ** 1.5, factor.spread**2 * (slope + wander) / 2
