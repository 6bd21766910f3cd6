"""Soft targets after mixing: each sample's label counts for the fraction of its pixels that is delivered."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from augreg import backends
from augreg.backends import joining
from augreg.backends.pieces import Pieces
from augreg.core.rng import Ints
from augreg.ops.batch import of_stacks
from augreg.ops.joins import PIECES, Collage
from augreg.ops.stages import Mix, Stage, Warp
from augreg.targets.objects import outlines

Rows = NDArray[np.float32]


def mixed_targets(targets: Rows, stages: Sequence[Stage]) -> Rows:
    for at, stage in enumerate(stages):
        if isinstance(stage, Collage):
            return _with_mosaic(mixed_targets(targets, stages[:at]), stages[:at], stage, stages[at + 1 :])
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
    maps = np.ones((len(targets), 1, *geometry[0].sizes[0]), np.float32)
    weights, sources = _delivered(geometry, maps, np.arange(len(targets))[:, None])
    return _weighted(targets[sources], weights, mixed)


def _with_mosaic(targets: Rows, before: Sequence[Stage], collage: Collage, after: Sequence[Stage]) -> Rows:
    """`targets` are the samples' as the mosaic finds them."""
    count, later = len(targets), [stage for stage in after if isinstance(stage, Warp | Mix)]
    of_pieces = targets[collage.sources]
    if (relabels := collage.relabels) is not None:
        for row, old in np.argwhere(relabels != np.arange(relabels.shape[1])):
            of_pieces[row, :, old] -= (moved := targets[collage.sources[row], old])
            of_pieces[row, :, relabels[row, old]] += moved
    first_mix = next((at for at, stage in enumerate(later) if isinstance(stage, Mix)), len(later))
    warps, rest = [stage for stage in later[:first_mix] if isinstance(stage, Warp)], later[first_mix:]
    pieces = Pieces.of(collage, warps)
    chain = [*(stage.take(pieces.sources) for stage in before if isinstance(stage, Warp)), *pieces.warps]
    rows = np.arange(count * PIECES)
    whole = outlines.rectangles(np.pad(chain[0].source_sizes[:, ::-1], [(0, 0), (2, 0)]), rows, rows)
    areas = (
        outlines.follow(whole, chain, len(rows))[0].areas(len(rows)).reshape(count, PIECES) * collage.shown
    )
    mixed = mixed_targets(_weighted(of_pieces, areas, of_pieces[:, 0]), rest)
    if not any(isinstance(stage, Warp) or _pastes_boxes(stage) for stage in rest):
        return mixed
    maps = joining.shown(backends.load("cpu"), pieces, rows, None, torch.device("cpu")).numpy()
    maps = maps.reshape(count, PIECES, *maps.shape[1:]) * collage.shown[..., None, None].astype(np.float32)
    weights, sources = _delivered(rest, maps, rows.reshape(count, PIECES))
    return _weighted(of_pieces.reshape(len(rows), -1)[sources], weights, mixed)


def _weighted(targets: Rows, weights: NDArray[np.float64], otherwise: Rows) -> Rows:
    """The mean of each sample's (S, K) targets. An image that is all fill gets its row of `otherwise`."""
    total = weights.sum(1, keepdims=True)
    mean = np.einsum("ns,nsk->nk", weights / np.maximum(total, 1e-6), targets)
    return np.where(total > 1e-6, mean, otherwise).astype(np.float32)


def _pastes_boxes(mix: Mix) -> bool:
    left, top, right, bottom = mix.boxes.T
    return bool(((mix.amounts > 0) & ((right - left) * (bottom - top) != mix.sizes.prod(1))).any())


def _delivered(stages: Sequence[Warp | Mix], maps: Rows, sources: Ints) -> tuple[NDArray[np.float64], Ints]:
    """How many output pixels come from each of a sample's sources, and which those are.

    The (N, S, H, W) `maps` of the pixels of the (N, S) `sources` go through the same stages as the images.
    """
    count, total = len(sources), sources.size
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
            if sources.shape[1] > total:  # never more maps than there are sources
                by_source = np.zeros((count, total, *maps.shape[2:]), np.float32)
                np.add.at(by_source, (np.arange(count)[:, None], sources), maps)
                maps, sources = by_source, np.tile(np.arange(total), (count, 1))
    return maps.sum((2, 3), dtype=np.float64).clip(min=0), sources
