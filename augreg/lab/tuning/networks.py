"""The network and optimizer of a search whose user has named none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from augreg.lab.studies.setup import Setup
from augreg.lab.studies.timing import Speed
from augreg.lab.training.run_config import RunConfig
from augreg.lab.tuning.plan import FINAL_SHARE, Clock, Workload

_SIZES = ((16, 1), (16, 2), (32, 2))  # width and depth
_ENOUGH_EPOCHS, _ENOUGH_STEPS = 60, 6000


def options(plain: RunConfig, setup: Setup) -> list[RunConfig]:
    """From the smallest to the largest. What a config states stays."""
    stated = setup.design.source
    if setup.own_model or plain.model.kind != "cnn" or stated.get("model"):
        return [plain]
    if {"optimizer", "learning_rate"}.isdisjoint(stated.get("training") or ()):
        plain = plain.with_training(optimizer="muon", learning_rate=None)
    return [replace(plain, model=replace(plain.model, width=width, depth=depth)) for width, depth in _SIZES]


def pick(speeds: Sequence[Speed], work: Workload, clock: Clock) -> int:
    """The index of the largest network whose final runs would be long enough for augmentation to pay."""
    needed = work.steps or min(_ENOUGH_EPOCHS * work.train / work.batch_size, _ENOUGH_STEPS)
    seconds = FINAL_SHARE * (clock.end - clock.spent)
    return max(
        (at for at, speed in enumerate(speeds) if work.final_steps(speed, seconds) >= needed), default=0
    )
