"""albumentations' transforms that change the image's type or scale."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.steps import Normalize
from augreg.steps.base import Step


def _scaled(mean: Any, std: Any, max_value: float, at: Context) -> list[Step]:
    """(value / max_value − mean) / std."""
    mean, std = (np.asarray(values, float) for values in (mean, std))
    if at.floats:  # so the values are augreg's own
        step = Normalize(_plain(mean * max_value), _plain(std * max_value))
    else:
        step = Normalize(_plain(mean), _plain(std), max_value=max_value)
    at.floats, at.normalized = True, at.normalized or step.traits.normalizes
    return [step]


def _plain(values: np.ndarray) -> Any:
    return values.item() if values.size == 1 else tuple(values.tolist())


@rule("A.Normalize", becomes="Normalize")
def normalize(t: Any, at: Context) -> list[Step]:
    """The default is ImageNet's statistics. `max_pixel_value` is `max_value`."""
    if t.normalization != "standard":
        raise NoNativeForm(f"normalization={t.normalization!r} uses each image's own statistics")
    return _scaled(t.mean, t.std, t.max_pixel_value, at)


@rule("A.ToFloat", becomes="Normalize")
def to_float(t: Any, at: Context) -> list[Step]:
    """Not needed in a port: the output is floats in 0..1."""
    if t.max_value is None or at.floats:
        at.floats = True
        return []
    return _scaled(0, 1, t.max_value, at)


@rule("A.ToTensorV2", becomes="")
def to_tensor(t: Any, at: Context) -> list[Step]:
    """The output is always a channels-first tensor."""
    at.form, at.options["transpose_mask"] = "tensor", t.transpose_mask
    return []
