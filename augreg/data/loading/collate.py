"""The loader's collate function, which is where the pipeline runs."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from augreg.data.loading.fetch import Fetched, gather
from augreg.data.loading.reduced import Unread
from augreg.engine.route import Prepared
from augreg.engine.samples import Parts, split
from augreg.ops.batch import to_tensor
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
        route = self.pipeline.route
        if not isinstance(parts, Parts):
            parts = split(parts, self.image_key, self.label_key, route.target.needed_by)
        images = parts.images
        if not isinstance(images, Unread):
            images = route.as_batch(images, in_loader=True)
        elif self.views > 1:
            images = images.read(None)[0]
        keys = [fetched.identity and fetched.identity._replace(view=view) for view in range(self.views)]
        views = [route.prepare(images, parts.labels, one) for one in keys]
        if self.deferred:
            batch = views[0].batch._replace(stacks=[to_tensor(stack) for stack in views[0].batch.stacks])
            return Pending([view._replace(batch=batch) for view in views], parts._replace(images=None))
        return self.join(parts, [route.finish(view, shared=True) for view in views])

    def join(self, parts: Parts, results: list[tuple[torch.Tensor, Any]]) -> Any:
        images = [images for images, _ in results]
        return parts.join(images[0] if self.views == 1 else images, results[0][1])

    def finish(self, pending: Pending, device: torch.device) -> Any:
        batch = pending.views[0].batch
        batch = batch._replace(stacks=[stack.to(device, non_blocking=True) for stack in batch.stacks])
        results = [self.pipeline.route.finish(view._replace(batch=batch)) for view in pending.views]
        if isinstance(targets := results[0][1], torch.Tensor):
            results[0] = results[0][0], targets.to(device, non_blocking=True)
        return self.join(pending.parts, results)

    def warm_up(self) -> None:
        """Load the kernels before workers fork, so that they need not each do it in every epoch."""
        self.warm = True
        Pipeline([], seed=0)(np.zeros((2, 2), np.uint8))
        for channels in () if self.pipeline.route.program.has_custom_steps else (3, 1):
            with contextlib.suppress(Exception):  # only the real images need suit the steps
                self.pipeline(np.zeros((2, 256, 256, channels), np.uint8), [0, 0], ids=[0, 1], epoch=0)
                return


@dataclass
class Pending:
    """Raw pixels and their plans, on the way to a device. Only the loader that made it can finish it."""

    views: list[Prepared]
    parts: Parts

    def pin_memory(self) -> Pending:
        batch = self.views[0].batch
        batch = batch._replace(stacks=[stack.pin_memory() for stack in batch.stacks])
        return Pending([view._replace(batch=batch) for view in self.views], self.parts)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "this batch is not augmented yet: ar.DataLoader(device=…) does that as it yields, and another library "
            "has rebuilt the loader. Leave device= out, or don't hand this loader to that library"
        )

    __iter__ = __getitem__ = __len__ = __array__ = to = cuda = _refuse
    __torch_function__ = classmethod(_refuse)  # type: ignore[arg-type, var-annotated]
