"""The small classifier that the audit trains when it is given none."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Subset

from augreg.data.arrays import ArrayDataset
from augreg.lab.models import SmallCNN
from augreg.lab.trainer import train
from augreg.lab.training import Training
from augreg.pipeline import Pipeline
from augreg.steps import ColorJitter, LabelSmoothing, Rotate, Scale, Shear, Shift
from augreg.steps.base import Step

# No flips and no large turns. The shear is there because a mirror also reverses the slant of handwriting.
JITTER: list[Step] = [Shift(fraction=0.07), Shear(15), Rotate(8), Scale(0.12)]

_BATCH_SIZE = 32
_FEWEST_STEPS, _MOST_STEPS, _MOST_EPOCHS = 300, 4_000, 40


class Standardize(nn.Module):
    """Evens out exposure, which would otherwise take up most of so short a training."""

    def forward(self, images: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
        return (images - mean) / (deviation + 0.02)


def train_probe(
    dataset: ArrayDataset,
    members: list[np.ndarray],
    border: dict[str, Any],
    *,
    steps: int | None,
    seed: int,
    device: torch.device,
    progress: bool,
) -> nn.Module:
    """Train on `members`, each class's indexes, with small classes repeated to the size of the largest."""
    classes, (height, width, channels) = len(members), dataset.images.shape[1:]
    largest = max(map(len, members))
    balanced = np.concatenate([np.resize(indexes, largest) for indexes in members if len(indexes)])
    if steps is None:
        enough = _MOST_EPOCHS * sum(map(len, members)) // _BATCH_SIZE
        steps = max(_FEWEST_STEPS, min(1_200 + 40 * classes, enough, _MOST_STEPS))
    color = [ColorJitter(saturation=0.3, hue=0.02)] if channels == 3 else []
    run = train(
        lambda: nn.Sequential(Standardize(), SmallCNN((channels, height, width), classes)),
        Subset(dataset, balanced.tolist()),
        pipeline=Pipeline([*JITTER, *color, LabelSmoothing(0.1)], classes=classes, seed=seed, **border),
        training=Training(steps=steps, batch_size=_BATCH_SIZE, weight_decay=5e-4),
        seed=seed,
        device=device,
        progress=progress,
    )
    return run.model
