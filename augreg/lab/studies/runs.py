"""Getting runs done: each only once, whichever arms want it, and side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, cast

import numpy as np

from augreg.lab.progress import progress_bar
from augreg.lab.studies.jobs import Bench, Extraction, Job, Task
from augreg.lab.studies.store import Store, features_name, run_name
from augreg.lab.studies.workers import Mapper
from augreg.lab.training import features
from augreg.lab.training.features import FeatureRequest, Views
from augreg.lab.training.metrics import calibration_error
from augreg.lab.training.records import PER_IMAGE, RunRecord
from augreg.lab.training.run_config import RunConfig

Stored = dict[str, Any]  # a RunRecord, or the result of a task
Wanted = Iterable[tuple[RunConfig, Sequence[int]]]  # configs, each with its seeds


@dataclass
class Runs:
    bench: Bench
    store: Store
    perform: Mapper
    progress: bool
    _records: dict[str, Stored] = field(default_factory=dict)
    _features: dict[str, Views] = field(default_factory=dict)

    def complete(self, title: str, *, tried: Wanted = (), tested: Wanted = ()) -> None:
        """Train whatever is missing, in every fold. Only the `tested` configs are scored on the test set."""
        jobs = {
            self._name(config, seed, fold): Job(config, seed, fold, final)
            for final, wanted in ((False, tried), (True, tested))
            for config, seeds in wanted
            for seed in seeds
            for fold in range(len(self.bench.folds))
        }
        todo = {}
        # By seed, so that an interrupted study has done the same for each arm.
        for name, job in sorted(jobs.items(), key=lambda item: item[1].seed):
            record = self._records.get(name) or self.store.record(name)
            if record is None:
                todo[name] = job
                continue
            self._records[name] = record
            if job.final and not record["diverged"] and "test_error" not in record:
                todo[name] = replace(job, weights=self.store.weights(name))
        # Jobs that only test are short, so they go last and fill the gaps.
        todo = dict(sorted(todo.items(), key=lambda item: item[1].weights is not None))
        ready = self._with_features(todo, f"{title}: features")
        with progress_bar(title, len(todo), "run", self.progress and bool(todo), smoothing=0) as bar:
            for _ in self._finish(ready):
                bar.update()

    def once(self, jobs: Mapping[str, Job | Task]) -> dict[str, Any]:
        """Each job's result, from the store if it was done before. One that missed its deadline has None."""
        self._records |= {name: record for name in jobs if (record := self.store.record(name)) is not None}
        for _ in self._finish(
            self._with_features({n: job for n, job in jobs.items() if n not in self._records}, "")
        ):
            pass
        return {name: self._records.get(name) for name in jobs}

    def _finish(self, jobs: Mapping[str, Job | Task]) -> Iterator[str]:
        for name, result in self.perform(jobs):
            if result is not None:
                record, weights = result
                self._records[name] = self._records.get(name, {}) | record
                self.store.save(name, self._records[name], weights)
            yield name

    def of(self, config: RunConfig, seeds: Sequence[int]) -> list[RunRecord]:
        """For each seed, one record that covers all the folds."""
        folds = range(len(self.bench.folds))
        by_seed = ([self._records[self._name(config, seed, k)] for k in folds] for seed in seeds)
        return [cast(RunRecord, self._merged(records)) for records in by_seed]

    def _name(self, config: RunConfig, seed: int, fold: int) -> str:
        return run_name(config, seed) + (f"-fold{fold}" if len(self.bench.folds) > 1 else "")

    def _merged(self, records: list[Stored]) -> Stored:
        first, folds = records[0], self.bench.folds
        curves = zip(*(record["curve"] for record in records), strict=False)  # a fold may stop early
        merged: Stored = {"curve": [_averaged(checks) for checks in curves]}
        if any(record["diverged"] for record in records):
            return merged | {"diverged": True, "val_error": None}
        keys = [key for key in first if key not in merged and all(key in record for record in records)]
        merged |= _averaged(
            [{key: record[key] for key in keys if key not in PER_IMAGE} for record in records]
        )
        merged |= {
            key: np.concatenate([record[key] for record in records]) for key in keys if key in PER_IMAGE
        }
        if folds.validated:
            merged["val_error"] = float((merged["val_predictions"] != folds.labels("val")).mean())
            merged["val_scaled_loss"] = float(merged["val_scaled_losses"].mean())
        if "predictions" in merged and len(records) > 1:  # folds differ in size, so these go by image
            correct = merged["predictions"] == folds.labels("test")
            merged["test_error"], merged["test_loss"] = (
                float((~correct).mean()),
                float(merged["losses"].mean()),
            )
            merged["noisy_error"] = float((merged["noisy_predictions"] != folds.labels("test")).mean())
            merged["ece"] = calibration_error(merged["confidences"], correct)
        return merged

    def _with_features(self, jobs: Mapping[str, Job | Task], title: str) -> dict[str, Job | Task]:
        """Hand each job that trains only a head its features, computing those that no earlier job needed."""
        heads = {
            name: job
            for name, job in jobs.items()
            if isinstance(job, Job) and job.config.model.finetune == "head"
        }
        needs = {name: self._needs(job) for name, job in heads.items()}
        missing: dict[int, dict[str, FeatureRequest]] = {}
        for part, requests in (
            one for splits in needs.values() for parts in splits.values() for one in parts
        ):
            for request in requests.values():
                name = features_name(request, part)
                if name not in self._features and (stored := self.store.features(name)) is not None:
                    self._features[name] = stored
                if name not in self._features:
                    missing.setdefault(part, {})[name] = request
        self._extract(missing, title)
        return dict(jobs) | {
            name: replace(
                heads[name], features={split: list(map(self._held, parts)) for split, parts in splits.items()}
            )
            for name, splits in needs.items()
        }

    def _needs(self, job: Job) -> dict[str, list[tuple[int, dict[str, FeatureRequest]]]]:
        feed, noise = self.bench.feed(job.config), self.bench.test_noise
        return {
            split: [(part, features.needed(job.config, feed, split, noise)) for part in parts]
            for split, parts in self.bench.folds.layouts[job.fold].items()
            if job.final or split != "test"
        }

    def _held(self, need: tuple[int, dict[str, FeatureRequest]]) -> dict[str, Views]:
        part, requests = need
        return {kind: self._features[features_name(request, part)] for kind, request in requests.items()}

    def _extract(self, missing: dict[int, dict[str, FeatureRequest]], title: str) -> None:
        chunks = {part: features.chunks(len(self.bench.folds.parts[part])) for part in missing}
        jobs = {
            (part, at): Extraction(list(requests.values()), part, indexes)
            for part, requests in missing.items()
            for at, indexes in enumerate(chunks[part])
        }
        done: dict[int, dict[int, list[Views]]] = {part: {} for part in missing}
        images = sum(len(job.indexes) for job in jobs.values())
        with progress_bar(title, images, "image", self.progress and bool(jobs), smoothing=0) as bar:
            for (part, at), views in self.perform(jobs):
                done[part][at] = views
                bar.update(len(chunks[part][at]))
                if len(done[part]) < len(chunks[part]):
                    continue
                pieces = zip(*(views for _, views in sorted(done.pop(part).items())), strict=True)
                for name, whole in zip(missing[part], map(features.assembled, pieces), strict=True):
                    self._features[name] = whole
                    self.store.save_features(name, whole)


def _averaged(records: Sequence[Stored]) -> Stored:
    """Values on which all agree stay as they are, so that a step number stays whole."""
    columns = {key: [record[key] for record in records] for key in records[0]}
    return {
        key: None if None in values else values[0] if len(set(values)) == 1 else fmean(values)
        for key, values in columns.items()
    }
