"""CopyPaste's objects: which are pasted, and what is left of those that they cover."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from augreg.core.rng import Ints, Stream, derive
from augreg.ops.joins import Paste
from augreg.ops.stages import Bools, all_equal
from augreg.targets.geometry import Geometry
from augreg.targets.objects import masks as object_masks
from augreg.targets.objects import moving, outlines, polygons
from augreg.targets.objects.moving import Moved
from augreg.targets.objects.reading import Table
from augreg.targets.parts import Cover


def chosen(stage: Paste, moved: Moved, owners: Ints, can_be_pasted: Bools) -> Paste:
    """The stage with its objects and masks. `moved` are the objects as they are by then, in the pictures `owners`."""
    if not all_equal(stage.sizes):
        raise ValueError(
            "CopyPaste needs images of one size, and these differ. Put it after a crop, a Letterbox or a Resize to "
            "(height, width)"
        )
    count, size = len(stage.offsets), stage.sizes[0]
    masks, choices = np.zeros((count, *size), np.uint8), np.full(count, None, object)
    starts = owners.searchsorted(np.arange(count + 1))
    for row, partner in enumerate(stage.partners.tolist()):
        if partner == row:
            continue
        own = slice(starts[partner], starts[partner + 1])
        candidates = np.flatnonzero(can_be_pasted[own])
        rounding, *order = Stream(derive(int(stage.seeds[row]), np.arange(len(candidates) + 1)), 0).uniform()
        picks = candidates[np.argsort(order)[: int(stage.fraction * len(candidates) + rounding)]]
        choices[row] = np.isin(np.arange(own.stop - own.start), picks)
        _draw(moved, picks + own.start, masks[row])
    return stage._replace(chosen=choices, masks=masks.view(bool))


def uncovered(table: Table, moved: Moved, geometry: Geometry, covers: Sequence[Cover]) -> Moved:
    """The objects without what lies over them. One that has only a box is taken to fill it."""
    count, has_shape = len(table.rows), moving.has_shape(table)
    boxed = np.flatnonzero(~has_shape)
    boxes = outlines.follow(moving.box_shapes(table, boxed, geometry, "corners"), geometry.warps, count)[0]
    keypoints, hidden = moved.keypoints, np.zeros(count, bool)
    for part in np.unique(table.rows[moved.sides.all(1)]).tolist():
        if (cover := _cover(part, geometry, covers)) is None:
            continue
        for at in range(table.starts[part], table.starts[part + 1]):
            (left, top), (right, bottom) = np.floor(moved.boxes[at, :2]), np.ceil(moved.boxes[at, 2:])
            if keypoints is not None:
                x, y = keypoints[at, :, :2].astype(np.int64).clip(0, np.array(cover.shape[::-1]) - 1).T
                keypoints[at, cover[y, x], 2] = 0
            if not cover[int(top) : int(bottom), int(left) : int(right)].any():
                continue
            mask = np.zeros(cover.shape, np.uint8)
            _draw(moved if has_shape[at] else moved._replace(polygons=boxes), np.array([at]), mask)
            whole = np.count_nonzero(mask)
            mask &= ~cover
            box, area = object_masks.measure(mask)
            if area < whole:
                moved.boxes[at] = np.clip(box, *np.tile(moved.boxes[at].reshape(2, 2), 2)) * bool(area)
                moved.areas[at] *= area / whole
                moved.visibility[at] *= area / whole
                if moved.quads is None:
                    moved.sides[at] = moved.boxes[at, 2:] - moved.boxes[at, :2]
                if has_shape[at] and any(one.cuts_masks for one in covers):
                    moved.masks[at], hidden[at] = mask, True
    # A polygon can't say what is left, so the mask alone does.
    return moved._replace(polygons=moved.polygons and moved.polygons.without(hidden))


def _draw(moved: Moved, objects: Ints, out: object_masks.Masks) -> None:
    """Add these objects to one (H, W) mask."""
    places = np.full(len(moved.boxes), -1)
    for at in objects.tolist():
        if at in moved.masks:
            out |= moved.masks[at]
        else:
            places[at] = 0
    if moved.polygons is not None:
        polygons.draw(moved.polygons, places, np.tile(out.shape, (len(places), 1)), out.reshape(-1))


def _cover(part: int, geometry: Geometry, covers: Sequence[Cover]) -> Bools | None:
    """The pixels of the output where something lies over this part."""
    result = None
    for masks, rows, first_warp, _ in covers:
        if rows[part] >= 0:
            mask = masks[rows[part]]
            if warps := [warp.take(slice(part, part + 1)) for warp in geometry.warps[first_warp:]]:
                mask = Geometry.on_host(warps).warp_masks([mask[None]], 0, torch.uint8)[0].numpy().view(bool)
            result = mask if result is None else result | mask
    return result
