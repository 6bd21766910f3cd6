"""What a study and a search share before their first run: options, data, a folder and workers."""

from __future__ import annotations

import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import nn

from augreg.core import checks
from augreg.core.limits import SEEDS
from augreg.io.files import PathLike
from augreg.lab import devices, outputs
from augreg.lab.studies import ranks
from augreg.lab.studies.design import given_design
from augreg.lab.studies.jobs import Bench
from augreg.lab.studies.setup import Setup, set_up
from augreg.lab.studies.store import Store
from augreg.lab.studies.workers import Mapper, side_by_side
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.inputs import Opened, Source, open_splits
from augreg.lab.training.settings import Training
from augreg.pipeline import Pipeline

Results = TypeVar("Results", bound=Mapping[str, Any])

_MOST_JOBS = 8  # by default; each holds its own torch and its own copy of the data
_RANGES = {"seeds": 1000, "steps": 10**9, "train_size": 10**9, "folds": 100, "jobs": 256}


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The arguments of `study`, which describes them. `test_noise` replaces the study file's."""

    data: Source
    out: PathLike | None
    model: str | Callable[..., nn.Module] | None
    pipeline: Pipeline | PathLike | None
    training: Training | Mapping[str, Any] | None = None
    finetune: str | None
    seeds: int | None
    seed: int | None
    steps: int | None
    train_size: int | None
    device: devices.Device
    jobs: int | None
    skip_broken: bool
    overwrite: bool
    progress: bool = True
    format: str | None
    arms: Mapping[str, Any] | Sequence[str] | None = None
    folds: int | None = None
    test_noise: float | None = None

    def __post_init__(self) -> None:
        model = self.model
        if isinstance(model, nn.Module) or not (model is None or isinstance(model, str) or callable(model)):
            raise TypeError(
                "model must be a name or make a new model, so that a seed decides it. Pass lambda: MyNet(), "
                f"not a {type(model).__name__}"
            )
        for name, (low, high) in (
            {name: (1, most) for name, most in _RANGES.items()} | {"seed": SEEDS}
        ).items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, checks.integer(name, value, low, high))


class Workers(NamedTuple):
    perform: Mapper
    number: int


def launch(given: Launch, conduct: Callable[[Setup, Opened, Path, Workers], Results]) -> Results:
    """Set up, and call `conduct` with a folder that is claimed. Under torchrun, the other ranks only work."""
    model, arms = given.model, given.arms
    factory = model if callable(model) else None
    with ExitStack() as stack:
        place = stack.enter_context(devices.process_group(given.device, separate_runs=True))
        leads = devices.rank() == 0
        results = stack.enter_context(ranks.leading()) if leads else {}
        chosen = ModelChoice(
            model if isinstance(model, str) else None, given.finetune, place, own=bool(factory)
        )
        design = given_design(given.pipeline, arms, given.training, chosen)
        if given.test_noise is not None:
            design = replace(design, options=replace(design.options, test_noise=given.test_noise))
        shared = design.configs[0].pipeline
        first = (shared.seed or 0) if given.seed is None else given.seed
        seeds = list(range(first, first + (given.seeds or design.options.seeds)))
        out = stack.enter_context(tempfile.TemporaryDirectory()) if given.out is None else given.out
        folder = Path(out).expanduser()
        if leads:
            stack.enter_context(outputs.claimed(folder))
            if not given.overwrite:
                Store(folder).refuse_foreign_results()
        opened = open_splits(given.data, given.train_size, given.skip_broken, shared.classes, given.format)  # type: ignore[arg-type]
        only = None if arms is None or isinstance(arms, Mapping) else list(arms)
        folds = given.folds or design.options.folds or (1 if given.train_size else None)
        setup = set_up(
            design, opened, chosen, seeds, steps=given.steps, folds=folds, factory=factory, only=only
        )
        if not leads:
            return cast(Results, ranks.serve(setup.bench))
        with start_workers(setup.bench, given.jobs) as workers:
            results |= conduct(setup, opened, folder, workers)
        return cast(Results, results)


@contextmanager
def start_workers(bench: Bench, jobs: int | None) -> Iterator[Workers]:
    if devices.world_size() > 1:
        yield Workers(ranks.shared(bench), devices.world_size())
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
        yield Workers(perform, count)


def introduce(setup: Setup, opened: Opened, doing: str, finished: int) -> None:
    """Say what the data was taken to be, and what is about to be done with it."""
    if setup.cautions:
        print(*setup.cautions, sep="\n", flush=True)
    for sentence in (
        setup.folds.warnings() if setup.folds.tests_on_validation_images or not opened.warned else ()
    ):
        warnings.warn(sentence, stacklevel=2)
    each = " in each fold" * (len(setup.folds) > 1)
    lines = [
        opened.description,
        *setup.folds.whole.notes,
        f"{doing}: {setup.folds.splits(0).describe()}{each}.",
    ]
    lines += [f"Resuming: {finished:,} runs are already finished."] * bool(finished)
    print(*filter(None, lines), sep="\n", flush=True)
