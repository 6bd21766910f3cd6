"""A pipeline's steps, checked against each other once, and ready to make a plan for any batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core import limits
from augreg.core.classes import one_hot
from augreg.core.rng import Ints, Keys, Stream, derive, digest
from augreg.guard import Guard
from augreg.ops.batch import Batch
from augreg.ops.plan import BORDERS, Mix, Note, Plan, Sizes, Stage
from augreg.planning import sample
from augreg.planning.fold import fold
from augreg.planning.slots import check_order, flatten
from augreg.steps import Albumentations, GaussianNoise, LabelNoise, LabelSmoothing, Normalize
from augreg.steps.base import Step
from augreg.steps.mixing import Mixing


class Recipe:
    def __init__(
        self,
        steps: Sequence[Step],
        classes: tuple[str, ...] | None,
        guard: Guard | None,
        seed: int,
        border: str,
        fill: float,
    ) -> None:
        slots = flatten(steps)
        check_order(slots, guard is not None)
        self._classes, self._seed, self._border, self._fill = classes, seed, BORDERS.index(border), fill
        self._rules = guard.bind(classes) if guard else None
        self._slots = [slot for slot in slots if not isinstance(slot.step, LabelNoise | LabelSmoothing)]
        self._mistakes = [(slot.step, slot.stream) for slot in slots if isinstance(slot.step, LabelNoise)]
        self._smoothings = [step for step in steps if isinstance(step, LabelSmoothing)]
        self._channel_needs = _channel_needs([slot.step for slot in slots])

        def first(kind: Any) -> str | None:
            return next((type(slot.step).__name__ for slot in slots if isinstance(slot.step, kind)), None)

        self.mixer, self.foreign, self.needs_ids = first(Mixing), first(Albumentations), first(LabelNoise)
        label_step = first(LabelNoise | LabelSmoothing | Mixing)
        self.needs_labels = "the guard" if guard else label_step
        self.needs_unit_range = next(
            (type(slot.step).__name__ for slot in slots if slot.step.unit_range), None
        )

        counts = {step.count for step in self._smoothings if step.count} | (
            {len(classes)} if classes else set()
        )
        if len(counts) > 1:
            raise ValueError(
                f"the pipeline and LabelSmoothing disagree on the number of classes: {sorted(counts)}"
            )
        self.class_count = counts.pop() if counts else None
        if label_step and self.class_count is None:
            raise ValueError(
                f"{label_step} needs to know the classes: give the pipeline classes=dataset.classes, or a count"
            )
        if label_step and self.class_count == 1:
            raise ValueError(f"{label_step} needs at least two classes, and there is one class only")

    def check(self, batch: Batch) -> None:
        """Refuse images that the steps have no meaning for."""
        self.check_channels(batch.channels, foreign_steps_run=0)
        if self.needs_unit_range:
            batch.check_unit_range(self.needs_unit_range)

    def check_channels(self, channels: int, foreign_steps_run: int) -> None:
        """For the steps up to the next foreign one, which may change the number of channels."""
        for step, count in self._channel_needs[foreign_steps_run]:
            if count is not None and count != channels:
                raise ValueError(
                    f"Normalize has {count} values, one per channel, and the images have {channels}"
                )
            if count is None and channels not in (1, 3):
                raise ValueError(
                    f"{step} needs gray or RGB images, and these have {channels} channels. "
                    "ar.read_image puts transparent images on white"
                )

    def plan(
        self,
        keys: Keys,
        sizes: Sizes,
        labels: Ints | None,
        ids: Ints | None,
        foreign_sizes: Sequence[Sizes] | None = None,
    ) -> Plan:
        draws = sample.sample(self._slots, keys, sizes, foreign_sizes)
        verdicts = np.zeros(len(keys), np.int64)
        if self._rules is not None and labels is not None:
            draws, labels, verdicts = sample.enforce(self._rules, draws, keys, labels)
        stages, out_sizes = fold(
            (action for draw in draws for action in draw.actions), sizes, self._border, self._fill
        )
        notes = []
        for slot, request, _ in draws:
            own = request.rng.notes or ([(type(slot.step).__name__, ())] if _needs_a_name(slot.step) else [])
            notes += [Note(request.on, template, values) for template, values in own]
        for step, stream in self._mistakes:
            assert labels is not None and ids is not None and self.class_count
            true = labels
            labels = step.corrupt(Stream(derive(digest(self._seed), ids), stream), true, self.class_count)
            notes.append(Note(labels != true, "wrong label", ()))
        targets = None if labels is None else self._targets(labels, stages)
        return Plan(
            tuple(stages),
            out_sizes,
            targets,
            labels,
            verdicts,
            tuple(notes),
            sample.turns(draws),
            self._classes,
        )

    def _targets(self, labels: Ints, stages: Sequence[Stage]) -> NDArray[Any]:
        if not (self.mixer or self._smoothings):
            return labels
        assert self.class_count
        if len(labels) * self.class_count > limits.MAX_BATCH_VALUES:
            raise ValueError(
                f"{len(labels):,} soft targets over {self.class_count:,} classes are past the limit. "
                "Use smaller batches"
            )
        targets = one_hot(labels, self.class_count)
        for stage in stages:
            if isinstance(stage, Mix):
                targets += stage.shares[:, None].astype(np.float32) * (targets[stage.partners] - targets)
        for step in self._smoothings:
            targets = step.smooth(targets)
        return targets


def _needs_a_name(step: Step) -> bool:
    """A user's step that says nothing of its draws still shows in a caption."""
    return not type(step).__module__.startswith("augreg.")


def _channel_needs(steps: Sequence[Step]) -> list[list[tuple[str, int | None]]]:
    """For each run of steps between foreign ones: who needs how many channels, where None is 1 or 3."""
    runs: list[dict[int | None, str]] = [{}]
    for step in steps:
        if isinstance(step, Albumentations):
            runs.append({})
        elif isinstance(step, Normalize) and len(step.per_channel()) > 1:
            runs[-1][len(step.per_channel())] = "Normalize"
        elif step.unit_range and not isinstance(step, GaussianNoise):
            runs[-1].setdefault(None, type(step).__name__)
    return [[(name, count) for count, name in run.items()] for run in runs]
