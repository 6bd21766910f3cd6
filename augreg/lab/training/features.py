"""Training only the head: the backbone runs once for each view of an image, and the head trains on that."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from augreg.backends.plain import upload_all
from augreg.core.classes import one_hot
from augreg.engine.spec import PipelineSpec
from augreg.lab import devices
from augreg.lab.training import pretrained
from augreg.lab.training.feeds import Batches, batch_per_process
from augreg.lab.training.metrics import Scores, with_test_noise
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import Split, balanced_rows
from augreg.pipeline import Pipeline
from augreg.steps import LabelNoise, LabelSmoothing

_CHUNK = 16  # images; mixing finds its partners among them


def default_views(device: torch.device) -> int:
    return 2 if device.type == "cpu" else 8


@dataclass(frozen=True)
class FeatureRequest:
    """`views` draws of a pipeline for each image. With no views, its evaluation form under `noise`."""

    model: str
    spec: PipelineSpec
    views: int = 0
    noise: float = 0

    @classmethod
    def plain(cls, run: RunConfig, noise: float = 0) -> FeatureRequest:
        """Equal for all configs that preprocess alike."""
        kept = {name: getattr(run.pipeline, name) for name in ("interpolation", "border", "fill")}
        spec = PipelineSpec(run.preprocessing, **kept)
        return cls(run.model.name, spec, noise=noise)


@dataclass(frozen=True)
class Views:
    """Features of shape (views, images, width), and targets that are class indexes or probabilities."""

    features: np.ndarray
    targets: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Views]) -> Views:
        """Where a part has one view, all of its views were the same."""
        count = max(len(part.features) for part in parts)
        return cls(
            np.concatenate([part.features.repeat(count // len(part.features), 0) for part in parts], 1),
            np.concatenate([part.targets.repeat(count // len(part.targets), 0) for part in parts], 1),
        )

    def take(self, indexes: np.ndarray) -> Views:
        return Views(self.features[:, indexes], self.targets[:, indexes])


@dataclass(frozen=True)
class FeatureSet:
    """A split's features: of its plain images, and where they are needed, augmented and under test noise."""

    plain: Views
    augmented: Views | None = None
    noisy: Views | None = None

    def __len__(self) -> int:
        return self.plain.features.shape[1]

    @property
    def labels(self) -> np.ndarray:
        return self.plain.targets[0]


@dataclass(frozen=True)
class FeatureFeed:
    """A sample is one of its augmented views with probability `p`, and otherwise plain."""

    request: FeatureRequest | None
    p: float
    smoothing: tuple[LabelSmoothing, ...]
    classes: int

    @classmethod
    def of(cls, run: RunConfig, classes: int, views: int) -> FeatureFeed:
        """Smoothing, and the `p` of a lone random step, apply after the backbone, so any strength is free."""
        smoothing = tuple(step for step in run.pipeline.steps if isinstance(step, LabelSmoothing))
        steps = [step for step in run.pipeline.steps if not isinstance(step, LabelSmoothing)]
        if tuple(steps) == run.preprocessing:
            return cls(None, 0, smoothing, classes)
        random, p = [at for at, step in enumerate(steps) if step.for_eval() != step], 1.0
        if len(random) == 1 and run.pipeline.guard is None:
            lone = steps[random[0]]
            if not isinstance(lone, LabelNoise) and getattr(lone, "p", 1) < 1:
                p, steps[random[0]] = lone.p, replace(lone, p=1)  # type: ignore[attr-defined, type-var]
        return cls(
            FeatureRequest(run.model.name, replace(run.pipeline, steps=tuple(steps)), views),
            p,
            smoothing,
            classes,
        )

    def batches(self, dataset: FeatureSet, batch_size: int, seed: int, device: torch.device) -> Batches:
        views = [dataset.plain] if dataset.augmented is None else [dataset.plain, dataset.augmented]
        features = torch.from_numpy(np.concatenate([one.features for one in views])).to(device)
        targets = torch.from_numpy(np.concatenate([self._soft(one.targets) for one in views])).to(device)
        count, size = len(dataset), batch_per_process(batch_size, len(dataset))
        processes, random = devices.world_size(), np.random.default_rng(seed % 2**64)
        while True:
            order, chance, draw = random.permutation(count), random.random(count), random.random(count)
            view = np.where(chance < self.p, 1 + (draw * (len(features) - 1)).astype(int), 0)
            views_there, order_there = upload_all([view, order], device)  # indexing with arrays would wait
            for start in range(
                devices.rank() * size, count // (size * processes) * size * processes, size * processes
            ):
                chosen = views_there[start : start + size], order_there[start : start + size]
                yield features[chosen], targets[chosen]

    @torch.no_grad()
    def scores(self, model: nn.Module, dataset: FeatureSet, device: torch.device, noise: float = 0) -> Scores:
        views, was_training = dataset.noisy if noise else dataset.plain, model.training
        assert views is not None
        logits = model.eval()(torch.from_numpy(views.features[0]).to(device))
        model.train(was_training)
        return Scores(logits.cpu(), torch.from_numpy(dataset.labels))

    def joined(self, first: FeatureSet, second: FeatureSet) -> FeatureSet:
        augmented = [one.augmented for one in (first, second) if one.augmented is not None]
        return FeatureSet(
            Views.joined([first.plain, second.plain]), Views.joined(augmented) if augmented else None
        )

    def balanced(self, dataset: FeatureSet) -> FeatureSet:
        rows = balanced_rows(dataset.labels)
        return FeatureSet(dataset.plain.take(rows), dataset.augmented and dataset.augmented.take(rows))

    def _soft(self, targets: np.ndarray) -> np.ndarray:
        soft = targets if targets.ndim == 3 else one_hot(targets, self.classes)
        for step in self.smoothing:
            soft = step.smooth(soft)
        return soft


def needed(run: RunConfig, feed: FeatureFeed, split: str, noise: float) -> dict[str, FeatureRequest]:
    """What a run needs of the split of that name, by the fields of a FeatureSet."""
    requests = {"plain": FeatureRequest.plain(run)}
    if feed.request and (split == "train" or (split == "val" and run.training.refit)):
        requests["augmented"] = feed.request
    if split == "test" and noise:
        requests["noisy"] = FeatureRequest.plain(run, noise)
    return requests


def chunks(count: int) -> list[np.ndarray]:
    """Strided, so that each chunk of a split that is sorted by class holds many classes."""
    stride = math.ceil(count / _CHUNK)
    return [np.arange(start, count, stride) for start in range(stride)]


def assembled(parts: Sequence[Views]) -> Views:
    """The views of a split's chunks, in the split's own order."""
    whole = Views.joined(parts)
    return whole.take(np.argsort(np.concatenate(chunks(whole.features.shape[1]))))


@torch.no_grad()
def extract(
    requests: Sequence[FeatureRequest],
    split: Split,
    indexes: np.ndarray,
    first_id: int,
    classes: Sequence[str],
    device: torch.device,
) -> list[Views]:
    """Each request's views of one chunk. `first_id` sets this split's draws apart from the others'."""
    images, labels = [split[index][0] for index in indexes], split.labels[indexes].astype(np.int64)
    results = []
    for request in requests:
        pipeline = Pipeline.from_spec(request.spec, classes, seed=0)
        pipeline = with_test_noise(pipeline, request.noise) if request.noise else pipeline
        drawn = [pipeline(images, labels, ids=first_id + indexes, epoch=n) for n in range(request.views or 1)]
        if all(
            torch.equal(pixels, drawn[0][0]) and torch.equal(targets, drawn[0][1])
            for pixels, targets in drawn[1:]
        ):
            drawn = drawn[:1]  # as with a flip
        backbone = _backbone(request.model, device)
        inputs = (pixels.to(device, torch.float32, memory_format=torch.channels_last) for pixels, _ in drawn)
        features = np.stack([backbone(batch).float().cpu().numpy() for batch in inputs])
        results.append(Views(features, np.stack([targets.numpy() for _, targets in drawn])))
    return results


@functools.lru_cache(1)
def _backbone(name: str, device: torch.device) -> nn.Module:
    return pretrained.classifier(name, 0).to(device).eval()
