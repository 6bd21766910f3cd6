"""Steps that set the canvas for detection, segmentation and keypoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import number
from augreg.ops.plan import CORNER, KEYPOINT
from augreg.steps.arguments import Range, Size, around, ends, span
from augreg.steps.base import Action, Move, Request, Step, Traits, affine
from augreg.steps.crops import Box, CropOrResize


@dataclass(frozen=True)
class RandomResize(Step):
    """Resize the whole image by a random factor, as scale jitter before a crop.

    A pair gives the factors, and `RandomResize(0.25)` is 0.75..1.25.
    """

    scale: Range
    p: float = 1.0
    traits = Traits(actions=(Move,), fills_canvas=True)

    def checked(self) -> dict[str, Any]:
        return {"scale": span("scale", self.scale, 0.01, 100, most=0.99)}

    def act(self, request: Request) -> list[Action]:
        factor = np.where(request.mask, request.rng.uniform(*around(self.scale, 1)), 1)
        sizes = np.rint(request.size * factor[:, None]).astype(np.int64).clip(min=1)
        request.rng.note("resize to {}×{}", *sizes.T)
        down, across = (sizes / request.size).T
        return [Move(affine(len(sizes), xx=across, yy=down), sizes)]


@dataclass(frozen=True)
class CropAround(CropOrResize):
    """Crop around the sample's labeled keypoints or boxes, and resize to `size`. It is the same in evaluation.

    The window is `margin` times their extent, widened to the shape of `size`. A sample with none is shown whole, and
    one with a single point at its own scale.
    """

    size: Size
    margin: float = 1.25
    traits = Traits(actions=(Move,), needs_regions=(CORNER, KEYPOINT))

    def checked(self) -> dict[str, Any]:
        return super().checked() | {"margin": number("margin", self.margin, 0.01, 100)}

    def box(self, request: Request) -> Box:
        samples, shape = request.samples, np.array(ends(self.size)[::-1])
        low, high = np.full((len(samples.keys), 2), np.inf), np.full((len(samples.keys), 2), -np.inf)
        if samples.regions is not None:
            boxes, rows = samples.regions.boxes(self.traits.needs_regions)
            np.minimum.at(low, rows, boxes[:, :2])
            np.maximum.at(high, rows, boxes[:, 2:])
        low, high = request.select(low), request.select(high)
        found = np.isfinite(low)
        low, high = np.where(found, low, 0), np.where(found, high, request.size[:, ::-1])
        extent = high - low
        zoom = (extent * np.where(found, self.margin, 1) / shape).max(1, keepdims=True)
        window = np.where(extent.max(1, keepdims=True) < 1e-6, 1, zoom) * shape
        (left, top), (width, height) = ((low + high - window) / 2).T, window.T
        request.rng.note("crop {:.0f}×{:.0f} at {:z.0f},{:z.0f}", height, width, left, top)
        return left, top, width, height
