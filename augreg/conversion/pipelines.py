"""`convert`: another library's transform as a Pipeline."""

from __future__ import annotations

import pkgutil
from importlib import import_module
from typing import Any

from augreg.conversion import albumentations, torchvision
from augreg.conversion.context import Context
from augreg.pipeline import Pipeline
from augreg.steps.libraries import is_albumentations

for _package in (albumentations, torchvision):
    for _module in pkgutil.iter_modules(_package.__path__):
        import_module(f"{_package.__name__}.{_module.name}")


def convert(transform: Any, *, eval: Any = None, strict: bool = False, **pipeline_arguments: Any) -> Pipeline:
    context = Context("array" if is_albumentations(transform) else "pil")
    steps = context.steps_of(transform)
    if context.unconverted:
        raise ValueError(f"no native form: {context.unconverted}")
    return Pipeline(steps, **pipeline_arguments)
