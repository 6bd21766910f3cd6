"""Memory for outputs and intermediate results.

The system takes a large block back when it is freed, and faulting a new one in can cost more than augmenting it.
So the pool remembers the blocks that it has lent, and lends one again once its last user has let go of it.
"""

from __future__ import annotations

import collections
import contextlib
import math
import weakref
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.core import private

_WORTH_KEEPING = range(2**20, 2**30)  # bytes
_ALWAYS_KEPT = 3  # blocks: an output, the one before it that is still in use, and one before mixing
_MOST_KEPT = 2**27  # bytes, with any more blocks
_STORED_AS = {torch.float32: np.float32, torch.float16: np.float16, torch.bfloat16: np.int16}
_STORED_AS |= {torch.int64: np.int64, torch.int32: np.int32, torch.uint8: np.uint8}

Block = NDArray[np.uint8]
Loan = tuple[Block, Callable[[], object]]  # with a weak reference to its user
_lent: collections.deque[Loan] = collections.deque(maxlen=24)


def aligned(size: int, allocate: Callable[..., Block] = np.empty) -> Block:
    """Bytes that start on a cache line. NumPy's don't, so that every wide store would touch two."""
    block = allocate(size + 63, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def _take(size: int) -> Block:
    """The newest free block of this size, which is the likeliest to be in the cache.

    Each step on the deque is atomic, so no two threads get the same block.
    """
    others: list[Loan] = []
    with contextlib.suppress(IndexError):
        while True:
            block, user = entry = _lent.pop()
            if len(block) == size and user() is None:
                _lent.extend(reversed(others))
                return block
            others.append(entry)
    while len(others) >= _ALWAYS_KEPT and size + sum(len(block) for block, _ in others) > _MOST_KEPT:
        others.pop()
    _lent.extend(reversed(others))
    return aligned(size)


def empty(
    shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool = False, shared: bool = False
) -> torch.Tensor:
    size = math.prod(shape) * dtype.itemsize
    if not shared and size not in _WORTH_KEEPING:
        if channels_last:
            return torch.empty(shape, dtype=dtype, device="cpu", memory_format=torch.channels_last)
        return torch.empty(*shape, dtype=dtype, device="cpu")  # faster to parse than a tuple
    order = (shape[0], *shape[2:], shape[1]) if channels_last else shape
    if shared:  # as torch's own collate does, so that a worker need not copy the batch to hand it over
        result = private.shared_bytes(size).view(dtype).view(order)
        return result.permute(0, 3, 1, 2) if channels_last else result
    block = _take(size)
    array = np.ndarray(order, _STORED_AS[dtype], block)
    array = array.transpose(0, 3, 1, 2) if channels_last else array
    _lent.append((block, weakref.ref(array)))  # the tensor's storage holds it, and all views hold the storage
    return torch.from_numpy(array).view(dtype) if dtype is torch.bfloat16 else torch.from_numpy(array)
