"""A torch DataLoader that runs a pipeline on each batch."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Sized
from typing import Any

import torch
from torch.utils.data import IterableDataset, SequentialSampler, Subset

from augreg.core.checks import flag, integer, show
from augreg.core.keys import rank
from augreg.core.rng import digest
from augreg.data.loading.batches import CustomBatches, Shuffle, SizedBatches
from augreg.data.loading.collate import Collate
from augreg.data.loading.fetch import Indexed, Stream, Wrapper
from augreg.pipeline import Pipeline

_STATE_VERSION = 1


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Batches of `dataset` through `pipeline` if `train`, and through its evaluation twin if not.

    Samples are images, tuples that start (image, label), or dicts with `image_key` and `label_key`. With
    `views=2` the images come as a list of two independent draws. With `device=`, raw pixels are moved there
    and augmented there. The other arguments are torch's.
    """

    # All logic is in the data set wrapper, the batch sampler and the collate function, because Accelerate
    # builds a plain loader from those. Lightning calls this class again with its own attributes.
    def __init__(
        self,
        dataset: Any,
        pipeline: Pipeline,
        *,
        train: bool,
        views: int = 1,
        image_key: str | None = None,
        label_key: str | None = None,
        device: str | torch.device | None = None,
        **torch_arguments: Any,
    ) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"pipeline must be an ar.Pipeline, not {show(pipeline)}")
        if not isinstance(torch_arguments.pop("collate_fn", None), Collate | None):
            raise ValueError(
                "collate_fn is refused, because the pipeline is the collate function. Change the batches after loading"
            )
        self.pipeline, self.train, self.views = pipeline, flag("train", train), integer("views", views, 1, 64)
        self.image_key, self.label_key = image_key, label_key
        self.device = None if device is None else _device(device)
        active = pipeline if train else pipeline.for_eval()
        _check_options(active, self.views, self.device)
        self._own_generator = torch_arguments.get("generator") is None
        if self._own_generator:  # or torch would draw the workers' seeds from its global one
            torch_arguments["generator"] = torch.Generator().manual_seed(digest(pipeline.seed, rank()))

        dataset = dataset.wrapped if isinstance(dataset, Wrapper) else dataset
        _check_classes(active, dataset)
        if torch_arguments.get("batch_size", 1) is None and torch_arguments.get("batch_sampler") is None:
            raise ValueError("batch_size=None is refused: the pipeline runs on batches")
        if isinstance(dataset, IterableDataset):
            dataset = Stream(dataset, torch_arguments.get("persistent_workers", False))
            self._epochs = None
        else:
            seed = (
                digest(pipeline.seed) if self._own_generator else torch_arguments["generator"].initial_seed()
            )
            self._epochs = torch_arguments["batch_sampler"] = _batch_sampler(dataset, seed, torch_arguments)
            self._epochs.tickets = train
            dataset = Indexed(dataset)
        self._collate = Collate(active, self.views, image_key, label_key, deferred=self.device is not None)
        super().__init__(dataset, collate_fn=self._collate, **torch_arguments)
        if self._epochs is not None:  # given a batch sampler, torch would leave placeholders in these
            vars(self).update(
                {
                    name: getattr(self._epochs, name)
                    for name in ("sampler", "batch_size", "drop_last")
                    if hasattr(self._epochs, name)
                }
            )
        self._position = (0, 0)
        self._stream_start = (0, 0)

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration epoch `epoch`. Each iteration after it is the next."""
        self._seek(integer("epoch", epoch, 0, 2**62), 0)

    def state_dict(self) -> dict[str, int]:
        """Where the loader is, as plain numbers: just after the last batch that it yielded."""
        epoch, batch = self._position
        return {"version": _STATE_VERSION, "seed": self.pipeline.seed, "epoch": epoch, "batch": batch}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Make the next iteration go on from `state`, with the batches of an unbroken run."""
        if state.get("version") != _STATE_VERSION:
            raise ValueError(
                f"this augreg reads loader states of version {_STATE_VERSION}, not {show(state)}"
            )
        if state["seed"] != self.pipeline.seed:
            self.pipeline = self.pipeline.changed(seed=state["seed"])
            self._collate.pipeline = self.pipeline if self.train else self.pipeline.for_eval()
            if self._own_generator and isinstance(self.sampler, Shuffle):
                self.sampler.generator.manual_seed(digest(self.pipeline.seed))
            self._iterator = None
        if state["batch"] and hasattr(self.sampler, "generator") and not hasattr(self.sampler, "set_epoch"):
            warnings.warn(
                f"{type(self.sampler).__name__} has no set_epoch, so the rest of this epoch has the order of the "
                "unbroken run only if its generator is as it was when that epoch began",
                stacklevel=2,
            )
        self._seek(integer("epoch", state["epoch"], 0), integer("batch", state["batch"], 0))

    def _seek(self, epoch: int, batch: int) -> None:
        self._position = (epoch, batch)
        if self._epochs is not None:
            self._epochs.set_epoch(epoch, batch)
        elif self._stream_start != (epoch, batch):
            self._stream_start = (epoch, batch)
            self._iterator = None  # persistent workers count a stream's epochs for themselves

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        # A generator, so that workers start with the first batch. Lightning, when it resumes, sets the epoch
        # only after it has asked for an iterator.
        epoch, skip = self._stream_start if self._epochs is None else self._epochs.upcoming()
        if self._own_generator:
            self.generator.manual_seed(digest(self.pipeline.seed, rank(), epoch))
        if self.num_workers and self.device is None and not self._collate.warm:
            self._collate.warm_up()
        if self._epochs is None:
            self.dataset.set_epoch(epoch)  # type: ignore[attr-defined]
            self._stream_start = (epoch + 1, 0)
        batches = itertools.islice(super().__iter__(), skip if self._epochs is None else 0, None)
        self._position = (epoch, skip)
        length = len(self) if self._epochs is not None and isinstance(self.sampler, Sized) else None
        for number, batch in enumerate(batches, skip + 1):
            self._position = (epoch + 1, 0) if number == length else (epoch, number)
            yield batch if self.device is None else self._collate.finish(batch, self.device)
        self._position = (epoch + 1, 0)


def _batch_sampler(dataset: Any, seed: int, arguments: dict[str, Any]) -> Any:
    """Takes the arguments that say how to batch out of `arguments`."""
    given, sampler, shuffle = (arguments.pop(name, None) for name in ("batch_sampler", "sampler", "shuffle"))
    batch_size, drop_last = arguments.pop("batch_size", 1), arguments.pop("drop_last", False)
    if given is not None:
        if hasattr(given, "tickets"):
            return given
        if sampler is not None or shuffle or drop_last or batch_size != 1:
            raise ValueError("batch_sampler can't be combined with batch_size, shuffle, sampler or drop_last")
        return CustomBatches(given)
    if sampler is not None and shuffle:
        raise ValueError("sampler can't be combined with shuffle: the sampler sets the order")
    if sampler is None:
        sampler = Shuffle(dataset, seed) if shuffle else SequentialSampler(dataset)
    return SizedBatches(sampler, integer("batch_size", batch_size, 1), flag("drop_last", drop_last))


def _device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"the device {str(name)!r} can't be used: {str(error).splitlines()[0]}") from None


def _check_classes(pipeline: Pipeline, dataset: Any) -> None:
    """The same names in another order would have the guard protect the wrong classes."""
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    theirs, ours = getattr(dataset, "classes", None), pipeline.classes
    if pipeline.guard and ours and isinstance(theirs, list | tuple):
        names = tuple(map(str, theirs))
        if names != ours and sorted(names) == sorted(ours):
            raise ValueError(
                f"the pipeline's classes, {show(ours)}, are in another order than the data set's, {show(names)}. "
                "Give the pipeline classes=dataset.classes"
            )


def _check_options(pipeline: Pipeline, views: int, device: torch.device | None) -> None:
    changer = pipeline.recipe.mixer or (pipeline.guard and pipeline.guard.relabel and "relabel=True")
    if views > 1 and changer:
        raise ValueError(f"the views of a sample share one target, and {changer} would give each its own")
    if device is not None and pipeline.recipe.foreign:
        raise ValueError("Albumentations runs on the CPU only, so leave device= out")
