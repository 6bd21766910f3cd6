"""`augreg study`, and the same from Python."""

from __future__ import annotations

import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from augreg.core import checks
from augreg.io import config as yaml_config
from augreg.io.files import PathLike, prepare_folder
from augreg.lab import devices, outputs
from augreg.lab.studies import ranks
from augreg.lab.studies.design import given_design
from augreg.lab.studies.jobs import Bench
from augreg.lab.studies.procedure import Procedure
from augreg.lab.studies.report import write_report
from augreg.lab.studies.runs import Runs
from augreg.lab.studies.setup import Setup, set_up
from augreg.lab.studies.store import Store
from augreg.lab.studies.summary import summarize
from augreg.lab.studies.workers import Mapper, side_by_side
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.experiment import Record
from augreg.lab.training.inputs import Opened, Source, open_splits
from augreg.lab.training.settings import Training
from augreg.pipeline import Pipeline

_MOST_JOBS = 8  # by default; each holds its own torch and its own copy of the data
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
) -> Record:
    """Find out which regularizers help `model` on `data`, and return the contents of results.json.

    `data` is what the command takes, a data set of (image, label), or a dict of them under "train", "val" and
    "test". With `out`, that folder gets report.html, results.json and best.yaml, and the same call resumes.
    `format` is that of `ar.open_dataset`.

    `model` is "cnn", "mlp", "timm:NAME", or a function that makes a new model, from nothing or from the number
    of classes. `pipeline` is a Pipeline or the path of a config or study file: all arms share its preprocessing.

    `arms` maps names to what a study file would say, to a list of steps to add, or to a whole Pipeline. A list
    of names runs only those default arms. `seeds=None` takes the file's number, and `jobs=None` every core.
    """
    if isinstance(model, nn.Module) or not (model is None or isinstance(model, str) or callable(model)):
        raise TypeError(
            "model must be a name or make a new model, so that a seed decides it. Pass lambda: MyNet(), "
            f"not a {type(model).__name__}"
        )
    whole = {"seeds": (seeds, 1, 1000), "seed": (seed, 0, 2**32 - 1), "steps": (steps, 1, 10**9)}
    whole |= {"train_size": (train_size, 1, 10**9), "folds": (folds, 1, 100), "jobs": (jobs, 1, 256)}
    seeds, seed, steps, train_size, folds, jobs = (
        None if value is None else checks.integer(name, value, low, high)
        for name, (value, low, high) in whole.items()
    )
    factory = model if callable(model) else None
    with ExitStack() as stack:
        place = stack.enter_context(devices.process_group(device, separate_runs=True))
        leads = devices.rank() == 0
        results = stack.enter_context(ranks.leading()) if leads else {}
        chosen = ModelChoice(model if isinstance(model, str) else None, finetune, place, own=bool(factory))
        design = given_design(pipeline, arms, training, chosen)
        shared = design.configs[0].pipeline
        first = (shared.seed or 0) if seed is None else seed
        seed_list = list(range(first, first + (seeds or design.options.seeds)))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out).expanduser()
        if leads:
            stack.enter_context(outputs.claimed(folder))
            if not overwrite:
                Store(folder).refuse_foreign_results()
        opened = open_splits(data, train_size, skip_broken, shared.classes, format)  # type: ignore[arg-type]
        only = None if arms is None or isinstance(arms, Mapping) else list(arms)
        folds = folds or design.options.folds or (1 if train_size else None)
        setup = set_up(
            design, opened, chosen, seed_list, steps=steps, folds=folds, factory=factory, only=only
        )
        if not leads:
            return ranks.serve(setup.bench)
        with workers(setup.bench, jobs) as perform:
            results |= conduct(setup, opened, folder, perform, overwrite, progress, report=out is not None)
        return results


@contextmanager
def workers(bench: Bench, jobs: int | None) -> Iterator[Mapper]:
    if devices.world_size() > 1:
        yield ranks.shared(bench)
        return
    count = jobs or (min(torch.get_num_threads(), _MOST_JOBS) if bench.device.type == "cpu" else 1)
    try:
        pickle.dumps(bench.factory if count > 1 else None)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(
            "with several jobs, the model factory goes to other processes, and this one can't be pickled. "
            "Define it at the top level of a module, or pass jobs=1"
        ) from error
    with side_by_side(bench, count) as perform:
        yield perform


def conduct(
    setup: Setup,
    opened: Opened,
    out: Path,
    perform: Mapper,
    overwrite: bool,
    progress: bool,
    report: bool = True,
) -> Record:
    """Run a study that is set up, into a folder that is claimed."""
    design, store = setup.design, Store(out)
    kept = len(setup.seeds) * sum(len(arm) for arm in design.arms.values() if len(arm) > 1)
    prepare_folder(out, (kept + _SCREENED_RUNS * design.open_ended) * len(setup.folds) * setup.weight_bytes)
    finished = store.open(_identity(setup), setup.folds.whole, setup.seeds, overwrite)
    if progress:
        _introduce(setup, opened, finished)
    procedure = Procedure(setup, Runs(setup.bench, store, perform, progress))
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
    return outputs.versioned(results)


def _introduce(setup: Setup, opened: Opened, finished: int) -> None:
    if setup.cautions:
        print(*setup.cautions, sep="\n", flush=True)
    for sentence in (
        setup.folds.warnings() if setup.folds.tests_on_validation_images or not opened.warned else ()
    ):
        warnings.warn(sentence, stacklevel=2)
    networks = " and ".join(dict.fromkeys(map(setup.network, setup.design.configs)))
    each = " in each fold" * (len(setup.folds) > 1)
    lines = [opened.description, *setup.folds.whole.notes]
    lines.append(f"Studying {networks}: {setup.folds.splits(0).describe()}{each}.")
    lines += [f"Resuming: {finished:,} runs are already finished."] * bool(finished)
    print(*filter(None, lines), sep="\n", flush=True)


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
