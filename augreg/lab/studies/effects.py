"""The change in error between two arms with the same seeds and the same test images."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

LEVEL = 0.95
BETTER, WORSE, UNCLEAR = "better", "worse", "no clear effect"
ONE_SEED = "too few seeds to say"


def paired_effect(wrong: np.ndarray, baseline_wrong: np.ndarray) -> dict[str, Any]:
    """The mean change, its interval and a verdict, from two (seeds, images) tables of mistakes.

    Chance enters twice: other seeds would give other models, and other test images other scores. The
    margins of the two are added in quadrature, so the interval is never narrower than the paired t one.
    """
    changes = wrong.astype(np.float64) - baseline_wrong
    seeds, images = changes.shape
    change = float(changes.mean())
    if seeds < 2:
        return {"change": change, "low": None, "high": None, "verdict": ONE_SEED}
    quantile = (1 + LEVEL) / 2
    by_seed = stdtrit(seeds - 1, quantile) * changes.mean(1).std(ddof=1) / math.sqrt(seeds)
    # One imagined gain and one loss, or a few test images that happen to agree would look like certainty.
    by_image = ndtri(quantile) * np.append(changes.mean(0), [-1, 1]).std(ddof=1) / math.sqrt(images)
    margin = math.hypot(by_seed, by_image)
    verdict = UNCLEAR if abs(change) <= margin else BETTER if change < 0 else WORSE
    low, high = max(change - margin, -1.0), min(change + margin, 1.0)
    return {"change": change, "low": low, "high": high, "verdict": verdict}
