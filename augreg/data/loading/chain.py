"""The stages that take a batch from its keys to the training step: fetch, prepare, transfer and finish."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from augreg.backends.modes import CHANNELS, converted
from augreg.core import private
from augreg.core.keys import SampleKeys
from augreg.data.loading import transfer
from augreg.data.loading.encoded import Encoded
from augreg.data.loading.fetch import fetch
from augreg.data.loading.order import Indexes
from augreg.data.loading.reduced import Unread
from augreg.data.loading.settings import Settings
from augreg.engine.lookahead import Expected
from augreg.engine.route import Prepared
from augreg.engine.samples import Parts
from augreg.pipeline import Pipeline


@dataclass(slots=True)
class Streamed:
    """A sample of an iterable data set, with its key."""

    sample: Any
    position: int
    epoch: int
    origin: tuple[int, ...]


@dataclass(slots=True)
class Job:
    """A batch on its way along the chain, or several small ones in a row. Each stage fills in more of it."""

    dataset: Any = None
    indexes: Indexes | None = None  # None for an iterable data set, whose samples come with the job
    keys: SampleKeys | None = None
    expected: Expected | None = None  # its place in a cache of plans
    samples: Any = None  # fetch gives a list or `Parts`. prepare leaves `Parts` without the images
    views: Sequence[Prepared] = ()
    ready: torch.cuda.Event | None = None  # when the device has done its work on the job
    batches: Sequence[Any] = ()
    error: Exception | None = None  # the later stages pass over a job that has failed

    @staticmethod
    def of(fetched: Job | list[Any]) -> Job:
        """From whatever a torch loader hands to its collate function."""
        if isinstance(fetched, Job):
            return fetched
        if not isinstance(fetched[0], Streamed):
            return Job(samples=fetched)
        ids, epochs = np.array([(item.position, item.epoch) for item in fetched]).T
        keys = SampleKeys(ids, epochs, 0 * ids, origin=fetched[0].origin)
        return Job(keys=keys, samples=[item.sample for item in fetched])

    @property
    def batch_sizes(self) -> Sequence[int]:
        """Empty if it is one batch, and has no cache."""
        return self.expected.cache.batch_sizes[self.expected.batches] if self.expected else ()

    def split(self) -> Iterator[Job]:
        """A new job for each of several batches."""
        assert self.expected is not None and self.indexes is not None
        for number, rows in enumerate(_slices(self.batch_sizes), self.expected.batches.start):
            expected = Expected(self.expected.cache, slice(number, number + 1))
            yield Job(self.dataset, self.indexes[rows], self.keys and self.keys.take(rows), expected)


@dataclass
class Chain:
    settings: Settings

    @property
    def _device(self) -> torch.device:
        return self.settings.device or torch.device("cpu")

    def fetch(self, job: Job) -> None:
        if job.indexes is not None:
            job.samples = fetch(job.dataset, job.indexes, self.settings)

    def prepare(self, job: Job) -> None:
        """Check the samples, and plan each view."""
        settings, routes, parts = self.settings, self.settings.routes, job.samples
        if not isinstance(parts, Parts):
            parts = routes[0].split(parts, settings.image_key, settings.label_key)
        images, mode = parts.images, settings.mode
        if not isinstance(images, Unread | Encoded):
            images = routes[0].as_batch(converted(images, mode), in_loader=True)
            if mode in ("RGB", "L") and images.channels != CHANNELS[mode]:
                raise ValueError(f"images with {images.channels} channels can't be converted to {mode=}")
        indexes = None if isinstance(job.indexes, list) else job.indexes
        job.samples, job.views = parts._replace(images=None), []
        for view, route in enumerate(routes):
            keys = job.keys._replace(view=view) if view and job.keys else job.keys
            job.views.append(route.prepare(images, parts.labels, keys, None, indexes, job.expected))

    def transfer(self, job: Job) -> None:
        job.views = transfer.sent(job.views, self._device, self.settings.threads or 1)
        job.ready = transfer.mark(self._device)

    def finish(self, job: Job) -> None:
        """Augment the pixels where they are, make the targets follow, and give the batch its samples' form."""
        settings, routes, join = self.settings, self.settings.routes, job.samples.join
        results = [route.finish(view, shared=True) for route, view in zip(routes, job.views, strict=True)]
        views, targets = [images for images, _ in results], results[0][1]
        if settings.listed and routes[0].declared and targets is not None:
            targets = [targets for _, targets in results]  # each view has its own geometry
            if isinstance(targets[0], dict):
                targets = {key: [one[key] for one in targets] for key in targets[0]}
        elif settings.device is not None and isinstance(targets, torch.Tensor):
            targets = transfer.move(targets, settings.device)
        if len(sizes := job.batch_sizes) > 1:
            parts = [_split(view, sizes) for view in views]
            images = map(list, zip(*parts, strict=True)) if settings.listed else parts[0]
            job.batches = list(map(join, images, _split(targets, sizes)))
        else:
            job.batches = [join(views if settings.listed else views[0], targets)]
        job.samples, job.views = None, ()

    def finish_on_side_stream(self, job: Job) -> None:
        with transfer.side_stream(self._device):
            self.finish(job)
            job.ready = transfer.mark(self._device)

    def receive(self, job: Job) -> None:
        """On the caller's thread, before it uses anything that the side stream has made."""
        if job.ready is not None:
            transfer.receive([[view.batch for view in job.views], job.batches], job.ready, self._device)

    def pin(self, job: Job) -> None:
        job.batches = [private.pinned(batch) for batch in job.batches]

    def collate(self, fetched: Job | list[Any]) -> Any:
        """What a worker does. It gives the batch or, with a device, a job with the raw pixels in shared memory."""
        job = Job.of(fetched)
        self.fetch(job)
        self.prepare(job)
        if self.settings.device is not None:
            return Job(samples=job.samples, views=transfer.sent(job.views, None))
        self.finish(job)
        return job.batches[0]

    def warm_up(self) -> None:
        """Load the kernels before workers fork, so that they need not each do it in every epoch."""
        Pipeline([], seed=0)(np.zeros((2, 2), np.uint8))
        for pipeline in self.settings.pipelines:
            route = pipeline.route
            run = Pipeline.__call__ if self.settings.device is None else Pipeline.plan
            # A user's own code sees only real images.
            for channels in () if route.program.has_custom_steps or route.program.external_step else (3, 1):
                images = np.zeros((2, *[1] * route.clips, 256, 256, channels), np.uint8)
                with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                    run(pipeline, images, None if route.declared else [0, 0], ids=[0, 1], epoch=0)
                    break


def _slices(sizes: Sequence[int]) -> Iterator[slice]:
    return itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def _split(values: Any, sizes: Sequence[int]) -> Sequence[Any]:
    """Batches that autograd takes for unrelated, so that one may be changed in place while another is in a graph."""
    if isinstance(values, tuple):  # a named pair of pixels and their mask
        return list(map(type(values), *(_split(one, sizes) for one in values)))
    if not isinstance(values, torch.Tensor):
        return [values[rows] for rows in _slices(sizes)]
    if not values.is_cpu or values.dtype == torch.bfloat16:
        return values.unsafe_split_with_sizes(list(sizes))
    # Each gets a storage of its own, or torch.save of one batch would write them all.
    return list(map(torch.from_numpy, _split(values.numpy(), sizes)))
