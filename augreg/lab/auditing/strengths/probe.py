"""The probe that judges strengths: its images, its training, and its answers to changed images."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from augreg.lab.auditing.examples import Examples
from augreg.lab.auditing.probe import ProbeSettings, fit, untrained
from augreg.lab.auditing.probe_data import ProbeData, stored_sizes
from augreg.lab.auditing.strengths.changes import Change, usual_changes
from augreg.lab.auditing.strengths.evidence import Answers
from augreg.lab.training import pretrained
from augreg.pipeline import Pipeline
from augreg.steps import Identity, LabelSmoothing, OneOf, RandomCrop
from augreg.steps.base import Step

_LARGEST_SIDE, _PRETRAINED_SIDE = 64, 96  # of a square with as many pixels as the probe sees
_FEWEST_STEPS, _MOST_STEPS, _EPOCHS, _PRETRAINED_STEPS = 1_000, 2_000, 30, 400
_FOLLOW_UP_LENGTH, _FOLLOW_UP_RATE = 0.15, 0.3  # of the first training's
_UNCHANGED, _UNCHANGED_IN_FOLLOW_UP = 0.15, 0.5  # fractions of the training samples
_HELD_OUT_IN_ALL, _FEWEST_PER_CLASS = 1_000, 12
_BATCH_SIZE = 128
_ATTEMPTS = 12


class RawAndStandardized(nn.Module):
    """Each image as it is, in case its lighting is the class, and with the lighting taken out, in case it is not."""

    def forward(self, images: Tensor) -> Tensor:
        detail = images - images.mean((2, 3), keepdim=True)
        spread = detail.square().mean((1, 2, 3), keepdim=True).sqrt()
        both = torch.cat([4 * images - 2, detail / (spread + 0.01)], 1)
        return both.contiguous(memory_format=torch.channels_last)


class PretrainedInput(nn.Module):
    """RGB with a pretrained model's normalization, at a size that it can work with."""

    def __init__(self, name: str, size: tuple[int, int]) -> None:
        super().__init__()
        trained_on = dict(pretrained.original(name).pretrained_cfg)  # type: ignore[arg-type]
        grow = max(1, _LARGEST_SIDE / math.sqrt(size[0] * size[1]))
        fixed = trained_on.get("fixed_input_size")
        self.size = trained_on["input_size"][1:] if fixed else [round(side * grow) for side in size]
        self.mean, self.std = (
            nn.Buffer(torch.tensor(trained_on[key])[:, None, None]) for key in ("mean", "std")
        )

    def forward(self, images: Tensor) -> Tensor:
        colors = images[:, : 3 if images.shape[1] >= 3 else 1]
        return (F.interpolate(colors, self.size, mode="bilinear") - self.mean) / self.std


class StrengthProbe:
    """Trained with all the `changes`, so that none of them surprises it. It is judged on `images` and `labels`."""

    def __init__(self, examples: Examples, orient: list[Step], settings: ProbeSettings) -> None:
        self.classes, self.settings = examples.classes, settings
        network = settings.network
        is_pretrained = bool(network and network.pretrained)
        stored = np.median(stored_sizes(examples, orient), 0)
        shrink = min(1, (_PRETRAINED_SIDE if is_pretrained else _LARGEST_SIDE) / math.sqrt(stored.prod()))
        self.size = max(1, round(stored[0] * shrink)), max(1, round(stored[1] * shrink))
        self.stored_size = round(stored[0]), round(stored[1])
        self.data = ProbeData.load(examples, orient, self.size, settings.train_size, settings.progress)
        most = max(_HELD_OUT_IN_ALL // len(self.classes), _FEWEST_PER_CLASS)
        held = [rows[:most] for rows in self.data.held]
        self.images = self.data.dataset.images[np.concatenate(held)]
        self.labels = np.repeat(np.arange(len(held)), list(map(len, held)))
        some = self.data.dataset.images[:: 1 + len(self.data.dataset) // 256]
        self.changes = usual_changes(
            self.size, shrink, some.shape[3] == 3 and bool(np.ptp(some, axis=3).any())
        )
        # By whole pixels, since interpolating would blur a fine texture and so would not be harmless.
        self.shift = RandomCrop(self.size, (round(self.size[1] / 20), round(self.size[0] / 20)))

        new_model, training = untrained(self.data, RawAndStandardized(), settings)
        suited = min(max(_EPOCHS * self.data.train_size // training.batch_size, _FEWEST_STEPS), _MOST_STEPS)
        self.training = replace(
            training, steps=settings.steps or (_PRETRAINED_STEPS if is_pretrained else suited)
        )
        front = PretrainedInput(network.name, self.size) if network and is_pretrained else nn.Identity()
        pipeline = self._training_pipeline(self.changes, _UNCHANGED)
        self.model = fit(
            lambda: nn.Sequential(front, new_model()), self.data, pipeline, self.training, settings
        )

    def specialist(self, changes: Sequence[Change]) -> nn.Module:
        """A copy that has trained further on these changes alone, to see through them if that can be done."""
        steps = math.ceil(_FOLLOW_UP_LENGTH * math.sqrt(len(changes)) * self.training.length)
        training = replace(
            self.training, steps=steps, learning_rate=_FOLLOW_UP_RATE * self.training.peak_rate
        )
        pipeline = self._training_pipeline(changes, _UNCHANGED_IN_FOLLOW_UP)
        quiet = replace(self.settings, progress=False)
        return fit(lambda: copy.deepcopy(self.model), self.data, pipeline, training, quiet)

    def render(self, change: Change | None, step: Step, rows: np.ndarray, draw: int = 0) -> Tensor:
        """The held-out images of these rows after `step`. One draw shifts an image alike for every step."""

        def after(step: Step, rows: np.ndarray, epoch: int) -> Tensor:
            return self._pipeline([step], change)(
                self.images[rows], self.labels[rows], ids=rows, epoch=epoch
            )[0]

        images = after(step, rows, draw)
        if change and change.unchanged:  # draw again for those that the step skipped
            left = np.arange(len(rows))
            for attempt in range(1, _ATTEMPTS):
                plain = after(change.unchanged, rows[left], draw + _ATTEMPTS * (attempt - 1))
                left = left[((images[left] - plain).abs().amax((1, 2, 3)) < 1.5 / 255).numpy()]
                if not len(left):
                    break
                images[left] = after(step, rows[left], draw + _ATTEMPTS * attempt)
        return images

    @torch.no_grad()
    def answers(
        self, model: nn.Module, change: Change | None, step: Step, rows: np.ndarray, draws: int
    ) -> Answers:
        scores = torch.zeros(draws, len(rows), len(self.classes))
        for draw in range(draws):
            for start in range(0, len(rows), _BATCH_SIZE):
                images = self.render(change, step, rows[start : start + _BATCH_SIZE], draw)
                scores[draw, start : start + len(images)] = model(images.to(self.settings.device))
        return Answers.of(scores.softmax(2).numpy(), self.labels[rows])

    def _training_pipeline(self, changes: Sequence[Change], unchanged: float) -> Pipeline:
        weights = (unchanged, *[(1 - unchanged) / len(changes)] * len(changes))
        choice = OneOf((Identity(), *(change.training for change in changes)), weights)
        return self._pipeline([choice, LabelSmoothing(0.1)], changes[0])

    def _pipeline(self, steps: list[Step], change: Change | None) -> Pipeline:
        guard = change.guard if change else None
        return Pipeline(
            [self.shift, *steps],
            classes=self.classes,
            guard=guard,
            seed=self.settings.seed,
            **self.data.border,
        )
