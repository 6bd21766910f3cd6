from pathlib import Path
from typing import Any

import click

from augreg.cli import options


@click.command("audit", epilog=options.DATA_HELP)
@options.data
@options.format
@options.out
@click.option(
    "--config",
    type=options.UserPath(exists=True, dir_okay=False),
    metavar="FILE",
    help="A pipeline to check. The status is 1 if it would give wrong labels.",
)
@click.option(
    "--strengths",
    is_flag=True,
    help="Also find how strong color changes, crops, erasing, blur and noise may be.",
)
@options.model
@options.finetune
@options.seed
@options.steps
@options.train_size
@options.device
@options.skip_broken
@options.overwrite
def command(data: Path | None, out: Path, config: Path | None, seed: int | None, **settings: Any) -> None:
    """Find the flips, rotations and strengths that change a label.

    Writes report.html, guard.yaml and audit.json. With --strengths and --config, it also writes safe.yaml: the
    same pipeline, held to the limits.

    \b
    Examples:
      augreg audit my-images/ --out audit/
      augreg audit my-images/ --strengths --config pipeline.yaml --out check/
    """
    from augreg.lab.auditing import audit

    result = audit(data, out, pipeline=config, seed=seed or 0, **settings)
    click.echo(f"{result}\n\nOpen {out / 'report.html'}. The guard is in {out / 'guard.yaml'}.")
    if result.step_check:
        click.echo(f"The pipeline, held to the limits, is in {out / 'safe.yaml'}.")
    if result.check and not result.check.passed:
        raise SystemExit(1)
