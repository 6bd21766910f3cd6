"""Stopping when the validation error no longer falls."""

from __future__ import annotations

import copy
import math
from typing import Any, SupportsFloat

from torch import Tensor, nn

from augreg.core.checks import integer
from augreg.regularize.params import trainable


class EarlyStopping:
    """Keep the weights and buffers that had the lowest error, and say when to stop.

    Args:
        model: Its best weights are kept, for `restore`.
        patience: How many checks without a lower error make `update` return True.

    Examples:
        >>> stopper = ar.regularize.EarlyStopping(torch.nn.Linear(2, 2), patience=1)
        >>> stopper.update(error=0.2, step=100), stopper.update(error=0.3, step=200), stopper.best_step
        (False, True, 100)
    """

    def __init__(self, model: nn.Module, patience: int) -> None:
        trainable(model)
        self.model = model
        self.patience = integer("patience", patience, 1)
        self.best_step: int | None = None
        self.best_error = math.inf
        self._best_state: dict[str, Any] | None = None
        self._checks_since_best = 0

    def update(self, error: SupportsFloat, step: int) -> bool:
        """Record one check. True after `patience` checks in a row without a lower error; NaN is not lower."""
        value = float(error.detach() if isinstance(error, Tensor) else error)
        if value < self.best_error:
            self.best_error, self.best_step = value, step
            self._best_state = copy.deepcopy(self.model.state_dict())
            self._checks_since_best = 0
        else:
            self._checks_since_best += 1
        return self._checks_since_best >= self.patience

    def restore(self) -> None:
        """Put the best weights and buffers back into the model."""
        if self._best_state is None:
            raise ValueError("there are no weights to restore. Call update() with a finite error first")
        self.model.load_state_dict(self._best_state)
