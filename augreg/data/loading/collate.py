"""The loader's collate function, which is where the pipeline runs."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from augreg.core.classes import untouched
from augreg.core.keys import Identity
from augreg.data.loading.fetch import Fetched, gather
from augreg.data.loading.reduced import Unread
from augreg.engine.samples import Parts, split
from augreg.ops.batch import Batch, as_batch, to_tensor
from augreg.ops.plan import Plan
from augreg.pipeline import Pipeline


@dataclass
class Collate:
    pipeline: Pipeline
    views: int
    image_key: str | None
    label_key: str | None
    deferred: bool  # whether the loader runs the plans itself, on a device
    warm: bool = False

    def __call__(self, samples: Fetched | list[Any]) -> Any:
        fetched = gather(samples)
        parts = fetched.samples
        parts = parts if isinstance(parts, Parts) else split(parts, self.image_key, self.label_key)
        identities = [fetched.identity and fetched.identity._replace(view=view) for view in range(self.views)]
        batch, plans = self._read(parts, identities)
        if self.deferred:
            self.pipeline.recipe.check(batch)
            plans = plans or [self.pipeline.prepare(batch, parts.labels, identity) for identity in identities]
            batch = batch._replace(stacks=[to_tensor(stack) for stack in batch.stacks])
            return Pending(batch, [plan.bare() for plan in plans], parts._replace(images=None))
        if plans:
            return self.join(
                parts, [self.pipeline.execute(plan, batch, parts.labels, shared=True) for plan in plans]
            )
        return self.join(
            parts, [self.pipeline.process(batch, parts.labels, one, shared=True) for one in identities]
        )

    def _read(self, parts: Parts, identities: list[Identity | None]) -> tuple[Batch, list[Plan]]:
        """The pixels, and the plans if those had to be drawn first."""
        if not isinstance(parts.images, Unread):
            return as_batch(parts.images, in_loader=True), []
        plan = None
        if len(identities) == 1 and not self.pipeline.recipe.foreign:
            plan = self.pipeline.prepare(Batch([], parts.images.sizes()), parts.labels, identities[0])
        batch, plan = parts.images.read(plan)
        self.pipeline.recipe.check(batch)
        return batch, [] if plan is None else [plan]

    def join(self, parts: Parts, results: list[tuple[torch.Tensor, Any]]) -> Any:
        images = [images for images, _ in results]
        return parts.join(images[0] if self.views == 1 else images, results[0][1])

    def finish(self, pending: Pending, device: torch.device) -> Any:
        batch = pending.batch._replace(
            stacks=[stack.to(device, non_blocking=True) for stack in pending.batch.stacks]
        )
        labels = pending.parts.labels
        if labels is not None and pending.plans[0].targets is None:
            labels = untouched(labels, single=False)
            labels = labels.to(device, non_blocking=True) if isinstance(labels, torch.Tensor) else labels
        return self.join(
            pending.parts, [self.pipeline.execute(plan, batch, labels) for plan in pending.plans]
        )

    def warm_up(self) -> None:
        """Load the kernels before workers fork, so that they need not each do it in every epoch."""
        self.warm = True
        Pipeline([], seed=0)(np.zeros((2, 2), np.uint8))
        for channels in (3, 1):
            with contextlib.suppress(Exception):  # only the real images need suit the steps
                self.pipeline(np.zeros((2, 256, 256, channels), np.uint8), [0, 0], ids=[0, 1], epoch=0)
                return


@dataclass
class Pending:
    """Raw pixels and their plans, on the way to a device. Only the loader that made it can finish it."""

    batch: Batch
    plans: list[Plan]
    parts: Parts

    def pin_memory(self) -> Pending:
        return Pending(
            self.batch._replace(stacks=[stack.pin_memory() for stack in self.batch.stacks]),
            self.plans,
            self.parts,
        )

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "this batch is not augmented yet: ar.DataLoader(device=…) does that as it yields, and another library "
            "has rebuilt the loader. Leave device= out, or don't hand this loader to that library"
        )

    __iter__ = __getitem__ = __len__ = __array__ = to = cuda = _refuse
    __torch_function__ = classmethod(_refuse)  # type: ignore[arg-type, var-annotated]
