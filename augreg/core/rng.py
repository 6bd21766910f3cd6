"""Keyed randomness: each draw is a hash of who asks, so no order of work can change it."""

from __future__ import annotations

import functools
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core.jit import inlined, kernel

Keys = NDArray[np.uint64]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_NUMBERS = (float, int)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(key: Any, word: Any) -> Any:
    """Output number `word` of the SplitMix64 generator that starts at `key`."""
    x = key + (np.uint64(word) + np.uint64(1)) * _GOLDEN
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def _derive(keys: Any, words: Any) -> None:
    for row in range(len(words)):
        for n in range(len(keys)):
            keys[n] = _mix(keys[n], words[row, n])


@kernel
def _fill_uniform(out: Any, keys: Any, stream: int, first: int, low: float, width: float) -> None:
    for row in range(out.shape[0]):
        for n in range(len(keys)):
            bits = _mix(_mix(keys[n], stream), first + row)
            out[row, n] = low + width * (np.int64(bits >> np.uint64(11)) * 2.0**-53)


@functools.lru_cache(typed=True)
def digest(*parts: int | str) -> int:
    """A 63-bit number that stands for `parts`."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") >> 1


def derive(root: int | Keys, *words: Ints) -> Keys:
    """A key for each sample, from a root and the arrays that tell samples apart."""
    keys = np.empty(len(words[0]), np.uint64)
    keys[:] = root
    _derive(keys, np.array(words, np.int64))
    return keys


class Stream:
    """The draws of one step. Each call gives a fresh value for every sample of the batch."""

    def __init__(self, keys: Keys, stream: int, first: int = 0) -> None:
        self._keys, self._stream, self._next = keys, stream, first
        self.notes: list[tuple[str, tuple[Any, ...]]] = []

    def __len__(self) -> int:
        return len(self._keys)

    def block(self, count: int, low: float = 0.0, high: float = 1.0) -> Floats:
        """`count` rows of uniform values, with a column per sample."""
        out = np.empty((count, len(self._keys)))
        _fill_uniform(out, self._keys, self._stream, self._next, float(low), float(high - low))
        self._next += count
        return out

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Floats:
        """Values from `low` to `high`, which are numbers or have a value per sample."""
        if isinstance(low, _NUMBERS) and isinstance(high, _NUMBERS):
            return self.block(1, low, high)[0]
        return low + (high - low) * self.block(1)[0]

    def integers(self, low: Any, high: Any) -> Ints:
        """Whole numbers from `low` to `high`, both included."""
        return low + self.uniform(0, high - low + 1).astype(np.int64)

    def note(self, template: str, *values: Any) -> None:
        """Say what was drawn, for captions: `template` is formatted with each sample's `values`."""
        self.notes.append((template, values))
