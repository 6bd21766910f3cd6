"""Resume the order of a sampler that has no `set_epoch`, and draws from a random generator."""

from __future__ import annotations

import base64
import collections
import itertools
import warnings
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from augreg.core.keys import rank


class Replay:
    """Remembers the generator as it was when the epoch began: the sampler's own, or else torch's global one."""

    _running = False  # whether the sampler has yet to run out. It may still draw after its last batch

    def __init__(self, batches: Iterable[Any], sampler: Any) -> None:
        self._batches, self._sampler = batches, sampler
        self._start: torch.Tensor | None = None
        self._first: int | None = None  # a checksum of the epoch's first batch
        self._loaded = False

    @property
    def _own(self) -> torch.Generator | None:
        generator = getattr(self._sampler, "generator", None)
        return generator if isinstance(generator, torch.Generator) else None

    def batches(self, resuming: bool) -> Iterator[Any]:
        generator, replaying = self._own or torch.default_generator, resuming and self._loaded
        before, self._loaded = generator.get_state(), False
        if replaying:
            generator.set_state(self._start)  # type: ignore[arg-type]
        else:
            self._start = before
        batches = (batch for batch in self._batches)  # some iterators start again at each iter()
        first = [list(batch) for batch in itertools.islice(batches, 1)]
        if replaying and self._own is None:  # the global generator is the user's to restore
            generator.set_state(before)
        checksum = zlib.crc32(repr(first).encode())
        if replaying and checksum != self._first:
            self._warn()
        self._first = checksum
        self._running = True
        yield from itertools.chain(first, batches)
        self._running = False

    def state(self, batch: int, explicit: bool) -> dict[str, Any]:
        """`explicit`: the next epoch has been set, so the sampler will not be asked for the rest of this one."""
        state: dict[str, Any] = {"rank": rank()}
        if self._own is not None:
            state["now"] = _text(self._own.get_state())
        if self._start is not None and (batch or (self._running and not explicit and self._own is not None)):
            state |= {"start": _text(self._start), "first": self._first}
        return {"sampler": state} if len(state) > 1 else {}

    def load(self, state: dict[str, Any], batch: int) -> None:
        saved, self._loaded = state.get("sampler", {}), False
        if saved.get("rank") != rank():  # with another rank's generator, both would draw the same samples
            if batch and hasattr(self._sampler, "generator"):
                self._warn()
            return
        if self._own is not None and "now" in saved:
            self._own.set_state(_tensor(saved["now"]))
        if "start" in saved:
            self._start, self._first, self._loaded = _tensor(saved["start"]), saved["first"], True
            if not batch and self._own is not None:
                collections.deque(self.batches(resuming=True), 0)

    def _warn(self) -> None:
        warnings.warn(
            f"the order of {type(self._sampler).__name__} in the saved epoch can't be restored, so the rest of that "
            "epoch may repeat or miss samples. Use shuffle=True, or a sampler whose order follows set_epoch",
            stacklevel=2,
        )


def _text(state: torch.Tensor) -> str:
    return base64.b64encode(state.numpy().tobytes()).decode()


def _tensor(text: str) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(base64.b64decode(text), np.uint8).copy())
