from pathlib import Path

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
@options.model
@options.finetune
@options.seed
@options.steps
@options.train_size
@options.device
@options.skip_broken
@options.overwrite
def command(
    data: Path | None,
    format: str | None,
    out: Path,
    config: Path | None,
    model: str | None,
    finetune: str | None,
    seed: int | None,
    steps: int | None,
    train_size: int | None,
    device: str,
    skip_broken: bool,
    overwrite: bool,
) -> None:
    """Find the flips and rotations that make one class into another.

    Writes report.html, guard.yaml and audit.json.

    \b
    Examples:
      augreg audit my-images/ --out audit/
      augreg audit my-images/ --config pipeline.yaml --out check/
    """
    from augreg.lab.auditing import audit

    result = audit(
        data,
        out,
        format=format,
        model=model,
        finetune=finetune,
        pipeline=config,
        seed=seed or 0,
        steps=steps,
        train_size=train_size,
        device=device,
        skip_broken=skip_broken,
        overwrite=overwrite,
    )
    click.echo(f"{result}\n\nOpen {out / 'report.html'}. The guard is in {out / 'guard.yaml'}.")
    if result.check and not result.check.passed:
        raise SystemExit(1)
