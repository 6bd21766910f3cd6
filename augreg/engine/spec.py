"""A pipeline's arguments, checked and in the form that a pipeline file holds."""

from __future__ import annotations

import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from augreg.backends import batching
from augreg.core import limits
from augreg.core.checks import choice, flag, integer
from augreg.core.classes import class_names
from augreg.guard import Guard
from augreg.io import config
from augreg.io.files import PathLike
from augreg.ops.stages import BORDERS, INTERPOLATIONS
from augreg.steps import Albumentations, arguments
from augreg.steps.base import Step
from augreg.steps.choices import checked_steps
from augreg.targets.target import Declaration, checked_targets

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_TRAINER_KEYS = ("model", "training")
_ALWAYS_WRITTEN = ("steps", "classes", "guard", "seed", "border", "fill")


@dataclass(frozen=True)
class PipelineSpec:
    steps: tuple[Step, ...] = ()
    classes: int | tuple[str, ...] | None = None
    guard: Guard | None = None
    seed: int | None = None
    border: str = "constant"
    fill: float | tuple[float, ...] = 0.0
    interpolation: str = "bilinear"
    eval_steps: tuple[Step, ...] | None = None
    dtype: str = "float32"
    channels_last: bool = False
    clips: bool = False
    targets: Declaration | None = None
    batching: str = "stack"
    pad_multiple: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.guard, Guard | None):
            raise TypeError(
                f"guard must be an ar.Guard, such as ar.Guard(['6', '9']) or ar.Guard.glyphs(), not {self.guard!r:.60}"
            )
        checked: dict[str, Any] = {
            "steps": checked_steps(self.steps),
            "classes": None if self.classes is None else class_names(self.classes),
            "seed": None if self.seed is None else integer("seed", self.seed, *limits.SEEDS),
            "border": choice("border", self.border, BORDERS),
            "fill": arguments.fill(self.fill),
            "interpolation": choice("interpolation", self.interpolation, INTERPOLATIONS),
            "eval_steps": None if self.eval_steps is None else checked_steps(self.eval_steps),
            "dtype": choice("dtype", str(self.dtype).removeprefix("torch."), DTYPES),
            "channels_last": flag("channels_last", self.channels_last),
            "clips": flag("clips", self.clips),
            "targets": None if self.targets is None else checked_targets(self.targets),
            "batching": choice("batching", self.batching, batching.MODES),
            "pad_multiple": integer("pad_multiple", self.pad_multiple, 1, limits.MAX_SIDE),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.pad_multiple > 1 and self.batching != "pad":
            raise ValueError(f"pad_multiple needs batching='pad', and batching is {self.batching!r}")
        if self.eval_steps is not None:
            _check_eval_steps(self.eval_steps, self.steps)
        for step in self.steps if self.eval_steps is None else ():
            if isinstance(step, Albumentations) and (sizing := step.sets_size):
                warnings.warn(
                    f"{sizing} is preprocessing, and Albumentations is off in evaluation, which then sees other sizes. "
                    "Use augreg's own step, give eval_steps, or convert the whole pipeline with ar.convert",
                    stacklevel=1,
                )

    def arguments(self) -> dict[str, Any]:
        """Without the options that are at their defaults."""
        fields = dataclasses.fields(self)
        return {
            field.name: value
            for field in fields
            if (value := getattr(self, field.name)) != field.default or field.name in _ALWAYS_WRITTEN
        }

    def to_config(self) -> dict[str, Any]:
        return self.arguments() | {"guard": self.guard and self.guard.named(self.classes)}  # type: ignore[arg-type]

    @classmethod
    def from_config(cls, value: Any) -> PipelineSpec:
        for key, item in value.items() if isinstance(value, dict) else ():
            if key in ("guard", "targets") and item == "" and hasattr(key, "where"):
                warnings.warn(
                    f"{key.where}: '{key}:' has no value, so it is off. Give it one, or write '{key}: null'",
                    stacklevel=1,
                )
        spec: PipelineSpec = config.build(cls, value, "the pipeline")
        return spec


def _check_eval_steps(eval_steps: tuple[Step, ...], steps: tuple[Step, ...]) -> None:
    for step in eval_steps:
        if step.for_eval() != step:
            raise ValueError(
                f"eval_steps must be deterministic preprocessing, and {type(step).__name__} is not"
            )
    for step in steps:
        if step.traits.unconditional and step.for_eval() is not None and step not in eval_steps:
            raise ValueError(
                f"eval_steps lacks {step!r}, so evaluation would see other inputs than training. Add it there too"
            )


def read_spec(path: PathLike) -> PipelineSpec:
    """From a pipeline file, or from a training config, which is one with two more sections."""
    document = config.read(path)
    for key in _TRAINER_KEYS:
        document.pop(key, None)
    return config.convert(document, PipelineSpec, "the pipeline")
