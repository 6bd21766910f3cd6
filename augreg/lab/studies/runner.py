"""Running a study: train every strength, pick on validation data, then test the picks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from augreg.data.datasets.sources import load_data
from augreg.io import config
from augreg.io.files import prepare_folder
from augreg.lab import devices, outputs
from augreg.lab.progress import progress_bar
from augreg.lab.studies.default_arms import with_default_arms
from augreg.lab.studies.design import Design, read_design
from augreg.lab.studies.jobs import Bench, Job
from augreg.lab.studies.report import write_report
from augreg.lab.studies.store import Store, run_name
from augreg.lab.studies.summary import pick, summarize
from augreg.lab.studies.workers import side_by_side
from augreg.lab.training import experiment
from augreg.lab.training.defaults import Appearance
from augreg.lab.training.experiment import Record
from augreg.lab.training.sizing import prepare
from augreg.lab.training.splits import Splits, make_splits

_MOST_JOBS = 8  # by default; each holds its own torch and its own copy of the data


def run_study(
    data: Path | None,
    config_path: Path | None,
    out: Path,
    *,
    seeds: int | None,
    seed: int | None,
    steps: int | None,
    train_size: int | None,
    device: str,
    jobs: int | None,
    overwrite: bool,
    skip_broken: bool,
    say: Callable[[str], None],
) -> Record:
    """The contents of results.json."""
    design = read_design(config_path)
    first = (design.recipes[0].pipeline.seed or 0) if seed is None else seed
    seed_list = list(range(first, first + (seeds or design.options.seeds)))
    place, store = devices.checked_device(device), Store(out)
    with outputs.claimed(out):
        if not overwrite:
            store.refuse_foreign_results()
        design, splits = _fitted(design, make_splits(load_data(data, skip_broken), train_size), steps)
        kept = [one.recipe for arm in design.arms.values() if len(arm) > 1 for one in arm]
        prepare_folder(out, len(seed_list) * sum(experiment.weight_bytes(recipe, splits) for recipe in kept))
        store.open(design, splits, seed_list, overwrite)
        say("\n".join([splits.describe() + ".", *splits.notes]))
        jobs = jobs or (min(torch.get_num_threads(), _MOST_JOBS) if place.type == "cpu" else 1)
        bench = Bench(splits, place, design.options.test_noise or 0)
        runs = _run_all(design, seed_list, bench, store, jobs, say)
        results = summarize(design, splits, seed_list, runs)
        picks = {name: arm[pick(runs[name])].recipe for name, arm in design.arms.items()}
        (out / "best.yaml").unlink(missing_ok=True)
        if results["winner"] is not None:
            config.write(out / "best.yaml", picks[results["winner"]].to_config())
        outputs.write_json(out / "results.json", results)
        write_report(out / "report.html", results, picks, splits, str(data or "the bundled digits"))
    return results


def _fitted(design: Design, splits: Splits, steps: int | None) -> tuple[Design, Splits]:
    """The design as it will run on this data, with every mistake raised before any training."""
    recipes = [one.with_pipeline(seed=None).with_length(steps, len(splits.train)) for one in design.recipes]
    splits, recipes = prepare(splits, recipes)
    design = design.with_recipes(recipes)
    for name, arm in design.arms.items():
        try:
            if len(arm) > 1 and splits.val is None:
                raise ValueError(
                    "picking a strength needs validation images, and none are left. Lower --train-size"
                )
            for candidate in arm:
                experiment.rehearse(candidate.recipe, splits)
        except (ValueError, TypeError) as error:
            if design.open_ended:
                raise
            raise config.error(design.locate(name), f"in the arm {name!r}, {error}") from error
    look = Appearance.of(splits, recipes[0])
    if design.open_ended:
        design = with_default_arms(design, look, splits.classes)
    if design.options.test_noise is None:
        design = replace(design, options=replace(design.options, test_noise=look.test_noise))
    design.check_names(splits.classes)
    return design, splits


def _run_all(
    design: Design, seeds: list[int], bench: Bench, store: Store, jobs: int, say: Callable[[str], None]
) -> dict[str, list[list[Record]]]:
    """For each arm, each strength and each seed, the run's record."""
    planned: dict[str, Job] = {}
    for seed in seeds:
        for arm in design.arms.values():
            for candidate in arm:
                name = run_name(candidate.recipe, seed)
                if len(arm) == 1 or name not in planned:
                    planned[name] = Job(candidate.recipe, seed, final=len(arm) == 1)
    records = {name: record for name in planned if (record := store.record(name)) is not None}
    if records:
        say(f"Resuming: {len(records)} of {len(planned)} runs are already finished.")
    pending = {name: job for name, job in planned.items() if name not in records}

    def by_arm(arm: str) -> list[list[Record]]:
        return [[records[run_name(one.recipe, seed)] for seed in seeds] for one in design.arms[arm]]

    def untested_picks() -> dict[str, Job]:
        untested = {}
        for arm_name, arm in design.arms.items():
            recipe = arm[pick(by_arm(arm_name))].recipe
            for seed in seeds:
                name = run_name(recipe, seed)
                if not records[name]["diverged"] and "test_error" not in records[name]:
                    untested[name] = Job(recipe, seed, final=True, weights=store.weights(name))
        return untested

    with side_by_side(bench, min(jobs, len(pending))) as perform:

        def complete(title: str, todo: dict[str, Job]) -> None:
            with progress_bar(title, len(todo), "run", shown=bool(todo), smoothing=0) as bar:
                for name, (record, weights) in perform(todo):
                    records[name] = records.get(name, {}) | record
                    store.save(name, records[name], weights)
                    bar.update()

        complete("Training", pending)
        while picks := untested_picks():  # a pick that overflows on a test image gives way to the next
            complete("Testing the picks", picks)
    return {name: by_arm(name) for name in design.arms}
