"""Fitting a study's design to its data, with every mistake raised before any training."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from augreg.core.checks import choice
from augreg.io import config
from augreg.lab import devices
from augreg.lab.studies import default_arms
from augreg.lab.studies.design import Design
from augreg.lab.studies.folds import Folds, make_folds
from augreg.lab.studies.jobs import Bench
from augreg.lab.training import defaults, experiment, features
from augreg.lab.training.choice import Factory, ModelChoice, with_preprocessing_of
from augreg.lab.training.defaults import Appearance
from augreg.lab.training.inputs import Opened
from augreg.lab.training.pretrained import HeadOnly
from augreg.lab.training.records import Config
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.settings import SHORT_RUN
from augreg.lab.training.sizing import are_large, prepare
from augreg.lab.training.splits import Splits

_EPOCHS, _MOST_SAMPLES, _FEWEST_MLP_STEPS = 8, 48_000, 480  # the first length that a default study tries
_MANY_IMAGES, _LARGE_BATCH = 20_000, 128  # a small network gets through an epoch up to twice as fast
_PHOTO_AREA = 96 * 96  # from here on, a user's own model gets the arms for photos


@dataclass(frozen=True)
class Setup:
    """`rates` are the baseline's learning rates to try, and `open_length` is whether its length may grow.

    `only` limits the default arms. `own_model` describes a user's factory, and `fingerprint` identifies it.
    """

    design: Design
    bench: Bench
    seeds: list[int]
    look: Appearance
    photos: bool
    rates: tuple[float, ...]
    open_length: bool
    six_and_nine: tuple[str, str] | None
    only: Collection[str] | None
    weight_bytes: int
    cautions: list[str]
    own_model: str | None = None
    fingerprint: str | None = None

    @property
    def folds(self) -> Folds:
        return self.bench.folds

    def wants(self, arm: str) -> bool:
        return self.only is None or arm in self.only

    def network(self, run: RunConfig) -> str:
        return self.own_model or run.model.describe()

    def saved(self, run: RunConfig) -> Config:
        """A config as the results hold it. A user's factory has no `model:` section."""
        return {key: value for key, value in run.to_config().items() if key != "model" or not self.own_model}


@dataclass(frozen=True)
class _WithClasses:
    """A factory that takes the number of classes. Unlike a lambda, this can be sent to a worker."""

    factory: Callable[[int], nn.Module]
    classes: int

    def __call__(self) -> nn.Module:
        return self.factory(self.classes)


def set_up(
    design: Design,
    opened: Opened,
    chosen: ModelChoice,
    seeds: list[int],
    *,
    steps: int | None = None,
    folds: int | None = None,
    factory: Callable[..., nn.Module] | None = None,
    only: Collection[str] | None = None,
) -> Setup:
    splits, configs = opened.splits, [run.with_pipeline(seed=None) for run in design.configs]
    new_model = factory and _without_arguments(factory, len(splits.classes))
    if new_model:
        with devices.seeded(0, chosen.device):
            sample = _fresh(new_model)
        if hasattr(sample, "pretrained_cfg"):  # a timm model knows its preprocessing
            configs = [with_preprocessing_of(sample, run) for run in configs]
    scratch = not (new_model or any(run.model.pretrained for run in configs))
    cautions = [
        "These are large photos, and the verdicts are for a small network trained from scratch on shrunken "
        "copies. If you fine-tune a pretrained model, study that one: --model timm:resnet18.a1_in1k"
    ] * (scratch and chosen.kind is None and are_large(splits.train))
    splits, configs = prepare(splits, configs)
    slow = chosen.device.type == "cpu" and any(run.model.finetune == "all" for run in configs)
    layout = make_folds(splits, folds or (1 if slow else None))
    splits = layout.splits(0)

    look = Appearance.of(splits, configs[0])
    open_length = design.open_ended and steps is None and configs[0].training.steps is None
    stated = design.source.get("training") or ()
    if open_length and scratch and len(splits.train) >= _MANY_IMAGES and "batch_size" not in stated:
        configs = [run.with_training(batch_size=_LARGE_BATCH) for run in configs]
    length = _first_length(configs[0], len(splits.train)) if open_length else steps
    rates = chosen.rates(configs[0], look.energy)
    configs = [
        _with_rate(run, chosen.rates(run, look.energy)[0]).with_length(length, len(splits.train))
        for run in configs
    ]
    design = design.with_configs(configs)
    models = _tried_models(design, splits, new_model)

    photos = configs[0].model.pretrained or (
        new_model is not None and look.channels == 3 and look.height * look.width >= _PHOTO_AREA
    )
    digits = default_arms.six_and_nine(splits.classes) if design.open_ended and not photos else None
    if digits and (only is None or set(only) & set(default_arms.GUARD_ARMS)):
        pairs = tuple(dict.fromkeys([*design.options.confusions, digits]))
        design = replace(design, options=replace(design.options, confusions=pairs))
    if design.options.test_noise is None:
        design = replace(design, options=replace(design.options, test_noise=look.test_noise))
    names = list(design.arms)
    if design.open_ended:
        names = _default_names(configs, look, photos, digits, only)
    design.check_names(names, splits.classes)

    views = design.options.views or features.default_views(chosen.device)
    bench = Bench(layout, chosen.device, design.options.test_noise or 0, views, new_model)
    size = max(map(experiment.weight_bytes, models))
    setup = Setup(design, bench, seeds, look, photos, rates, open_length, digits, only, size, cautions)
    return replace(setup, **_identified(models[0])) if new_model else setup


def _without_arguments(factory: Callable[..., nn.Module], classes: int) -> Factory:
    try:
        inspect.signature(factory).bind()
    except TypeError:
        return _WithClasses(factory, classes)
    return factory


def _fresh(factory: Factory) -> nn.Module:
    """A model from a factory that has proved not to hand out the same weights twice."""
    first, second = factory(), factory()
    if isinstance(first, nn.Module) and isinstance(second, nn.Module):
        trained = {id(tensor) for tensor in first.parameters() if tensor.requires_grad}
        if any(id(tensor) in trained for tensor in second.parameters()):
            raise ValueError(
                "the model factory returns the same weights each time, so each run would go on from the last. "
                "Make a new model in it, or pass lambda: copy.deepcopy(model)"
            )
    return first


def _first_length(run: RunConfig, images: int) -> int:
    fewest = _FEWEST_MLP_STEPS if run.model.kind == "mlp" else SHORT_RUN
    return max(min(_EPOCHS * images, _MOST_SAMPLES) // run.training.batch_size, fewest)


def _with_rate(run: RunConfig, rate: float) -> RunConfig:
    return run if rate == run.training.peak_rate else run.with_training(learning_rate=rate)


def _tried_models(design: Design, splits: Splits, factory: Factory | None) -> list[nn.Module]:
    """One model of each architecture. Of a frozen backbone's, only the head."""
    models: dict[Any, nn.Module] = {}
    for name, arm in design.arms.items():
        try:
            if len(arm) > 1 and splits.val is None:
                raise ValueError(
                    "picking a strength needs validation images, and none are left. Lower --train-size"
                )
            for run in (candidate.config for candidate in arm):
                with devices.alone():
                    experiment.dry_run(run, splits)
                if (key := (run.model.unregularized(), repr(run.preprocessing))) not in models:
                    model = experiment.try_model(run, splits, factory)
                    models[key] = model.head if isinstance(model, HeadOnly) else model
        except (ValueError, TypeError) as error:
            if design.open_ended:
                raise
            raise config.error(design.locate(name), f"in the arm {name!r}, {error}") from error
    return list(models.values())


def _default_names(
    configs: list[RunConfig], look: Appearance, photos: bool, digits: object, only: Collection[str] | None
) -> list[str]:
    plain = defaults.baseline(configs[0])
    names = [default_arms.BASELINE, *default_arms.regularizers(plain, look, photos), default_arms.COMBINED]
    names += default_arms.GUARD_ARMS if digits else ()
    for name in only or ():
        choice("each of arms", name, names)
    names = [name for name in names if only is None or name in (default_arms.BASELINE, *only)]
    return names + ["config"] * (configs != [plain])


def _identified(model: nn.Module) -> dict[str, Any]:
    digest = hashlib.sha256(repr(list(map(type, model.modules()))).encode())
    for tensor in model.parameters():
        digest.update(tensor.detach().float().numpy().tobytes())
    count = sum(tensor.numel() for tensor in model.parameters())
    return {
        "own_model": f"your own model ({type(model).__name__}, {count:,} parameters)",
        "fingerprint": digest.hexdigest()[:16],
    }
