"""How a data set reaches a model: as batches to train on, and as scores."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.data import ConcatDataset, Dataset, DistributedSampler, Subset

from augreg.lab import devices
from augreg.lab.training.inputs import labels_of
from augreg.lab.training.metrics import Scores, evaluate, make_loader
from augreg.lab.training.splits import balanced_rows
from augreg.pipeline import Pipeline

D = TypeVar("D")
Batches = Generator[tuple[Tensor, Tensor], None, None]


class Feed(Protocol[D]):
    def batches(self, dataset: D, batch_size: int, seed: int, device: torch.device) -> Batches:
        """Shuffled, augmented, full batches, without end. Several processes each take a part of each."""

    def scores(self, model: nn.Module, dataset: D, device: torch.device, noise: float = 0) -> Scores:
        """Without augmentation, and under test noise of that deviation."""

    def joined(self, first: D, second: D) -> D: ...

    def balanced(self, dataset: D) -> D:
        """With the small classes repeated to the size of the largest."""


def batch_per_process(batch_size: int, images: int) -> int:
    processes, whole = devices.world_size(), min(batch_size, images)
    if whole < processes:
        raise ValueError(
            f"{processes} processes can't share a batch of {whole}. Raise batch_size, or start fewer processes"
        )
    return whole // processes


@dataclass(frozen=True)
class ImageFeed:
    pipeline: Pipeline
    workers: int = 0

    def batches(self, dataset: Dataset[Any], batch_size: int, seed: int, device: torch.device) -> Batches:
        # The sampler adds the epoch to its seed, so neighboring seeds must lie far apart.
        order: DistributedSampler[int] = DistributedSampler(
            dataset, devices.world_size(), devices.rank(), seed=seed * 1_000_003 % 2**63, drop_last=True
        )
        loader = make_loader(
            dataset,
            self.pipeline,
            device,
            train=True,
            sampler=order,
            batch_size=batch_per_process(batch_size, len(dataset)),  # type: ignore[arg-type]
            drop_last=True,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
        )
        while True:
            for images, targets, *_ in loader:
                yield images, targets

    def scores(
        self, model: nn.Module, dataset: Dataset[Any], device: torch.device, noise: float = 0
    ) -> Scores:
        return evaluate(model, dataset, self.pipeline, device, noise, self.workers)

    def joined(self, first: Dataset[Any], second: Dataset[Any]) -> Dataset[Any]:
        return ConcatDataset([first, second])

    def balanced(self, dataset: Dataset[Any]) -> Dataset[Any]:
        return Subset(dataset, balanced_rows(labels_of(dataset, "balance_classes")).tolist())
