"""The usual resizes and crops with the input's size as a tensor, so that an export takes photos of any size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from augreg.backends import sampling
from augreg.engine.export.axes import AlongAxes, Axis, Link, size_along
from augreg.steps.arguments import ends
from augreg.steps.base import Step
from augreg.steps.crops import CenterCrop, CenterResizedCrop
from augreg.steps.resizing import CropOrResize, Letterbox, Resize, ResizeKeepRatio

_PROBES = (
    (0.61, 0.83),
    (1.37, 0.71),
    (2.3, 3.1),
    (3.7, 2.9),
    (1.13, 4.9),
    (5.3, 1.9),
)  # times the first step's size


class FreeSize(NamedTuple):
    """`like` is what the planner makes of `steps` for some size, of which all but the geometry holds for any."""

    steps: list[CropOrResize]
    like: AlongAxes
    border: int
    antialiases: bool

    def for_images(self, images: Tensor) -> AlongAxes:
        scale, offset = _geometry(
            self.steps, torch.stack([size_along(images, 3), size_along(images, 4)]).double()
        )
        radius = scale.clamp(min=1) if self.antialiases else torch.ones_like(scale)
        smallest = min(side for step in self.steps for side in ends(step.size))
        widest = (images.shape[3] + images.shape[4]) // smallest + 1 if self.antialiases else 1
        taps = int(2 * sampling.reach_of(self.like.filter, 1)) * widest
        down, across = (
            Axis(length, [Link(scale[at], offset[at], self.border)], radius[at], taps)
            for at, length in enumerate(ends(self.steps[-1].size))
        )
        return self.like._replace(down=down, across=across)


def free_size(steps: Sequence[Step], planned: Callable[[int, int], list[AlongAxes]]) -> FreeSize | None:
    """None unless the steps give one size, and the formulas here agree with the planner on several."""
    known = [step for step in steps if isinstance(step, Resize | Letterbox | CenterCrop | CenterResizedCrop)]
    if len(known) < len(steps) or any(getattr(step, "max_size", None) for step in known):
        return None
    sizes = (np.array(_PROBES) * max(*ends(known[0].size), 50)).astype(int).tolist()
    plans = [planned(*size) for size in sizes]
    axes = [axis for plan in plans for axis in plan[0][:2] if axis and len(plan) == len(axis.links) == 1]
    if len(axes) < 2 * len(plans):
        return None
    free = FreeSize(list(known), plans[0][0], axes[0].links[0].border, any(axis.radius > 1 for axis in axes))
    own = [free.for_images(torch.empty((0, 1, 1, *size), device="cpu")) for size in sizes]
    expected, found = (
        [[axis.length, float(axis.radius), *map(float, axis.links[0][:3])] for axis in some if axis]
        for some in (axes, [axis for one in own for axis in one[:2]])
    )
    is_alike = all(plan[0][2:] == free.like[2:] for plan in plans)
    return free if is_alike and np.allclose(found, expected, atol=1e-6) else None


def _geometry(steps: Sequence[CropOrResize], size: Tensor) -> tuple[Tensor, Tensor]:
    """Along (y, x), the scale and the offset from an output pixel's index to the source's."""
    scale, corner = torch.ones_like(size), torch.zeros_like(size)
    for step in steps:
        start, extent, size = _box(step, size)
        scale, corner = scale * extent / size, corner + scale * start
    return scale, corner + (scale - 1) / 2


def _box(step: CropOrResize, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The start and the extent of what the step shows, and the size that it gives."""
    wanted = torch.stack([torch.full_like(size[0], side) for side in ends(step.size)])
    if isinstance(step, CenterCrop):
        spare = (size - wanted) / 2
        rounded = {"even": spare.round(), "floor": spare.floor(), "trunc": spare.floor()}[step.rounding]
        return (
            rounded if step.rounding == "floor" else torch.where(spare < 0, spare.ceil(), rounded),
            wanted,
            wanted,
        )
    if isinstance(step, CenterResizedCrop):
        window = (size / wanted).min() * step.fraction * wanted
        return (size - window) / 2, window, wanted
    if isinstance(step, Letterbox):
        fitted = (size * (wanted / size).min()).round().clamp(min=1).minimum(wanted)
        margins = ((wanted - fitted) / 2).floor() * int(step.anchor == "center")
        return -margins * size / fitted, wanted * size / fitted, wanted
    assert isinstance(step, Resize)
    if isinstance(step, ResizeKeepRatio):
        wanted = (size / ((size / wanted).max() if step.inside else (size / wanted).min())).round()
    elif step.rounding or step.fit or not isinstance(step.size, tuple):
        factor = (wanted / size).min() if step.fit == "inside" else (wanted / size).max()
        # The excess stands in for exact integer division.
        exact = size * factor + 1e-9 * (step.rounding is None)
        wanted = exact.round() if step.rounding == "even" else exact.floor()
    return torch.zeros_like(size), size, wanted.clamp(min=1)
