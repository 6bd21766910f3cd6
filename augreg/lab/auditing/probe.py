"""The small classifier that the audit trains when it is given none."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import Subset

from augreg.lab.auditing.probe_data import ProbeData
from augreg.lab.training.choice import Factory, ModelChoice
from augreg.lab.training.models import ModelSpec
from augreg.lab.training.settings import Training
from augreg.lab.training.trainer import train
from augreg.pipeline import Pipeline
from augreg.steps import ColorJitter, LabelSmoothing, Rotate, Scale, Shear, Shift
from augreg.steps.base import Step

# No flips and no large rotations. The shear is there because a mirror also reverses the slant of handwriting.
JITTER: list[Step] = [Shift(fraction=0.07), Shear(15), Rotate(8), Scale(0.12)]

_BATCH_SIZE = 32
_FEWEST_STEPS, _MOST_STEPS, _MOST_EPOCHS = 300, 4_000, 30
_WIDTHS = (32, 32, 64, 96)


@dataclass(frozen=True)
class ProbeSettings:
    """The audit's options that say how a probe is trained."""

    chosen: ModelChoice
    seed: int
    progress: bool
    steps: int | None = None
    train_size: int | None = None

    @property
    def device(self) -> torch.device:
        return self.chosen.device

    @property
    def network(self) -> ModelSpec | None:
        """The network that was named in place of the usual one."""
        return self.chosen.read({}).model if self.chosen.kind or self.chosen.finetune else None


class LocalContrast(nn.Module):
    """Takes out most of the lighting, by which a network would know a small class's few scenes by heart."""

    def forward(self, images: Tensor) -> Tensor:
        detail = images - 0.9 * _blurred(images)
        contrast = _blurred(detail.square().mean(1, keepdim=True)).sqrt()
        return detail / (contrast + 0.5 * contrast.mean((2, 3), keepdim=True) + 0.005)


def _blurred(images: Tensor) -> Tensor:
    return F.interpolate(F.avg_pool2d(images, 4, ceil_mode=True), images.shape[2:], mode="bilinear")


def network(shape: tuple[int, ...], classes: int, first: nn.Module) -> nn.Module:
    """It ends in an average over places, so that it goes by what is in the picture, and less by where."""
    height, width, channels = shape
    layers, channels = [first], first(torch.zeros(1, channels, height, width)).shape[1]
    for depth, filters in enumerate(_WIDTHS):
        stride = 1 if depth else 2 if height * width <= 40 * 40 else 3
        layers.append(nn.Conv2d(channels, filters, 2 * stride + 1, stride, padding=stride, bias=False))
        if 0 < depth < len(_WIDTHS) - 1:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        layers += [nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
        channels = filters
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # faster on a CPU


def untrained(data: ProbeData, first: nn.Module, settings: ProbeSettings) -> tuple[Factory, Training]:
    """The named network, or else the usual one with `first` as its first layer, and a training that suits it."""
    classes, images, spec = len(data.training), data.dataset.images, settings.network
    height, width, channels = images.shape[1:]
    training = Training(batch_size=_BATCH_SIZE, weight_decay=1e-3)
    if spec is None:
        return lambda: network(images.shape[1:], classes, first), training
    run, balanced = settings.chosen.read({}), data.balanced
    energy = float(np.square(images[balanced[:: 1 + len(balanced) // 256]] / 255).sum((1, 2, 3)).mean())
    training = replace(
        training,
        optimizer=run.training.optimizer,
        learning_rate=settings.chosen.rates(run, energy)[0],
        batch_size=run.training.batch_size,
    )
    return lambda: spec.build((channels, height, width), classes), training


def fit(
    new_model: Factory, data: ProbeData, pipeline: Pipeline, training: Training, settings: ProbeSettings
) -> nn.Module:
    return train(
        new_model,
        Subset(data.dataset, data.balanced.tolist()),
        pipeline=pipeline,
        training=training,
        seed=settings.seed,
        device=settings.device,
        progress=settings.progress,
    ).model


def train_probe(data: ProbeData, settings: ProbeSettings) -> nn.Module:
    """The probe for flips and rotations."""
    classes = len(data.training)
    enough = _MOST_EPOCHS * data.train_size // _BATCH_SIZE
    steps = settings.steps or max(_FEWEST_STEPS, min(1_500 + 12 * classes, enough, _MOST_STEPS))
    color = [ColorJitter(0.2, 0.2, 0.5, 0.04)] if data.dataset.images.shape[3] == 3 else []
    new_model, training = untrained(data, LocalContrast(), settings)
    pipeline = Pipeline(
        [*JITTER, *color, LabelSmoothing(0.1)], classes=classes, seed=settings.seed, **data.border
    )
    return fit(new_model, data, pipeline, replace(training, steps=steps), settings)
