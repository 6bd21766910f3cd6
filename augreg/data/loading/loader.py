"""A torch DataLoader that runs a pipeline on each batch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import BatchSampler, IterableDataset

from augreg.core.keys import rank
from augreg.core.rng import digest
from augreg.data.loading import saving
from augreg.data.loading.adapters import lightning
from augreg.data.loading.adapters.accelerate import Collate, KeyedBatches, Resumption, keyed_batches
from augreg.data.loading.chain import Chain, Job
from augreg.data.loading.order import Order, Shuffle, batch_sampler_from
from augreg.data.loading.position import Epochs, Place
from augreg.data.loading.proxies import Indexed, Iterated, Proxy
from augreg.data.loading.schedule import Schedule
from augreg.data.loading.settings import NAMES, checked_settings, pipelines_of
from augreg.pipeline import Pipeline


class DataLoader(torch.utils.data.DataLoader[Any]):
    """A torch DataLoader that runs a pipeline on each batch.

    A sample's draws depend on the seed, the epoch and its index, and not on the number of workers. The arguments
    from `pipeline` to `device` are also attributes, and setting one takes effect with the next epoch.

    Args:
        dataset: Any data set, indexed or iterable, of images, of tuples that start `(image, label)`, or of dicts.
            Other fields are collated as torch would. A sampler's indexes need not be integers.
        pipeline: A pipeline, or a list with one for each view.
        train: Whether to augment. `False` runs `pipeline.for_eval()`.
        batch_size: The number of samples in a batch.
        shuffle: Whether each epoch has a new order. It follows the pipeline's seed, unless you give a `generator`.
        num_workers: The number of worker processes or, for augreg's data sets with `device`, of threads.
        views: The number of independent draws of each image. With several, the images come as a list.
        image_key: The image's key in dict samples, "image" by default.
        label_key: The label's key in dict samples, "label" by default.
        mode: "RGB" or "L" converts each image, with transparency over white. Without it, a three-channel
            `Normalize` converts gray images to RGB.
        device: Where to move the raw pixels, and augment them. A bare "cuda" is the current card as each epoch starts.
        **torch_arguments: torch's other arguments, except for `collate_fn`.

    Examples:
        >>> dataset = ar.ArrayDataset(np.zeros((10, 8, 8, 3), np.uint8), range(10))
        >>> loader = ar.DataLoader(dataset, ar.Pipeline([ar.Flip()]), train=True, batch_size=4, shuffle=True)
        >>> [tuple(images.shape) for images, labels in loader]
        [(4, 3, 8, 8), (4, 3, 8, 8), (2, 3, 8, 8)]
    """

    __module__ = "augreg"  # the name that pickles hold

    pipeline: Pipeline | Sequence[Pipeline]
    train: bool
    views: int
    image_key: str | None
    label_key: str | None
    mode: str | None
    device: torch.device | None
    dataset: Indexed | Iterated
    collate_fn: Collate

    def __init__(
        self,
        dataset: Any,
        pipeline: Pipeline | Sequence[Pipeline],
        *,
        train: bool,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        num_workers: int = 0,
        views: int = 1,
        image_key: str | None = None,
        label_key: str | None = None,
        mode: str | None = None,
        device: str | torch.device | None = None,
        **torch_arguments: Any,
    ) -> None:
        arguments = torch_arguments
        arguments.update(batch_size=batch_size, shuffle=shuffle, num_workers=num_workers)
        _check_collate(arguments.pop("collate_fn", None))
        if batch_size is None and arguments.get("batch_sampler") is None:
            raise ValueError("batch_size=None is refused: the pipeline runs on batches")
        vars(self).update(pipeline=pipeline, train=train, views=views, mode=mode, device=device)
        vars(self).update(image_key=image_key, label_key=label_key)
        self._own_generator, seed = arguments.get("generator") is None, self._seeds[0]
        if self._own_generator:  # or torch would draw the workers' seeds from its global one
            arguments["generator"] = torch.Generator().manual_seed(digest(seed, rank()))
        dataset, batches = dataset.wrapped if isinstance(dataset, Proxy) else dataset, None
        if not isinstance(dataset, IterableDataset):
            seed = digest(seed) if self._own_generator else arguments["generator"].initial_seed()
            batches = batch_sampler_from(arguments, dataset, seed)
            batches = batches.order.batches if isinstance(batches, KeyedBatches) else batches
        parts = self._assemble(dataset, batches, arguments)
        lightning.unrecorded(super(DataLoader, type(self)).__init__)(self, **arguments | parts)
        vars(self).update(lightning.shown_samplers(self, batches, self._epochs))

    def _assemble(self, dataset: Any, batches: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        """Build our own parts, and give those that a torch loader is made of."""
        self._order = order = None if batches is None else Order(batches)
        self._epochs = epochs = Epochs([dataset]) if order is None else order.epochs
        resumption = Resumption(0 if order is None else arguments["num_workers"])
        self._collate, self._running_seeds = Collate(), self._seeds
        self._collate.resumption = resumption
        self._configure(dataset)
        if order is None:
            stream = Iterated(dataset, epochs, resumption, arguments.get("persistent_workers", False))
            return {"dataset": stream, "collate_fn": self._collate}
        indexed, batches = Indexed(dataset, epochs, resumption), keyed_batches(order, resumption)
        return {"dataset": indexed, "batch_sampler": batches, "collate_fn": self._collate}

    def _configure(self, dataset: Any, **changes: Any) -> None:
        """Check the settings, and only then take them."""
        settings = checked_settings(dataset, **{name: getattr(self, name) for name in NAMES} | changes)
        vars(self).update(changes, device=settings.device)
        self._collate.chain, self._collate.resumption.seed = Chain(settings), self._seeds[0]
        self._schedule = Schedule(self._collate.chain, dataset, self._order, self._epochs)
        if self._order is not None:
            self._order.train = self.train

    @property
    def _seeds(self) -> list[int]:
        return [pipeline.seed for pipeline in pipelines_of(self.pipeline)]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "collate_fn":
            _check_collate(value)
        if name in NAMES and "_schedule" in vars(self):
            seed = self._seeds[0]
            self._configure(self.dataset.wrapped, **{name: value})
            if self._seeds[0] != seed and self._own_generator and isinstance(self.sampler, Shuffle):
                self.sampler.generator.manual_seed(digest(self._seeds[0]))
            value = vars(self)[name]
        super().__setattr__(name, value)

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration epoch `epoch`. Each iteration after it is the next."""
        self._epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is, as plain data: just after the last batch that it yielded."""
        position, replay = self._epochs.position, self._order and self._order.replay
        if (batch := position.reached.batch) and self.num_workers > 1 and not self.in_order:
            warnings.warn(
                "with in_order=False the batches come in no fixed order, so resuming within this epoch will miss "
                "some samples and repeat others. Save at the end of an epoch, or use in_order=True",
                stacklevel=2,
            )
        seeds = self._running_seeds if batch else self._seeds
        state = saving.state(position.reached, seeds, self.batch_size, self._length())
        return state | (replay.state(batch, position.explicit) if replay else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Make the next iteration go on from `state`, with the batches of an unbroken run."""
        order, given = self._order, pipelines_of(self.pipeline)
        one_order = self.num_workers <= 1 if order is None else type(order.batches) is BatchSampler
        place, seeds = saving.read_state(state, self.batch_size, self._length(), one_order)
        if any(seeds.get(n, one.seed) != one.seed for n, one in enumerate(given)):
            seeded = [one.changed(seed=seeds.get(n, one.seed)) for n, one in enumerate(given)]
            self.pipeline = seeded[0] if isinstance(self.pipeline, Pipeline) else seeded
        self._running_seeds = self._seeds
        if order is not None and order.replay is not None:
            order.replay.load(state, place.batch)
        self._epochs.position.seek(place)

    def _length(self) -> int | None:
        try:
            return None if self._order is None else len(self._order.batches)
        except (TypeError, NotImplementedError):
            return None

    def __getstate__(self) -> dict[str, Any]:
        return saving.pickled(vars(self), self._order, self._epochs.position)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, saved = saving.unpickled(state)
        vars(self).update(attributes)
        vars(self).update(self._assemble(saved["dataset"], saved["batches"], attributes), **attributes)
        vars(self).update(lightning.shown_samplers(self, saved["batches"], self._epochs))
        position = self._epochs.position
        position.reached, position.upcoming = Place(*saved["reached"]), Place(*saved["upcoming"])
        position.explicit = saved["explicit"]
        if self._order is not None and saved["replay"] is not None:
            self._order.replay = saved["replay"]

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        batches = _Batches(_raise_if_failed, epoch := self._epoch())
        batches.close = epoch.close
        return batches

    def _epoch(self) -> Generator[Any, None, None]:
        """The batches, with a failed job in the place of each that has an error.

        Nothing happens before the first is asked for: Lightning, when it resumes, sets the epoch only after it has
        made an iterator.
        """
        epochs, self._running_seeds = self._epochs, self._seeds
        epoch, number = start = epochs.position.upcoming
        self._check_ranks()
        if self._own_generator:
            self.generator.manual_seed(digest(self._seeds[0], rank(), epoch))
        jobs, length = self._schedule.jobs(self, start, self._own_generator), self._length()
        for job in jobs:
            for batch in job.batches if job.error is None else [job]:
                number += 1
                if number == length:
                    epochs.position.finish(epoch)
                else:
                    epochs.position.reached = Place(epoch, number)
                yield batch
        epochs.position.finish(epoch)

    def _check_ranks(self) -> None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        peeked = self._epochs.position.reached.batch == 1 and not self._epochs.position.explicit
        if peeked and distributed and getattr(self.sampler, "num_replicas", 1) > 1:
            warnings.warn(
                "this loader was left after one batch, which counts as an epoch. Unless every rank did the same, "
                "their shards now overlap. Call loader.set_epoch(epoch) on all ranks before each epoch",
                stacklevel=3,
            )


class _Batches(map):
    """Unlike a generator, a map goes on after an error, as torch's iterator does."""

    close: Callable[[], None]


def _raise_if_failed(batch: Any) -> Any:
    if isinstance(batch, Job) and batch.error is not None:
        raise batch.error
    return batch


def _check_collate(given: object) -> None:
    if not isinstance(given, Collate | None):
        raise ValueError(
            "collate_fn is refused, because the pipeline is the collate function. Change the batches after loading"
        )
