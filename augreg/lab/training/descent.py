"""A model under gradient descent, with the regularizers of a `Training` around each step."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DistributedSampler

from augreg import regularize
from augreg.lab import devices
from augreg.lab.training.metrics import make_loader
from augreg.lab.training.settings import Training
from augreg.pipeline import Pipeline


class Descent:
    def __init__(self, model: nn.Module, training: Training, device: torch.device) -> None:
        self.model, self.training, self.device = model.to(device), training, device
        self.network = nn.parallel.DistributedDataParallel(model) if devices.world_size() > 1 else model
        groups = regularize.decay_groups(model, training.weight_decay)
        self.weights = groups[0]["params"]
        self.optimizer: torch.optim.Optimizer
        if training.optimizer == "sgd":
            nesterov = training.momentum > 0
            self.optimizer = torch.optim.SGD(
                groups, momentum=training.momentum, nesterov=nesterov, foreach=True
            )
        else:
            self.optimizer = torch.optim.AdamW(groups, betas=(training.momentum, 0.999), foreach=True)

    def step(self, images: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Update the weights once, and return the batch's loss without the penalties."""
        training = self.training
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        with regularize.weight_noise(self.model, training.weight_noise):
            loss = F.cross_entropy(self.network(images.to(self.device)), targets.to(self.device))
            total = loss
            if training.l2_penalty:
                total = total + training.l2_penalty * regularize.l2_penalty(self.weights)
            if training.l1_penalty:
                total = total + training.l1_penalty * regularize.l1_penalty(self.weights)
            total.backward()
        self.optimizer.step()
        if training.l1_proximal:
            # Momentum multiplies a steady gradient, so the threshold grows with it to mean the same penalty.
            gain = 1 / (1 - training.momentum) if training.optimizer == "sgd" else 1
            regularize.soft_threshold_(self.weights, rate * gain * training.l1_proximal)
        if training.max_norm:
            regularize.max_norm_(self.weights, training.max_norm)
        if training.l2_radius:
            regularize.project_l2_(self.weights, training.l2_radius)
        if training.l1_radius:
            regularize.project_l1_(self.weights, training.l1_radius)
        return loss.detach()

    def share_buffers(self) -> None:
        """Give every process the first one's batch statistics, so that all evaluate the same model."""
        if devices.world_size() > 1:
            for buffer in self.model.buffers():
                dist.broadcast(buffer, 0)


def endless_batches(
    dataset: Any, pipeline: Pipeline, training: Training, seed: int, device: torch.device
) -> Generator[tuple[Tensor, Tensor], None, None]:
    """Shuffled, augmented, full batches. Several processes each take their share of the same batch."""
    processes = devices.world_size()
    batch_size = min(training.batch_size, len(dataset)) // processes
    if not batch_size:
        raise ValueError(
            f"{processes} processes can't share a batch of {min(training.batch_size, len(dataset))}. "
            "Raise batch_size, or start fewer processes"
        )
    # The sampler adds the epoch to its seed, so neighboring seeds must lie far apart.
    order: Any = DistributedSampler(dataset, processes, devices.rank(), seed=seed * 1_000_003, drop_last=True)
    loader = make_loader(
        dataset,
        pipeline,
        device,
        train=True,
        sampler=order,
        batch_size=batch_size,
        drop_last=True,
        num_workers=training.workers,
        persistent_workers=training.workers > 0,
    )
    while True:
        for images, targets, *_ in loader:
            yield images, targets
