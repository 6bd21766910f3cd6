"""`augreg study`"""

from pathlib import Path
from typing import Any

import click

from augreg.cli import options


@click.command("study", epilog=options.DATA_HELP)
@options.data
@options.config
@options.out
@click.option("--seeds", type=click.IntRange(1, 1000), metavar="N", help="Runs of each arm.  [default: 3]")
@options.seed
@options.steps
@options.train_size
@options.device
@click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Runs side by side.  [default: one per core]"
)
@options.overwrite
@options.skip_broken
def command(data: Path | None, config: Path | None, out: Path, **settings: Any) -> None:
    """Find out which regularizers help on your data.

    Trains each arm with the same seeds, counted up from --seed, and writes report.html, results.json and
    best.yaml. The default arms are none, weight_decay, augment, noise, smoothing and all. --config is a
    study file with arms of your own, or a pipeline file to set beside the defaults. After an interruption,
    the same command resumes.

    \b
    Examples:
      augreg study --out study/
      augreg study my-images/ --seeds 5 --steps 2000 --out study/
    """
    from augreg.lab.studies.runner import run_study
    from augreg.lab.studies.table import text_summary

    results = run_study(data, config, out, say=click.echo, **settings)
    click.echo(f"\n{text_summary(results)}\n\nThe full report is {out / 'report.html'}")
