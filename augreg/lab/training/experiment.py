"""One config and one seed on a data set: what `augreg train` does once and `augreg study` many times."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from augreg.data.loading.loader import DataLoader
from augreg.lab import devices
from augreg.lab.progress import progress_bar
from augreg.lab.training import features, pretrained
from augreg.lab.training.choice import Factory
from augreg.lab.training.features import FeatureFeed, FeatureSet
from augreg.lab.training.feeds import Feed, ImageFeed
from augreg.lab.training.metrics import calibration_error, logits_of, weight_statistics
from augreg.lab.training.pretrained import Head, HeadOnly
from augreg.lab.training.records import CurvePoint, RunRecord
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.sizing import input_shape
from augreg.lab.training.splits import Splits, sample, stratified_order
from augreg.lab.training.trainer import Run, Trainer

D = TypeVar("D")

_SAMPLE = 2000  # training images that measure the final training error
_WATCHED = 256  # and those that measure it at each check


@dataclass(frozen=True)
class Experiment(Generic[D]):
    """A model to make, and data sets of type D: images, or features where only the head trains.

    `seen` and `watched` are samples of the training set, for its error without augmentation.
    """

    config: RunConfig
    new_model: Factory
    feed: Feed[D]
    train: D
    val: D | None
    test: D | None
    seen: D | None
    watched: D | None

    def fit(self, seed: int, device: torch.device, progress: bool = False) -> Run:
        training = self.config.training
        trainer = Trainer(self.new_model, self.feed, self.val, training, seed, device, progress, self.watched)
        return trainer.run(self.train)

    def training_record(self, run: Run, device: torch.device) -> RunRecord:
        """Everything that is known without the test set."""
        watched = () if self.watched is None else zip(run.curve, run.watched, strict=True)
        record = RunRecord(
            diverged=run.diverged,
            val_error=run.val_error,
            val_loss=run.val_loss,
            best_step=run.best_step,
            refit_steps=run.refit_steps,
            seconds=run.seconds,
            curve=[
                cast(
                    CurvePoint,
                    check._asdict()
                    | {"clean_loss": loss if math.isfinite(loss) else None, "train_error": error},
                )
                for check, (loss, error) in watched
            ],
        )
        if not run.diverged and self.seen is not None:
            record["train_error"] = self.feed.scores(run.model, self.seen, device).error
        if not run.diverged and run.val_scores is not None:
            record["val_predictions"] = run.val_scores.predictions.tolist()
            record["val_scaled_losses"] = _rounded(run.val_scores.scaled_losses)
        return record

    def test_record(self, model: nn.Module, device: torch.device, noise: float) -> RunRecord:
        """The measurements of a finished model. This is the only place that scores the test set."""
        assert self.test is not None
        test = self.feed.scores(model, self.test, device)
        if not math.isfinite(test.loss):
            return {"diverged": True}
        noisy = self.feed.scores(model, self.test, device, noise) if noise else test
        norm, sparsity = weight_statistics(model)
        return {
            "test_error": test.error,
            "test_loss": test.loss,
            "ece": calibration_error(test.confidences.numpy(), (test.predictions == test.labels).numpy()),
            "confidence": float(test.confidences.mean()),
            "noisy_error": noisy.error,
            "weight_norm": norm,
            "sparsity": sparsity,
            "predictions": test.predictions.tolist(),
            "noisy_predictions": noisy.predictions.tolist(),
            "losses": _rounded(test.losses),
            "confidences": _rounded(test.confidences),
        }


def on_images(
    run: RunConfig, splits: Splits, seed: int, factory: Factory | None = None
) -> Experiment[Dataset[Any]]:
    shape, feed = (
        input_shape(splits, run),
        ImageFeed(run.make_pipeline(splits.classes, seed), run.training.workers),
    )
    new_model = factory or (lambda: run.model.build(shape, len(splits.classes)))
    seen, watched = sample(splits.train, _SAMPLE), sample(splits.train, _WATCHED)
    return Experiment(run, new_model, feed, splits.train, splits.val, splits.test, seen, watched)


def on_features(run: RunConfig, feed: FeatureFeed, sets: dict[str, FeatureSet]) -> Experiment[FeatureSet]:
    train = sets["train"]
    seen = FeatureSet(train.plain.take(stratified_order(train.labels)[:_SAMPLE]))
    return Experiment(
        run,
        lambda: Head(train.plain.features.shape[2], feed.classes, run.model.dropout),
        feed,
        train,
        sets.get("val"),
        sets.get("test"),
        seen,
        seen,
    )


def on_splits(
    run: RunConfig, splits: Splits, seed: int, device: torch.device, noise: float | None, progress: bool
) -> Experiment[Any]:
    """A single run's experiment, with its features computed here if it needs any. With no `noise`, no test set."""
    if run.model.finetune != "head":
        return on_images(run, splits, seed)
    feed = FeatureFeed.of(run, len(splits.classes), features.default_views(device))
    named = {name: split for name, split in splits.present().items() if name != "test" or noise is not None}
    sets, first_id = {}, 0
    with progress_bar("Computing features", sum(map(len, named.values())), "image", progress) as bar:
        for name, split in named.items():
            wanted, parts = features.needed(run, feed, name, noise or 0), []
            for indexes in features.chunks(len(split)):
                parts.append(
                    features.extract([*wanted.values()], split, indexes, first_id, splits.classes, device)
                )
                bar.update(len(indexes))
            views = map(features.assembled, zip(*parts, strict=True))
            sets[name] = FeatureSet(**dict(zip(wanted, views, strict=True)))
            first_id += len(split)
    return on_features(run, feed, sets)


def whole_model(run: RunConfig, trained: nn.Module) -> nn.Module:
    """A model that takes images, even if only a head was trained."""
    if not isinstance(trained, Head):
        return trained
    backbone = pretrained.classifier(run.model.name, 0).to(next(trained.parameters()).device)
    return HeadOnly(backbone, trained).eval()


def dry_run(run: RunConfig, splits: Splits) -> None:
    """Raise now what would otherwise end a run later. It also compiles the kernels once, for all workers."""
    if run.training.patience and splits.val is None:
        raise ValueError("early stopping needs validation images, and none are left. Lower --train-size")
    batch_size = min(run.training.batch_size, len(splits.train)) // devices.world_size()
    if run.model.batch_norm and run.model.finetune != "head" and batch_size == 1:
        raise ValueError(
            "batch norm can't learn from one image at a time. Raise batch_size, or set 'batch_norm: false'"
        )
    pipeline, shapes = run.make_pipeline(splits.classes, 0), set()
    count = 4 if run.model.pretrained else 16
    for name, split in splits.present().items():
        images, _ = next(
            iter(DataLoader(sample(split, count), pipeline, train=name == "train", batch_size=count))
        )
        # With eval_steps, a convolutional network may train at one size and be tested at another.
        if name != "train" or run.pipeline.eval_steps is None or run.model.kind == "mlp":
            shapes.add(tuple(images.shape[1:]))
    if len(shapes) > 1:
        listed = " and ".join("×".join(map(str, shape)) for shape in sorted(shapes))
        raise ValueError(
            f"the steps give images of shapes {listed}. End them with a Resize to [height, width]"
        )


@torch.no_grad()
def try_model(run: RunConfig, splits: Splits, factory: Factory | None = None) -> nn.Module:
    """A model of seed 0, which has proved to take these images and to give a score for each class."""
    shape, classes = input_shape(splits, run), len(splits.classes)
    with devices.seeded(0, torch.device("cpu")):
        model = factory() if factory else run.model.build(shape, classes)
        if not isinstance(model, nn.Module):
            raise TypeError(f"the model factory must return a torch.nn.Module, not a {type(model).__name__}")
        size = "×".join(map(str, shape))
        try:
            output = logits_of(model.cpu().eval(), torch.zeros(2, *shape))
        except (RuntimeError, AssertionError) as error:
            raise ValueError(
                f"the model can't take images of shape {size} ({str(error).splitlines()[0].rstrip('.')}). "
                "Give a pipeline that resizes them to the model's input"
            ) from error
    if getattr(output, "shape", None) != (2, classes):
        raise ValueError(
            f"the model must give a score for each of the {classes} classes, and for 2 images it gave "
            f"{tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__}"
        )
    return model


def weight_bytes(model: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in model.state_dict().values())


def _rounded(values: torch.Tensor) -> list[float]:
    """Six decimals keep the files of a study's runs small."""
    return np.round(values.double().numpy(), 6).tolist()
