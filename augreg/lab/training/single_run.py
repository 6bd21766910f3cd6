"""`augreg train`: one run, written to a folder."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from augreg.io import config
from augreg.io.files import atomic_write, prepare_folder
from augreg.io.images.marks import MARK
from augreg.lab import devices, outputs
from augreg.lab.report import COLORS, new_figure, plot_style
from augreg.lab.training import defaults, experiment
from augreg.lab.training.checkpoint import save_checkpoint
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.inputs import open_splits
from augreg.lab.training.mistakes import Mistakes, find_mistakes
from augreg.lab.training.records import PER_IMAGE, RunRecord
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.sizing import input_shape, prepare
from augreg.lab.training.splits import Selection, Splits, joined
from augreg.lab.training.trainer import Run

FILES = ("metrics.json", "checkpoint.pt", "curves.png", "config.yaml")


class Trained(NamedTuple):
    record: RunRecord
    mistakes: Mistakes | None  # None if there was no test


def run_training(
    data: Path | None,
    config_path: Path | None,
    out: Path,
    *,
    model: str | None,
    finetune: str | None,
    seed: int | None,
    steps: int | None,
    train_size: int | None,
    all_images: bool = False,
    device: str,
    overwrite: bool,
    skip_broken: bool,
    say: Callable[[str], None],
    format: str | None = None,
) -> Trained | None:
    """Under torchrun only the first process writes, and the others get None."""
    if all_images and train_size:
        raise ValueError("--all-images trains on every image, and --train-size on fewer. Leave one out")
    with ExitStack() as stack:
        place = stack.enter_context(devices.process_group(device))
        choice = ModelChoice(model, finetune, place)
        settings = choice.read(config.read(config_path) if config_path else {})
        seed = (settings.pipeline.seed or 0) if seed is None else seed
        leads = devices.rank() == 0
        if leads:
            stack.enter_context(outputs.claimed(out))
        if not overwrite:
            outputs.refuse_existing(out, FILES)
        opened = open_splits(data, train_size, skip_broken, format=format)
        splits, (settings,) = prepare(opened.splits, [settings])
        if all_images:
            splits = _merged(splits, settings)
        look = defaults.Appearance.of(splits, settings)
        settings = settings.with_pipeline(seed=seed).with_length(steps, len(splits.train))
        settings = settings.with_training(learning_rate=choice.rates(settings, look.energy)[0])
        if config_path is None:
            settings = defaults.for_one_run(settings, look)
        experiment.dry_run(settings, splits)
        size = experiment.weight_bytes(experiment.try_model(settings, splits))
        if leads:
            prepare_folder(out, size)
            if not all_images:
                opened.warn_of_untested_classes()
            plan = f"Training {settings.model.describe()}: {splits.describe()}."
            say("\n".join([opened.description, *splits.notes, plan]))
        noise = None if all_images else look.test_noise
        trial = experiment.on_splits(settings, splits, seed, place, noise, progress=leads)
        run = trial.fit(seed, place, progress=True)
        if not leads:
            return None
        record, mistakes = trial.training_record(run, place), None
        if not run.diverged and not all_images:
            record |= trial.test_record(run.model, place, look.test_noise)
        if "predictions" in record:
            mistakes = find_mistakes(record["predictions"], opened.splits, settings.training.balance_classes)
        metrics: dict[str, object] = {
            "seed": seed,
            "images": splits.counts(),
            "test_noise": look.test_noise,
            "test_error": None,
        }
        metrics |= {key: value for key, value in record.items() if key not in PER_IMAGE} | dict(
            mistakes or {}
        )
        _save(run, experiment.whole_model(settings, run.model), metrics, settings, splits, out)
        return Trained(record, mistakes)


def _merged(splits: Splits, settings: RunConfig) -> Splits:
    """Every image as a training image."""
    if settings.training.patience:
        raise ValueError(
            "early stopping needs validation images, and --all-images leaves none. Remove the config's patience"
        )
    notes = tuple(note for note in splits.notes if not note.startswith("There is no test split"))
    everything = joined(list(splits.present().values()))
    nothing = Selection(everything, np.arange(0), everything.labels[:0])
    return replace(splits, train=everything, val=None, test=nothing, notes=notes)


def _save(
    run: Run, model: nn.Module, metrics: dict[str, object], settings: RunConfig, splits: Splits, out: Path
) -> None:
    # metrics.json goes first and comes last, so where it exists, the other files belong to it.
    for name in FILES[:3]:
        (out / name).unlink(missing_ok=True)
    config.write(out / "config.yaml", settings.to_config())
    if not metrics["diverged"]:
        save_checkpoint(out / "checkpoint.pt", model, settings, input_shape(splits, settings), splits.classes)
    _plot_curves(run, out / "curves.png")
    outputs.write_json(out / "metrics.json", metrics)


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
        figure.savefig(partial, dpi=130, metadata={"Software": MARK})
