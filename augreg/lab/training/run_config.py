"""The config of one run: a pipeline file with the sections `model:` and `training:`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from augreg.core.checks import show, suggest
from augreg.engine.spec import PipelineSpec
from augreg.io import config
from augreg.lab.training.models import ModelSpec
from augreg.lab.training.settings import Training
from augreg.pipeline import Pipeline
from augreg.steps import Normalize, Orient
from augreg.steps.base import Step
from augreg.steps.choices import eval_forms
from augreg.steps.resizing import CropOrResize

SECTIONS = ("model", "training")
KEYS = (*(item.name for item in fields(PipelineSpec)), *SECTIONS)


def check_keys(mapping: dict[str, Any], allowed: Iterable[str], what: str) -> None:
    allowed = list(allowed)
    settings = {
        item.name: section
        for section, kind in zip(SECTIONS, (ModelSpec, Training), strict=True)
        for item in fields(kind)
    }
    for key in mapping:
        if key in allowed:
            continue
        if key in settings:
            hint = f" It belongs under '{settings[key]}:'."
        elif key == "arms":
            hint = " Only the top of a study file has arms: run that with 'augreg study'."
        else:
            hint = suggest(key, allowed) or f" It takes {', '.join(allowed)}."
        raise config.error(key, f"{what} has no key {show(str(key))}.{hint}")


def check_classifies_images(spec: PipelineSpec) -> None:
    if spec.clips or spec.targets is not None:
        key = "clips" if spec.clips else "targets"
        raise ValueError(
            f"the commands work on classifiers of single images, so the pipeline can't have {key}"
        )


def sets_size(steps: Iterable[Step]) -> bool:
    """Whether there is a crop or a resize among the steps, or in a group of them."""
    return any(isinstance(step, CropOrResize) or any(map(sets_size, step.traits.branches)) for step in steps)


@dataclass(frozen=True)
class RunConfig:
    pipeline: PipelineSpec = field(default_factory=PipelineSpec)
    model: ModelSpec = field(default_factory=ModelSpec)
    training: Training = field(default_factory=Training)

    def __post_init__(self) -> None:
        check_classifies_images(self.pipeline)
        if self.pipeline.batching != "stack":
            raise ValueError(
                f"the trainer needs images of one size, and the pipeline has batching={self.pipeline.batching!r}. "
                "Remove that, and end its geometry with a resize or a crop"
            )

    @classmethod
    def from_config(cls, mapping: dict[str, Any]) -> RunConfig:
        check_keys(mapping, KEYS, "a training config")
        if isinstance(steps := mapping.get("steps"), str) and steps.isdigit():
            raise config.error(
                steps, f"steps is the list of augmentations. Write 'training: {{steps: {steps}}}'"
            )
        rest = copy.copy(mapping)
        if config.is_null(steps):
            rest.pop("steps", None)
        model, training = rest.pop("model", None), rest.pop("training", None)
        return cls(
            config.convert(rest, PipelineSpec, "the pipeline"),
            config.convert(model, ModelSpec, "model"),
            config.convert(training, Training, "training"),
        )

    def to_config(self) -> dict[str, Any]:
        """Everything that is switched on. The rest is left out, to keep the file short."""
        pipeline = {key: value for key, value in config.plain(self.pipeline).items() if value is not None}
        if self.model.pretrained:
            pipeline["interpolation"] = self.pipeline.interpolation
        training = {k: v for k, v in config.plain(self.training).items() if v or k == "momentum"}
        return {
            **pipeline,
            "model": self.model.settings(),
            "training": {**training, "learning_rate": self.training.peak_rate},
        }

    def make_pipeline(self, classes: Sequence[str], seed: int) -> Pipeline:
        return Pipeline.from_spec(self.pipeline, classes=classes, seed=seed)

    @property
    def preprocessing(self) -> tuple[Step, ...]:
        """The steps that evaluation runs."""
        spec = self.pipeline
        return tuple(eval_forms(spec.steps) if spec.eval_steps is None else spec.eval_steps)

    def with_pipeline(self, **changes: Any) -> RunConfig:
        return replace(self, pipeline=replace(self.pipeline, **changes))

    def with_training(self, **changes: Any) -> RunConfig:
        return replace(self, training=replace(self.training, **changes))

    def with_length(self, steps: int | None, images: int) -> RunConfig:
        """`steps` if given, or else the config's own number, or else one that suits `images` images."""
        return replace(
            self, training=replace(self.training, steps=steps or self.training.steps).sized(images)
        )

    def with_first_steps(self, steps: Sequence[Step]) -> RunConfig:
        """More steps at the start of both training and evaluation, though after an Orient."""

        def extended(own: Sequence[Step]) -> tuple[Step, ...]:
            at = int(bool(own) and isinstance(own[0], Orient))
            return (*own[:at], *steps, *own[at:])

        evaluation = self.pipeline.eval_steps
        return self.with_pipeline(
            steps=extended(self.pipeline.steps),
            eval_steps=None if evaluation is None else extended(evaluation),
        )

    def with_steps(self, steps: Sequence[Step]) -> RunConfig:
        """More steps after the config's own, but before its Normalize, where pixels are still in 0..1."""
        own = self.pipeline.steps
        at = next((at for at, step in enumerate(own) if isinstance(step, Normalize)), len(own))
        return self.with_pipeline(steps=(*own[:at], *steps, *own[at:]))
