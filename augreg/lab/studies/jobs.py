"""What a worker does with one run of a study."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace

import torch

from augreg.lab.training import experiment
from augreg.lab.training.checkpoint import to_bytes, weights_on_cpu
from augreg.lab.training.experiment import Record
from augreg.lab.training.recipe import Recipe
from augreg.lab.training.splits import Splits


@dataclass(frozen=True)
class Job:
    """Train, unless `weights` are given. Then test if `final`, or else return the weights for later."""

    recipe: Recipe
    seed: int
    final: bool
    weights: bytes | None = None


@dataclass(frozen=True)
class Bench:
    splits: Splits
    device: torch.device
    test_noise: float

    def __call__(self, job: Job) -> tuple[Record, bytes | None]:
        # Sums are rounded differently on more threads, and a result must not depend on --jobs.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return self._perform(job)
        finally:
            torch.set_num_threads(threads)

    def _perform(self, job: Job) -> tuple[Record, bytes | None]:
        record: Record = {}
        if job.weights is None:
            self._warm_up(job.recipe)
            run = experiment.fit(job.recipe, self.splits, job.seed, self.device)
            model, record = run.model, experiment.training_record(run)
            if run.diverged:
                return record, None
            if not job.final:
                return record, to_bytes(weights_on_cpu(model))
        else:
            model = experiment.build_model(job.recipe, self.splits).to(self.device)
            model.load_state_dict(torch.load(io.BytesIO(job.weights), weights_only=True))
        return record | experiment.final_record(
            model, job.recipe, self.splits, self.device, self.test_noise
        ), None

    def _warm_up(self, recipe: Recipe) -> None:
        """One step, so that a process's imports don't count toward the time of its first arm."""
        brief = replace(recipe, training=replace(recipe.training.unregularized(), steps=1, workers=0))
        experiment.fit(brief, replace(self.splits, val=None), 0, self.device)
