"""Measuring a trained model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils.data import Dataset

from augreg.data.loading.loader import DataLoader
from augreg.pipeline import Pipeline
from augreg.regularize import l2_penalty
from augreg.regularize.params import weights
from augreg.steps import GaussianNoise, Normalize

_BATCH_SIZE = 64  # on a CPU, larger batches fall out of the cache and are slower
_CALIBRATION_BINS = 15
_TEMPERATURES = [2 ** (eighth / 8) for eighth in range(-24, 25)]


@dataclass(frozen=True)
class Scores:
    """A model's logits for some images, with their labels."""

    logits: Tensor
    labels: Tensor

    @property
    def predictions(self) -> Tensor:
        return self.logits.argmax(1)

    @property
    def confidences(self) -> Tensor:
        return self.logits.softmax(1).amax(1)

    @property
    def losses(self) -> Tensor:
        return F.cross_entropy(self.logits, self.labels, reduction="none")

    @property
    def scaled_losses(self) -> Tensor:
        """The losses at the best temperature. They follow the error, with less noise, whatever the confidence."""
        scaled = (Scores(self.logits / temperature, self.labels).losses for temperature in _TEMPERATURES)
        return min(scaled, key=lambda losses: float(losses.mean()))

    @property
    def error(self) -> float:
        return int((self.predictions != self.labels).sum()) / len(self.labels)

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def calibration_error(confidences: ArrayLike, correct: ArrayLike) -> float:
    """ECE: the gap between confidence and accuracy, averaged over equal bins of confidence."""
    confidences = np.asarray(confidences)
    bins = (confidences * _CALIBRATION_BINS).astype(int).clip(0, _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - np.asarray(correct))).sum()) / len(bins)


def balanced_error(predictions: ArrayLike, labels: np.ndarray) -> float:
    """The mean of the classes' errors."""
    wrong = np.asarray(predictions) != labels
    return float(np.mean([wrong[labels == label].mean() for label in np.unique(labels)]))


def with_test_noise(pipeline: Pipeline, noise: float, clip: bool = True) -> Pipeline:
    """The evaluation pipeline, with Gaussian noise in pixel units that is the same for any model."""
    clean = pipeline.for_eval()
    steps = list(clean.steps)
    at = next((at for at, step in enumerate(steps) if isinstance(step, Normalize)), len(steps))
    steps.insert(at, GaussianNoise(noise, clip=clip))
    return clean.changed(steps=steps, seed=0)


def make_loader(
    dataset: Dataset[Any], pipeline: Pipeline, device: torch.device, **arguments: Any
) -> DataLoader:
    """A loader that augments on `device`, unless the pipeline's back end or one of its steps is the CPU's."""
    route = pipeline.route
    on_device = device.type != "cpu" and route.backend != "cpu" and not route.program.external_step
    return DataLoader(dataset, pipeline, device=device if on_device else None, **arguments)


def _in_unit_range(dataset: Any) -> bool:
    """A user's own data set may be normalized already, and then has no black or white to clip to."""
    if np.asarray(dataset[0][0]).dtype.kind != "f":
        return True
    images = (dataset[index][0] for index in range(len(dataset)))
    return all(0 <= image.min() <= image.max() <= 1 for image in images)


def logits_of(model: nn.Module, inputs: Tensor) -> Tensor:
    output = model(inputs.float())
    return getattr(output, "logits", output)  # Hugging Face's models wrap them


@torch.no_grad()
def evaluate(
    model: nn.Module,
    dataset: Dataset[Any],
    pipeline: Pipeline,
    device: torch.device,
    noise: float = 0,
    workers: int = 0,
) -> Scores:
    """Score `dataset` without augmentation. `noise` is a deviation in pixel units, the same for any model."""
    if noise:
        pipeline = with_test_noise(pipeline, noise, clip=_in_unit_range(dataset))
    options = {"batch_size": _BATCH_SIZE, "num_workers": workers}
    was_training = model.training
    model.eval()
    parts = []
    for images, labels, *_ in make_loader(dataset, pipeline, device, train=bool(noise), **options):
        parts.append((logits_of(model, images.to(device)).float(), labels))
    model.train(was_training)
    return Scores(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))


@torch.no_grad()
def weight_statistics(model: nn.Module) -> tuple[float, float]:
    """The L2 norm of the weights that regularizers act on, and the fraction of them that are exactly zero."""
    tensors = weights(model)
    zeros = sum(int((tensor == 0).sum()) for tensor in tensors)
    return float(2 * l2_penalty(tensors)) ** 0.5, zeros / sum(tensor.numel() for tensor in tensors)
