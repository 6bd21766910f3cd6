"""From fetched samples to a batch, through the pipeline of each view."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data import get_worker_info

from augreg.core.keys import SampleKeys
from augreg.data.loading import transfer
from augreg.data.loading.encoded import Encoded
from augreg.data.loading.fetch import Fetched, gather
from augreg.data.loading.modes import CHANNELS, IMPLIED_RGB, converted
from augreg.data.loading.reduced import Unread
from augreg.engine.route import Prepared, Route, Source
from augreg.engine.samples import Parts
from augreg.ops.batch import Batch
from augreg.ops.plan import Plan
from augreg.pipeline import Pipeline


@dataclass
class Pending:
    """Raw pixels and their plans. Only the loader that made it can finish it."""

    views: Sequence[Prepared]
    parts: Parts
    counts: Sequence[int] | None = None  # if it is several batches in a row, the size of each

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "this batch is not augmented yet: ar.DataLoader(device=…) does that as it yields, and another library "
            "has rebuilt the loader. Leave device= out, or don't hand this loader to that library"
        )

    __iter__ = __getitem__ = __len__ = __array__ = to = cuda = _refuse
    __torch_function__ = classmethod(_refuse)  # type: ignore[arg-type, var-annotated]


@dataclass
class Batcher:
    """A loader's settings, fixed for an epoch."""

    pipelines: Sequence[Pipeline]  # one for each view
    listed: bool  # whether the images come as a list of views
    image_key: str | None
    label_key: str | None
    mode: str | None
    device: torch.device | None
    warm: bool = False

    def __post_init__(self) -> None:
        programs = [route.program for route in self.routes]
        if self.mode is None and any(
            one.first(lambda t: t.normalizes and t.channels == 3) for one in programs
        ):
            self.mode = IMPLIED_RGB

    @property
    def routes(self) -> list[Route]:
        return [pipeline.route for pipeline in self.pipelines]

    def __call__(self, samples: Fetched | list[Any]) -> Any:
        """The finished batch, or with a device, what is to be sent there."""
        fetched = gather(samples)
        pending = self.prepare(fetched, *self.read(fetched))
        if self.device is None:
            return self.finish(pending)[0]
        if get_worker_info() is not None and pending.views[0].batch.device is None:
            pending.views = transfer.shared(pending.views)
        return pending

    def read(self, fetched: Fetched) -> tuple[Parts, Batch | Source]:
        parts, route = fetched.samples, self.pipelines[0].route
        if not isinstance(parts, Parts):
            parts = route.split(parts, self.image_key, self.label_key)
        images, parts = parts.images, parts._replace(images=None)
        if isinstance(images, Unread):
            images = dataclasses.replace(images, loader_mode=self.mode)
            return parts, images if len(self.pipelines) == 1 else images.read(None)[0]
        if isinstance(images, Encoded):
            return parts, images
        batch = route.as_batch(converted(images, self.mode), in_loader=True)
        return parts, self.checked(batch)

    def checked(self, batch: Batch) -> Batch:
        if self.mode in ("RGB", "L") and batch.channels != CHANNELS[self.mode]:
            raise ValueError(
                f"images with {batch.channels} channels can't be converted to mode={self.mode!r}"
            )
        return batch

    def prepare(
        self, fetched: Fetched, parts: Parts, images: Batch | Source, plans: Sequence[Plan] | None = None
    ) -> Pending:
        views = [
            pipeline.route.prepare(
                images,
                parts.labels,
                view_keys(fetched.keys, view),
                plans[view] if plans else None,
                indexes=fetched.indexes,
            )
            for view, pipeline in enumerate(self.pipelines)
        ]
        return Pending(views, parts)

    def finish(self, pending: Pending) -> list[Any]:
        """The batches: one, unless `pending.counts` names several."""
        results = [
            pipeline.route.finish(view, shared=True)
            for pipeline, view in zip(self.pipelines, pending.views, strict=True)
        ]
        images, targets = [images for images, _ in results], results[0][1]
        if self.listed and self.pipelines[0].route.declared and targets is not None:
            targets = [targets for _, targets in results]  # each view has its own geometry
            if isinstance(targets[0], dict):
                targets = {key: [one[key] for one in targets] for key in targets[0]}
        elif self.device is not None and isinstance(targets, torch.Tensor):
            targets = transfer.move(targets, self.device)
        join, counts = pending.parts.join, pending.counts
        if counts is None:
            return [join(images if self.listed else images[0], targets)]
        views = [_split(view, counts) for view in images]
        return list(
            map(
                join,
                map(list, zip(*views, strict=True)) if self.listed else views[0],
                _split(targets, counts),
            )
        )

    def warm_up(self) -> None:
        """Load the kernels before workers fork, so that they need not each do it in every epoch."""
        self.warm = True
        Pipeline([], seed=0)(np.zeros((2, 2), np.uint8))
        for pipeline in self.pipelines:
            route = pipeline.route
            run = pipeline if self.device is None else pipeline.plan
            # A user's own code sees only real images.
            for channels in () if route.program.has_custom_steps or route.program.external else (3, 1):
                images = np.zeros((2, *[1] * route.clips, 256, 256, channels), np.uint8)
                with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                    run(images, None if route.declared else [0, 0], ids=[0, 1], epoch=0)
                    break


@dataclass
class Collate:
    """The collate function. It outlasts a change of settings, so a loader that Accelerate has built sees that too."""

    batcher: Batcher

    def __call__(self, samples: Fetched | list[Any]) -> Any:
        return self.batcher(samples)


def view_keys(keys: SampleKeys | None, view: int) -> SampleKeys | None:
    return keys._replace(view=view) if view and keys else keys


def _split(values: torch.Tensor | np.ndarray, counts: Sequence[int]) -> Sequence[Any]:
    """Parts that autograd takes for unrelated, so that one may be changed in place while another is in a graph."""
    if isinstance(values, torch.Tensor) and (not values.is_cpu or values.dtype == torch.bfloat16):
        return values.unsafe_split_with_sizes(list(counts))
    array = values.numpy() if isinstance(values, torch.Tensor) else values
    parts = [array[start:stop] for start, stop in itertools.pairwise(itertools.accumulate(counts, initial=0))]
    # Each gets a storage of its own, or torch.save of one batch would write them all.
    return parts if array is values else list(map(torch.from_numpy, parts))
