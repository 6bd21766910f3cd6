"""Memory for outputs and intermediate results."""

from __future__ import annotations

import collections
import contextlib
import math
import weakref
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

# The system takes a large block back when it is freed, and faulting a new one in can cost more than augmenting
# it. So blocks that their users have let go of are kept: the last two, and more while they total _MOST_KEPT.
_WORTH_KEEPING = range(2**20, 2**30)  # bytes
_MOST_KEPT = 2**27
_spare: collections.deque[NDArray[np.uint8]] = collections.deque(maxlen=12)


def aligned(size: int, allocate: Callable[..., NDArray[np.uint8]] = np.empty) -> NDArray[np.uint8]:
    """Bytes that start on a cache line. NumPy's don't, so that every wide store would touch two."""
    block = allocate(size + 63, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def _trim(exempt: int) -> None:
    with contextlib.suppress(IndexError):
        while len(_spare) > exempt and sum(map(len, _spare.copy())) > _MOST_KEPT:
            _spare.popleft()


def _keep(block: NDArray[np.uint8]) -> None:
    _spare.append(block)
    _trim(2)


def _take(size: int) -> NDArray[np.uint8]:
    """The newest block of this size, which is the likeliest to be in the cache.

    Each step on the deque is atomic, so no two threads get the same block.
    """
    others: list[NDArray[np.uint8]] = []
    try:
        while len(block := _spare.pop()) != size:
            others.append(block)
    except IndexError:
        block = None
    _spare.extend(reversed(others))
    if block is None:
        _trim(0)
        return aligned(size)
    return block


def empty(
    shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool = False, shared: bool = False
) -> torch.Tensor:
    size = math.prod(shape) * dtype.itemsize
    if not shared and size not in _WORTH_KEEPING:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        return torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)
    if shared:  # as torch's own collate does, so that a worker need not copy the batch to hand it over
        storage = torch.UntypedStorage._new_shared(size)
        flat = torch.empty(0, dtype=dtype, device="cpu").set_(storage)
    else:
        block = _take(size)
        # Views and tensors hold the last array before the memoryview, so it dies only after all of them.
        lent = np.frombuffer(block.data, np.uint8)
        weakref.finalize(lent, _keep, block).atexit = False
        flat = torch.frombuffer(lent, dtype=dtype)
    if channels_last:
        _, channels, height, width = shape
        return flat.as_strided_(shape, (channels * height * width, 1, width * channels, channels))
    return flat.resize_(shape)
