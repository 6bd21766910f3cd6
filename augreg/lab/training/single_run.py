"""`augreg train`: one run, written to a folder."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import torch

from augreg.data.datasets.sources import load_data
from augreg.io import config
from augreg.io.files import atomic_write, prepare_folder
from augreg.lab import devices, outputs
from augreg.lab.report import COLORS, new_figure, plot_style
from augreg.lab.training import defaults, experiment
from augreg.lab.training.checkpoint import save_checkpoint
from augreg.lab.training.experiment import Record
from augreg.lab.training.recipe import Recipe
from augreg.lab.training.sizing import input_shape, prepare
from augreg.lab.training.splits import Splits, make_splits
from augreg.lab.training.trainer import Run

FILES = ("metrics.json", "checkpoint.pt", "curves.png", "config.yaml")


def run_training(
    data: Path | None,
    config_path: Path | None,
    out: Path,
    *,
    seed: int | None,
    steps: int | None,
    train_size: int | None,
    device: str,
    overwrite: bool,
    skip_broken: bool,
    say: Callable[[str], None],
) -> Record | None:
    """The contents of metrics.json. Under torchrun only the first process writes, and the others get None."""
    recipe = Recipe.from_config(config.read(config_path)) if config_path else Recipe()
    seed = (recipe.pipeline.seed or 0) if seed is None else seed
    with ExitStack() as stack:
        place = stack.enter_context(devices.process_group(device))
        leads = devices.rank() == 0
        if leads:
            stack.enter_context(outputs.claimed(out))
        if not overwrite:
            outputs.refuse_existing(out, FILES)
        splits, (recipe,) = prepare(make_splits(load_data(data, skip_broken), train_size), [recipe])
        look = defaults.Appearance.of(splits, recipe)
        if config_path is None:
            recipe = defaults.with_everything(recipe, look)
        recipe = recipe.with_pipeline(seed=seed).with_length(steps, len(splits.train))
        experiment.rehearse(recipe, splits)
        if leads:
            prepare_folder(out, experiment.weight_bytes(recipe, splits))
            _warn_if_inside(out, data)
            say("\n".join([splits.describe() + ".", *splits.notes]))
        run = experiment.fit(recipe, splits, seed, place, progress=True)
        return _save(run, recipe, splits, place, look.test_noise, out) if leads else None


def _warn_if_inside(out: Path, data: Path | None) -> None:
    if data is not None and out.resolve().is_relative_to(data.resolve()):
        warnings.warn(f"{out} is inside {data}, where a later run may take curves.png for data", stacklevel=2)


def _save(run: Run, recipe: Recipe, splits: Splits, device: torch.device, noise: float, out: Path) -> Record:
    metrics = {
        "seed": recipe.pipeline.seed,
        "images": splits.counts(),
        "test_noise": noise,
        "test_error": None,
    }
    metrics |= experiment.training_record(run)
    if not run.diverged:
        metrics |= experiment.final_record(run.model, recipe, splits, device, noise)
        metrics.pop("predictions", None)
    # metrics.json goes first and comes last, so where it exists, the other files belong to it.
    for name in FILES[:3]:
        (out / name).unlink(missing_ok=True)
    config.write(out / "config.yaml", recipe.to_config())
    if not metrics["diverged"]:
        save_checkpoint(out / "checkpoint.pt", run.model, recipe, input_shape(splits, recipe), splits.classes)
    _plot_curves(run, out / "curves.png")
    outputs.write_json(out / "metrics.json", metrics)
    return metrics


@plot_style()
def _plot_curves(run: Run, path: Path) -> None:
    figure = new_figure(9, 3.4)
    losses, errors = figure.subplots(1, 2, sharex=True)
    steps = [check.step for check in run.curve]
    losses.plot(steps, [check.train_loss for check in run.curve], ".-", c=COLORS["neutral"], label="training")
    if run.curve and run.curve[0].val_loss is not None:
        losses.plot(
            steps, [check.val_loss for check in run.curve], ".-", c=COLORS["accent"], label="validation"
        )
        errors.plot(steps, [100 * (check.val_error or 0) for check in run.curve], ".-", c=COLORS["accent"])
    if run.best_step:
        errors.axvline(run.best_step, c=COLORS["good"], ls=":", label="best step")
        errors.legend()
    losses.set(title="Loss (diverged)" if run.diverged else "Loss", xlabel="step", ylim=(0, None))
    errors.set(title="Validation error, %", xlabel="step", ylim=(0, None))
    losses.legend()
    with atomic_write(path) as partial:
        figure.savefig(partial, dpi=130)
