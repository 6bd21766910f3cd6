"""Find each object's box, area and visibility in the output, from the best shape that it has."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from augreg.core.rng import Floats, Ints
from augreg.ops.stages import Bools
from augreg.targets.geometry import Geometry
from augreg.targets.objects import boxes as box_formats
from augreg.targets.objects import masks as object_masks
from augreg.targets.objects import oriented, outlines
from augreg.targets.objects.outlines import Outlines
from augreg.targets.objects.reading import Table
from augreg.targets.points import ROUNDING

_NO_AREA = 1e-9


class Moved(NamedTuple):
    boxes: Floats  # (M, 4): x1, y1, x2, y2. All zeros if nothing of the object is left
    sides: Floats  # (M, 2): the width and height that decide whether the object stays
    areas: Floats
    visibility: Floats
    quads: Floats | None  # set for oriented boxes
    polygons: Outlines | None
    masks: dict[int, object_masks.Masks]  # an (H, W) mask for each object that has one
    keypoints: NDArray[np.float32] | None = None


def moved(table: Table, geometry: Geometry, fit: str, needs_visibility: bool) -> Moved:
    """The shape is the object's polygon, or else its mask, or else its oriented box, or what `fit` puts in its box."""
    count, polygons = len(table.rows), None
    boxes, areas, visibility = np.zeros((count, 4)), np.zeros(count), np.ones(count)
    left = np.ones(count, bool)  # the objects that have no shape yet
    if table.polygons is not None:
        polygons, visibility = outlines.follow(table.polygons, geometry.warps, count)
        boxes, areas, left = (
            polygons.boxes(count),
            polygons.areas(count),
            table.polygons.areas(count) <= _NO_AREA,
        )

    masks = _warped_masks(table, geometry)
    by_mask = np.zeros(count, bool)
    for at, mask in masks.items():
        box, area = object_masks.measure(mask)
        # A mask that was empty from the start leaves the box to speak.
        if left[at] and (area or table.masks[at].any()):
            boxes[at], areas[at], visibility[at], by_mask[at] = box, area, 1, True
            if needs_visibility and area:
                shape = object_masks.runs(table.masks[at], table.rows[at])
                visibility[at] = outlines.follow(shape, geometry.warps, 1)[1][0]
    left &= ~by_mask

    guessed = fit == "ellipse" and table.quads is None
    if left.any():
        shapes = box_shapes(table, np.flatnonzero(left), geometry, fit)
        shapes, fractions = outlines.follow(shapes, geometry.warps, count)
        boxes[left], visibility[left] = shapes.boxes(count)[left], fractions[left]
        if not guessed:
            areas[left] = shapes.areas(count)[left]
    boxes[~np.isfinite(boxes).all(1)] = 0
    boxes = box_formats.inside(boxes.round(9), geometry.sizes[table.rows])  # so that 0 is not 1e-15
    sides = boxes[:, 2:] - boxes[:, :2]
    sides[(np.diff(boxes.astype(np.float32).reshape(-1, 2, 2), axis=1) <= 0).any((1, 2))] = 0
    if guessed and left.any():
        cut = np.flatnonzero(left & (visibility < 1 - ROUNDING) & (sides > 0).all(1))
        boxes[cut] = _cut_ellipses(table, cut, geometry, boxes[cut])
        # The ellipse is only a guess at the shape, so the area is the box's.
        areas[left] = (boxes[left, 2:] - boxes[left, :2]).prod(1)
    quads = None
    if table.quads is not None:
        quads = oriented.moved(table.quads, table.rows, geometry)
        sides = oriented.sides(quads) * (sides > 0)
    visibility[_centers_cut_away(table, geometry)] = 0
    return Moved(boxes, sides, areas, visibility, quads, polygons, masks)


def has_shape(table: Table) -> Bools:
    """Whether each object has a polygon or a mask."""
    count = len(table.rows)
    result = np.zeros(count, bool) if table.polygons is None else table.polygons.areas(count) > _NO_AREA
    result[list(table.masks)] = True
    return result


def box_shapes(table: Table, objects: Ints, geometry: Geometry, fit: str) -> Outlines:
    """What stands for these objects in the source, if they have only their boxes."""
    if table.quads is not None:
        return Outlines.of(table.quads[objects], 4, objects, table.rows).clipped(geometry.source_sizes)
    if fit == "ellipse":
        return outlines.ellipses(table.boxes[objects], objects, table.rows, geometry.matrices)
    return outlines.rectangles(table.boxes[objects], objects, table.rows)


def _centers_cut_away(table: Table, geometry: Geometry) -> Bools:
    """The objects that a crop such as SSD's drops."""
    dropped = np.zeros(len(table.rows), bool)
    for at, warp in enumerate(geometry.warps):
        if warp.by_center is not None:
            so_far = Geometry.on_host(geometry.warps[: at + 1])
            centers = so_far.move((table.boxes[:, :2] + table.boxes[:, 2:]) / 2, table.rows)[0]
            inside = ((centers > 0) & (centers < warp.sizes[table.rows, ::-1])).all(1)
            dropped |= warp.by_center[table.rows] & ~inside
    return dropped


def _cut_ellipses(table: Table, objects: Ints, geometry: Geometry, visible: Floats) -> Floats:
    """The boxes of ellipses that a canvas has cut: the whole ellipse's extent, clipped.

    The object may fill any corner of its box, so the `visible` extent of the ellipse alone would be too small.
    """
    if not len(objects):
        return visible
    count, rows = len(table.rows), table.rows[objects]
    points = box_shapes(table, objects, geometry, "ellipse").points.reshape(len(objects), -1, 2)
    points = geometry.move(points, rows)[0]
    low, high = points.min(1), points.max(1)
    if len(geometry.warps) > 1:  # what an earlier canvas has cut from the box stays away
        *earlier, last = geometry.warps
        rectangles = box_shapes(table, objects, geometry, "corners")
        rest, fractions = outlines.follow(rectangles, earlier, count)
        moved = Geometry.on_host([last]).move(rest.points, rest.point_rows)[0]
        limit, was_cut = rest._replace(points=moved).boxes(count)[objects], fractions[objects, None] < 1
        low, high = (
            np.where(was_cut, np.maximum(low, limit[:, :2]), low),
            np.where(was_cut, np.minimum(high, limit[:, 2:]), high),
        )
    # A point behind the camera is NaN, which fmin and fmax pass over.
    whole = np.concatenate([np.fmin(low, visible[:, :2]), np.fmax(high, visible[:, 2:])], axis=1)
    return box_formats.inside(whole, geometry.sizes[rows])


def _warped_masks(table: Table, geometry: Geometry) -> dict[int, object_masks.Masks]:
    if not table.masks:
        return {}
    objects, result = np.array(sorted(table.masks)), dict[int, object_masks.Masks]()
    sizes = geometry.sizes[table.rows[objects]]
    object_masks.check_limit(int(sizes.prod(1).sum()), len(objects))
    for size in np.unique(sizes, axis=0):
        alike = objects[(sizes == size).all(1)]
        rows, firsts = np.unique(table.rows[alike], return_index=True)
        # A sample's masks go together, since they share the work of finding each pixel's source.
        stacks = [np.stack([table.masks[at] for at in own.tolist()]) for own in np.split(alike, firsts[1:])]
        warps = [warp.take(rows) for warp in geometry.warps]
        on_host = Geometry.on_host(warps)
        result.update(zip(alike.tolist(), on_host.warp_masks(stacks, 0, torch.uint8).numpy(), strict=True))
    return result
