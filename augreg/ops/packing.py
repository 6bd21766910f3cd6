"""Images of mixed sizes in one flat buffer, which travels to a device in one copy."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from augreg.core.rng import Ints
from augreg.ops.stages import Sizes


class Packing(NamedTuple):
    """Each sample is a contiguous (frames, H, W, C) block, or (frames, C, H, W) if `planar`.

    The blocks may stand in any order, and what lies between them is never read.
    """

    offsets: Ints  # where each sample starts, in values
    channels: int
    planar: bool = False

    def views(self, buffer: Any, sizes: Sizes, frames: int) -> list[Any]:
        """(n, C, H, W) views of an array or tensor, one for each run of adjacent samples of one size."""
        values = sizes.prod(1) * (frames * self.channels)
        joined = (sizes[1:] == sizes[:-1]).all(1) & (np.diff(self.offsets) == values[:-1])
        cuts = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(sizes)] if len(sizes) else []
        stacks = []
        for first, stop in itertools.pairwise(cuts):
            block = buffer[self.offsets[first] : self.offsets[stop - 1] + values[first]]
            height, width = sizes[first].tolist()
            if self.planar:
                stacks.append(block.reshape(-1, self.channels, height, width))
            else:
                stacks.append(block.reshape(-1, height, width, self.channels).swapaxes(1, 3).swapaxes(2, 3))
        return stacks


def pack(sizes: Sizes, channels: int, frames: int = 1, planar: bool = False) -> tuple[Packing, int]:
    """The packing that puts samples one after another, and how many values its buffer needs."""
    values = sizes.prod(1) * (frames * channels)
    return Packing(values.cumsum() - values, channels, planar), int(values.sum())
