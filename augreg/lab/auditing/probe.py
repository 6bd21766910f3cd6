"""The small classifier that the audit trains when it is given none."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import Subset

from augreg.data.datasets.arrays import ArrayDataset
from augreg.lab.training.choice import ModelChoice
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


class LocalContrast(nn.Module):
    """Takes out most of the lighting, by which a network would know a small class's few scenes by heart."""

    def forward(self, images: Tensor) -> Tensor:
        detail = images - 0.9 * _blurred(images)
        contrast = _blurred(detail.square().mean(1, keepdim=True)).sqrt()
        return detail / (contrast + 0.5 * contrast.mean((2, 3), keepdim=True) + 0.005)


def _blurred(images: Tensor) -> Tensor:
    return F.interpolate(F.avg_pool2d(images, 4, ceil_mode=True), images.shape[2:], mode="bilinear")


def network(shape: tuple[int, ...], classes: int) -> nn.Module:
    """It ends in an average over places, so that it goes by what is in the picture, and less by where."""
    height, width, channels = shape
    layers: list[nn.Module] = [LocalContrast()]
    for depth, filters in enumerate(_WIDTHS):
        stride = 1 if depth else 2 if height * width <= 40 * 40 else 3
        layers.append(nn.Conv2d(channels, filters, 2 * stride + 1, stride, padding=stride, bias=False))
        if 0 < depth < len(_WIDTHS) - 1:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        layers += [nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
        channels = filters
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # faster on a CPU


def train_probe(
    dataset: ArrayDataset,
    members: list[np.ndarray],
    border: dict[str, Any],
    *,
    chosen: ModelChoice | None = None,
    steps: int | None,
    seed: int,
    device: torch.device,
    progress: bool,
) -> nn.Module:
    """Train on `members`, each class's indexes, with small classes repeated to the size of the largest.

    The network is the `chosen` one, or else the probe's own.
    """
    classes, shape = len(members), dataset.images.shape[1:]
    largest = max(map(len, members))
    balanced = np.concatenate([np.resize(indexes, largest) for indexes in members if len(indexes)])
    if steps is None:
        enough = _MOST_EPOCHS * sum(map(len, members)) // _BATCH_SIZE
        steps = max(_FEWEST_STEPS, min(1_500 + 12 * classes, enough, _MOST_STEPS))
    color = [ColorJitter(0.2, 0.2, 0.5, 0.04)] if shape[2] == 3 else []
    training = Training(steps=steps, batch_size=_BATCH_SIZE, weight_decay=1e-3)
    spec = None
    if chosen is not None:
        settings = chosen.read({})
        energy = float(
            np.square(dataset.images[balanced[:: 1 + len(balanced) // 256]] / 255).sum((1, 2, 3)).mean()
        )
        rate, spec = chosen.rates(settings, energy)[0], settings.model
        training = replace(training, learning_rate=rate, batch_size=settings.training.batch_size)
    run = train(
        lambda: spec.build((shape[2], shape[0], shape[1]), classes) if spec else network(shape, classes),
        Subset(dataset, balanced.tolist()),
        pipeline=Pipeline([*JITTER, *color, LabelSmoothing(0.1)], classes=classes, seed=seed, **border),
        training=training,
        seed=seed,
        device=device,
        progress=progress,
    )
    return run.model
