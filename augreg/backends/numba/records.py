"""What the kernels pass to each other."""

from __future__ import annotations

from typing import Any, NamedTuple


class Layout(NamedTuple):
    """Of a source image in its flat array. Steps count elements."""

    height: int
    width: int
    channels: int
    row_step: int
    column_step: int
    channel_step: int
    white: float  # the stored value that means 1
    border: int
    fill: float


class Tile(NamedTuple):
    """Some whole rows of an output image, as one plane per channel.

    A plane has room for whole vectors past its last pixel, so that no loop needs a scalar tail.
    """

    values: Any
    stride: int  # between planes
    channels: int
    top: int
    rows: int
    height: int
    width: int
