"""Find each object's box, area and visibility in the output, from the best shape that it has."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from augreg import backends
from augreg.core import limits
from augreg.core.rng import Floats, Ints
from augreg.ops.stages import Bools
from augreg.targets.geometry import Geometry
from augreg.targets.objects import boxes as box_formats
from augreg.targets.objects import masks as object_masks
from augreg.targets.objects import outlines
from augreg.targets.objects.outlines import Outlines
from augreg.targets.objects.reading import Table

_NO_AREA = 1e-9


class Moved(NamedTuple):
    boxes: Floats  # (M, 4): x1, y1, x2, y2. All zeros if nothing of the object is left
    areas: Floats
    visibility: Floats
    polygons: Outlines | None
    masks: object_masks.Masks | None  # of the objects that have one


def moved(table: Table, geometry: Geometry, fit: str, needs_visibility: bool) -> Moved:
    """The shape is the object's polygon, or else its mask, or else what `fit` puts in its box."""
    count, polygons, masks = len(table.rows), None, None
    boxes, areas, visibility, left = (
        np.zeros((count, 4)),
        np.zeros(count),
        np.ones(count),
        np.ones(count, bool),
    )
    if table.polygons is not None:
        polygons, fractions = outlines.follow(table.polygons, geometry.warps, count)
        own = table.polygons.areas(count) > _NO_AREA
        boxes[own], areas[own], visibility[own] = (
            polygons.boxes(count)[own],
            polygons.areas(count)[own],
            fractions[own],
        )
        left &= ~own
    if table.masks is not None and table.masked is not None and table.masked.any():
        objects, sources = np.flatnonzero(table.masked), [mask for stack in table.masks for mask in stack]
        _check_limit(len(objects), geometry)
        on_host = Geometry(geometry.stages, backends.load("cpu"), torch.device("cpu"))
        masks = on_host.warp_masks(table.masks, 0, torch.uint8).numpy()
        mask_boxes, mask_areas = object_masks.measure(masks)
        own = left[objects]
        for at in np.flatnonzero(own & (mask_areas == 0)):
            own[at] = sources[at].any()  # one that was empty from the start leaves the box to speak
        boxes[objects[own]], areas[objects[own]], left[objects[own]] = mask_boxes[own], mask_areas[own], False
        if needs_visibility:
            visibility[objects[own]] = _mask_visibility(table, geometry)[objects[own]]
    if left.any():
        objects = np.flatnonzero(left)
        if fit == "ellipse":
            shapes = outlines.ellipses(table.boxes[left], objects, table.rows, geometry.matrices)
        else:
            shapes = outlines.rectangles(table.boxes[left], objects, table.rows)
        shapes, fractions = outlines.follow(shapes, geometry.warps, count)
        boxes[left], visibility[left] = shapes.boxes(count)[left], fractions[left]
        if fit == "corners":
            areas[left] = shapes.areas(count)[left]
    boxes[~np.isfinite(boxes).all(1)] = 0
    boxes = box_formats.inside(boxes, geometry.sizes[table.rows])
    if fit == "ellipse":  # the ellipse is only a guess at the shape, so the area is the box's
        areas[left] = (boxes[left, 2:] - boxes[left, :2]).prod(1)
    return Moved(boxes, areas, visibility, polygons, masks)


def kept_masks(
    table: Table, result: Moved, keep: Bools, geometry: Geometry, rasterize: bool
) -> object_masks.Masks:
    """A mask for each kept object: its own, or its polygon's, or else an empty one."""
    masked = np.zeros(len(keep), bool) if table.masked is None else table.masked
    if result.masks is not None and masked.all():
        return result.masks if keep.all() else result.masks[keep]
    _check_limit(int(keep.sum()), geometry)
    masks = np.zeros((keep.sum(), *geometry.sizes[0]), np.uint8)
    if result.masks is not None:
        masks[masked[keep]] = result.masks[keep[masked]]
    if result.polygons is not None and rasterize:
        object_masks.rasterize(result.polygons, np.where(keep & ~masked, keep.cumsum() - 1, -1), masks)
    return masks


def padded(polygons: Outlines, objects: Ints) -> Floats:
    """(len(objects), P, 2): each object as one polygon, or zeros if it has none. `objects` is in ascending order.

    Several parts are joined by edges that go there and back, and the first point is repeated to fill the row.
    """
    lengths = np.diff(polygons.starts)
    rings = np.flatnonzero(np.isin(polygons.objects, objects) & (lengths > 0))
    if not len(rings):
        return np.zeros((len(objects), 0, 2))
    slots, lengths, starts = (
        objects.searchsorted(polygons.objects[rings]),
        lengths[rings],
        polygons.starts[rings],
    )
    # Each part is followed by its own first point, and then by the object's, which fills the row to begin with.
    first = slots.searchsorted(slots)
    offsets = (lengths + 2).cumsum() - (lengths + 2)
    offsets -= offsets[first]
    width = int((offsets + lengths + (offsets > 0)).max())
    if len(objects) * width > limits.MAX_BATCH_VALUES // 8:
        raise ValueError(
            f"{len(objects):,} polygons of up to {width:,} points are past the limit. Simplify them"
        )
    result = np.zeros((len(objects), width, 2))
    result[slots] = polygons.points[starts[first], None]
    counts = lengths + (offsets > 0)
    ring = np.arange(len(rings)).repeat(counts)
    along = np.arange(len(ring)) - (counts.cumsum() - counts)[ring]
    result[slots[ring], offsets[ring] + along] = polygons.points[starts[ring] + along % lengths[ring]]
    return result


def _mask_visibility(table: Table, geometry: Geometry) -> Floats:
    """From the source's pixels as squares. Counting the output's would miss 1 by chance, most for small objects."""
    assert table.masks is not None and table.masked is not None
    visibility = np.ones(len(table.rows))
    for row, masks in enumerate(table.masks):
        if len(objects := np.flatnonzero(table.masked & (table.rows == row))):
            shapes = object_masks.runs(masks, objects, table.rows)
            visibility[objects] = outlines.follow(shapes, geometry.warps, len(visibility))[1][objects]
    return visibility


def _check_limit(count: int, geometry: Geometry) -> None:
    height, width = geometry.sizes[0].tolist()
    if count * height * width > limits.MAX_MASK_VALUES:
        raise ValueError(
            f"{count:,} masks of {height}×{width} are past the limit of {limits.MAX_MASK_VALUES:,} pixels in a batch. "
            "Use smaller batches"
        )
