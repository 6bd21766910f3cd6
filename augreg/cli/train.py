"""`augreg train`"""

from pathlib import Path
from typing import Any

import click

from augreg.cli import options


@click.command("train", epilog=options.DATA_HELP)
@options.data
@options.format
@options.config
@options.out
@options.model
@options.finetune
@options.seed
@options.steps
@options.train_size
@click.option(
    "--all-images",
    is_flag=True,
    help="Train on the validation and test images too, for a final model. Nothing is left to test it on.",
)
@options.device
@options.overwrite
@options.skip_broken
def command(data: Path | None, config: Path | None, out: Path, **settings: Any) -> None:
    """Train a network once, and save it.

    Writes metrics.json, curves.png, checkpoint.pt and config.yaml. Without --config, it uses shifts, small
    rotations, noise, label smoothing and weight decay, sized for the data; a pretrained model gets only the
    last two. A diverged run ends with status 1.

    \b
    Examples:
      augreg train --out run/
      augreg train my-images/ --config tuned/best.yaml --all-images --out final/
      augreg train my-photos/ --model timm:resnet18.a1_in1k --out run/
      torchrun --nproc-per-node 2 -m augreg train --out run/
    """
    from augreg.lab.training.mistakes import described
    from augreg.lab.training.single_run import run_training

    trained = run_training(data, config, out, say=click.echo, **settings)
    if trained is None:
        return
    metrics, mistakes = trained
    if metrics["diverged"]:
        raise click.ClickException(
            "training diverged, so there is no checkpoint. Lower learning_rate, or set max_norm. "
            f"The losses are in {out / 'metrics.json'}"
        )
    if metrics["best_step"]:
        refit = f", then {metrics['refit_steps']:,} steps with the validation images" * bool(
            metrics["refit_steps"]
        )
        click.echo(f"Early stopping chose step {metrics['best_step']:,}{refit}.")
    errors = {
        "training": metrics["train_error"],
        "validation": metrics["val_error"],
        "test": metrics.get("test_error"),
    }
    click.echo(
        "Error: " + ", ".join(f"{name} {error:.2%}" for name, error in errors.items() if error is not None)
    )
    if mistakes:
        click.echo(described(mistakes))
    click.echo(f"Wrote metrics.json, curves.png, checkpoint.pt and config.yaml to {out}")
