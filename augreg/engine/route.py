"""The one route from samples to a batch. Direct calls, `collate` and the loader all take it.

`prepare` does what needs the host: it checks, plans, decodes and runs external steps. `finish` does the rest,
in the same process or in another, and on the device that the pixels are on by then.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch.utils.data import get_worker_info

from augreg import backends
from augreg.backends import external
from augreg.backends.batching import Batching, Images, Padded, padded, render_each
from augreg.core.keys import Counter, SampleKeys, numbered
from augreg.core.rng import Ints
from augreg.engine.lookahead import Expected, NextCalls
from augreg.engine.samples import Parts, split
from augreg.engine.spec import DTYPES, PipelineSpec
from augreg.ops.batch import Batch, as_batch, as_clips
from augreg.ops.plan import Classes, Plan, Regions, Samples
from augreg.ops.stages import BORDERS, External, Sizes, unmoved
from augreg.planning.links import Sampling
from augreg.planning.program import Program
from augreg.planning.slots import Slot
from augreg.steps.wrapped import Wrapped
from augreg.targets.base import Read
from augreg.targets.entries import follower
from augreg.targets.labels import Labels
from augreg.targets.relay import Relay
from augreg.targets.undeclared import may_hold_images, warn_if_undeclared
from augreg.targets.values import BadSample


class Source(Protocol):
    """Images whose sizes are known before they are read, so that the plan can say how much of them is needed."""

    @property
    def sizes(self) -> Sizes: ...

    def read(self, plan: Plan | None) -> tuple[Batch, Plan | None]:
        """The pixels, and the plan for them as they were read. With no plan, they are read whole."""


class Prepared(NamedTuple):
    batch: Batch
    to_run: Plan  # what is left to do to `batch`
    plan: Plan  # all that happens to the samples, which the targets follow
    targets: Any  # `Read.values`, or None


def _moves_targets_itself(slot: Slot) -> bool:
    return isinstance(slot.step, Wrapped) and slot.step.moves_targets


class Route:
    def __init__(self, spec: PipelineSpec, backend: str | None, counter: Counter) -> None:
        assert spec.seed is not None and not isinstance(spec.classes, int)
        fill = spec.fill if isinstance(spec.fill, tuple) else (spec.fill,)
        sampling = Sampling(BORDERS.index(spec.border), fill, spec.interpolation)
        self.program = Program(spec.steps, spec.classes, spec.guard, spec.seed, sampling)
        if self.program.external_step and backend == "torch":
            raise ValueError(
                f"{self.program.external_step} runs on the CPU only, so it can't be used with backend='torch'"
            )
        self.batching = Batching(spec.batching, spec.pad_multiple)
        self.target = (
            Relay(spec.targets, self.program, spec.clips, self.batching)
            if spec.targets is not None and any(map(_moves_targets_itself, self.program.slots))
            else follower(spec.targets, self.program, backend, spec.clips, self.batching)
        )
        self.declared, self._declaration = spec.targets is not None, spec.targets
        # If so, no plan can be drawn before its batch's targets are read.
        self.reads_targets = self.declared and bool(
            self.program.reads_classes or self.program.region_step or self.program.pasting_step
        )
        self.backend, self.clips, self.counter = backend, spec.clips, counter
        self._output = backends.Output(DTYPES[spec.dtype], spec.channels_last)
        # Only our own draws are made early. A user's `draw` is called with each batch as it comes.
        self.plans_ahead = not (
            self.reads_targets or self.program.external_step or self.program.has_custom_steps
        )
        self._next_calls = NextCalls(self.program)

    def as_batch(self, images: Any, in_loader: bool = False) -> Batch:
        return (as_clips if self.clips else as_batch)(images, in_loader)

    def split(
        self, samples: Sequence[Any], image_key: str | None = None, label_key: str | None = None
    ) -> Parts:
        parts = split(samples, image_key, label_key, self.target.needed_by, self._declaration)
        others = parts.rest if parts.keys else dict(enumerate(parts.rest))
        if others and self.program.moving_step and may_hold_images(others):
            warn_if_undeclared(others, self.program, self.as_batch(parts.images[:1], True).sizes[0], True)
        return parts

    def prepare(
        self,
        images: Batch | Source,
        targets: Any,
        keys: SampleKeys | None,
        plan: Plan | None = None,
        indexes: Sequence[Any] | Ints | None = None,
        expected: Expected | None = None,
    ) -> Prepared:
        """Without a `plan`, one is drawn, or taken from the cache in which the batch is `expected`.

        `indexes` are the samples' places in their data set, for messages.
        """
        program, sizes = self.program, images.sizes
        single, frames = (images.single, images.frames) if isinstance(images, Batch) else (False, 1)
        indexes = keys.ids if indexes is None and keys is not None and not keys.origin else indexes
        read = self.read_targets(targets, sizes, single, frames, indexes)
        if program.external_step and len(sizes):
            batch = images if isinstance(images, Batch) else images.read(None)[0]
            return self._through_external_steps(batch, read, self._samples(sizes, read, keys))
        if isinstance(images, Batch) and not len(sizes):
            plan = self._plan_for_shape(images, read)
        elif plan is None:
            plan = self._with_pastes(self._cached_or_drawn(sizes, read, keys, expected), read)
        batch, to_run = (images, plan) if isinstance(images, Batch) else images.read(plan)
        program.check(batch)
        return Prepared(batch, plan if to_run is None else to_run, plan, read.values)

    def finish(self, prepared: Prepared, shared: bool = False) -> tuple[Images, Any]:
        """The images and targets. In a worker, `shared` builds the images where the loader's process can read them."""
        batch, to_run, plan, targets = prepared
        output = self._output._replace(shared=True) if shared and get_worker_info() else self._output
        images = self._rendered(batch, to_run, output)
        if targets is not None:
            targets = self.target.follow(targets, plan, batch.single, batch.device or torch.device("cpu"))
        return images, targets

    def _rendered(self, batch: Batch, plan: Plan, output: backends.Output) -> Images:
        mode, count = self.batching.mode, len(batch.sizes)

        def by_sample(images: torch.Tensor) -> torch.Tensor:
            return images.unflatten(0, (count, batch.frames)) if self.clips else images

        if not count:
            size = plan.drawn.sizes[0].tolist()
            empty = torch.empty(
                (0, self.program.channels or batch.channels, *size),
                dtype=output.dtype,
                device=batch.device or "cpu",
            )
            if mode == "pad":
                return Padded(by_sample(empty), empty.new_empty((0, *size), dtype=torch.bool))
            return [] if mode == "list" else by_sample(empty)
        lowered = backends.lowering_of(self._backend_for(batch), plan, batch)
        if mode == "stack":
            images = by_sample(lowered.run(batch, plan.rows, output))
            return images[0] if batch.single else images
        if mode == "list":
            listed = render_each(lowered, batch, plan.rows, plan.sizes, output)
            listed = listed if self.clips else [frames[0] for frames in listed]
            return listed[0] if batch.single else listed
        listed = render_each(lowered, batch, plan.rows, plan.sizes, output._replace(shared=False))
        pixels, mask = padded(listed, plan.sizes, self.batching.canvas(plan.sizes), output)
        return Padded(by_sample(pixels)[0], mask[0]) if batch.single else Padded(by_sample(pixels), mask)

    def read_targets(
        self,
        targets: Any,
        sizes: Sizes,
        single: bool = False,
        frames: int = 1,
        indexes: Sequence[Any] | Ints | None = None,
    ) -> Read:
        if targets is not None:
            try:
                return self.target.read(targets, sizes, single, frames)
            except BadSample as bad:
                name = f"{bad.row} of the batch" if indexes is None else indexes[bad.row]
                raise ValueError(f"sample {name}: {bad.problem}") from None
        if self.target.needed_by:
            raise ValueError(
                f"{self.target.needed_by} needs labels, and there are none. Call pipeline(images, labels), or give "
                "the pipeline to ar.DataLoader: a data set's transform= never sees the label"
            )
        return Read(None)

    def plan(
        self,
        sizes: Sizes,
        classes: Classes | None,
        keys: SampleKeys | None,
        batch_sizes: Sequence[int] | None = None,
        regions: Regions | None = None,
    ) -> Plan:
        """For one batch, or for several in a row. With no `keys`, it is the next call's, and uses up no draws."""
        samples = self._samples(
            sizes,
            Read(None, classes, regions),
            keys or numbered(*self.counter.take(0), len(sizes)),
            keys is None,
        )
        return self.program.plan(samples._replace(batch_sizes=batch_sizes))

    def _cached_or_drawn(
        self, sizes: Sizes, read: Read, keys: SampleKeys | None, expected: Expected | None
    ) -> Plan:
        if self.plans_ahead:
            if expected is None and keys is None and self._next_calls.serves(sizes):
                expected = self._next_calls.expected(sizes, *self.counter.take(len(sizes)))
            if expected is not None:
                view = keys.view if keys else 0
                return expected.cache.plan(self.program, view, expected.batches, sizes, read.classes)
        return self.program.plan(self._samples(sizes, read, keys))

    def _with_pastes(self, plan: Plan, read: Read) -> Plan:
        """CopyPaste's masks come from the objects, so they are filled in last."""
        if self.program.pasting_step and not isinstance(self.target, Labels | Relay):
            plan.drawn.stages = self.target.with_pastes(read.values, plan.drawn.stages)
        return plan

    def _plan_for_shape(self, empty: Batch, read: Read) -> Plan:
        """An empty slice of a plan for one image, which knows the size that a full batch would have."""
        zero = np.zeros(1, np.int64)
        classes = read.classes and (Classes(zero) if read.classes.rows is None else read.classes)
        return self.plan(np.array([empty.stacks[0].shape[2:]]), classes, SampleKeys(zero, zero, zero))[:0]

    def _samples(self, sizes: Sizes, read: Read, keys: SampleKeys | None, counted: bool = False) -> Samples:
        program = self.program
        if program.label_noise_step and (keys is None or keys.origin):
            raise ValueError(
                f"{program.label_noise_step} gives a sample the same wrong label in every epoch, so it needs ids. "
                "Pass ids= and epoch=, or use ar.DataLoader with a data set that has indexes"
            )
        if program.epoch_step and (keys is None or counted):
            raise ValueError(
                f"{program.epoch_step} has epochs=, so it needs to know the epoch. "
                "Pass ids= and epoch=, or use ar.DataLoader"
            )
        keys = keys or numbered(*self.counter.take(len(sizes)), len(sizes))
        return Samples(
            keys.hashed(program.seed), sizes, read.classes, keys.ids, keys.epochs, regions=read.regions
        )

    def _through_external_steps(self, batch: Batch, read: Read, samples: Samples) -> Prepared:
        """Run up to the last external step. What follows one can be planned once it has shown its output's sizes."""
        _check_on_host(batch, self.program.external_step)
        self.program.check(batch)
        steps: list[Any] = [slot.step for slot in self.program.slots if slot.traits.is_external]
        targets, followed = read.values, 0  # the number of stages that the targets have been through
        known: list[Sizes] = []
        while True:
            plan = self._with_pastes(self.program.plan(samples, known), read)
            cuts = [at + 1 for at, stage in enumerate(plan.stages) if isinstance(stage, External)]
            *before, last = plan.stages[[0, *cuts][len(known)] :]
            ahead = plan.with_stages(plan.stages[followed:]) if followed else plan
            if not isinstance(last, External):
                return Prepared(batch, plan.with_stages([*before, last]), ahead, targets)
            step = steps[len(known)]
            if isinstance(self.target, Relay) and targets is not None and step.traits.hides_geometry:
                ahead = ahead if ahead.warps else ahead.with_stages([unmoved(batch.sizes)])
                is_last = not any(later.traits.hides_geometry for later in steps[len(known) + 1 :])
                annotations, take_back = self.target.hand_over(targets, ahead, batch.single, is_last)
                batch = external.run(before, step, last, batch, annotations)
                targets, followed = take_back(annotations, batch.sizes), len(plan.stages)
            else:
                batch = external.run(before, step, last, batch, [None] * len(batch.sizes))
                if self.declared and targets is not None and (batch.sizes != plan.sizes).any():
                    raise ValueError(
                        f"{step!r:.80} has changed an image's size, and targets can't follow that"
                    )
            known.append(batch.sizes)
            self.program.check_channels(batch.channels, segment=len(known))

    def _backend_for(self, batch: Batch) -> backends.Backend:
        _check_on_host(batch, "backend='cpu'" if self.backend == "cpu" else None)
        return backends.choose(self.backend, batch.device)


def _check_on_host(batch: Batch, needed_by: str | None) -> None:
    if needed_by and batch.device is not None:
        raise ValueError(f"{needed_by} runs on the CPU only, and the images are on {batch.device}")
