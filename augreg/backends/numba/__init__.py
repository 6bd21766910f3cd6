"""The Numba back end. It takes and gives (N, C, H, W) NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.backends.numba.buffer_pool import recycled
from augreg.backends.numba.filters import apply_filter, mix
from augreg.backends.numba.render import render

_THREAD_VALUES = 500_000  # less work than this is done before another thread has woken
_CACHE_VALUES = 250_000


def adopt(images: Any) -> NDArray[Any]:
    if not isinstance(images, torch.Tensor):
        return images
    return (images.float() if images.dtype == torch.bfloat16 else images).numpy()


def as_tensor(images: NDArray[np.float32]) -> torch.Tensor:
    owner = images.base  # only a tensor that owns shared memory knows that it is shared
    return (
        owner if isinstance(owner, torch.Tensor) and owner.shape == images.shape else torch.from_numpy(images)
    )


def empty(shape: tuple[int, ...], like: Any, shared: bool = False) -> NDArray[np.float32]:
    if not shared:
        return recycled(math.prod(shape)).reshape(shape)
    # As torch's own collate does, so that a worker need not copy the batch to hand it over.
    return torch.empty(0).set_(torch.UntypedStorage._new_shared(4 * math.prod(shape))).view(shape).numpy()


def pieces(count: int, values: int, stages: Sequence[Any], stacks: Sequence[Any]) -> tuple[int, int]:
    """How many samples of `values` each to run at a time, and on how many threads."""
    if count == 1:
        return 1, 1
    first = stacks[0]
    work = count * max(values, first[0].size // 4)  # a strong shrink costs what it reads
    threads = max(min(torch.get_num_threads(), work // _THREAD_VALUES, count), 1)
    size = -(-count // (2 * threads)) if threads > 1 else count
    direct = first.itemsize <= 4 and (
        first.flags.c_contiguous or first.transpose(0, 2, 3, 1).flags.c_contiguous
    )
    if len(stages) > 1 or not direct:  # what is made on the way then stays in cache, or at least small
        values = max(values, first[0].size)
        size = min(size, max(_CACHE_VALUES // values, count // (16 * threads), 1))
    return size, threads
