"""Memory for outputs and scratch."""

from __future__ import annotations

import collections
import ctypes
import weakref

import numpy as np
from numpy.typing import NDArray

# The system takes a large block back when it is freed, and faulting a new one in can cost more than augmenting
# it. So the last large output that its user has let go of is kept for the next batch.
_WORTH_KEEPING = range(2**21, 2**28)  # values
_spare: collections.deque[NDArray[np.float32]] = collections.deque(maxlen=1)


def aligned(count: int) -> NDArray[np.float32]:
    """Room that starts on a cache line. NumPy's doesn't, so that every wide store would touch two."""
    room = np.empty(count + 15, np.float32)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(room)) % 64 // 4  # type: ignore[arg-type]
    return room[start : start + count]


def recycled(count: int) -> NDArray[np.float32]:
    if count not in _WORTH_KEEPING:
        return aligned(count)
    try:
        room = _spare.pop()
    except IndexError:
        room = aligned(count)
    if len(room) != count:
        del room  # first, so that the two are never held at once
        room = aligned(count)
    # Views and tensors hold the last array before the memoryview, so it dies only after all of them.
    lent = np.frombuffer(room.data, np.float32)
    weakref.finalize(lent, _spare.append, room).atexit = False
    return lent
