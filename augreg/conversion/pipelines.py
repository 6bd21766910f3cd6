"""`convert`: another library's transform as a Pipeline."""

from __future__ import annotations

import dataclasses
import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from augreg.conversion import albumentations, torchvision
from augreg.conversion.context import Context
from augreg.pipeline import Pipeline
from augreg.steps.libraries import is_albumentations
from augreg.targets import Segmentation

for _package in (albumentations, torchvision):
    for _module in pkgutil.iter_modules(_package.__path__):
        import_module(f"{_package.__name__}.{_module.name}")


def convert(transform: Any, *, eval: Any = None, strict: bool = False, **pipeline_arguments: Any) -> Pipeline:
    targets = pipeline_arguments.get("targets")
    context = Context("array" if is_albumentations(transform) else "pil")
    steps = context.steps_of(transform)
    if context.unconverted:
        raise ValueError(f"no native form: {context.unconverted}")
    if targets is not None:
        pipeline_arguments["targets"] = _with_mask_fill(targets, next(iter(context.mask_fills), 0))
    return Pipeline(steps, **pipeline_arguments)


def _with_mask_fill(targets: Any, fill: float) -> Any:
    if isinstance(targets, Mapping):
        return {key: _with_mask_fill(one, fill) for key, one in targets.items()}
    return (
        dataclasses.replace(targets, fill=fill)
        if isinstance(targets, Segmentation) and targets.fill is None
        else targets
    )
