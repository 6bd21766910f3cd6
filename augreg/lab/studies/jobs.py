"""What a worker does for a study or a search: a run, the features of a few images, or another task."""

from __future__ import annotations

import io
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from augreg.lab import devices
from augreg.lab.studies.folds import Folds
from augreg.lab.studies.subsamples import Subsample
from augreg.lab.training import experiment, features
from augreg.lab.training.checkpoint import to_bytes, weights_on_cpu
from augreg.lab.training.choice import Factory
from augreg.lab.training.experiment import Experiment
from augreg.lab.training.features import FeatureFeed, FeatureRequest, FeatureSet, Views
from augreg.lab.training.records import RunRecord
from augreg.lab.training.run_config import RunConfig


@dataclass(frozen=True)
class Job:
    """Train, unless `weights` are given. Then test if `final`, or else return the weights for later.

    Where only the head trains, `features` has each split's, by part and then by the fields of a FeatureSet.
    A `brief` job measures nothing on the training images, and returns no weights.
    """

    config: RunConfig
    seed: int
    fold: int
    final: bool
    weights: bytes | None = None
    features: dict[str, list[dict[str, Views]]] | None = None
    brief: bool = False
    subsample: Subsample | None = None
    deadline: float | None = None  # as time.time() gives it


class Task(ABC):
    """Any other work that needs a worker, and whose result is stored like a run's."""

    deadline: float | None = None

    @abstractmethod
    def perform(self, bench: Bench) -> Mapping[str, object]: ...


class _DeadlinePassed(Exception):
    pass


@dataclass(frozen=True)
class Extraction:
    requests: list[FeatureRequest]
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
    threads: int = 1  # sums round differently on more, and a study's results must not depend on --jobs
    _warm: bool = False

    def __call__(
        self, job: Job | Task | Extraction
    ) -> tuple[Mapping[str, object], bytes | None] | list[Views] | None:
        """None if the job's deadline came first."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with devices.alone():
                if isinstance(job, Extraction):
                    return self._extract(job)
                with _stopped_at(job.deadline):
                    return self._run(job) if isinstance(job, Job) else (job.perform(self), None)
        except _DeadlinePassed:
            return None
        finally:
            torch.set_num_threads(threads)

    def feed(self, config: RunConfig) -> FeatureFeed:
        return FeatureFeed.of(config, len(self.folds.whole.classes), self.views)

    def _extract(self, job: Extraction) -> list[Views]:
        split, first_id = self.folds.parts[job.part], self.folds.first_id(job.part)
        return features.extract(
            job.requests, split, job.indexes, first_id, self.folds.whole.classes, self.device
        )

    def _run(self, job: Job) -> tuple[RunRecord, bytes | None]:
        trial, record = self.experiment(job), RunRecord()
        if job.weights is None:
            self.warm_up(trial)
            run = trial.fit(job.seed, self.device)
            model, record = run.model, trial.training_record(run, self.device)
            if run.diverged:
                return record, None
            if not job.final:
                return record, None if job.brief else to_bytes(weights_on_cpu(model))
        else:
            with devices.seeded(job.seed, self.device):
                model = trial.new_model().to(self.device)
            model.load_state_dict(torch.load(io.BytesIO(job.weights), weights_only=True))
        return record | trial.test_record(model, self.device, self.test_noise), None

    def experiment(self, job: Job) -> Experiment[Any]:
        trial: Experiment[Any]
        if job.features is None:
            splits = self.folds.splits(job.fold)
            splits = job.subsample.of_images(splits, job.seed) if job.subsample else splits
            trial = experiment.on_images(job.config, splits, job.seed, self.factory)
        else:
            sets = {
                name: FeatureSet(**{kind: Views.joined([part[kind] for part in parts]) for kind in parts[0]})
                for name, parts in job.features.items()
            }
            sets = job.subsample.of_features(sets, job.seed) if job.subsample else sets
            trial = experiment.on_features(job.config, self.feed(job.config), sets)
        return replace(trial, seen=None, watched=None) if job.brief else trial

    def warm_up(self, trial: Experiment[Any]) -> None:
        """One step, so that a process's imports don't count toward the time of its first arm."""
        if self._warm:
            return
        self._warm = True
        # glibc returns freed memory to the system until it has seen a block this large, and taking it back
        # for each batch costs a third of the time of evaluation.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        brief = replace(trial.config, training=replace(trial.config.training.unregularized(), steps=1))
        replace(trial, config=brief, val=None, watched=None).fit(0, self.device)


@contextmanager
def _stopped_at(deadline: float | None) -> Iterator[None]:
    """Past the deadline, the next call of any model in this thread ends the block."""
    if deadline is None:
        yield
        return
    thread = threading.get_ident()

    def check(*_: object) -> None:
        if time.time() > deadline and threading.get_ident() == thread:
            raise _DeadlinePassed

    check()
    with register_module_forward_pre_hook(check):
        yield
