"""Lightning builds a loader again from its class and attributes, with a sampler of its own put in.

It announces each epoch with `loader.batch_sampler.sampler.set_epoch`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, RandomSampler

from augreg.core import private
from augreg.data.loading.position import Epochs


def unrecorded(init: Callable[..., None]) -> Callable[..., None]:
    """torch's `__init__` without the wrapper that records its arguments, which could not build our class.

    Lightning keeps the arguments of the first `__init__` that it has wrapped. That is ours, unless augreg is first
    imported inside a hook. With no record, it reads the loader's attributes.
    """
    return inspect.unwrap(init)


@functools.cache
def rebuilt_as(kind: type, wrapper: type) -> type:
    """A subclass of `wrapper` whose call makes a `kind`.

    To put its sampler in, Lightning calls `type(loader.batch_sampler)` with the arguments of the user's class.
    """
    return type(wrapper.__name__, (wrapper,), {"__new__": lambda _, *args, **kwargs: kind(*args, **kwargs)})


def shown_samplers(loader: DataLoader[Any], batches: Any, epochs: Epochs) -> dict[str, Any]:
    """The attributes that trainers read from a loader. Given a batch sampler, torch leaves placeholders there."""
    if batches is None:  # an iterable data set
        sampler = with_set_epoch(loader.sampler, epochs)
        return {"batch_sampler": BatchSampler(sampler, loader.batch_size or 1, loader.drop_last)}
    shown = {name: getattr(batches, name) for name in ("batch_size", "drop_last") if hasattr(batches, name)}
    if getattr(batches, "sampler", None) is not None:
        shown["sampler"] = batches.sampler
    elif hasattr(batches, "set_epoch") and not isinstance(batches, BatchSampler):
        shown["sampler"] = batches
    if private.is_index_recorder(batches):  # `predict` reads the samples' indexes from it
        shown["batch_sampler"] = batches
    return shown


def with_set_epoch(sampler: Any, epochs: Epochs) -> Any:
    if hasattr(sampler, "set_epoch"):
        return sampler
    return (_RandomEpochSampler if isinstance(sampler, RandomSampler) else _EpochSampler)(sampler, epochs)


class _EpochSampler:
    """Stands for a sampler that has no `set_epoch`, and passes the epoch to the loader."""

    def __init__(self, sampler: Any, epochs: Epochs) -> None:
        vars(self).update(_sampler=sampler, set_epoch=epochs.set_epoch)

    def __getattr__(self, name: str) -> Any:
        if name == "_sampler":  # asked for while unpickling, before there is one
            raise AttributeError(name)
        return getattr(self._sampler, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._sampler, name, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sampler)

    def __len__(self) -> int:
        return len(self._sampler)


class _RandomEpochSampler(_EpochSampler, RandomSampler):
    """Trainers ask whether a loader shuffles by asking whether its sampler is a RandomSampler."""
