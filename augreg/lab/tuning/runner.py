"""`augreg tune`, and the same from Python."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from augreg.core import checks
from augreg.io import config
from augreg.io.files import PathLike
from augreg.lab import devices, outputs
from augreg.lab.progress import progress_bar
from augreg.lab.report import write_page
from augreg.lab.studies import findings, table
from augreg.lab.studies.launching import Launch, Workers, introduce, launch
from augreg.lab.studies.report import samples_seen
from augreg.lab.studies.runs import Runs
from augreg.lab.studies.setup import Setup
from augreg.lab.studies.store import Store
from augreg.lab.training.inputs import Opened, Source
from augreg.lab.training.settings import Training
from augreg.lab.tuning.plan import Clock
from augreg.lab.tuning.results import TuneResults, summarize
from augreg.lab.tuning.search import Search
from augreg.pipeline import Pipeline

_MOST_MINUTES = 60 * 24 * 7
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f} of {total:.0f} s"


def tune(
    data: Source = None,
    out: PathLike | None = None,
    *,
    minutes: float = 10,
    model: str | Callable[..., nn.Module] | None = None,
    pipeline: Pipeline | PathLike | None = None,
    training: Training | Mapping[str, Any] | None = None,
    finetune: str | None = None,
    seeds: int | None = 3,
    seed: int | None = None,
    steps: int | None = None,
    train_size: int | None = None,
    device: devices.Device = "cpu",
    jobs: int | None = 1,
    skip_broken: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    format: str | None = None,
) -> TuneResults:
    """Find the pipeline, length and weight decay with the lowest validation error, in a fixed time.

    It returns the contents of results.json. There, `test_error` has a fraction for each seed, for `best` and for the
    baselines `none` and `trivial_augment`. The test set is used only for those.

    Args:
        data: As in `study`.
        out: A folder for best.yaml, report.html and results.json. With one, the same call resumes.
        minutes: The time for the whole call.
        model: As in `study`. By default, a small CNN whose size suits the time.
        pipeline: A `Pipeline` or a config file. Its preprocessing is kept, and its steps compete with the search's.
        training: As in `study`. Its regularizers are replaced.
        finetune: As in `study`.
        seeds: Final runs of `best` and of each baseline.
        seed: The first seed of the final runs.
        steps: A fixed length for the final runs. By default, the search chooses.
        train_size: As in `study`.
        device: As in `study`.
        jobs: As in `study`. More of them try more pipelines in the time.
        skip_broken: As in `study`.
        overwrite: Whether to replace another search in `out`.
        progress: Whether to print progress.
        format: As in `ar.open_dataset`.

    Examples:
        >>> results = ar.lab.tune("samples/letters", minutes=0.02, seeds=1, steps=2, progress=False)
        >>> list(results["test_error"])
        ['best', 'none', 'trivial_augment']
    """
    options = locals().copy()
    return run_search(options.pop("minutes"), time.time(), **options)


def run_search(minutes: float, started: float, **options: Any) -> TuneResults:
    """`started` is the time.time() from which the minutes count."""
    if not checks.number("minutes", minutes, 0, _MOST_MINUTES):
        raise ValueError("minutes must be above 0")
    given = Launch(**options, folds=1, test_noise=0)
    return launch(given, functools.partial(_conduct, given=given, clock=Clock(60 * minutes, started)))


def _conduct(
    setup: Setup, opened: Opened, out: Path, workers: Workers, given: Launch, clock: Clock
) -> TuneResults:
    design, store = setup.design, Store(out)
    if not design.open_ended or len(design.configs) > 1:
        raise ValueError(
            "this config lists arms or strengths to try, which is for 'augreg study'. Give one pipeline"
        )
    identity = [
        "tune",
        design.configs[0].to_config(),
        setup.open_length,
        setup.fingerprint,
        clock.budget,
        setup.seeds,
    ]
    finished = store.open(identity, setup.folds.whole, setup.seeds, given.overwrite)
    if given.progress:
        introduce(setup, opened, f"Searching for {clock.budget / 60:g} minutes", finished)
    with progress_bar("", math.ceil(clock.budget), "s", given.progress, bar_format=_BAR, miniters=0) as bar:

        def perform(jobs: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
            for result in workers.perform(jobs):
                bar.update(min(clock.spent, clock.budget) - bar.n)
                yield result

        runs = Runs(setup.bench, store, perform, progress=False)
        found = Search(setup, runs, clock, workers.number, bar.set_description_str).conduct()
    results = summarize(setup, found, clock)
    config.write(out / "best.yaml", results["configs"]["best"])
    if given.out is not None:
        write_page(
            out / "report.html",
            "tuning/report.html",
            results=results,
            found=found,
            data=opened.name,
            described=setup.folds.whole.describe(),
            best=config.dumps(results["configs"]["best"]),
            samples=samples_seen(found.configs, setup.folds.whole, []),
            mean=findings.mean,
            table=table,
        )
    outputs.write_json(out / "results.json", results)
    return results
