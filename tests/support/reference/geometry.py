"""What each geometric step draws, and how it moves a canvas."""

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator

from tests.support.reference.draws import around, pair

STEPS = {}
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def step(function):
    STEPS[function.__name__.title().replace("_", "")] = function


@step
def shift(self, draws, canvas):
    offsets = []
    for own, side in ((self.x, canvas.size[1]), (self.y, canvas.size[0])):
        if own is None and self.fraction is not None:
            own = tuple(round(end * side) for end in around(self.fraction))
        offsets.append(draws.integer(*around((self.pixels or 0) if own is None else own)))
    canvas.move(np.column_stack([np.eye(2), offsets]))


def _counter_clockwise(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


@step
def rotate(self, draws, canvas):
    matrix, sides = _counter_clockwise(draws.uniform(*around(self.degrees))), np.array(canvas.size[::-1])
    corners = ((_CORNERS - 0.5) * sides) @ matrix.T + sides / 2
    grown = (np.ceil(corners.max(0)) - np.floor(corners.min(0))).astype(int)
    canvas.move(matrix, tuple(grown[::-1]) if self.expand else None)


@step
def rotate90(self, draws, canvas):
    quarters = draws.integer(0, 3)
    onto_the_grid = 0.5 if quarters % 2 and sum(canvas.size) % 2 and not self.expand else 0
    size = canvas.size[::-1] if self.expand and quarters % 2 else None
    canvas.move(np.column_stack([_counter_clockwise(90 * quarters).round(), [onto_the_grid] * 2]), size)


@step
def flip(self, draws, canvas):
    if self.axis == "diagonal":
        canvas.move([[0, 1], [1, 0]], canvas.size[::-1])
    else:
        canvas.move(np.diag([-1, 1] if self.axis == "horizontal" else [1, -1]))


@step
def orient(self, draws, canvas):
    # Where NumPy puts the pixels right of and below the center.
    marks = np.array([[0, 0, 0], [0, 0, 1], [0, 2, 0]])
    posed = {
        **{name: np.rot90(marks, k) for k, name in enumerate(["identity", "rot90", "rot180", "rot270"])},
        "hflip": marks[:, ::-1],
        "vflip": marks[::-1],
        "transpose": marks.T,
        "antitranspose": marks[::-1, ::-1].T,
    }[self.pose]
    matrix = np.column_stack([np.argwhere(posed == mark)[0, ::-1] - 1 for mark in (1, 2)])
    canvas.move(matrix, canvas.size if matrix[0, 0] else canvas.size[::-1])


@step
def scale(self, draws, canvas):
    canvas.move(np.eye(2) * draws.uniform(*around(self.factor, 1)))


@step
def shear(self, draws, canvas):
    matrix = np.array([[1, -np.tan(np.radians(draws.uniform(*around(self.degrees))))], [0, 1]])
    canvas.move(matrix if self.axis == "horizontal" else matrix.T)


@step
def tilt(self, draws, canvas):
    """A pinhole camera's view of the plane, rotated about a line through its center."""
    angle = np.radians(draws.uniform(*around(self.degrees)))
    heading = {"any": draws.uniform(0, 2 * np.pi), "horizontal": -np.pi / 2, "vertical": 0}[self.axis]
    away = np.array([np.cos(heading), np.sin(heading)])
    in_space = np.vstack([np.eye(2) + (np.cos(angle) - 1) * np.outer(away, away), np.sin(angle) * away])
    distance = 2 * max(canvas.size)
    canvas.move(np.column_stack([in_space / [[1], [1], [distance]], [0, 0, 1]]))


@step
def elastic(self, draws, canvas):
    length, heading, phase, push = draws.several(4, 12)
    frequencies = np.sqrt(-np.log(1 - length)) / (2 * np.pi * self.sigma) * np.exp(2j * np.pi * heading)
    pushes = self.alpha / (6 * np.sqrt(np.pi) * self.sigma) * np.exp(2j * np.pi * push)

    def field(points):
        cycles = np.column_stack([frequencies.real, frequencies.imag]) @ points + phase[:, None]
        return np.array([pushes.real, pushes.imag]) @ np.cos(2 * np.pi * cycles)

    if self.alpha:
        canvas.displace(field)


@step
def resize(self, draws, canvas):
    shorter = min(canvas.size)
    size = (
        self.size if isinstance(self.size, tuple) else [side * self.size // shorter for side in canvas.size]
    )
    canvas.show(0, 0, *canvas.size[::-1], tuple(size))


@step
def random_resize(self, draws, canvas):
    factor = draws.uniform(*around(self.scale, 1))
    canvas.show(0, 0, *canvas.size[::-1], tuple(max(round(side * factor), 1) for side in canvas.size))


@step
def letterbox(self, draws, canvas):
    size, source = np.array(pair(self.size)), np.array(canvas.size)
    fitted = np.rint(source * (size / source).min()).clip(1, size)
    corner, box = -((size - fitted) // 2) * source / fitted, size * source / fitted
    canvas.show(*corner[::-1], *box[::-1], pair(self.size))
    canvas.letterboxed = True


@step
def center_crop(self, draws, canvas):
    size = pair(self.size)
    top, left = (round(s / 2) if s >= 0 else -(-s // 2) for s in np.subtract(canvas.size, size).tolist())
    canvas.show(left, top, *size[::-1], size)


@step
def random_crop(self, draws, canvas):
    height, width = pair(self.size)
    left, top, right, bottom = np.resize(self.padding, 4)
    x = draws.integer(*sorted([-left, canvas.size[1] + right - width]))
    y = draws.integer(*sorted([-top, canvas.size[0] + bottom - height]))
    canvas.show(x, y, width, height, (height, width))


@step
def random_resized_crop(self, draws, canvas):
    rows, columns = canvas.size
    height, width = draws.box(canvas.size, self.scale, self.ratio)
    top, left = draws.integer(0, rows - height), draws.integer(0, columns - width)
    if not height:  # the largest central box of an allowed aspect
        height = np.clip(round(columns / self.ratio[0]), 1, rows)
        width = np.clip(round(rows * self.ratio[1]), 1, columns)
        top, left = (rows - height) // 2, (columns - width) // 2
    canvas.show(left, top, width, height, pair(self.size))


@step
def center_resized_crop(self, draws, canvas):
    size = pair(self.size)
    canvas.move(np.eye(2) * np.divide(size, canvas.size).max() / self.fraction, size)


# Of the steps below, the options that only mimic another library are tested against that library.


@step
def affine(self, draws, canvas):
    shift_y = self.shift if self.shift_y is None else self.shift_y
    degrees, *slants, x, y = (
        draws.uniform(*around(one)) for one in (self.degrees, self.shear, self.shear_y, self.shift, shift_y)
    )
    across = draws.uniform(*around(self.scale, 1))
    down = across if self.scale_y is None else draws.uniform(*around(self.scale_y, 1))
    slopes = -np.tan(np.radians(slants))
    matrix = (
        np.array([[1, slopes[0]], [slopes[1], 1]]) @ _counter_clockwise(degrees) @ np.diag([across, down])
    )
    canvas.move(np.column_stack([matrix, [x * canvas.size[1], y * canvas.size[0]]]))


@step
def perspective(self, draws, canvas):
    scale, sides = draws.uniform(*pair(self.scale)), np.array(canvas.size[::-1])
    inward = [[draws.integer(0, int(scale * (side // 2))) for side in sides] for _ in range(4)]
    before = _CORNERS * (sides - 1) - sides / 2
    after = before + np.where(_CORNERS, -1, 1) * inward
    canvas.move(cv2.getPerspectiveTransform(np.float32(before), np.float32(after)))


@step
def pad(self, draws, canvas):
    left, top, right, bottom = np.resize(self.padding, 4)
    padded = np.add(canvas.size, (top + bottom, left + right))
    size = (np.ceil(np.maximum(padded, self.size) / self.multiple) * self.multiple).astype(int)
    y, x = (draws.integer(0, spare) if self.anchor == "random" else spare // 2 for spare in size - padded)
    canvas.show(-left - x, -top - y, *size[::-1], tuple(size))


@step
def crop(self, draws, canvas):
    left, top, right, bottom = self.box
    canvas.show(left, top, right - left, bottom - top, (bottom - top, right - left))


@step
def crop_and_pad(self, draws, canvas):
    left, top, right, bottom = (
        int(draws.uniform(*around(self.amount)) * side) for side in canvas.size[::-1] * 2
    )
    size = canvas.size[0] + top + bottom, canvas.size[1] + left + right
    canvas.show(-left, -top, *size[::-1], canvas.size if self.keep_size else size)


def _distort(canvas, shown):
    """`shown` takes (P, 2) pixel indexes to those that they show."""
    center = (np.array(canvas.size[::-1]) - 1) / 2
    canvas.displace(
        lambda points: (
            (shown((points.T + center).clip(0, 2 * center)) - (points.T + center).clip(0, 2 * center)).T
        )
    )


@step
def grid_distortion(self, draws, canvas):
    tables = []
    for length in canvas.size[::-1]:
        side = length // self.cells
        counts = [side] * self.cells + [length - side * self.cells]
        spans = np.array([(1 + draws.uniform(*around(self.strength))) * count for count in counts])
        ends = np.append(0, spans.cumsum()) * length / spans.sum()
        tables.append(
            np.concatenate([np.linspace(*ends[n : n + 2], count) for n, count in enumerate(counts)])
        )
    _distort(
        canvas,
        lambda points: np.column_stack(
            [np.interp(u, range(len(t)), t) for u, t in zip(points.T, tables, strict=True)]
        ),
    )


@step
def optical_distortion(self, draws, canvas):
    k, sides = draws.uniform(*around(self.strength)), np.array(canvas.size[::-1])

    def shown(points):
        centered = points - (sides - 1) / 2
        radius = np.linalg.norm(centered / sides, axis=1, keepdims=True)
        return sides / 2 + centered * (1 + k * radius**2 + k * radius**4)

    _distort(canvas, shown)


@step
def mesh_distortion(self, draws, canvas):
    scale, sides = draws.uniform(*pair(self.scale)), np.array(canvas.size[::-1])
    rows, columns = draws.integer(*pair(self.rows)), draws.integer(*pair(self.columns))
    radius, turns = draws.several(2, rows * columns, 2)
    moves = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * turns) * scale * sides
    grid = [(x, y) for y in np.linspace(0, 1, rows) for x in np.linspace(0, 1, columns)]
    spline = RBFInterpolator(grid, moves, kernel="thin_plate_spline")
    _distort(canvas, lambda points: points + spline(points / (sides - 1)))
