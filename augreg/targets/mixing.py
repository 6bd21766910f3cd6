"""Soft targets after mixing: each sample's label counts for the fraction of its pixels that is delivered."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from augreg import backends
from augreg.ops.batch import of_stacks
from augreg.ops.stages import Mix, Stage, Warp

Rows = NDArray[np.float32]


def mixed_targets(targets: Rows, stages: Sequence[Stage]) -> Rows:
    geometry = [stage for stage in stages if isinstance(stage, Warp | Mix)]
    geometry = list(itertools.dropwhile(lambda stage: isinstance(stage, Warp), geometry))
    mixed = targets
    for stage in geometry:
        if isinstance(stage, Mix):
            mixed = mixed + stage.fractions[:, None].astype(np.float32) * (mixed[stage.partners] - mixed)
    # Areas are enough, unless a pasted box is later moved, cropped or pasted over.
    uneven = [isinstance(stage, Warp) or _pastes_boxes(stage) for stage in geometry]
    first_box = next(
        (at for at, stage in enumerate(geometry) if uneven[at] and isinstance(stage, Mix)), len(uneven)
    )
    if not any(uneven[first_box + 1 :]):
        return mixed
    weights, sources = _delivered(geometry)
    total = weights.sum(1, keepdims=True)
    delivered = np.einsum("ns,nsk->nk", weights / np.maximum(total, 1e-6), targets[sources])
    return np.where(total > 1e-6, delivered, mixed).astype(np.float32)  # an image may be all fill


def _pastes_boxes(mix: Mix) -> bool:
    left, top, right, bottom = mix.boxes.T
    return bool(((mix.amounts > 0) & ((right - left) * (bottom - top) != mix.sizes.prod(1))).any())


def _delivered(stages: Sequence[Warp | Mix]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """How many output pixels come from each of a sample's sources, and which samples those are.

    A map of each source's pixels goes through the same stages as the images.
    """
    count = len(stages[0].sizes)
    maps, sources = np.ones((count, 1, *stages[0].sizes[0]), np.float32), np.arange(count)[:, None]
    for mixing, group in itertools.groupby(stages, lambda stage: isinstance(stage, Mix)):
        if not mixing:
            warps = [stage._replace(fill=(0.0,)) for stage in group if isinstance(stage, Warp)]
            lowered = backends.load("cpu").lower(warps, count, maps.shape[1])
            maps = lowered.run(of_stacks([maps]), slice(0, count), backends.Output()).numpy()
            continue
        for mix in group:
            assert isinstance(mix, Mix)
            left, top, right, bottom = mix.boxes.T[..., None, None, None]
            y, x = np.ogrid[: maps.shape[2], : maps.shape[3]]
            amounts = mix.amounts[:, None, None, None] * (
                ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))
            )
            maps = np.concatenate([maps * (1 - amounts), maps[mix.partners] * amounts], axis=1)
            sources = np.concatenate([sources, sources[mix.partners]], axis=1)
            if sources.shape[1] > count:  # never more maps than there are samples
                by_sample = np.zeros((count, count, *maps.shape[2:]), np.float32)
                np.add.at(by_sample, (np.arange(count)[:, None], sources), maps)
                maps, sources = by_sample, np.tile(np.arange(count), (count, 1))
    return maps.sum((2, 3), dtype=np.float64).clip(min=0), sources
