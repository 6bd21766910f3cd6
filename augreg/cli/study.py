"""`augreg study`"""

from pathlib import Path
from typing import Any

import click

from augreg.cli import options


@click.command("study", epilog=options.DATA_HELP)
@options.data
@options.format
@options.config
@options.out
@options.model
@options.finetune
@options.seeds
@options.seed
@options.steps
@options.train_size
@click.option(
    "--folds",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Folds of cross-validation.  [default: 5 for 100 to 999 images, otherwise 1]",
)
@options.device
@options.jobs
@options.overwrite
@options.skip_broken
def command(data: Path | None, config: Path | None, out: Path, **settings: Any) -> None:
    """Find out which regularizers help on your data.

    Trains each arm with the same seeds, counted up from --seed, and writes report.html, results.json and
    best.yaml. The default arms are none, weight_decay, augment, noise, smoothing and all; a pretrained model
    gets those that matter for photos. Each picks its strength on validation data. --config is a study file
    with arms of your own, or a pipeline file to set beside the defaults. After an interruption, the same
    command resumes.

    \b
    Examples:
      augreg study --out study/
      augreg study my-photos/ --model timm:resnet18.a1_in1k --out study/
      torchrun --nproc-per-node 2 -m augreg study my-images/ --seeds 5 --out study/
    """
    from augreg.lab.studies.runner import study
    from augreg.lab.studies.table import text_summary

    results = study(data, out, pipeline=config, **settings)
    if options.is_first_rank():
        click.echo(f"\n{text_summary(results)}\n\nThe full report is {out / 'report.html'}")
