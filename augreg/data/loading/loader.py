"""A torch DataLoader that runs a pipeline on each batch."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import BatchSampler, IterableDataset

from augreg.core.checks import integer, show
from augreg.core.keys import rank
from augreg.core.rng import digest
from augreg.data.loading.batches import KeyedBatches, Requests, Shuffle, keyed
from augreg.data.loading.collate import Batcher, Collate
from augreg.data.loading.epochs import MAX_EPOCH, Epochs, EpochSampler
from augreg.data.loading.feed import Feed, pinned
from augreg.data.loading.fetch import is_own
from augreg.data.loading.settings import make_batcher, pipelines_of, take_batch_sampler
from augreg.data.loading.transfer import Sender
from augreg.data.loading.wrappers import Indexed, Iterated, Wrapper
from augreg.pipeline import Pipeline

_STATE_VERSION = 1
_SETTINGS = ("pipeline", "train", "views", "image_key", "label_key", "mode", "device")


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Batches of `dataset` through `pipeline` if `train`, and through its evaluation pipeline if not.

    Samples are images, tuples that start (image, label), or dicts with `image_key` and `label_key`. With a list
    of pipelines, or `views=2`, the images come as a list of independent draws. `mode` ("RGB" or "L") converts
    each image. With `device=`, raw pixels are moved there and augmented there. These arguments are also
    attributes, and setting one takes effect with the next epoch. The other arguments are torch's.
    """

    pipeline: Pipeline | Sequence[Pipeline]
    train: bool
    views: int
    image_key: str | None
    label_key: str | None
    mode: str | None
    device: torch.device | None
    collate_fn: Collate
    _seeds: list[int]
    _sender: Sender | None

    # All logic is in the data set wrapper, the batch sampler and the collate function, because Accelerate
    # builds a plain loader from those. Lightning calls this class again with its own attributes.
    def __init__(
        self,
        dataset: Any,
        pipeline: Pipeline | Sequence[Pipeline],
        *,
        train: bool,
        views: int = 1,
        image_key: str | None = None,
        label_key: str | None = None,
        mode: str | None = None,
        device: str | torch.device | None = None,
        **torch_arguments: Any,
    ) -> None:
        if not isinstance(torch_arguments.pop("collate_fn", None), Collate | None):
            raise ValueError(
                "collate_fn is refused, because the pipeline is the collate function. Change the batches after loading"
            )
        if torch_arguments.get("batch_size", 1) is None and torch_arguments.get("batch_sampler") is None:
            raise ValueError("batch_size=None is refused: the pipeline runs on batches")
        dataset = dataset.wrapped if isinstance(dataset, Wrapper) else dataset
        settings = dict(
            zip(_SETTINGS, (pipeline, train, views, image_key, label_key, mode, device), strict=True)
        )
        collate = Collate(self._configure(dataset, settings))
        given, workers = torch_arguments.get("batch_sampler"), torch_arguments.get("num_workers", 0)
        self._own_generator = torch_arguments.get("generator") is None
        if self._own_generator:  # or torch would draw the workers' seeds from its global one
            torch_arguments["generator"] = torch.Generator().manual_seed(digest(self._seed, rank()))

        self._batches: KeyedBatches | None = None
        if isinstance(dataset, IterableDataset):
            self._epochs = Epochs([dataset])
            dataset = Iterated(
                dataset, self._epochs, self._seed, torch_arguments.get("persistent_workers", False)
            )
        else:
            seed = digest(self._seed) if self._own_generator else torch_arguments["generator"].initial_seed()
            self._batches = keyed(take_batch_sampler(dataset, seed, torch_arguments), workers)
            self._batches.train, self._epochs = self.train, self._batches.epochs
            torch_arguments["batch_sampler"] = self._batches
            dataset = Indexed(dataset, self._epochs, self._seed)
        recorded = set(vars(self))
        super().__init__(dataset, collate_fn=collate, **torch_arguments)
        # Lightning records the arguments of every loader class that it knows. If this one was imported too late
        # for that, it has just recorded torch's, which can't build ours. Without them it reads our attributes.
        for name in set(vars(self)) - recorded:
            if name.startswith("__pl_saved"):
                del vars(self)[name]
        self._show_samplers(given)
        self._running_seeds, self._peeked = self._seeds, False

    def _configure(self, dataset: Any, settings: dict[str, Any]) -> Batcher:
        """Check the settings, and only then take them."""
        batcher = make_batcher(dataset, **settings)
        seeds = [pipeline.seed for pipeline in pipelines_of(settings["pipeline"])]
        sender = None if batcher.device is None else Sender(batcher.device)
        vars(self).update(settings, device=batcher.device, _seeds=seeds, _sender=sender)
        return batcher

    @property
    def _seed(self) -> int:
        return self._seeds[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _SETTINGS or "_peeked" not in vars(self):
            return super().__setattr__(name, value)
        dataset: Any = self.dataset
        settings, seed = {key: getattr(self, key) for key in _SETTINGS} | {name: value}, self._seed
        self.collate_fn.batcher = self._configure(dataset.wrapped, settings)
        dataset._seed = self._seed
        if self._batches is not None:
            self._batches.train = self.train
        if self._seed != seed and self._own_generator and isinstance(self.sampler, Shuffle):
            self.sampler.generator.manual_seed(digest(self._seed))
        self._iterator = None  # persistent workers hold the old settings
        return super().__setattr__(name, vars(self)[name])  # Lightning repeats what it sees set here

    def _show_samplers(self, given: Any) -> None:
        """Put the samplers where trainers look. Given a batch sampler, torch leaves placeholders there."""
        if self._batches is None:
            self.batch_sampler.sampler = EpochSampler(self.sampler, self._epochs)  # type: ignore[union-attr]
            return
        batches, inner = self._batches.batches, self._batches.inner
        shown = {
            name: getattr(batches, name) for name in ("batch_size", "drop_last") if hasattr(batches, name)
        }
        if inner is not None:
            shown["sampler"] = inner
        elif hasattr(batches, "set_epoch") and not isinstance(batches, BatchSampler):
            shown["sampler"] = batches
        # Lightning's predict reads the indexes from its own wrapper.
        if type(given).__name__ == "_IndexBatchSamplerWrapper":
            shown["batch_sampler"] = given
        vars(self).update(shown)

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._batches is None else Requests(self._batches)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self.dataset)["_epochs"] = self._epochs
        if self._batches is None:
            self._show_samplers(None)

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration epoch `epoch`. Each iteration after it is the next."""
        self._epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is, as plain data: just after the last batch that it yielded."""
        epoch, batch = self._epochs.position()
        if batch and self.num_workers > 1 and not getattr(self, "in_order", True):
            warnings.warn(
                "with in_order=False the batches come in no fixed order, so resuming within this epoch will miss "
                "some samples and repeat others. Save at the end of an epoch, or use in_order=True",
                stacklevel=2,
            )
        first, *others = self._running_seeds if batch else self._seeds
        state: dict[str, Any] = {"version": _STATE_VERSION, "seed": first, "epoch": epoch, "batch": batch}
        state |= {"other_seeds": others} if others else {}
        if self._batches is None or self._batches.replay is None:
            return state
        unfinished = not (self._epochs.exhausted or self._epochs.named)
        return state | self._batches.replay.state(batch, unfinished)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Make the next iteration go on from `state`, with the batches of an unbroken run."""
        if not isinstance(state, dict) or state.get("version") != _STATE_VERSION:
            raise ValueError(
                f"this augreg reads loader states of version {_STATE_VERSION}, not {show(state)}"
            )
        epoch, batch = integer("epoch", state["epoch"], 0, MAX_EPOCH), integer("batch", state["batch"], 0)
        seeds = dict(enumerate([state["seed"], *state.get("other_seeds", ())]))
        given = pipelines_of(self.pipeline)
        if any(seeds.get(n, one.seed) != one.seed for n, one in enumerate(given)):
            seeded = [one.changed(seed=seeds.get(n, one.seed)) for n, one in enumerate(given)]
            self.pipeline = seeded[0] if isinstance(self.pipeline, Pipeline) else seeded
        self._running_seeds = self._seeds
        if self._batches is not None and self._batches.replay is not None:
            self._batches.replay.load(state, batch)
        self._epochs.seek(epoch, batch)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, so that workers start with the first batch. Lightning, when it resumes, sets the epoch
        # only after it has asked for an iterator.
        epochs, self._running_seeds = self._epochs, self._seeds
        epoch, skip = epochs.upcoming()
        self._check_ranks()
        if self._own_generator:
            self.generator.manual_seed(digest(self._seed, rank(), epoch))
        batches = self._start(epoch, skip)
        length = self._length()
        for number, batch in enumerate(batches, skip + 1):
            if number == length:
                epochs.finish(epoch)
            else:
                epochs.reach(epoch, number)
            if number <= skip + 2:
                self._peeked = number == 1 != length
            yield batch
        self._peeked = False
        epochs.finish(epoch)

    def _start(self, epoch: int, skip: int) -> Iterator[Any]:
        batcher = self.collate_fn.batcher
        dataset, workers = self.dataset.wrapped, self.num_workers  # type: ignore[attr-defined]
        feed = Feed(
            batcher,
            self._sender,
            workers or torch.get_num_threads(),
            self.prefetch_factor or 2,
            self.timeout or None,
        )
        pin = self.pin_memory and self.device is None
        threaded = self.device is not None and self._batches is not None and is_own(dataset)
        if (workers and not threaded) or (pin and not torch.cuda.is_available()):
            batches = self._through_torch(batcher, epoch, skip)
            return batches if self.device is None else feed.from_pending(batches, 1)
        # torch would draw its workers' seed here, and a sampler may share the generator.
        if not self._own_generator:
            torch.empty((), dtype=torch.int64, device=self.generator.device).random_(generator=self.generator)
        if self._batches is None:
            samples: Any = BatchSampler(self.dataset, self.batch_size, self.drop_last)  # type: ignore[arg-type]
            batches = map(batcher, itertools.islice(samples, skip, None))
            batches = batches if self.device is None else feed.from_pending(batches, 0)
        else:
            batches = feed.from_requests(
                dataset, self._batches.requests(), bool(workers) or self._batches.settled
            )
        return pinned(batches) if pin else batches

    def _through_torch(self, batcher: Batcher, epoch: int, skip: int) -> Iterator[Any]:
        if self.num_workers and not batcher.warm:
            batcher.warm_up()
        if self._batches is not None:
            return super().__iter__()
        if epoch != self._epochs.running + 1:
            self._iterator = None  # persistent workers count a stream's epochs for themselves
        batches = super().__iter__()
        if self.num_workers:  # they have each begun this epoch on a copy
            self._epochs.begin()
        return itertools.islice(batches, skip, None)

    def _length(self) -> int | None:
        try:
            return None if self._batches is None else len(self._batches)
        except (TypeError, NotImplementedError):
            return None

    def _check_ranks(self) -> None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        sharded = distributed and getattr(self.sampler, "num_replicas", 1) > 1
        if sharded and self._peeked and not self._epochs.named:
            warnings.warn(
                "this loader was left after one batch, which counts as an epoch. Unless every rank did the same, "
                "their shards now overlap. Call loader.set_epoch(epoch) on all ranks before each epoch",
                stacklevel=3,
            )
