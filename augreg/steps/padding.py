"""Steps that move the canvas's sides: padding, and crops by their distance from the sides."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, is_number, show
from augreg.core.rng import Ints
from augreg.steps import arguments
from augreg.steps.arguments import Range, Size, around, ends, span
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, moved
from augreg.steps.resizing import shown

# How much of the added height and width lies before the image.
_ANCHORS = {
    "center": (0.5, 0.5),
    "top_left": (0, 0),
    "top_right": (0, 1),
    "bottom_left": (1, 0),
    "bottom_right": (1, 1),
}


def _padded(request: DrawRequest, before: Ints, after: Ints, keep_size: bool = False) -> list[Action]:
    """`before` and `after` are (N, 2): the rows and columns to add, or if negative to cut."""
    window = request.size + before + after
    out = request.size if keep_size else window
    return moved(
        request, shown((-before[:, 1], -before[:, 0], window[:, 1], window[:, 0]), request.size, out), out
    )


@dataclass(frozen=True)
class Pad(Step):
    """Enlarge the canvas, and show the border there. It is the same in evaluation, where "random" is "center".

    Args:
        padding: Pixels for all sides, for (sides, top and bottom), or for (left, top, right, bottom).
        size: Then pad an image that is smaller than this up to it.
        multiple: Then pad the sides up to multiples of this: one number, or one for the height and one for the width.
        anchor: Where `size` and `multiple` put the image: "center", "top_left", "top_right", "bottom_left",
            "bottom_right" or "random".

    Examples:
        >>> ar.Pipeline([ar.Pad(size=(40, 40), multiple=32)])(np.zeros((20, 70), np.uint8)).shape
        torch.Size([1, 64, 96])
    """

    padding: int | tuple[int, ...] = 0
    _: KW_ONLY
    size: Size = 1
    multiple: Size = 1
    anchor: str = "center"
    traits = Traits(actions=(Move,), copies=True, hides_cropped=True)

    def checked(self) -> dict[str, Any]:
        return {
            "padding": arguments.sides("padding", self.padding),
            "size": arguments.size("size", self.size),
            "multiple": arguments.size("multiple", self.multiple),
            "anchor": choice("anchor", self.anchor, (*_ANCHORS, "random")),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        rng, (left, top, right, bottom) = request.rng, arguments.four_sides(self.padding)
        padded, multiple = np.add(request.size, (top + bottom, left + right)), np.array(ends(self.multiple))
        spare = -(-np.maximum(padded, ends(self.size)) // multiple) * multiple - padded
        before = (
            rng.block(2).T * (spare + 1) if self.anchor == "random" else spare * _ANCHORS[self.anchor]
        ).astype(np.int64)
        rng.note("pad to {}×{}", *(padded + spare).T)
        return _padded(request, np.add(before, (top, left)), np.add(spare - before, (bottom, right)))

    def for_eval(self) -> Step:
        return replace(self, anchor="center") if self.anchor == "random" else self


@dataclass(frozen=True)
class Crop(Step):
    """Keep a fixed box of the image. It is the same in evaluation.

    Args:
        box: (left, top, right, bottom) in pixels. Beyond the image it shows the border.

    Examples:
        >>> ar.Pipeline([ar.Crop((10, 0, 30, 5))])(np.zeros((20, 70), np.uint8)).shape
        torch.Size([1, 5, 20])
    """

    box: tuple[int, int, int, int]
    traits = Traits(actions=(Move,), copies=True, ends_warp=True)

    def checked(self) -> dict[str, Any]:
        box = arguments.several("box", self.box, -limits.MAX_SIDE, limits.MAX_SIDE, integer)
        if len(box) != 4 or box[2] <= box[0] or box[3] <= box[1]:
            raise ValueError(
                f"box must be (left, top, right, bottom) around at least one pixel, not {show(self.box)}"
            )
        arguments.size("box", (box[3] - box[1], box[2] - box[0]))
        return {"box": box}

    def act(self, request: DrawRequest) -> list[Action]:
        left, top, right, bottom = self.box
        request.rng.note("crop at {},{}", left, top)
        return _padded(
            request, np.tile((-top, -left), (len(request.size), 1)), (bottom, right) - request.size
        )

    def for_eval(self) -> Step:
        return self


@dataclass(frozen=True)
class CropAndPad(Step):
    """Move each side of the canvas by a random amount: outward to pad, and inward to crop.

    Args:
        amount: A range as a fraction of the side, where negative crops. Or four pairs, for left, top, right and bottom.
        p: The chance that a sample gets the step.
        pixels: Whether `amount` is in pixels.
        keep_size: Whether the result is resized to the size that the image had.
        same_sides: Whether all sides share one draw.
        whole: Whether each whole number of pixels in the range is as likely. Otherwise a draw is rounded toward 0.

    Examples:
        >>> step = ar.CropAndPad((-5, -5), pixels=True, keep_size=False)
        >>> ar.Pipeline([step])(np.zeros((20, 70), np.uint8)).shape
        torch.Size([1, 10, 60])
    """

    amount: Range | tuple[tuple[float, float], ...]
    p: float = 1.0
    _: KW_ONLY
    pixels: bool = False
    keep_size: bool = True
    same_sides: bool = False
    whole: bool = False

    def checked(self) -> dict[str, Any]:
        flags = {
            name: flag(name, getattr(self, name)) for name in ("pixels", "keep_size", "same_sides", "whole")
        }
        low, high = (-limits.MAX_SIDE, limits.MAX_SIDE) if self.pixels else (-1, 10)
        if isinstance(self.amount, tuple | list) and len(self.amount) == 4 and not is_number(self.amount[0]):
            return flags | {"amount": tuple(arguments.pair("amount", one, low, high) for one in self.amount)}
        return flags | {"amount": span("amount", self.amount, low, high, most=-low)}

    @property
    def _ranges(self) -> Any:
        """(4, 2)."""
        return np.broadcast_to(around(self.amount), (4, 2))

    @property
    def traits(self) -> Traits:
        pads = bool(self._ranges.max() > 0)
        return Traits(actions=(Move,), copies=not self.keep_size, stays_inside=not pads, hides_cropped=pads)

    def act(self, request: DrawRequest) -> list[Action]:
        rng, size = request.rng, request.size
        lengths = np.ones((len(size), 4)) if self.pixels else np.tile(size[:, ::-1], 2)
        low, high = (end * lengths for end in self._ranges.T)
        units = rng.block(1 if self.same_sides else 4).T
        if self.whole:  # a side's place is rounded down, so the far sides cut more
            low, high = (
                np.hstack([np.ceil(end[:, :2] - 1e-9), np.floor(end[:, 2:] + 1e-9)]) for end in (low, high)
            )
        amounts = (
            low + np.floor(units * (high - low + 1)) if self.whole else low + units * (high - low)
        ).astype(np.int64)
        before = np.maximum(amounts[:, 1::-1], 1 - size)  # at least one pixel is left
        after = np.maximum(amounts[:, :1:-1], 1 - size - np.minimum(before, 0))
        rng.note("sides {:+d},{:+d},{:+d},{:+d}", *before.T[::-1], *after.T[::-1])
        return _padded(request, before, after, self.keep_size)
