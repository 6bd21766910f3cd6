"""Measuring a trained model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from augreg.data.loading.loader import DataLoader
from augreg.pipeline import Pipeline
from augreg.regularize import l2_penalty
from augreg.regularize.params import weights
from augreg.steps import GaussianNoise, Normalize

_BATCH_SIZE = 64  # on a CPU, larger batches fall out of the cache and are slower
_CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Scores:
    """One value per image."""

    labels: Tensor
    predictions: Tensor
    confidences: Tensor
    losses: Tensor

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> Scores:
        confidences, predictions = logits.softmax(1).max(1)
        return cls(labels, predictions, confidences, F.cross_entropy(logits, labels, reduction="none"))

    @property
    def error(self) -> float:
        return int((self.predictions != self.labels).sum()) / len(self.labels)

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def calibration_error(self) -> float:
        """ECE: the gap between confidence and accuracy, averaged over equal bins of confidence."""
        bins = (self.confidences * _CALIBRATION_BINS).long().clamp(0, _CALIBRATION_BINS - 1)
        excess = self.confidences - (self.predictions == self.labels).float()
        return float(torch.bincount(bins, excess).abs().sum()) / len(bins)


def make_loader(dataset: Any, pipeline: Pipeline, device: torch.device, **arguments: Any) -> DataLoader:
    """A loader that augments on `device`, unless a step runs only on the CPU."""
    on_device = device.type != "cpu" and not pipeline.route.program.external
    return DataLoader(dataset, pipeline, device=device if on_device else None, **arguments)


@torch.no_grad()
def evaluate(
    model: nn.Module,
    dataset: Any,
    pipeline: Pipeline,
    device: torch.device,
    noise: float = 0,
    workers: int = 0,
) -> Scores:
    """Score `dataset` without augmentation. `noise` is a deviation in pixel units, the same for any model."""
    if noise:
        steps = list(pipeline.for_eval().steps)
        at = next((at for at, step in enumerate(steps) if isinstance(step, Normalize)), len(steps))
        steps.insert(at, GaussianNoise(noise, clip=True))
        pipeline = pipeline.changed(steps=steps, guard=None, seed=0)
    options = {"batch_size": _BATCH_SIZE, "num_workers": workers}
    was_training = model.training
    model.eval()
    parts = []
    for images, labels, *_ in make_loader(dataset, pipeline, device, train=bool(noise), **options):
        parts.append(vars(Scores.of(model(images.to(device)).float(), labels.to(device))).values())
    model.train(was_training)
    return Scores(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))


@torch.no_grad()
def weight_statistics(model: nn.Module) -> dict[str, float]:
    """The L2 norm of the weights that regularizers act on, and the share of them that are exactly zero."""
    tensors = weights(model)
    zeros = sum(int((tensor == 0).sum()) for tensor in tensors)
    return {
        "weight_norm": float(2 * l2_penalty(tensors)) ** 0.5,
        "sparsity": zeros / sum(tensor.numel() for tensor in tensors),
    }
