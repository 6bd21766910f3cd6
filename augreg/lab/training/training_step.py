"""One update of a model's weights, with the regularizers of a `Training` around it."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from augreg import regularize
from augreg.lab import devices
from augreg.lab.training.metrics import logits_of
from augreg.lab.training.models import MLP, SmallCNN
from augreg.lab.training.muon import Muon
from augreg.lab.training.precision import set_up_precision
from augreg.lab.training.pretrained import Head
from augreg.lab.training.settings import Training


class TrainingStep:
    def __init__(self, model: nn.Module, training: Training, device: torch.device, example: Tensor) -> None:
        """`example` is a batch of the model's inputs."""
        self.model, self.training, self.device = model.to(device), training, device
        self.precision = set_up_precision(model, example, device, mixed=not training.full_precision)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision.dtype == torch.float16)
        self.network = nn.parallel.DistributedDataParallel(model) if devices.world_size() > 1 else model
        groups = regularize.decay_groups(model, training.weight_decay)
        self.weights = groups[0]["params"]
        self.optimizer: torch.optim.Optimizer
        # The update is up to a third of these small networks' time. Any other may have gradients that fusing refuses.
        kernels: dict[str, Any] = {
            "fused" if isinstance(model, SmallCNN | MLP | Head) and device.type == "cpu" else "foreach": True
        }
        if training.optimizer == "sgd":
            nesterov = training.momentum > 0
            self.optimizer = torch.optim.SGD(groups, momentum=training.momentum, nesterov=nesterov, **kernels)
        elif training.optimizer == "muon":
            self.optimizer = Muon(self.weights, groups[1]["params"], training.momentum, training.weight_decay)
        else:
            self.optimizer = torch.optim.AdamW(groups, betas=(training.momentum, 0.999), **kernels)

    def __call__(self, images: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Update the weights once, and return the batch's loss without the penalties."""
        training = self.training
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        noisy = training.weight_noise
        with regularize.weight_noise(self.model, noisy) if noisy else nullcontext():
            with self.precision.autocast():
                logits = logits_of(self.network, images.to(self.device, memory_format=self.precision.layout))
            loss = F.cross_entropy(logits.float(), targets.to(self.device))
            total = loss
            if training.l2_penalty:
                total = total + training.l2_penalty * regularize.l2_penalty(self.weights)
            if training.l1_penalty:
                total = total + training.l1_penalty * regularize.l1_penalty(self.weights)
            self.scaler.scale(total).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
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
