"""Training a classifier: descend, check, stop early, and put the validation data to use."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import nn
from torch.utils.data import Dataset

from augreg import _old_pickles
from augreg.core import limits
from augreg.core.checks import integer
from augreg.lab import devices
from augreg.lab.progress import progress_bar
from augreg.lab.training.feeds import Feed, ImageFeed
from augreg.lab.training.metrics import Scores
from augreg.lab.training.settings import Training
from augreg.lab.training.training_step import TrainingStep
from augreg.pipeline import Pipeline
from augreg.regularize import EarlyStopping

D = TypeVar("D")

_BLOW_UP = 10  # times the first batch's loss
_LOWEST_REFIT_RATE = 0.05  # of the peak; a schedule's own last rates are too small to learn from


class Check(NamedTuple):
    """`train_loss` is the mean over the augmented batches since the last check."""

    step: int
    train_loss: float
    val_loss: float | None
    val_error: float | None


@dataclass
class Run:
    """A trained model, in eval mode, and how it got there."""

    model: nn.Module = field(repr=False)
    curve: list[Check] = field(default_factory=list, repr=False)
    diverged: bool = False
    val_error: float | None = None  # of the weights kept, before any refit trained on those images
    val_loss: float | None = None
    best_step: int | None = None
    refit_steps: int = 0
    seconds: float = 0.0
    val_scores: Scores | None = field(default=None, repr=False)
    watched: list[tuple[float, float]] = field(
        default_factory=list, repr=False
    )  # loss and error at each check

    __setstate__ = _old_pickles.set_fields


def train(
    model_factory: Callable[[], nn.Module],
    train_set: Dataset[Any],
    val_set: Dataset[Any] | None = None,
    *,
    pipeline: Pipeline | None = None,
    training: Training | None = None,
    seed: int = 0,
    device: devices.Device = "cpu",
    progress: bool = False,
) -> Run:
    """Train a classifier by cross-entropy. If torch.distributed is initialized, the processes share each batch.

    The result has the trained `model`, the `curve` of checks, `diverged`, `val_error`, `val_loss`, `best_step`,
    `refit_steps` and `seconds`.

    Args:
        model_factory: A function that makes a new model.
        train_set: A data set of (image, class index).
        val_set: Another, for the checks and for early stopping.
        pipeline: It augments `train_set`, and preprocesses `val_set`. It keeps its own seed.
        training: The optimizer and its regularizers.
        seed: For the initial weights, the batch order and dropout.
        device: Where to train, such as "cuda".
        progress: Whether to show a progress bar.

    Examples:
        >>> letters = ar.ImageFolder("samples/letters", mode="L")
        >>> new_model = lambda: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(32 * 32, 4))
        >>> ar.lab.train(new_model, letters, training=ar.lab.Training(steps=5, optimizer="adamw")).diverged
        False
    """
    if isinstance(model_factory, nn.Module):
        raise TypeError(
            "model_factory must make a new model, so that a seed decides it. Pass lambda: MyNet()"
        )
    for name, dataset in (("train_set", train_set), ("val_set", val_set)):
        if dataset is not None and not len(dataset):  # type: ignore[arg-type]
            raise ValueError(f"{name} is empty")
    training = (training or Training()).sized(len(train_set))  # type: ignore[arg-type]
    if training.patience and val_set is None:
        raise ValueError("early stopping needs validation images. Provide some, or leave out the patience")
    feed = ImageFeed(Pipeline([], seed=0) if pipeline is None else pipeline, training.workers)
    seed, place = integer("seed", seed, *limits.SEEDS), devices.checked_device(device)
    return Trainer(model_factory, feed, val_set, training, seed, place, progress).run(train_set)


@dataclass
class Trainer(Generic[D]):
    """`feed` turns data sets of type D into batches and scores. `watched` is scored at each check too."""

    model_factory: Callable[[], nn.Module]
    feed: Feed[D]
    val_set: D | None
    training: Training
    seed: int
    device: torch.device
    progress: bool = False
    watched: D | None = None
    _latest: Scores | None = None

    def run(self, train_set: D) -> Run:
        start = time.perf_counter()
        with devices.seeded(self.seed, self.device):
            run = self.fit(train_set)
            if self.training.refit and self.val_set is not None and not run.diverged:
                self.refit(run, train_set, self.feed.joined(train_set, self.val_set))
        run.model.eval()
        run.seconds = time.perf_counter() - start
        return run

    def fit(self, train_set: D) -> Run:
        run, training = Run(self.new_model()), self.training
        stopper = EarlyStopping(run.model, training.patience) if training.patience else None
        with closing(self.descend(run, train_set, training.length, training.rate, "Training")) as checks:
            for check in checks:
                run.curve.append(check)
                scores = self._latest
                if self.watched is not None:
                    run.watched.append(self.measure(run.model, self.watched))
                stop = stopper and check.val_error is not None and stopper.update(check.val_error, check.step)
                if not stopper or stopper.best_step == check.step:
                    run.val_scores = scores
                if stop:
                    break
        if run.diverged:
            return run
        kept = run.curve[-1]
        if stopper:
            stopper.restore()
            run.best_step = stopper.best_step
            kept = next(check for check in run.curve if check.step == run.best_step)
        run.val_error, run.val_loss = kept.val_error, kept.val_loss
        return run

    def refit(self, run: Run, train_set: D, everything: D) -> None:
        """Train on the validation images too, now that they have chosen the number of steps."""
        training, best_step = self.training, run.best_step or 0
        if training.refit == "restart":
            run.model, goal = self.new_model(), -math.inf
            checks = self.descend(run, everything, best_step, training.rate, "Refitting")
        else:
            goal = self.measure(run.model, train_set)[0]
            rate = max(training.rate(best_step), _LOWEST_REFIT_RATE * training.peak_rate)
            limit = training.refit_limit or best_step
            checks = self.descend(run, everything, limit, lambda _: rate, "Refitting")
        with closing(checks):
            for check in checks:
                run.refit_steps = check.step
                if check.val_loss is not None and check.val_loss < goal:
                    break

    def descend(
        self, run: Run, dataset: D, steps: int, rate: Callable[[int], float], title: str
    ) -> Generator[Check, None, None]:
        """Train `run.model`, yield a check now and then, and keep `run.diverged` up to date.

        A run has diverged if its loss is not finite, or blew up and is no better than a guess since.
        """
        dataset = self.feed.balanced(dataset) if self.training.balance_classes else dataset
        batches = self.feed.batches(dataset, self.training.batch_size, self.seed, self.device)
        losses, highest, guess = [], 0.0, None
        shown = self.progress and devices.rank() == 0
        with progress_bar(title, steps, "step", shown) as bar, closing(batches):
            first = next(batches)
            update = TrainingStep(run.model.train(), self.training, self.device, example=first[0])
            for step in range(1, steps + 1):
                losses.append(update(*(first if step == 1 else next(batches)), rate(step)))
                bar.update()
                if step % self.training.check_interval and step < steps:
                    continue
                recent, losses = devices.averaged(torch.stack(losses)), []
                guess, highest = guess or max(recent[0], 0.5), max(highest, *recent)
                train_loss = sum(recent) / len(recent)
                update.share_buffers()
                val_loss, val_error = (
                    (None, None) if self.val_set is None else self.measure(run.model, self.val_set)
                )
                finite = math.isfinite(train_loss + (val_loss or 0)) and _is_finite(run.model)
                run.diverged = not finite or (highest > _BLOW_UP * guess and train_loss > 0.9 * guess)
                if not finite:
                    return
                status = "" if val_error is None else f", validation error {val_error:.1%}"
                bar.set_postfix_str(f"loss {train_loss:.3g}{status}", refresh=False)
                yield Check(step, train_loss, val_loss, val_error)

    def new_model(self) -> nn.Module:
        torch.default_generator.manual_seed(self.seed)
        model = self.model_factory()
        if not isinstance(model, nn.Module):
            raise TypeError(f"model_factory must return a torch.nn.Module, not a {type(model).__name__}")
        if devices.rank():  # the same weights everywhere, but not the same dropout
            torch.manual_seed((self.seed + 1_000_003 * devices.rank()) % 2**64)
        return model

    def measure(self, model: nn.Module, dataset: D) -> tuple[float, float]:
        scores = self._latest = self.feed.scores(model, dataset, self.device)
        loss, error = devices.agreed((scores.loss, scores.error))
        return loss, error


def _is_finite(model: nn.Module) -> bool:
    return all(tensor.isfinite().all() for tensor in model.parameters())
