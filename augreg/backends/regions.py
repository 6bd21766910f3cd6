"""The part of each image that its plan reads, so that no more than that travels to a device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from augreg.backends import sampling
from augreg.core.rng import Ints
from augreg.ops.joins import Collage
from augreg.ops.plan import Plan
from augreg.ops.stages import REPEATING, Stage, Warp
from augreg.steps.base import affine

_MARGIN = 2  # pixels, for rounding
_WIDEST = 16  # a wider filter's radius is limited by the source's size, so cropping would change it


def regions(plans: Sequence[Plan]) -> tuple[Ints, Ints]:
    """The (N, 2) starts and sizes, as rows and columns, of boxes that hold all that any of the plans reads."""
    starts, stops = zip(*(_box(plan.stages) for plan in plans), strict=True)
    return np.min(starts, 0), np.max(stops, 0) - np.min(starts, 0)


def within(plan: Plan, starts: Ints, sizes: Ints) -> Plan:
    """The same plan, for images that are cropped to these boxes."""
    first = plan.warps[0]
    to_source = affine(len(sizes), x=starts[:, 1], y=starts[:, 0])
    return plan.with_stages([first.from_stored(to_source, sizes, first.reductions), *plan.stages[1:]])


def _box(stages: Sequence[Stage]) -> tuple[Ints, Ints]:
    warp, following = stages[0], stages[min(1, len(stages) - 1)]
    assert isinstance(warp, Warp)
    # A mosaic, or the rest of a chain, reads the source through this warp with a filter of its own.
    if warp.lattices is not None or isinstance(following, Collage) or getattr(following, "joined", False):
        return np.zeros_like(warp.source_sizes), warp.source_sizes
    geometry, whole = sampling.lower_warp(warp).geometry.astype(np.float64), warp.source_sizes
    # A homography takes the output's rectangle to the hull of its corners. Waves first move a point by `sway` at most.
    sway = np.abs(warp.waves[..., 3:]).sum(1)
    (left, top), (right, bottom) = -sway.T, (warp.sizes[:, ::-1] - 1 + sway).T
    corners = np.array([[left, right, left, right], [top, top, bottom, bottom], np.ones((4, len(whole)))])
    x, y, depth = np.einsum("nij,jkn->ikn", geometry[:, :9].reshape(-1, 3, 3), corners)
    points = np.stack([y, x], -1) / depth.clip(sampling.LEAST_DEPTH)[..., None]

    radii = geometry[:, [sampling.RADIUS_Y, sampling.RADIUS_X]]
    reach = sampling.reach_of(sampling.filter_of(warp), radii) + _MARGIN
    low, high = points.min(0), points.max(0)
    mirrored = np.isin(warp.borders, REPEATING)[:, None] & ((low < 0) | (high > whole - 1))
    # Outside the source, the other borders read what the nearest point inside would.
    low, high = low.clip(0, whole - 1), high.clip(0, whole - 1)
    everything = mirrored | ((depth.min(0) < 0.01) | (radii.max(1) >= _WIDEST))[:, None]
    starts = np.where(everything, 0, np.floor(low - reach).clip(0))
    stops = np.where(everything, whole, np.minimum(np.ceil(high + reach) + 1, whole))
    return starts.astype(np.int64), stops.astype(np.int64)
