"""The work of a search that is not a run: timing this machine, and auditing the data."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean

import numpy as np

from augreg.guard import Guard
from augreg.lab.auditing.screening import screen
from augreg.lab.auditing.views import POSE_VIEWS
from augreg.lab.studies.jobs import Bench, Job, Task
from augreg.lab.training import features
from augreg.lab.training.experiment import Record
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import sample

_HEAD_STEP = 0.002  # seconds; a guess, until there are features to train on
_TIMED_IMAGES = 64
_AUDITED_PER_CLASS, _FEWEST_AUDITED = 40, 1000


@dataclass(frozen=True)
class Speed:
    """A worker's seconds for a training step, for scoring an image, and for a backbone's features of one."""

    step: float
    scoring: float = 0
    features: float = 0


@dataclass(frozen=True)
class Timing(Task):
    """Measure a Speed, in about that many `seconds` after warming up."""

    config: RunConfig
    seconds: float

    def perform(self, bench: Bench) -> Record:
        return asdict(
            self._of_a_head(bench) if self.config.model.finetune == "head" else self._of_images(bench)
        )

    def _of_a_head(self, bench: Bench) -> Speed:
        some, requests = sample(bench.folds.whole.train, 16), [features.Request.plain(self.config)]
        for indexes in (np.arange(2), np.arange(len(some))):  # the first loads the model
            start = time.perf_counter()
            features.extract(requests, some, indexes, 0, bench.folds.whole.classes, bench.device)
        return Speed(_HEAD_STEP, features=(time.perf_counter() - start) / len(some))

    def _of_images(self, bench: Bench) -> Speed:
        trial = replace(bench.experiment(Job(self.config, 0, 0, final=False, brief=True)), val=None)
        bench.warm_up(trial)
        steps = 1
        while True:
            config = self.config.with_training(steps=steps, check_every=steps)
            run = replace(trial, config=config).fit(0, bench.device)
            if run.seconds > self.seconds / 3 or run.diverged:
                break
            steps *= 3
        some = sample(trial.train, _TIMED_IMAGES if steps > 1 else 8)
        for _ in range(2):  # the first may compile the preprocessing
            start = time.perf_counter()
            trial.feed.scores(run.model, some, bench.device)
        return Speed(run.seconds / steps, (time.perf_counter() - start) / len(some))


@dataclass(frozen=True)
class Allowed:
    """What an audit found. `limits` has only the steps that harm.

    `recognized` is, by pose, the fraction of the images that the probe still recognizes. It is empty if the
    probe was too weak to say.
    """

    guard: Guard | None = None
    limits: dict[str, float] = field(default_factory=dict)
    recognized: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, record: Record) -> Allowed:
        guard = record["guard"] and Guard(record["guard"]["classes"], record["guard"]["max_angle"])
        return cls(guard, record["limits"], record["recognized"])


@dataclass(frozen=True)
class Audit(Task):
    """Its record is for `Allowed.read`. It sees training images only."""

    seed: int
    deadline: float | None

    def perform(self, bench: Bench) -> Record:
        splits = bench.folds.splits(0)
        images = sample(splits.train, max(_FEWEST_AUDITED, _AUDITED_PER_CLASS * len(splits.classes)))
        found = screen(images, splits.classes, seed=self.seed, device=bench.device, progress=False)
        judged = [one for one in found.findings.findings if one.judged]
        return {
            "guard": found.guard.to_config() if found.findings.guard_table else None,
            "limits": {name: one.limit for name, one in found.limits.items() if one.limit is not None},
            "recognized": {
                pose: fmean(one.views[POSE_VIEWS[pose]].recognized.value for one in judged)
                / fmean(one.upright.value for one in judged)
                for pose in ("hflip", "vflip", "rot90")
                if len(judged) > 1
            },
        }
