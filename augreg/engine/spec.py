"""What a pipeline file holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from augreg.core.checks import choice, integer, number
from augreg.core.classes import class_names
from augreg.guard import Guard
from augreg.io import config
from augreg.io.files import PathLike
from augreg.ops.plan import BORDERS
from augreg.steps.base import Step
from augreg.steps.choices import checked_steps

_TRAINER_KEYS = ("model", "training")


@dataclass(frozen=True)
class PipelineSpec:
    steps: tuple[Step, ...] = ()
    classes: int | tuple[str, ...] | None = None
    guard: Guard | None = None
    seed: int | None = None
    border: str = "constant"
    fill: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.guard, Guard | None):
            raise TypeError(
                f"guard must be an ar.Guard, such as ar.Guard(['6', '9']) or ar.Guard.glyphs(), not {self.guard!r:.60}"
            )
        checked: dict[str, Any] = {
            "steps": checked_steps(self.steps),
            "classes": None if self.classes is None else class_names(self.classes),
            "seed": None if self.seed is None else integer("seed", self.seed, -(2**63), 2**64 - 1),
            "border": choice("border", self.border, BORDERS),
            "fill": number("fill", self.fill, 0, 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def read_spec(path: PathLike) -> PipelineSpec:
    """From a pipeline file, or from a training config, which is one with two more sections."""
    document = config.read(path)
    for key in _TRAINER_KEYS:
        document.pop(key, None)
    return config.convert(document, PipelineSpec, "the pipeline")
