"""The audit's probe when `--model` names a pretrained model."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.lab.auditing.examples import Examples, border_of, hold_out
from augreg.lab.auditing.observer import Observer
from augreg.lab.auditing.probe import JITTER, ProbeSettings
from augreg.lab.training import experiment
from augreg.lab.training.inputs import ChannelsLast
from augreg.lab.training.sizing import in_color
from augreg.lab.training.splits import Selection, Splits
from augreg.steps import LabelSmoothing
from augreg.steps.base import Step


def pretrained_observer(examples: Examples, orient: list[Step], settings: ProbeSettings) -> Observer:
    """Fine-tune on jittered upright images, at the model's own size and normalization."""
    chosen, seed, progress = settings.chosen, settings.seed, settings.progress
    training, held = hold_out(examples, settings.train_size)
    labels = np.empty(sum(map(len, examples.members)), np.int64)
    for label, members in enumerate(examples.members):
        labels[members] = label
    everything = in_color(Selection(ChannelsLast(examples.dataset), np.arange(len(labels)), labels))
    indexes = np.concatenate(training)
    train = Selection(everything, indexes, labels[indexes])
    border: dict[str, Any] = border_of(examples.images(examples.some(16)))
    run = chosen.read({}, orient).with_steps([*JITTER, LabelSmoothing(0.1)]).with_pipeline(**border)
    run = run.with_length(settings.steps, len(train)).with_training(learning_rate=chosen.rates(run, 0)[0])
    trial = experiment.on_splits(
        run, Splits(train, None, train, examples.classes), seed, chosen.device, None, progress
    )
    model = experiment.whole_model(run, trial.fit(seed, chosen.device, progress).model)
    options = border | {"interpolation": run.pipeline.interpolation}
    return Observer(model, everything, held, run.preprocessing, options, seed, chosen.device)
