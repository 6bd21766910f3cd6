from pathlib import Path

import click

from augreg.cli import options


@click.command("preview", epilog=options.ANY_DATA_HELP)
@click.argument("source", metavar="[IMAGE or DATA]", required=False, type=options.UserPath(exists=True))
@click.option(
    "--out",
    required=True,
    type=options.UserPath(dir_okay=False),
    metavar="FILE",
    help="The picture to write.",
)
@options.config
@options.format
@options.annotations
@options.dataset_options
@click.option(
    "--split", type=click.Choice(["train", "val", "test"]), help="Whose images to show.  [default: train]"
)
@click.option("--rows", type=click.IntRange(1, 50), default=6, show_default=True, metavar="N", help="Images.")
@click.option(
    "--variants",
    type=click.IntRange(1, 30),
    default=7,
    show_default=True,
    metavar="N",
    help="Variants of each.",
)
@options.seed
@options.skip_broken
@options.overwrite
def command(
    source: Path | None,
    out: Path,
    config: Path | None,
    format: str | None,
    annotations: Path | None,
    option: dict[str, object],
    split: str | None,
    rows: int,
    variants: int,
    seed: int | None,
    skip_broken: bool,
    overwrite: bool,
) -> None:
    """Draw images beside their augmented variants.

    Each variant is captioned with what was drawn, and the guard's decisions are marked. Masks, boxes and
    keypoints are drawn as the pipeline returns them.

    \b
    Examples:
      augreg preview --out grid.png
      augreg preview my-images/ --config pipeline.yaml --out grid.png
      augreg preview my-export/ --split val --out grid.png
      augreg preview images/ --masks masks/ --out grid.png
    """
    from augreg.lab.preview import preview

    notes = preview(
        source,
        out,
        config,
        split=split,
        format=format,
        options=option | ({"annotations": annotations} if annotations else {}),
        rows=rows,
        variants=variants,
        seed=seed,
        skip_broken=skip_broken,
        overwrite=overwrite,
    )
    click.echo("\n".join([*notes, f"Wrote {out}"]))
