"""`augreg demo`"""

from pathlib import Path
from typing import Any

import click

from augreg.cli import options


@click.command("demo", epilog=options.DATA_HELP)
@options.data
@options.format
@options.out
@options.seeds
@options.seed
@options.steps
@options.jobs
@options.overwrite
def command(data: Path | None, out: Path, seeds: int | None, seed: int | None, **settings: Any) -> None:
    """Show what each regularizer does, in a table and a picture.

    Runs the default study on the CNN and on the MLP. Writes regularizers.png, study/ and study-mlp/.

    \b
    Examples:
      augreg demo --out demo/
    """
    from augreg.lab.studies.demo import FOLDERS, PICTURE, run_demo

    summary = run_demo(data, out, seeds=seeds or 3, seed=seed or 0, **settings)
    reports = " and ".join(str(out / folder / "report.html") for folder in FOLDERS.values())
    click.echo(f"\n{summary}\n\nThe picture is {out / PICTURE}. The full reports are {reports}")
