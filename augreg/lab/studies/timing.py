"""How fast a model trains on this machine."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from augreg.lab.studies.jobs import Bench, Job, Task
from augreg.lab.training import features
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import sample

_HEAD_STEP = 0.001  # seconds; a guess, as there are no features to train on yet
_TIMED_IMAGES = 64


@dataclass(frozen=True)
class Speed:
    """A worker's seconds for a training step, for scoring an image, and for a backbone's features of one."""

    step: float
    scoring: float = 0
    features: float = 0


@dataclass(frozen=True)
class Timing(Task):
    """Its result has the fields of a Speed. It takes about that many `seconds` after warming up."""

    config: RunConfig
    seconds: float

    def perform(self, bench: Bench) -> Mapping[str, float]:
        return asdict(
            self._of_a_head(bench) if self.config.model.finetune == "head" else self._of_images(bench)
        )

    def _of_a_head(self, bench: Bench) -> Speed:
        some, requests = sample(bench.folds.whole.train, 16), [features.FeatureRequest.plain(self.config)]
        for indexes in (np.arange(2), np.arange(len(some))):  # the first loads the model
            start = time.perf_counter()
            features.extract(requests, some, indexes, 0, bench.folds.whole.classes, bench.device)
        return Speed(_HEAD_STEP, features=(time.perf_counter() - start) / len(some))

    def _of_images(self, bench: Bench) -> Speed:
        trial = replace(bench.experiment(Job(self.config, 0, 0, final=False, brief=True)), val=None)
        steps, warm = 1, False
        while True:
            config = self.config.with_training(steps=steps, check_every=steps, patience=None, refit=None)
            run = replace(trial, config=config).fit(0, bench.device)
            if warm and (run.seconds > self.seconds / 3 or run.diverged):
                break
            steps, warm = steps * (3 if warm else 1), True
        some = sample(trial.train, _TIMED_IMAGES if steps > 1 else 8)
        for _ in range(2):  # the first may compile the preprocessing
            start = time.perf_counter()
            trial.feed.scores(run.model, some, bench.device)
        return Speed(run.seconds / steps, (time.perf_counter() - start) / len(some))
