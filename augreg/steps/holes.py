"""Steps that cover several boxes, and can tell the targets about it. They work in the units at their place."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import flag, integer, number, show
from augreg.core.rng import Floats, Ints, Stream
from augreg.ops import noise
from augreg.ops.stages import Parameter, Sizes
from augreg.steps.arguments import Range, Size, WholeRange, ends, pair, several, span, two_sides
from augreg.steps.base import OperationStep, Traits
from augreg.steps.erasing import Value, box_parameters, channels_of, checked_value
from augreg.steps.noise import noise_keys

_CONTENTS: dict[Any, int] = {"noise": noise.NOISE, "color": noise.COLOR}
_MOST_CELLS = 100_000


class Covering(OperationStep):
    """A step that fills the boxes that it draws."""

    operation = noise.fill_boxes
    value: Value
    mask_value: float | None
    hides_objects: bool

    def checked(self) -> dict[str, Any]:
        return {
            "value": checked_value(self.value, _CONTENTS),
            "mask_value": None
            if self.mask_value is None
            else number("mask_value", self.mask_value, -1e9, 1e9),
            "hides_objects": flag("hides_objects", self.hides_objects),
        }

    @property
    def traits(self) -> Traits:
        covers = self.hides_objects or self.mask_value is not None
        return super().traits._replace(channels=channels_of(self.value), covers_targets=covers)

    def boxes(self, rng: Stream, size: Sizes) -> tuple[Ints, Ints]:
        """The boxes' top left corners and their sizes, both (2, K, N), with the rows first."""
        raise NotImplementedError

    def parameters(self, rng: Stream, size: Sizes) -> dict[str, Parameter]:
        keys, (corners, sides) = noise_keys(rng), self.boxes(rng, size)
        rng.note("{} holes", sides.all(0).sum(0))
        boxes = np.concatenate([corners[::-1], (corners + sides)[::-1]]).T
        return box_parameters(boxes, 0 if isinstance(self.value, str) else self.value) | {
            **keys,
            "content": _CONTENTS.get(self.value, noise.VALUE),
            "mask_value": math.nan if self.mask_value is None else self.mask_value,
            "hides_objects": self.hides_objects,
        }


@dataclass(frozen=True)
class Holes(Covering):
    """Cover several boxes at random places, as in Cutout and albumentations' CoarseDropout.

    Args:
        count: The number of boxes, as the value or a range.
        height: Each box's height, as the value or a range: in pixels, or below 1 as a fraction of the image's.
            With `None`, it is the image's.
        width: Each box's width, likewise.
        value: What fills the boxes: a number, one for each channel, `"noise"` for uniform noise in 0..1, or `"color"`
            for a random color in each box.
        p: The chance that a sample gets the step.
        mask_value: What masks get under the boxes. With `None` they stay as they are. The masks of `Objects` get 0,
            and only together with `hides_objects`.
        hides_objects: Keypoints under a box become invisible, and objects shrink to what is left of them, or are
            dropped if that is too little.
        area: With `ratio`, this replaces `height` and `width`: the range of a box's fraction of the image's area. It
            is narrowed until a box of any ratio fits.
        ratio: The range of a box's width over its height.

    Examples:
        >>> int((ar.Pipeline([ar.Holes(1, 4, 5)])(np.ones((20, 20), np.float32)) == 0).sum())
        20
    """

    count: WholeRange = (1, 2)
    height: Range | None = (0.1, 0.2)
    width: Range | None = (0.1, 0.2)
    value: Value = 0.0
    p: float = 1.0
    _: KW_ONLY
    mask_value: float | None = None
    hides_objects: bool = False
    area: tuple[float, float] | None = None
    ratio: tuple[float, float] = (0.3, 3.3)

    def checked(self) -> dict[str, Any]:
        return {
            "count": span("count", self.count, 0, 1000, check=integer),
            "height": _side("height", self.height),
            "width": _side("width", self.width),
            "area": None if self.area is None else pair("area", self.area, 0, 1),
            "ratio": pair("ratio", self.ratio, 1e-3, 1e3),
        } | super().checked()

    def boxes(self, rng: Stream, size: Sizes) -> tuple[Ints, Ints]:
        counts, most, whole = rng.integers(*ends(self.count)), max(ends(self.count)[1], 1), size.T[:, None]
        first, second = rng.block(2 * most).reshape(2, most, -1)
        if self.area is None:
            sides = np.array([_lengths(self.height, whole[0], first), _lengths(self.width, whole[1], second)])
        else:
            sides = _of_area(self.area, self.ratio, whole, first, second)
        sides *= np.arange(most)[:, None] < counts
        return (rng.block(2 * most).reshape(sides.shape) * (whole - sides + 1)).astype(np.int64), sides


def _side(name: str, value: Any) -> Range | None:
    if value is None:
        return None
    checked: Range = span(name, value, 0, limits.MAX_SIDE)
    return checked if ends(checked)[1] < 1 else span(name, value, 0, limits.MAX_SIDE, check=integer)


def _lengths(lengths: Range | None, whole: Ints, draws: Floats) -> Ints:
    if lengths is None:
        return np.broadcast_to(whole, draws.shape)
    low, high = ends(lengths)
    if high < 1:
        return (whole * (low + (high - low) * draws)).astype(np.int64)
    low, high = np.minimum(low, whole), np.minimum(high, whole)
    return low + (draws * (high - low + 1)).astype(np.int64)


def _of_area(
    area: tuple[float, float], ratio: tuple[float, float], whole: Ints, first: Floats, second: Floats
) -> Ints:
    height, width = whole
    least = area[0] * height * width
    most = np.minimum(area[1] * height * width, np.minimum(ratio[0] * height**2, width**2 / ratio[1]))
    pixels, aspect = least + (most - least) * first, ratio[0] + (ratio[1] - ratio[0]) * second
    return np.sqrt([pixels / aspect, pixels * aspect]).round().astype(np.int64) * (most >= least)


@dataclass(frozen=True)
class GridHoles(Covering):
    """Cut the image into a grid, and cover a box in each cell, as in GridMask and albumentations' GridDropout.

    Args:
        ratio: A box's sides as a fraction of its cell's.
        grid: The number of cells along each side, or (rows, columns). With `None`, cells are about a tenth of a side.
        value: As in `Holes`.
        p: The chance that a sample gets the step.
        cell: The cells' side in pixels, as the value or a range. It replaces `grid`.
        offset: Where a box lies in its cell, as (x, y) in pixels. With `None`, each lies at a random place.
        mask_value: As in `Holes`.
        hides_objects: As in `Holes`.

    Examples:
        >>> ar.Pipeline([ar.GridHoles(0.5, grid=4)])(np.ones((16, 16), np.float32)).mean().item()
        0.75
    """

    ratio: float = 0.5
    grid: Size | None = None
    value: Value = 0.0
    p: float = 1.0
    _: KW_ONLY
    cell: WholeRange | None = None
    offset: tuple[int, int] | None = None
    mask_value: float | None = None
    hides_objects: bool = False

    def checked(self) -> dict[str, Any]:
        if self.offset is not None and len(several("offset", self.offset, 0, limits.MAX_SIDE, integer)) != 2:
            raise ValueError(f"offset must be (x, y), not {show(self.offset)}")
        return {
            "ratio": number("ratio", self.ratio, 0, 1),
            "grid": None if self.grid is None else two_sides("grid", self.grid, 256),
            "cell": None if self.cell is None else span("cell", self.cell, 2, limits.MAX_SIDE, check=integer),
            "offset": None if self.offset is None else tuple(map(int, self.offset)),
        } | super().checked()

    def boxes(self, rng: Stream, size: Sizes) -> tuple[Ints, Ints]:
        whole = size.T
        if self.cell is None and self.grid is not None:
            counts = np.minimum(np.array(ends(self.grid))[:, None], whole)
        else:
            cell = np.maximum(whole // 10, 2) if self.cell is None else rng.integers(*ends(self.cell))
            counts = np.maximum(whole // cell, 1)
        if (most := int(counts.prod(0).max())) > _MOST_CELLS:
            raise ValueError(
                f"GridHoles would cut an image into {most:,} cells; the limit is {_MOST_CELLS:,}"
            )
        # A sample's draws lie in the order of its cells, so they don't depend on the others' grids.
        draws, numbers = rng.block(4 * most).reshape(most, 4, -1).transpose(1, 0, 2), np.arange(most)[:, None]
        places = np.array(np.divmod(numbers, counts[1]))
        # The pixels that are left over go to random rows and columns, one each.
        ranks = np.where(numbers < counts[:, None], draws[:2], 2).argsort(1).argsort(1)
        lengths = (whole // counts)[:, None] + (ranks < (whole % counts)[:, None])
        starts, cells = (np.take_along_axis(one, places, 1) for one in (lengths.cumsum(1) - lengths, lengths))
        sides = np.minimum(np.maximum(cells * self.ratio, 1), cells - 1).astype(np.int64) * (
            places[0] < counts[0]
        )
        if self.offset is None:
            return starts + (draws[2:] * (cells - sides + 1)).astype(np.int64), sides
        return np.minimum(starts + np.array(self.offset[::-1])[:, None, None], whole[:, None] - sides), sides
