"""Point operations that reorder or drop whole channels."""

from __future__ import annotations

from typing import Any

import numpy as np

from augreg.backends.numba.memory import load_wide, store
from augreg.backends.numba.noise import one_uniform
from augreg.backends.numba.records import Parameters, Tile, numbers
from augreg.backends.numba.vector import WIDE, zeros
from augreg.core.jit import routine


@routine
def shuffle_channels(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2 = numbers(parameters, 2)
    for channel in range(1, tile.channels):
        partner = int(one_uniform(channel, key_1, key_2) * np.float32(channel + 1))
        own, other = tile.values + channel * tile.stride, tile.values + partner * tile.stride
        for at in range(0, tile.rows * tile.width if partner < channel else 0, WIDE):
            kept = load_wide(own, at)
            store(own, at, load_wide(other, at))
            store(other, at, kept)


@routine
def drop_channels(tile: Tile, parameters: Parameters, spare: Any) -> None:
    key_1, key_2, count, value = numbers(parameters, 4)
    left = min(int(count), tile.channels - 1)
    for channel in range(tile.channels):
        if one_uniform(channel, key_1, key_2) * np.float32(tile.channels - channel) < left:
            left -= 1
            for at in range(0, tile.rows * tile.width, WIDE):
                store(tile.values, channel * tile.stride + at, zeros(WIDE) + value)
