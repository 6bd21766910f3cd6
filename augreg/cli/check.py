"""`augreg check`"""

from pathlib import Path

import click

from augreg.cli import options


@click.command("check", epilog=options.ANY_DATA_HELP)
@options.data
@options.format
@options.annotations
@options.dataset_options
@click.option(
    "--config",
    type=options.UserPath(exists=True, dir_okay=False),
    metavar="FILE",
    help="A pipeline, to count the objects that it drops.",
)
@click.option(
    "--out",
    type=options.UserPath(),
    default="duplicates.png",
    show_default=True,
    metavar="PATH",
    help="A file or a folder for the picture of the images that are in two splits, if there are any.",
)
@options.overwrite
def command(
    data: Path | None,
    format: str | None,
    annotations: Path | None,
    option: dict[str, object],
    config: Path | None,
    out: Path,
    overwrite: bool,
) -> None:
    """List what is in a data set, and what is wrong with it.

    Says what it took the data to be, with counts by split and class. Lists every broken file and doubtful
    annotation, and the images that are in two splits, near-duplicates too. The status is 1 if anything is broken.

    \b
    Examples:
      augreg check my-export/
      augreg check VOC2012/ --format masks
      augreg check my-export/ --config pipeline.yaml
    """
    from augreg.io.images.marks import is_marked
    from augreg.lab.checking import check, report
    from augreg.lab.preview import SUFFIXES

    out = out if out.suffix.lower() in SUFFIXES else out / "duplicates.png"
    if out.exists() and not (overwrite or is_marked(out)):
        raise FileExistsError(f"{out} exists. Choose another --out, or pass --overwrite")
    findings = check(data, format, config, option | ({"annotations": annotations} if annotations else {}))
    click.echo("\n".join(report.lines(findings)))
    if findings.exact or findings.near:
        shown = report.draw_pairs(findings, out)
        click.echo(f"Look at {out}, which shows {shown} {'pair' if shown == 1 else 'pairs'} side by side.")
    if findings.problems.broken:
        raise SystemExit(1)
