"""One recipe and one seed on a data set: what `augreg train` does once and `augreg study` many times."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn

from augreg.data.loading.loader import DataLoader
from augreg.lab import devices
from augreg.lab.training.metrics import evaluate, weight_statistics
from augreg.lab.training.recipe import Recipe
from augreg.lab.training.sizing import input_shape
from augreg.lab.training.splits import Splits, sample
from augreg.lab.training.trainer import Run, train

Record = dict[str, Any]  # plain JSON values

_SAMPLE = 2000  # training images that measure the training error


def rehearse(recipe: Recipe, splits: Splits) -> None:
    """Raise now what would otherwise end a run later. It also compiles the kernels once, for all workers."""
    if recipe.training.patience and splits.val is None:
        raise ValueError("early stopping needs validation images, and none are left. Lower --train-size")
    batch_size = min(recipe.training.batch_size, len(splits.train)) // devices.world_size()
    if recipe.model.batch_norm and batch_size == 1:
        raise ValueError(
            "batch norm can't learn from one image at a time. Raise batch_size, or set 'batch_norm: false'"
        )
    pipeline, shapes = recipe.make_pipeline(splits.classes, 0), set()
    for name, split in splits.present().items():
        images, _ = next(iter(DataLoader(sample(split, 16), pipeline, train=name == "train", batch_size=16)))
        shapes.add(tuple(images.shape[1:]))
    if len(shapes) > 1:
        listed = " and ".join("×".join(map(str, shape)) for shape in sorted(shapes))
        raise ValueError(
            f"the steps give images of shapes {listed}. End them with a Resize to [height, width]"
        )
    weight_bytes(recipe, splits)


def weight_bytes(recipe: Recipe, splits: Splits) -> int:
    shape = input_shape(splits, recipe)
    with torch.device("meta"):
        model = recipe.model.build(shape, len(splits.classes))
    return sum(tensor.nbytes for tensor in model.state_dict().values())


def build_model(recipe: Recipe, splits: Splits) -> nn.Module:
    return recipe.model.build(input_shape(splits, recipe), len(splits.classes))


def fit(recipe: Recipe, splits: Splits, seed: int, device: torch.device, progress: bool = False) -> Run:
    return train(
        lambda: build_model(recipe, splits),
        splits.train,
        splits.val,
        pipeline=recipe.make_pipeline(splits.classes, seed),
        training=recipe.training,
        seed=seed,
        device=device,
        progress=progress,
    )


def training_record(run: Run) -> Record:
    """Everything that is known without the test set."""
    record = {name: value for name, value in vars(run).items() if name != "model"}
    return {**record, "curve": [check._asdict() for check in run.curve]}


def final_record(
    model: nn.Module, recipe: Recipe, splits: Splits, device: torch.device, noise: float
) -> Record:
    """The measurements of a finished model. This is the only place that reads the test set."""
    pipeline = recipe.make_pipeline(splits.classes, 0)
    test = evaluate(model, splits.test, pipeline, device)
    if not math.isfinite(test.loss):
        return {"diverged": True}
    return {
        "test_error": test.error,
        "test_loss": test.loss,
        "train_error": evaluate(model, sample(splits.train, _SAMPLE), pipeline, device).error,
        "ece": test.calibration_error,
        "confidence": float(test.confidences.mean()),
        "noisy_error": evaluate(model, splits.test, pipeline, device, noise).error,
        **weight_statistics(model),
        "predictions": test.predictions.tolist(),
    }
