"""`augreg study`, and the same from Python."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from augreg.io import config as yaml_config
from augreg.io.files import PathLike, prepare_folder
from augreg.lab import devices, outputs
from augreg.lab.studies.launching import Launch, Workers, introduce, launch
from augreg.lab.studies.procedure import Procedure
from augreg.lab.studies.report import write_report
from augreg.lab.studies.results import StudyResults
from augreg.lab.studies.runs import Runs
from augreg.lab.studies.setup import Setup
from augreg.lab.studies.store import Store
from augreg.lab.studies.summary import summarize
from augreg.lab.training.inputs import Opened, Source
from augreg.lab.training.settings import Training
from augreg.pipeline import Pipeline

_SCREENED_RUNS = 20  # at most so many runs of a default study keep their weights, in each fold


def study(
    data: Source = None,
    out: PathLike | None = None,
    *,
    model: str | Callable[..., nn.Module] | None = None,
    pipeline: Pipeline | PathLike | None = None,
    arms: Mapping[str, Any] | Sequence[str] | None = None,
    seeds: int | None = 3,
    training: Training | Mapping[str, Any] | None = None,
    finetune: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    train_size: int | None = None,
    folds: int | None = None,
    device: devices.Device = "cpu",
    jobs: int | None = 1,
    skip_broken: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    format: str | None = None,
) -> StudyResults:
    """Find out which regularizers help a model on your data, and return the contents of results.json.

    Args:
        data: A path that `ar.open_dataset` takes, a data set of (image, class index), or a dict of those under
            "train", "val" and "test". None is the bundled digits.
        out: A folder for report.html, results.json and best.yaml. With one, the same call resumes.
        model: "cnn", "mlp", "timm:NAME", or a function that makes a new model, from nothing or from the number of
            classes.
        pipeline: A `Pipeline`, or the path of a config or study file. It is what all `arms` share. The default arms
            share only its preprocessing, and it runs beside them as the arm `config`.
        arms: By name: what a study file would say, a list of steps to add, or a whole `Pipeline`. A list of names
            runs only those default arms.
        seeds: Runs of each arm. None takes the file's number.
        training: A `Training`, or a dict of its arguments.
        finetune: "head" or "all": what to train of a pretrained model. By default, the head on a CPU.
        seed: The first seed. By default, the file's or 0.
        steps: Training steps. The default arms choose their own.
        train_size: Images to train on. Validation images come from the rest.
        folds: Of cross-validation. By default 5 for 100 to 999 images, and otherwise 1.
        device: Where to train, such as "cuda".
        jobs: Runs side by side, or None for one on each core. Results don't depend on it. Several need a model
            function that can be pickled, and a `__main__` guard.
        skip_broken: Whether to leave out files that can't be read.
        overwrite: Whether to replace another study in `out`.
        progress: Whether to print progress.
        format: As in `ar.open_dataset`.

    Examples:
        >>> arms = {"none": {}, "shift": [ar.Shift(2)]}
        >>> results = ar.lab.study("samples/letters", arms=arms, seeds=1, steps=2, folds=1, progress=False)
        >>> list(results["arms"])
        ['none', 'shift']
    """
    given = Launch(**locals())
    return launch(
        given, functools.partial(conduct, overwrite=overwrite, progress=progress, report=out is not None)
    )


def conduct(
    setup: Setup,
    opened: Opened,
    out: Path,
    workers: Workers,
    overwrite: bool,
    progress: bool,
    report: bool = True,
) -> StudyResults:
    """Run a study that is set up, into a folder that is claimed."""
    design, store = setup.design, Store(out)
    kept = len(setup.seeds) * sum(len(arm) for arm in design.arms.values() if len(arm) > 1)
    prepare_folder(out, (kept + _SCREENED_RUNS * design.open_ended) * len(setup.folds) * setup.weight_bytes)
    finished = store.open(_identity(setup), setup.folds.whole, setup.seeds, overwrite)
    procedure = Procedure(setup, Runs(setup.bench, store, workers.perform, progress))
    if progress:
        introduce(
            setup,
            opened,
            "Studying " + " and ".join(dict.fromkeys(map(setup.network, design.configs))),
            finished,
        )
        if not finished and any(run.model.pretrained for run in design.configs):
            minutes = math.ceil(procedure.estimated_seconds() / workers.number / 60)
            print(f"The whole study should take about {minutes:,} minute{'s' * (minutes > 1)}.", flush=True)
    outcomes = procedure.conduct()
    results = summarize(setup, outcomes, procedure.notes)
    configs = {name: outcome.config for name, outcome in outcomes.items()}
    # With its classes, so that smoothing and mixing work in any loop that loads the file.
    texts = {
        name: setup.saved(run.with_pipeline(classes=results["classes"])) for name, run in configs.items()
    }
    (out / "best.yaml").unlink(missing_ok=True)
    if results["winner"] is not None:
        yaml_config.write(out / "best.yaml", texts[results["winner"]])
    outputs.write_json(out / "results.json", results)
    if report:
        write_report(out / "report.html", results, configs, texts, setup.folds.splits(0), opened.name)
    return results


def _identity(setup: Setup) -> list[Any]:
    """All that decides a study's runs, apart from its data and seeds."""
    design, options = setup.design, setup.design.options
    arms = {name: [one.config.to_config() for one in arm] for name, arm in design.arms.items()}
    extras = {
        "folds": len(setup.folds) > 1 and len(setup.folds),
        "views": any(run.model.finetune == "head" for run in design.configs) and setup.bench.views,
        "model": setup.fingerprint,
        "default arms": design.open_ended and [setup.open_length, setup.rates, setup.only],
    }
    set_extras = {key: value for key, value in extras.items() if value}
    return [arms, design.baseline, options.confusions, options.test_noise, *[set_extras] * bool(set_extras)]
