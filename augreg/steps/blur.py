"""Steps that blur. They take any range of values and any number of channels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.rng import Stream
from augreg.ops import filters
from augreg.ops.stages import Parameter, Sizes
from augreg.steps.arguments import Range, ends, span
from augreg.steps.base import OperationStep


@dataclass(frozen=True)
class Blur(OperationStep):
    """A Gaussian blur. `sigma` is the value or a range, in pixels."""

    sigma: Range = (0.1, 2.0)
    p: float = 1.0
    operation = filters.separable_convolution

    def checked(self) -> dict[str, Any]:
        return {"sigma": span("sigma", self.sigma, 0, 100)}

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        sigma = rng.uniform(*ends(self.sigma))
        rng.note("blur {:.1f}", sigma)
        sigma = sigma.astype(np.float32).astype(np.float64)[:, None]
        widest = math.ceil(3 * float(np.float32(ends(self.sigma)[1])))
        distances = np.abs(np.arange(-widest, widest + 1))
        weights = np.exp(-0.5 * (distances / np.maximum(sigma, 1e-6)) ** 2) * (
            distances <= np.ceil(3 * sigma)
        )
        return {"weights": weights / weights.sum(1, keepdims=True)}
