"""Oriented boxes, in torchvision's two formats. Inside augreg they are quads: (M, 4, 2) corners, in order.

An upright box's corners go clockwise from the top left, so that the first side is its width. Angles are in degrees,
counter-clockwise.
"""

from __future__ import annotations

import numpy as np

from augreg.core.rng import Floats, Ints
from augreg.targets.geometry import Geometry

_SIGNS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_POINTS_PER_SIDE = 8  # a displacement field bends the sides
_TIE = 1e-6  # of the area


def to_quads(boxes: Floats, box_format: str) -> Floats:
    if box_format == "xyxyxyxy":
        return boxes.reshape(-1, 4, 2)
    radians = np.radians(boxes[:, 4])
    axes = _axes(np.stack([np.cos(radians), -np.sin(radians)], axis=1))
    return boxes[:, None, :2] + (_SIGNS * boxes[:, None, 2:4] / 2) @ axes


def from_quads(rectangles: Floats, box_format: str) -> Floats:
    if box_format == "xyxyxyxy":
        return rectangles.reshape(-1, 8)
    x, y = (rectangles[:, 1] - rectangles[:, 0]).T
    return np.column_stack([rectangles.mean(1), sides(rectangles), np.degrees(np.arctan2(-y, x)) + 0.0])


def sides(rectangles: Floats) -> Floats:
    """(M, 2) widths and heights."""
    return np.linalg.norm(np.diff(rectangles[:, :3], axis=1), axis=2)


def moved(quads: Floats, rows: Ints, geometry: Geometry) -> Floats:
    """The smallest rectangle around each moved quad. It is all zeros if a part is behind the camera."""
    along = np.arange(_POINTS_PER_SIDE)[:, None] / _POINTS_PER_SIDE
    points = quads[:, :, None] + along * (np.roll(quads, -1, axis=1) - quads)[:, :, None]
    points = geometry.move(points, rows)[0]
    points[~np.isfinite(points).all((1, 2, 3))] = 0
    # A mirror reverses the corners' order. As in torchvision, the ends of each width then trade places.
    corners = np.where(geometry.mirrored[rows, None, None], points[:, [1, 0, 3, 2], 0], points[:, :, 0])
    return _enclosing(points.reshape(-1, 4 * _POINTS_PER_SIDE, 2), corners)


def _enclosing(points: Floats, corners: Floats) -> Floats:
    """The smallest rectangle lies along a side of the hull, which is a side or a diagonal of the quad."""
    directions = corners[:, [1, 2, 3, 0, 2, 3]] - corners[:, [0, 1, 2, 3, 0, 1]]
    angles = np.arctan2(directions[..., 1], directions[..., 0])
    # Of a rectangle's four directions, its width takes the one nearest to the quad's first side.
    angles = angles[:, :1] + (angles - angles[:, :1] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    axes = _axes(np.stack([np.cos(angles), np.sin(angles)], axis=-1))
    projected = points[:, None] @ axes.swapaxes(-1, -2)
    low, high = projected.min(2), projected.max(2)
    areas = (high - low).prod(2)
    best = np.arange(len(points)), (areas <= areas.min(1, keepdims=True) * (1 + _TIE)).argmax(1)
    rectangles = np.where(_SIGNS < 0, low[best][:, None], high[best][:, None]) @ axes[best]
    first, second = directions[:, 4].T, directions[:, 5].T
    counter_clockwise = first[0] * second[1] < first[1] * second[0]  # such a quad keeps its order
    return np.where(counter_clockwise[:, None, None], rectangles[:, ::-1], rectangles)


def _axes(directions: Floats) -> Floats:
    """(..., 2, 2): each unit direction, and the one a quarter turn clockwise from it."""
    return np.stack([directions, directions[..., ::-1] * (-1, 1)], axis=-2)
