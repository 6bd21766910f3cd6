"""Sharing out the time: how long the trials, the comparison and the final runs are, and on how many images."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from augreg.lab.studies.subsamples import Subsample
from augreg.lab.studies.timing import Speed

ARMS = ("best", "none", "trivial_augment")

FINAL_SHARE, _COMPARISON_SHARE, _TRIAL_SHARE, _FEATURE_SHARE = 0.44, 0.18, 0.28, 0.55  # of the time
_COMPARED_RUNS, _TRIALS = 12, 56
_SHORTEST_TRIAL = 120  # steps. Shorter runs say nothing about regularizers
_MOST_EPOCHS, _HEAD_EPOCHS, _FEWEST_STEPS = 400, 40, 480  # longer runs gain next to nothing
_FEWEST_TRIAL_IMAGES, _FEWEST_PER_CLASS = 300, 15
_MOST_VALIDATED, _SCORING_SHARE = 2000, 0.15
ENOUGH_VALIDATED = 500
_MOST_PIPELINES, _FEWEST_VIEWS, _MOST_VIEWS = 6, 4, 16
_MOST_FEATURE_ROWS = 50_000  # of one pipeline, which go to a worker with each job
_SLACK = 0.92  # of the time left, since runs are never quite as fast as predicted
_TOLERATED_OVERRUN = 60  # seconds


@dataclass
class Clock:
    """Seconds since the command started. A resumed search counts on from where it was."""

    budget: float
    started: float
    carried: float = 0

    @property
    def spent(self) -> float:
        return time.time() - self.started + self.carried

    @property
    def end(self) -> float:
        """Of the work, which leaves time to write the results and exit."""
        return self.budget - min(3 + 0.01 * self.budget, 0.2 * self.budget)

    def resume_at(self, spent: float) -> None:
        self.carried += max(0, spent - self.spent)

    def deadline(self, seconds: float) -> float:
        """The time.time() at which so many seconds are spent."""
        return self.started - self.carried + seconds


@dataclass(frozen=True)
class Workload:
    """`train`, `val` and `test` are numbers of images.

    If `grouped`, training images may be copies of each other, so none of them may validate. `steps` is the
    user's length, if any.
    """

    train: int
    val: int
    test: int
    classes: int
    grouped: bool
    batch_size: int
    steps: int | None
    head: bool
    seeds: int
    workers: int

    @property
    def longest(self) -> int:
        epochs = _HEAD_EPOCHS if self.head else _MOST_EPOCHS
        return self.steps or max(epochs * self.train // self.batch_size, _FEWEST_STEPS)

    def final_steps(self, speed: Speed, seconds: float, arms: int = len(ARMS)) -> int:
        """The longest final runs that fit in `seconds`, with their tests."""
        each = (_SLACK * seconds - self.test * speed.features / self.workers) / math.ceil(
            arms * self.seeds / self.workers
        )
        return rounded_steps((each - self.test * speed.scoring) / speed.step)

    def final_seconds(self, speed: Speed, steps: int, seeds: int) -> float:
        runs = math.ceil(len(ARMS) * seeds / self.workers) * (steps * speed.step + self.test * speed.scoring)
        return runs + self.test * speed.features / self.workers


@dataclass(frozen=True)
class Plan:
    """The ends are on the clock. A head's `pipelines` get `views` augmented copies of each image."""

    final_steps: int
    compared_steps: int
    trial_steps: int
    repeats: int
    audit_end: float
    search_end: float
    comparison_end: float
    views: int
    pipelines: int


def make_plan(work: Workload, speed: Speed, clock: Clock) -> Plan:
    now = clock.spent
    left = max(clock.end - now, 0)
    # At least: one seed of each arm, and for a head one plain and two augmented views of each image.
    least = work.final_seconds(speed, work.steps or 1, 1) + 3 * work.train * speed.features / work.workers
    if least > left + _TOLERATED_OVERRUN:
        remedy = "--steps" if work.steps else "--train-size"
        raise ValueError(
            f"on this machine, this model and data need at least {math.ceil((now + least) / 60):,} minutes, and "
            f"--minutes is {clock.budget / 60:g}. Raise it, lower {remedy}, or use a smaller model or a GPU"
        )
    final = work.steps or min(work.longest, work.final_steps(speed, FINAL_SHARE * left / _SLACK))
    repeats = 1 if work.val >= ENOUGH_VALIDATED else 6 if work.head else 2
    all_steps = left * work.workers / speed.step
    compared = min(final, rounded_steps(_COMPARISON_SHARE * all_steps / _COMPARED_RUNS / repeats))
    trial = min(compared, rounded_steps(max(_TRIAL_SHARE * all_steps / _TRIALS, _SHORTEST_TRIAL)))
    # Half of the comparison, that of the baselines, comes before the search.
    comparing = math.ceil(_COMPARED_RUNS / 2 * repeats / work.workers) * compared * speed.step
    finishing = max(work.final_seconds(speed, final, work.seeds), 0.1 * left)
    search_end = clock.end - finishing / _SLACK - comparing
    comparison_end = min(search_end + 1.6 * comparing + 0.02 * left, clock.end - 0.8 * finishing)
    views = pipelines = 0
    if work.head:
        copies = _FEATURE_SHARE * left * work.workers / speed.features / (work.train + work.val) - 1
        pipelines = int(min(max(copies / _FEWEST_VIEWS - 1, 1), _MOST_PIPELINES))
        views = int(max(1, min(copies / (pipelines + 1), _MOST_VIEWS, _MOST_FEATURE_ROWS / work.train)))
    audit_end = min(now + 0.25 * left, search_end)
    return Plan(final, compared, trial, repeats, audit_end, search_end, comparison_end, views, pipelines)


def subsample(work: Workload, speed: Speed, steps: int, final_steps: int) -> Subsample:
    """A short run trains on fewer images, so that it overfits about as much as the final runs will.

    On all the images, it would favor weak augmentation, which pays off sooner.
    """
    affordable = _SCORING_SHARE * steps * speed.step / speed.scoring if speed.scoring else math.inf
    val = int(min(max(affordable, 100), _MOST_VALIDATED))
    borrowed = 0 if work.val and work.grouped else max(0, min(val, ENOUGH_VALIDATED) - work.val)
    most = work.train - min(borrowed, max(1, work.train // 4))
    fewest = max(_FEWEST_TRIAL_IMAGES, _FEWEST_PER_CLASS * work.classes)
    train = min(max(round(work.train * math.sqrt(steps / final_steps)), fewest), most)
    return Subsample(train, val if borrowed else min(val, work.val))


def rounded_steps(steps: float) -> int:
    """Down to two significant digits, and at least 1."""
    unit = 10 ** max(0, len(str(int(max(steps, 1)))) - 2)
    return max(1, int(steps // unit * unit))
