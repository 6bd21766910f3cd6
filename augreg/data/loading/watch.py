"""Notice calls of `set_epoch` on an object that the user still holds, such as a DistributedSampler."""

from __future__ import annotations

import contextlib
import copyreg
import operator
from dataclasses import dataclass
from typing import Any


@dataclass
class Calls:
    """What an object has been told. All loaders around that object share this record."""

    owner: int  # the object's id
    count: int = 0
    epoch: int | None = None  # of the last call
    attribute: int | None = None  # the object's `epoch` after that call, to notice `sampler.epoch = 3`


def whole(value: Any) -> int | None:
    try:
        return operator.index(value)
    except TypeError:
        return None


def shown_epoch(subject: Any) -> int | None:
    return whole(getattr(subject, "epoch", None))


def watch(subject: Any) -> Calls:
    """The record of `subject.set_epoch`.

    A repeated `set_epoch(0)` changes no attribute, so the call itself has to be seen. The object gets a subclass
    of its own for that, which leaves its attributes alone. Its copies and pickles have the original class.
    """
    base: Any = type(subject)
    known = vars(base).get("_augreg_calls")
    if known is not None and known.owner == id(subject):
        return known
    if known is not None:
        base = base.__bases__[0]
    calls = Calls(id(subject), epoch=shown_epoch(subject), attribute=shown_epoch(subject))

    def set_epoch(self: Any, epoch: Any, *args: Any, **kwargs: Any) -> Any:
        result = base.set_epoch(self, epoch, *args, **kwargs)
        if id(self) == calls.owner:
            calls.count, calls.epoch, calls.attribute = calls.count + 1, whole(epoch), shown_epoch(self)
        return result

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        build, arguments, *rest = base.__reduce_ex__(self, max(protocol, 2))
        build = {copyreg.__newobj__: base.__new__, type(self): base}.get(build, build)  # type: ignore[attr-defined]
        return build, tuple(base if one is type(self) else one for one in arguments), *rest

    members = {"set_epoch": set_epoch, "__reduce_ex__": reduce, "_augreg_calls": calls, "__slots__": ()}
    with contextlib.suppress(
        TypeError
    ):  # a built-in type's class can't change, so only its attribute is seen
        watched = type(base)(base.__name__, (base,), members | {"__module__": base.__module__})
        object.__setattr__(subject, "__class__", watched)
    return calls
