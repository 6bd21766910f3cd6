"""The order of a search: time the machine, audit, try pipelines, settle the weight decay and the length, and test.

Every choice is made on validation data. Choices that depend on the clock are stored, so that a search resumes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np

from augreg.lab.studies.jobs import Job, Task
from augreg.lab.studies.runs import Runs
from augreg.lab.studies.setup import Setup
from augreg.lab.studies.store import run_name
from augreg.lab.studies.timing import Speed, Timing
from augreg.lab.training import defaults
from augreg.lab.training.records import RunRecord
from augreg.lab.training.run_config import RunConfig, sets_size
from augreg.lab.tuning import networks, plan, space
from augreg.lab.tuning.allowed import Allowed, Audit
from augreg.lab.tuning.effects_model import EffectsModel, Trial
from augreg.lab.tuning.plan import Clock, Plan, Workload
from augreg.lab.tuning.recipes import trivial_augment
from augreg.lab.tuning.space import Factor, Point

T = TypeVar("T")

# For Training.decay_for, by what is trained. The first is the likeliest.
_SHRINKAGES = {"scratch": (4, 1.5, 10), "head": (0.5, 0.1, 2), "all": (0.1, 0.01, 1)}
_STRONGER = 1.4  # the final runs are longer than the trials, and long runs gain from stronger augmentation
_SHORTER = 3
_TIMING_SECONDS = 1
_ROUND, _MOST_TRIALS = 8, 160
_FEW_EPOCHS = 20
_CLEARLY = 0.02  # in the score's logarithm: what a simpler choice must gain to replace the searched one
_FIRST_SEARCH_SEED = 2**31  # far from the final runs' seeds


class Tried(NamedTuple):
    """A config of the comparison, and its validation results. A run that diverged or was too slow has none."""

    arm: str
    config: RunConfig
    shrinkage: float
    score: float
    error: float | None


@dataclass(frozen=True)
class Found:
    """`source` is the arm that `configs["best"]` came from, and `allowed` is None if the audit had no time."""

    configs: dict[str, RunConfig]
    source: str
    runs: dict[str, list[RunRecord]]
    compared: list[Tried]
    factors: list[Factor]
    effects: list[np.ndarray]
    trials: int
    allowed: Allowed | None


class Search:
    def __init__(
        self, setup: Setup, runs: Runs, clock: Clock, workers: int, show: Callable[[str], None]
    ) -> None:
        self.setup, self.runs, self.clock, self.show = setup, runs, clock, show
        splits, given = setup.folds.whole, setup.design.configs[0]
        self.plain = defaults.baseline(given)
        self.own = given if given.pipeline != self.plain.pipeline else None
        self.shrinkages = _SHRINKAGES[given.model.finetune or ("all" if setup.photos else "scratch")]
        self.work = Workload(
            **splits.counts(),
            classes=len(splits.classes),
            grouped="train" in splits.groups,
            batch_size=given.training.batch_size,
            steps=None if setup.open_length else given.training.length,
            head=given.model.finetune == "head",
            seeds=len(setup.seeds),
            workers=workers,
        )
        self.speed = self._fit_network()
        self.plan = Plan(**self._chosen("plan", lambda: asdict(plan.make_plan(self.work, self.speed, clock))))
        if self.work.head:
            runs.bench = replace(runs.bench, views=self.plan.views)

    def conduct(self) -> Found:
        self._pick_learning_rate()
        self.show("Auditing")
        baselines = {"none": self.plain, "trivial_augment": trivial_augment(self.plain, self.setup.look)}
        audit = Audit(_FIRST_SEARCH_SEED, self.clock.deadline(self.plan.audit_end))
        early = self._comparison_jobs(list(baselines.values()), self.plan.compared_steps)
        audited = self._settled("audit", {"run-audit": audit} | early)["run-audit"]
        allowed = Allowed.read(audited) if audited else Allowed()
        guard = (self.own and self.own.pipeline.guard) or allowed.guard

        factors = self._factors(allowed)

        def config_at(point: Point, strength: float = 1) -> RunConfig:
            recipe = space.recipe_at(factors, point).scaled(strength).held_to(allowed.limits)
            return recipe.applied_to(self.plain, self.setup.look).with_pipeline(guard=guard)

        self.show("Trying pipelines")
        trials = self._trials(factors, config_at)
        model = EffectsModel(factors, trials)

        self.show("Comparing")
        strengths = (1,) if self.work.head else (1, _STRONGER)  # a head would need new features
        arms = [
            ("search", config) for config in dict.fromkeys(config_at(model.best(), one) for one in strengths)
        ]
        arms += [("config", replace(self.plain, pipeline=self.own.pipeline))] if self.own else []
        compared = self._compared("comparison", [*arms, *baselines.items()], self.plan.compared_steps)
        picks = {
            arm: _pick([one for one in compared if one.arm == arm]) for arm, _ in [*arms, *baselines.items()]
        }
        best = min(picks.values(), key=lambda one: one.score + _CLEARLY * (one.arm != "search"))
        best = best if math.isfinite(picks["search"].score) else picks["search"]  # there is nothing to go by

        self.show("Training the final models")
        finals = {"best": best, **{name: picks[name] for name in baselines}}
        steps = self._final_steps(best, len({one.arm for one in finals.values()}))
        configs = {name: _with_decay(one.config, steps, one.shrinkage) for name, one in finals.items()}
        self.runs.complete("", tested=[(config, self.setup.seeds) for config in configs.values()])
        runs = {name: self.runs.of(config, self.setup.seeds) for name, config in configs.items()}
        return Found(
            configs, best.arm, runs, compared, factors, model.effects(), len(trials), audited and allowed
        )

    def _fit_network(self) -> Speed:
        """Where the network is ours to choose, it is the largest that can train for long enough."""
        self.show("Timing")
        options = networks.options(self.plain, self.setup)
        seconds = min(_TIMING_SECONDS, self.clock.budget / 100)
        timed = self.runs.once({f"choice-speed-{at}": Timing(run, seconds) for at, run in enumerate(options)})
        speeds = [Speed(one["step"], one["scoring"], one["features"]) for one in timed.values()]
        at = self._chosen("network", lambda: networks.pick(speeds, self.work, self.clock))
        self.plain = options[at]
        return speeds[at]

    def _pick_learning_rate(self) -> None:
        if len(self.setup.rates) > 1:
            self.show("Choosing the learning rate")
            options = [self.plain.with_training(learning_rate=rate) for rate in self.setup.rates]
            jobs = [
                self._job(run, self.plan.trial_steps, self.shrinkages[0], 0, self.plan.audit_end)
                for run in options
            ]
            records = self._settled("rate", dict(jobs))
            self.plain = options[int(np.argmin([_score(records[name]) for name, _ in jobs]))]

    def _factors(self, allowed: Allowed) -> list[Factor]:
        look = self.setup.look
        if self.work.head:
            return space.for_a_head(look, allowed, self.plan.pipelines)
        if self.setup.photos:
            return space.for_photos(look, allowed)
        few_epochs = self.plan.final_steps * self.work.batch_size < _FEW_EPOCHS * self.work.train
        return space.for_small_images(look, allowed, sets_size(self.plain.preprocessing), few_epochs)

    def _trials(self, factors: list[Factor], config_at: Callable[[Point], RunConfig]) -> list[Trial]:
        """In rounds, each with a seed and a draw of images of its own, for as long as there is time."""
        trials: list[Trial] = []
        count, steps = self.work.workers * math.ceil(_ROUND / self.work.workers), self.plan.trial_steps
        for number in range(math.ceil(_MOST_TRIALS / count)):
            points = EffectsModel(factors, trials).draws(count, number)
            if self.work.head and not number:  # features take long, so all that may be needed come first
                points = [(level, *points[0][1:]) for level in range(len(factors[0].levels))]
            elif not self._chosen(f"round-{number}", lambda: self._has_time_for(steps)):
                break
            end = self.plan.search_end
            jobs = {
                point: self._job(config_at(point), steps, self.shrinkages[0], 100 + number, end)
                for point in points
            }
            records = self._settled(f"trials-{number}", dict(jobs.values()))
            scores = {point: _score(records[name]) for point, (name, _) in jobs.items()}
            trials += [Trial(point, number, score) for point, score in scores.items() if math.isfinite(score)]
        return trials

    def _has_time_for(self, steps: int) -> bool:
        """For two runs on each worker, since a round is only compared within itself."""
        return self.clock.spent + 2 * steps * self.speed.step < self.plan.search_end

    def _comparison_jobs(self, configs: Sequence[RunConfig], steps: int) -> dict[str, Job]:
        """The likeliest weight decay first, so that it is the last to miss the deadline."""
        cases = itertools.product(self.shrinkages, range(self.plan.repeats), configs)
        return dict(
            self._job(run, steps, one, repeat, self.plan.comparison_end) for one, repeat, run in cases
        )

    def _compared(self, stage: str, arms: Sequence[tuple[str, RunConfig]], steps: int) -> list[Tried]:
        records = self._settled(stage, self._comparison_jobs([config for _, config in arms], steps))
        compared = []
        for (arm, config), shrinkage in itertools.product(arms, self.shrinkages):
            own = [records[self._job(config, steps, shrinkage, n, 0)[0]] for n in range(self.plan.repeats)]
            score = fmean(map(_score, own))
            error = fmean(run["val_error"] for run in own) if math.isfinite(score) else None
            compared.append(Tried(arm, config, shrinkage, score, error))
        return compared

    def _final_steps(self, best: Tried, arms: int) -> int:
        """As many as fit, unless there was time to compare the longest run with a shorter one, and that won."""
        work, steps = self.work, self.plan.compared_steps
        if work.steps:
            return work.steps
        if steps == work.longest:
            short = _pick(self._compared("length", [(best.arm, best.config)], steps // _SHORTER))
            if short.score < best.score - _CLEARLY:
                return steps // _SHORTER
        run = self.runs.store.record(self._job(best.config, steps, best.shrinkage, 0, 0)[0])
        # A run of the comparison knows the cost of the pipeline, and of a machine whose cores are all busy.
        speed = (
            replace(self.speed, step=run["seconds"] / steps) if run and not run["diverged"] else self.speed
        )
        return self._chosen(
            "steps",
            lambda: min(work.longest, work.final_steps(speed, self.clock.end - self.clock.spent, arms)),
        )

    def _job(self, config: RunConfig, steps: int, shrinkage: float, draw: int, end: float) -> tuple[str, Job]:
        """A short run, and its name. Runs of one `draw` share their images, their batches and their weights."""
        run, seed = (
            _with_decay(config, steps, shrinkage).with_training(check_every=steps),
            _FIRST_SEARCH_SEED + draw,
        )
        some = plan.subsample(self.work, self.speed, steps, self.plan.final_steps)
        deadline = None if self.work.head else self.clock.deadline(end)  # a head's time goes to its features
        return f"{run_name(run, seed)}-trial", Job(
            run, seed, 0, False, brief=True, subsample=some, deadline=deadline
        )

    def _settled(self, stage: str, jobs: Mapping[str, Job | Task]) -> dict[str, Any]:
        """The jobs' results. Those that missed their deadline stay missing when the search resumes."""
        done = self._chosen(
            stage, lambda: [name for name, one in self.runs.once(jobs).items() if one is not None]
        )
        return dict.fromkeys(jobs) | self.runs.once({name: jobs[name] for name in done if name in jobs})

    def _chosen(self, name: str, choose: Callable[[], T]) -> T:
        stored = self.runs.store.record(f"choice-{name}")
        if stored is None:
            stored = {"value": choose(), "spent": self.clock.spent}
            self.runs.store.save(f"choice-{name}", stored, None)
        self.clock.resume_at(stored["spent"])
        value: T = stored["value"]
        return value


def _with_decay(config: RunConfig, steps: int, shrinkage: float) -> RunConfig:
    run = config.with_training(steps=steps)
    return run.with_training(weight_decay=run.training.decay_for(shrinkage))


def _score(run: RunRecord | None) -> float:
    """The logarithm of a smooth error: the squared shortfall of the true class's probability, once calibrated.

    It follows the error with far less noise. Unlike the loss, it isn't swayed by a few hopeless images.
    """
    if run is None or run["diverged"]:
        return math.inf
    return math.log(np.square(np.expm1(-np.array(run["val_scaled_losses"]))).mean() + 1e-3)


def _pick(options: Sequence[Tried]) -> Tried:
    """The lowest score, with each one drawn toward those of the options that share its pipeline or its decay."""
    sound = [one for one in options if math.isfinite(one.score)]

    def smoothed(one: Tried) -> float:
        by_pipeline = fmean(other.score for other in sound if other.config == one.config)
        return (
            one.score
            + by_pipeline
            + fmean(other.score for other in sound if other.shrinkage == one.shrinkage)
        )

    return min(sound, key=smoothed) if sound else options[0]
