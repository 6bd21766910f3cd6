"""Memory for outputs."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import weakref

import numpy as np
from numpy.typing import NDArray

_WORTH_ALIGNING = 2**15  # values
# The system takes a large block back when it is freed, and faulting a new one in can cost more than
# augmenting it. So the last two that their users have let go of are kept: an output, and one before mixing.
_WORTH_KEEPING = range(2**18, 2**28)  # values
_spare: collections.deque[NDArray[np.float32]] = collections.deque(maxlen=2)


def _aligned(count: int) -> NDArray[np.float32]:
    """Room that starts on a cache line. NumPy's doesn't, so that every wide store would touch two."""
    room = np.empty(count + 15, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(room)) % 64 // 4  # type: ignore[arg-type]
    return room[start : start + count]


def _take(count: int) -> NDArray[np.float32]:
    """Each step on the deque is atomic, so no two threads get the same block."""
    with contextlib.suppress(IndexError):
        for _ in range(len(_spare)):
            if len(room := _spare.popleft()) == count:
                return room
            _spare.append(room)
    _spare.clear()
    return _aligned(count)


def recycled(count: int) -> NDArray[np.float32]:
    if count < _WORTH_ALIGNING:
        return np.empty(count, np.float32)
    if count not in _WORTH_KEEPING:
        return _aligned(count)
    room = _take(count)
    # Views and tensors hold the last array before the memoryview, so it dies only after all of them.
    lent = np.frombuffer(room.data, np.float32)
    weakref.finalize(lent, _spare.append, room).atexit = False
    return lent
