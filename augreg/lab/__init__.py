"""Training, comparing and auditing. Names load on first use, as they bring in plotting and statistics."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from augreg.lab.auditing import audit
    from augreg.lab.studies.runner import study
    from augreg.lab.training.checkpoint import load_checkpoint
    from augreg.lab.training.settings import Training
    from augreg.lab.training.trainer import train
    from augreg.lab.tuning.runner import tune

_HOMES = {
    "Training": "augreg.lab.training.settings",
    "audit": "augreg.lab.auditing",
    "load_checkpoint": "augreg.lab.training.checkpoint",
    "study": "augreg.lab.studies.runner",
    "train": "augreg.lab.training.trainer",
    "tune": "augreg.lab.tuning.runner",
}

__all__ = ["Training", "audit", "load_checkpoint", "study", "train", "tune"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
