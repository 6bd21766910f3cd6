"""What `--model` and `--finetune` choose, and how that combines with a config."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from augreg import presets
from augreg.core.checks import choice, show
from augreg.engine.spec import PipelineSpec
from augreg.io import config
from augreg.lab.training import pretrained
from augreg.lab.training.models import checked_kind
from augreg.lab.training.run_config import RunConfig, sets_size
from augreg.steps import Normalize, Orient
from augreg.steps.base import Step
from augreg.steps.choices import eval_forms

Factory = Callable[[], nn.Module]

_MLP = {"width": 256, "depth": 2, "batch_norm": False}
_MLP_RATE, _MLP_ENERGY = 0.1, 100  # the rate suits images whose squared pixels sum to about this
_HEAD_RATE = 0.02
_WHOLE_MODEL_RATES = (3e-4, 1e-4, 1e-3)
_FACTORY_RATES = (1e-3, 2e-4, 5e-3)


@dataclass(frozen=True)
class ModelChoice:
    """`kind` and `finetune` are None where the config decides. `own` stands for a user's model factory."""

    kind: str | None = None
    finetune: str | None = None
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    own: bool = False

    def __post_init__(self) -> None:
        if self.kind is not None:
            checked_kind("model", self.kind)
        if self.finetune is not None:
            choice("finetune", self.finetune, ("head", "all"))

    def read(self, mapping: dict[str, Any], added: Sequence[Step] = ()) -> RunConfig:
        """A config and `added` steps. The chosen model, and settings that suit it, fill what it leaves out."""
        model, training = (_section(mapping, name) for name in ("model", "training"))
        if self.own and model:
            raise config.error(model, "the config has a 'model:' section, and a model is given too. Drop one")
        if self.kind and model.setdefault("kind", self.kind) != self.kind:
            raise config.error(
                model["kind"],
                f"the config's model is {model['kind']}, and --model is {self.kind}. Leave one of them out",
            )
        is_pretrained = str(model.get("kind")).startswith(pretrained.PREFIX)
        if self.finetune and not is_pretrained:
            raise ValueError("--finetune is for a pretrained model. Add one, as in --model timm:resnet18")
        if is_pretrained:
            usual = self.finetune or ("head" if self.device.type == "cpu" else "all")
            if self.finetune and model.get("finetune", usual) != usual:
                raise config.error(
                    model["finetune"],
                    f"the config has 'finetune: {model['finetune']}', and --finetune is {usual}. Remove that "
                    "key, and the learning_rate and weight_decay that were chosen for it",
                )
            model.setdefault("finetune", usual)
        if is_pretrained or self.own:
            training.setdefault("optimizer", "adamw")
        if self.kind == "mlp":
            model |= {key: value for key, value in _MLP.items() if key not in model}
            training.setdefault("batch_size", 64)
        filled = copy.copy(mapping)
        filled.update(model=model, training=training)
        run = RunConfig.from_config(filled).with_steps(added)
        return with_preprocessing_of(pretrained.original(run.model.name), run) if is_pretrained else run

    def rates(self, run: RunConfig, energy: float) -> tuple[float, ...]:
        """Learning rates that suit `run`, the likeliest first. `energy` is an input's sum of squares."""
        training = run.training
        if training.learning_rate is None and training.optimizer == "adamw":
            if run.model.pretrained:
                return (_HEAD_RATE,) if run.model.finetune == "head" else _WHOLE_MODEL_RATES
            if self.own:
                return _FACTORY_RATES
        if training.learning_rate is None and training.optimizer == "sgd":
            if run.model.finetune == "all":
                return tuple(10 * rate for rate in _WHOLE_MODEL_RATES)
            if self.kind == "mlp":
                # Without batch norm, the largest stable rate falls as the inputs grow.
                return (float(f"{_MLP_RATE / max(1, energy / _MLP_ENERGY) ** 0.75:.1g}"),)
        return (training.peak_rate,)


def with_preprocessing_of(model: nn.Module, run: RunConfig) -> RunConfig:
    """`run`, with a timm model's own size, interpolation and normalization wherever its steps have none."""
    source = presets.for_model(model, recipe="none").for_eval().spec
    sizing = [step for step in source.steps if not isinstance(step, Normalize)]
    normalize = [step for step in source.steps if isinstance(step, Normalize)]

    def completed(steps: tuple[Step, ...]) -> tuple[Step, ...]:
        if not sets_size(eval_forms(steps)):
            at = int(bool(steps) and isinstance(steps[0], Orient))
            steps = (*steps[:at], *sizing, *steps[at:])
        return steps if any(isinstance(step, Normalize) for step in steps) else (*steps, *normalize)

    spec = run.pipeline
    # A config that normalizes is complete, and keeps its own interpolation.
    unset = spec.interpolation == PipelineSpec().interpolation
    borrowed = unset and not any(isinstance(step, Normalize) for step in spec.steps)
    return run.with_pipeline(
        steps=completed(spec.steps),
        eval_steps=None if spec.eval_steps is None else completed(spec.eval_steps),
        interpolation=source.interpolation if borrowed else spec.interpolation,
        fill=spec.fill or source.fill,
    )


def _section(mapping: dict[str, Any], name: str) -> dict[str, Any]:
    section = mapping.get(name)
    if not (config.is_null(section) or isinstance(section, dict)):
        raise config.error(section, f"{name} must be a mapping of 'key: value' lines, not {show(section)}")
    return copy.copy(section) if isinstance(section, dict) else {}
