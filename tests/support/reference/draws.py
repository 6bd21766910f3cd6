"""The keyed random numbers, in plain integers."""

import hashlib

import numpy as np
from scipy import special


def _digest(*parts):
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") // 2


def _splitmix(state, *positions):
    for position in positions:
        state = (state + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    return state


def sample_key(seed, epoch, sample_id, occurrence):
    return _splitmix(_digest(seed, 0), epoch, int(sample_id), occurrence)


class Draws:
    """One step's numbers for one sample. The first decides whether the sample gets the step."""

    def __init__(self, key, name):
        self.state, self.used = _splitmix(key, _digest(name)), 0

    def uniform(self, low=0.0, high=1.0):
        self.used += 1
        return low + (high - low) * (_splitmix(self.state, self.used - 1) >> 11) / 2**53

    def several(self, *shape):
        return np.reshape([self.uniform() for _ in range(np.prod(shape))], shape)

    def integer(self, low, high):
        return int(low) + int(self.uniform(0, high - low + 1))

    def pixel_bits(self, shape):
        """32 bits for each value of a channels-last image."""
        first, second = (int(self.uniform(0, 2**24)) * 0x9E3779B9 for _ in range(2))
        index = np.arange(np.prod(shape), dtype=np.uint64).reshape(shape[2], *shape[:2]).transpose(1, 2, 0)
        x = (index + first) % 2**32
        x = ((x ^ x >> 16) * 0x7FEB352D + second) % 2**32
        x = (x ^ x >> 15) * 0x846CA68B % 2**32
        return x ^ x >> 16

    def box(self, size, scale, ratio):
        """The height and width of the first of ten tries that fits, or zeros. `ratio` is width over height."""
        for area, aspect in self.several(2, 10).T:
            area = np.interp(area, (0, 1), scale) * size[0] * size[1]
            aspect = np.exp(np.interp(aspect, (0, 1), np.log(ratio)))
            height, width = round(np.sqrt(area / aspect)), round(np.sqrt(area * aspect))
            if 1 <= height <= size[0] and 1 <= width <= size[1]:
                return height, width
        return 0, 0


def normal(bits):
    """augreg's are within 0.001 of these."""
    return special.ndtri((bits >> 1 | 1) / 2**32) * np.where(bits & 1, 1, -1)


def uniform(bits):
    return (bits >> 8) / 2**24


def around(value, center=0):
    return value if isinstance(value, tuple) else (center - value, center + value)


def pair(value):
    return value if isinstance(value, tuple) else (value, value)
