"""The crops and paddings of the standard detection recipes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import integer
from augreg.core.jit import helper, kernel
from augreg.core.rng import Floats, Ints
from augreg.ops.plan import CORNER
from augreg.ops.stages import Sizes
from augreg.steps import arguments
from augreg.steps.arguments import Size, ends
from augreg.steps.base import Action, DrawRequest, Move, Step, Traits, affine
from augreg.steps.resizing import Resize

_ROUNDS = 16  # of picking an overlap. If all fail, the image stays whole


def _window(request: DrawRequest, name: str, starts: Floats | Ints, sizes: Floats | Ints) -> list[Action]:
    """Show the pixels of (N, 2) `sizes` from `starts` on, both as rows and columns."""
    on = request.mask[:, None]
    starts, sizes = (starts * on).astype(np.int64), np.where(on, sizes, request.size).astype(np.int64)
    request.rng.note(name + " {}×{} at {},{}", *sizes.T, *starts.T[::-1])
    y, x = ((request.size - sizes) / 2 - starts).T
    return [Move(affine(len(sizes), x=x, y=y), sizes)]


@dataclass(frozen=True)
class ZoomOut(Step):
    """Put the image at a random place on a larger canvas of the pipeline's fill, as SSD does for small objects.

    Args:
        scale: the least and the most by which the canvas's sides exceed the image's, as factors.
        p: the chance for each sample.

    Examples:
        >>> ar.Pipeline([ar.ZoomOut((2, 2), p=1)])(np.zeros((10, 20, 3), np.uint8)).shape
        torch.Size([3, 20, 40])
    """

    scale: tuple[float, float] = (1.0, 4.0)
    p: float = 0.5
    traits = Traits(actions=(Move,), pads_with_fill=True, copies=True)

    def checked(self) -> dict[str, Any]:
        return {"scale": arguments.pair("scale", self.scale, 1, 100)}

    def act(self, request: DrawRequest) -> list[Action]:
        sizes = np.floor(request.size * request.rng.uniform(*self.scale)[:, None])
        return _window(
            request, "zoom out to", -np.floor((sizes - request.size) * request.rng.block(2).T), sizes
        )


@dataclass(frozen=True)
class IoUCrop(Step):
    """SSD's crop: a random window that overlaps an object enough. Objects whose centers lie outside it are dropped.

    Each sample picks one of `overlaps`, and tries windows until one holds the center of a box and has at least that
    IoU with it. If none does, it picks again. An image with no objects stays whole. It needs `targets=ar.Objects(…)`,
    and the output's size varies.

    Args:
        scale: the range of each of the window's sides, as fractions of the image's.
        ratio: the range of its width over its height.
        overlaps: the least IoUs to pick from. 1 leaves the image whole.
        trials: the number of windows that are tried for each pick.
        p: the chance for each sample.

    Examples:
        >>> pipeline = ar.Pipeline([ar.IoUCrop(), ar.Resize((32, 32))], targets=ar.Objects("xyxy"))
        >>> image, target = pipeline(np.zeros((60, 80, 3), np.uint8), {"boxes": [[10, 10, 50, 40]], "labels": [1]})
        >>> target["labels"].tolist()
        [1]
    """

    scale: tuple[float, float] = (0.3, 1.0)
    ratio: tuple[float, float] = (0.5, 2.0)
    overlaps: tuple[float, ...] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
    trials: int = 40
    p: float = 1.0
    traits = Traits(
        actions=(Move,), needs_regions=(CORNER,), drops_by_center=True, stays_inside=True, copies=True
    )

    def checked(self) -> dict[str, Any]:
        if not (overlaps := arguments.several("overlaps", self.overlaps, 0, 100)):
            raise ValueError("overlaps is empty, so there is nothing to pick")
        return {
            "scale": arguments.pair("scale", self.scale, 0, 1),
            "ratio": arguments.pair("ratio", self.ratio, 0, 1e3),
            "overlaps": overlaps,
            "trials": integer("trials", self.trials, 1, 1000),
        }

    def act(self, request: DrawRequest) -> list[Action]:
        windows = np.column_stack([np.zeros((len(request.size), 2)), request.size])
        if request.samples.regions is not None:
            boxes, rows = request.samples.regions.boxes((CORNER,))
            own = request.select(np.arange(len(request.samples.keys)))
            spans = np.stack([rows.searchsorted(own), rows.searchsorted(own, "right")], axis=1)
            overlaps = np.array(self.overlaps, float)[
                request.rng.block(_ROUNDS, 0, len(self.overlaps)).astype(int)
            ]
            draws = request.rng.block(_ROUNDS * self.trials * 4).reshape(_ROUNDS, self.trials, 4, -1)
            _search(draws, overlaps, boxes, spans, np.array([*self.scale, *self.ratio], float), windows)
        return _window(request, "crop", windows[:, :2], windows[:, 2:])


@helper
def _best_overlap(boxes: Any, left: float, top: float, width: float, height: float) -> float:
    """The highest IoU among the boxes whose centers the window holds, or -1."""
    best, right, bottom = -1.0, left + width, top + height
    for k in range(len(boxes)):
        x1, y1, x2, y2 = boxes[k, 0], boxes[k, 1], boxes[k, 2], boxes[k, 3]
        if left < (x1 + x2) / 2 < right and top < (y1 + y2) / 2 < bottom:
            shared = (min(x2, right) - max(x1, left)) * (min(y2, bottom) - max(y1, top))
            best = max(best, shared / ((x2 - x1) * (y2 - y1) + width * height - shared))
    return best


@kernel
def _search(draws: Any, overlaps: Any, boxes: Any, spans: Any, ranges: Any, windows: Any) -> None:
    """Each window is a top, a left, a height and a width, and starts as the whole image."""
    trials, least, most = draws.shape[1], ranges[0], ranges[1]
    for n in range(len(windows)):
        own, full_height, full_width = boxes[spans[n, 0] : spans[n, 1]], windows[n, 2], windows[n, 3]
        for attempt in range(_ROUNDS * trials):
            wanted, drawn = overlaps[attempt // trials, n], draws[attempt // trials, attempt % trials, :, n]
            if wanted >= 1:
                break
            height = np.floor(full_height * (least + (most - least) * drawn[0]))
            width = np.floor(full_width * (least + (most - least) * drawn[1]))
            top, left = np.floor((full_height - height) * drawn[2]), np.floor((full_width - width) * drawn[3])
            if (
                ranges[2] <= width / height <= ranges[3]
                and _best_overlap(own, left, top, width, height) >= wanted
            ):
                windows[n, 0], windows[n, 1], windows[n, 2], windows[n, 3] = top, left, height, width
                break


@dataclass(frozen=True)
class FixedSizeCrop(Step):
    """The crop of torchvision's large-scale jitter. One draw places both axes, and padding goes below and right."""

    size: Size
    traits = Traits(actions=(Move,), pads_with_fill=True, copies=True)

    def checked(self) -> dict[str, Any]:
        return {"size": arguments.size("size", self.size)}

    def act(self, request: DrawRequest) -> list[Action]:
        spare = (request.size - ends(self.size)).clip(min=0)
        sizes = np.tile(ends(self.size), (len(spare), 1))
        return _window(request, "crop", np.floor(spare * request.rng.uniform()[:, None]), sizes)


@dataclass(frozen=True)
class CropOfRandomSize(Step):
    """DETR's crop, at a random place. Each side is drawn from `sides`, in pixels, up to the image's own."""

    sides: tuple[int, int]
    traits = Traits(actions=(Move,), stays_inside=True, copies=True)

    def checked(self) -> dict[str, Any]:
        return {"sides": arguments.pair("sides", self.sides, 1, limits.MAX_SIDE, integer)}

    def act(self, request: DrawRequest) -> list[Action]:
        rng = request.rng
        sizes = np.stack(
            [rng.integers(*(np.minimum(end, side) for end in self.sides)) for side in request.size.T], 1
        )
        return _window(request, "crop", np.floor((request.size - sizes + 1) * rng.block(2).T), sizes)


@dataclass(frozen=True)
class DetrResize(Resize):
    """A resize of the shorter side, with the rounding that Hugging Face gives a side that `max_size` has capped."""

    def resized(self, size: Sizes) -> Sizes:
        assert self.max_size and not isinstance(self.size, tuple)
        short, long = size.min(1, keepdims=True), size.max(1, keepdims=True)
        exact = np.where(long / short * self.size > self.max_size, self.max_size * short / long, self.size)
        sizes = np.where(size == short, np.rint(exact), np.floor(exact * long / short))
        return np.where(short == np.rint(exact), size, sizes).astype(np.int64).clip(min=1)
