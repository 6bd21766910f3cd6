"""Hear `set_epoch` on an object that the user still holds, such as a DistributedSampler.

Reading its `epoch` attribute is not enough: it may have none, and a repeated `set_epoch(0)` changes nothing. So the
method of its class gets a wrapper that notes the calls on watched objects. The object itself is not touched: its
type, attributes, equality, copies and pickles stay as they are, and other objects of the class behave as before.
"""

from __future__ import annotations

import functools
import inspect
import operator
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class _Calls:
    """What an object has been told. All loaders around it share this record."""

    epoch: int | None  # of the last call
    attribute: int | None  # the object's `epoch` after that call, to notice `sampler.epoch = 3`
    count: int = 0
    kept: object = None

    def note(self, subject: object, epoch: object) -> None:
        self.count, self.epoch, self.attribute = self.count + 1, _whole(epoch), _shown_epoch(subject)


_CALLS: dict[int, _Calls] = {}  # by id, because a sampler need not be hashable


class Listener:
    def __init__(self, subject: Any) -> None:
        self.subject, self._calls = subject, _CALLS.get(id(subject)) or _watch(subject)
        self._seen_calls = self._calls.count
        self.new_epoch()
        self.last_epoch = self._calls.epoch if self._calls.attribute is None else self._calls.attribute

    def __reduce__(self) -> tuple[type[Listener], tuple[object]]:
        return Listener, (self.subject,)

    def new_epoch(self) -> int | None:
        """The epoch that has been set since the last time of asking, if any."""
        calls = self._calls
        if (shown := _shown_epoch(self.subject)) != calls.attribute:
            calls.note(self.subject, shown)
        seen, self._seen_calls = self._seen_calls, calls.count
        return None if seen == calls.count else calls.epoch

    def ignore(self) -> None:
        """Undo the record of what has been set since `new_epoch`, for other loaders too."""
        self._calls.count, self._calls.attribute = self._seen_calls, _shown_epoch(self.subject)


def _watch(subject: object) -> _Calls:
    calls = _CALLS[id(subject)] = _Calls(_shown_epoch(subject), _shown_epoch(subject))
    try:
        weakref.finalize(subject, _CALLS.pop, id(subject))
    except TypeError:  # with __slots__ its end can't be seen, so it must live on, or another could get its id
        calls.kept = subject
    owner: Any = next((kind for kind in type(subject).__mro__ if "set_epoch" in vars(kind)), object)
    method = vars(owner).get("set_epoch")
    if inspect.isfunction(method) and method.__code__.co_filename != __file__:
        owner.set_epoch = _noting(method)
    return calls


def _noting(method: Callable[..., Any]) -> Callable[..., Any]:
    name = [*inspect.signature(method).parameters, "epoch"][1]

    @functools.wraps(method)
    def set_epoch(self: object, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        _note(self, args[0] if args else kwargs.get(name, _shown_epoch(self)))
        return result

    return set_epoch


def _note(subject: object, epoch: object) -> None:
    if calls := _CALLS.get(id(subject)):
        calls.note(subject, epoch)


def _shown_epoch(subject: object) -> int | None:
    return _whole(getattr(subject, "epoch", None))


def _whole(value: Any) -> int | None:
    try:
        return operator.index(value)
    except TypeError:
        return None
