"""Run plans that put parts of other samples into a picture, on any back end.

The stages are cut at the last mosaic or paste. What comes before it is an ordinary plan, and so is what comes after.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from augreg import backends
from augreg.backends import Backend, Lowered, Output, batching, sampling
from augreg.backends.numba import mosaic
from augreg.backends.pieces import Pieces
from augreg.backends.plain import upload
from augreg.core.rng import Floats, Ints
from augreg.ops.batch import Batch, of_stacks, to_tensor
from augreg.ops.joins import PIECES, Collage, Paste
from augreg.ops.stages import Sizes, Stage, Warp, all_equal, unmoved


class Joining:
    """A `Lowered` that lowers each batch when it comes, because its kernels must know where the partners lie."""

    def __init__(self, backend: Backend, stages: Sequence[Stage]) -> None:
        self._backend, self._stages = backend, stages
        self._at = max(at for at, stage in enumerate(stages) if isinstance(stage, Collage | Paste))

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        lowered, batch = self.joined(batch, rows)
        return lowered.run(batch, slice(0, len(batch.sizes)), output)

    def joined(self, batch: Batch, rows: slice) -> tuple[Lowered, Batch]:
        """What is left to run for these rows, and on which images. It can be run for one sample at a time."""
        stages, backend, count = [stage.take(rows) for stage in self._stages], self._backend, len(batch.sizes)
        before, join, after = stages[: self._at], stages[self._at], stages[self._at + 1 :]
        if isinstance(join, Paste):
            images = backends.lower(backend, before, count, batch).run(batch, slice(0, count), Output())
            paste(images.unflatten(0, (count, batch.frames)), join)
            after, batch = [unmoved(join.sizes), *after], Batch([images], join.sizes, frames=batch.frames)
            return backends.lower(backend, after, count, batch), batch

        assert isinstance(join, Collage)
        if (folded := _foldable(before)) is None:
            lowered = backends.lower(backend, before, count, batch)
            listed = batching.render_each(lowered, batch, slice(0, count), join.sizes, Output())
            batch = Batch(list(listed), join.sizes, frames=batch.frames)
        chain = _first_chain(after)
        pieces = Pieces.of(join, chain)
        after = [unmoved(pieces.sizes), *after[len(chain) :]]
        if backend is backends.load("cpu"):
            backend, batch = mosaic.starting_with(pieces, pieces.sampled(folded), batch)
        else:
            batch = _pictures(backend, pieces, pieces.sampled(folded), batch)
        return backends.lower(backend, after, count, batch), batch


def paste(images: Tensor, stage: Paste) -> None:
    """In place, on (N, ..., H, W) images. Only the box around what is pasted is touched."""
    assert stage.masks is not None
    masks, patches = upload(stage.masks, images.device), []
    for row, partner in enumerate(stage.partners.tolist()):
        if len(lines := np.flatnonzero(stage.masks[row].any(1))):
            columns = np.flatnonzero(stage.masks[row].any(0))
            box = (..., slice(lines[0], lines[-1] + 1), slice(columns[0], columns[-1] + 1))
            patches.append((row, box, torch.where(masks[row][box], images[partner][box], images[row][box])))
    for row, box, patch in patches:  # only now, since a partner is pasted from as it was
        images[row][box] = patch


def least_shrink(stages: Sequence[Stage]) -> Floats:
    """By how much each source may be reduced, with no loss of detail in any picture that shows it."""
    first, collage = stages[0], stages[min(1, len(stages) - 1)]
    assert isinstance(first, Warp)
    if not isinstance(collage, Collage) or _foldable([first]) is None:
        return sampling.least_shrink(first).astype(float)
    pieces, least = Pieces.of(collage, _first_chain(stages[2:])), np.full(len(first.sizes), np.inf)
    shown = collage.shown.ravel()
    np.minimum.at(least, pieces.sources[shown], sampling.least_shrink(pieces.sampled(first)[0])[shown])
    return least


def _foldable(before: Sequence[Stage]) -> Warp | None:
    """The only stage before a mosaic, if its matrices can be multiplied into the pieces'."""
    only = before[0]
    return (
        only
        if len(before) == 1 and isinstance(only, Warp) and only.is_plain and not only.waves.size
        else None
    )


def _first_chain(stages: Sequence[Stage]) -> list[Warp]:
    joined = itertools.takewhile(lambda stage: isinstance(stage, Warp) and stage.joined, stages[1:])
    return [stage for stage in (stages[0], *joined) if isinstance(stage, Warp)]


def _pictures(backend: Backend, pieces: Pieces, sampled: list[Warp], batch: Batch) -> Batch:
    """Layer by layer, with the back end's own warps."""
    samples, device = (
        [to_tensor(one.stacks[0]) for one in batch.samples()],
        batch.device or torch.device("cpu"),
    )
    fill, sizes = upload(np.array(sampled[0].fill, np.float32)[:, None, None], device), pieces.sizes
    stacks: list[Tensor] = []
    for count, size in [(len(sizes), sizes[0])] if all_equal(sizes) else [(1, size) for size in sizes]:
        stacks.append(fill.expand(count, batch.frames, batch.channels, *size.tolist()).clone())
    for rows, box in pieces.calls(batch.device is None):
        warps = [warp.take(rows) for warp in sampled] if box is None else pieces.cropped(sampled, rows)
        own = of_stacks([samples[source] for source in pieces.sources[rows].tolist()])
        own = own._replace(sizes=np.ascontiguousarray(own.sizes[:: batch.frames]), frames=batch.frames)
        layer = backends.lower(backend, warps, len(rows), own).run(own, slice(0, len(rows)), Output())
        layer, inside = (
            layer.unflatten(0, (len(rows), batch.frames)),
            shown(backend, pieces, rows, box, device),
        )
        if box is None:
            owners = upload(rows // PIECES, device)
            stacks[0][owners] = torch.where(inside[:, None, None], layer, stacks[0][owners])
        else:
            owner = int(rows[0]) // PIECES
            picture = (stacks[0][owner] if len(stacks) == 1 else stacks[owner][0])[..., box[0], box[1]]
            picture.copy_(torch.where(inside[0], layer[0], picture))
    return Batch([stack.flatten(0, 1) for stack in stacks], sizes, frames=batch.frames)


def shown(
    backend: Backend, pieces: Pieces, rows: Ints, box: tuple[slice, slice] | None, device: torch.device
) -> Tensor:
    """For each of these pieces, the pixels that show it: of its whole picture, or of its `box`."""
    first, *later = (
        [warp.take(rows) for warp in pieces.warps] if box is None else pieces.cropped(pieces.warps, rows)
    )
    # The piece is a mask of one pixel, stretched over its image.
    stretch = np.tile(np.eye(3), (len(rows), 1, 1))
    stretch[:, [0, 1], [0, 1]] = first.source_sizes[:, ::-1]
    single: Sizes = np.ones_like(first.source_sizes)
    ones = torch.ones((len(rows), 1, 1, 1), dtype=torch.uint8, device=device)
    return backend.warp_masks([first.from_stored(stretch, single), *later], list(ones), 0, torch.uint8).bool()
