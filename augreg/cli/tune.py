"""`augreg tune`"""

import time
from pathlib import Path
from typing import Any

import click

from augreg.cli import options


@click.command("tune", epilog=options.DATA_HELP)
@options.data
@options.format
@options.config
@options.out
@click.option(
    "--minutes", default=10.0, show_default=True, metavar="N", help="The time for the whole command."
)
@options.model
@options.finetune
@options.seeds
@options.seed
@options.steps
@options.train_size
@options.device
@options.jobs
@options.overwrite
@options.skip_broken
def command(config: Path | None, minutes: float, **settings: Any) -> None:
    """Find the pipeline with the lowest error on your data.

    Searches for the pipeline, length and weight decay with the lowest validation error, within what a brief audit
    allows. Then it tests that beside no augmentation and TrivialAugment, and writes best.yaml, report.html and
    results.json. --config gives the preprocessing and the model, and its own steps compete with the search's. After
    an interruption, the same command resumes.

    \b
    Examples:
      augreg tune my-images/ --out tuned/
      augreg tune my-photos/ --model timm:resnet18.a1_in1k --minutes 20 --out tuned/
    """
    started = time.time()  # before torch is imported
    from augreg.lab.tuning.results import text_summary
    from augreg.lab.tuning.runner import run_search

    results = run_search(minutes, started, pipeline=config, **settings)
    if options.is_first_rank():
        click.echo(f"\n{text_summary(results)}\n\nThe full report is {settings['out'] / 'report.html'}")
