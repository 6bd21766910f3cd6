"""What a worker does for a study: a run, or the features of a few images."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from augreg.lab import devices
from augreg.lab.studies.folds import Folds
from augreg.lab.training import experiment, features
from augreg.lab.training.checkpoint import to_bytes, weights_on_cpu
from augreg.lab.training.choice import Factory
from augreg.lab.training.experiment import Experiment, Record
from augreg.lab.training.features import FeatureFeed, FeatureSet, Request, Views
from augreg.lab.training.run_config import RunConfig


@dataclass(frozen=True)
class Job:
    """Train, unless `weights` are given. Then test if `final`, or else return the weights for later.

    Where only the head trains, `features` has each split's, by part and then by the fields of a FeatureSet.
    """

    config: RunConfig
    seed: int
    fold: int
    final: bool
    weights: bytes | None = None
    features: dict[str, list[dict[str, Views]]] | None = None


@dataclass(frozen=True)
class Extraction:
    requests: list[Request]
    part: int
    indexes: np.ndarray


@dataclass
class Bench:
    """All that the jobs of a study share."""

    folds: Folds
    device: torch.device
    test_noise: float
    views: int
    factory: Factory | None = None
    _warm: bool = False

    def __call__(self, job: Job | Extraction) -> tuple[Record, bytes | None] | list[Views]:
        # Sums are rounded differently on more threads, and a result must not depend on --jobs.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with devices.alone():
                return self._run(job) if isinstance(job, Job) else self._extract(job)
        finally:
            torch.set_num_threads(threads)

    def feed(self, config: RunConfig) -> FeatureFeed:
        return FeatureFeed.of(config, len(self.folds.whole.classes), self.views)

    def _extract(self, job: Extraction) -> list[Views]:
        split, first_id = self.folds.parts[job.part], self.folds.first_id(job.part)
        return features.extract(
            job.requests, split, job.indexes, first_id, self.folds.whole.classes, self.device
        )

    def _run(self, job: Job) -> tuple[Record, bytes | None]:
        trial, record = self._experiment(job), {}
        if job.weights is None:
            self._warm_up(trial)
            run = trial.fit(job.seed, self.device)
            model, record = run.model, trial.training_record(run, self.device)
            if run.diverged:
                return record, None
            if not job.final:
                return record, to_bytes(weights_on_cpu(model))
        else:
            with devices.seeded(job.seed, self.device):
                model = trial.new_model().to(self.device)
            model.load_state_dict(torch.load(io.BytesIO(job.weights), weights_only=True))
        return record | trial.test_record(model, self.device, self.test_noise), None

    def _experiment(self, job: Job) -> Experiment[Any]:
        if job.features is None:
            return experiment.on_images(job.config, self.folds.splits(job.fold), job.seed, self.factory)
        sets = {
            name: FeatureSet(**{field: Views.joined([part[field] for part in parts]) for field in parts[0]})
            for name, parts in job.features.items()
        }
        return experiment.on_features(job.config, self.feed(job.config), sets)

    def _warm_up(self, trial: Experiment[Any]) -> None:
        """One step, so that a process's imports don't count toward the time of its first arm."""
        if self._warm:
            return
        self._warm = True
        # glibc returns freed memory to the system until it has seen a block this large, and taking it back
        # for each batch costs a third of the time of evaluation.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        brief = replace(trial.config, training=replace(trial.config.training.unregularized(), steps=1))
        replace(trial, config=brief, val=None, watched=None).fit(0, self.device)
