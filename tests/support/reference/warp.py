"""One interpolation of an image, with a weight for every pair of source pixel and output pixel."""

import itertools

import numpy as np

from tests.support.reference.tones import Bounded

_PRECISION = 4e-7  # of a float32 sum of products, relative to the size of its terms


class Canvas:
    """An image, and the geometry that waits to be applied to it. Points are (x, y) from the center."""

    def __init__(self, image, border, fill, interpolation):
        white = {"uint8": 255, "uint16": 65535}.get(image.dtype.name)
        values = image.astype(np.float64) / (white or 1)
        self.image = Bounded(values, np.zeros_like(values)).rounded()
        self.border, self.fill, self.interpolation = border, np.array(fill, float), interpolation
        self.clamps = white is not None  # bicubic keeps integer input in 0..1, until a step leaves that range
        self.size, self.moves, self.letterboxed = image.shape[:2], [], False

    def move(self, matrix, size=None):
        whole = np.eye(3)
        whole[: len(matrix), : len(matrix[0])] = matrix
        self.moves.append(whole)
        self.size = size or self.size

    def show(self, left, top, width, height, size):
        """Stretch a box of the image over a canvas of `size`."""
        across, down = size[1] / width, size[0] / height
        x, y = left + width / 2 - self.size[1] / 2, top + height / 2 - self.size[0] / 2
        self.move([[across, 0, -x * across], [0, down, -y * down]], size)

    def displace(self, field):
        """The point p then shows what was at p + field(p)."""
        self.moves.append(field)

    def finish(self):
        if self.moves:
            self.image = self._warped().rounded()
            self.clamps &= bool((np.abs(self.fill - 0.5) <= 0.5).all())
        self.moves, self.letterboxed = [], False
        return self.image

    def _sources(self):
        """Where each output pixel reads, how uncertain that is, the filter's radii, and whether it only copies."""
        y, x = np.indices(self.size) - (np.array(self.size) - 1)[:, None, None] / 2
        points = np.stack([x.ravel(), y.ravel(), np.ones(x.size)])
        forward, affine, offsets, bent = np.eye(3), np.eye(3), np.zeros_like(points), False
        for move in reversed(self.moves):
            if callable(move):  # later moves carry a field along, a perspective as it is at the center
                offsets[:2] += affine[:2, :2] @ move(np.linalg.solve(affine, points)[:2])
                bent = True
            else:
                forward, affine = forward @ move, affine @ np.vstack([move[:2], [0, 0, 1]])
        backward = np.linalg.inv(forward)
        backward /= abs(backward[2, 2])
        source = np.array(self.image.values.shape[1::-1])
        to_indexes = (
            np.array([[1, 0, (source[0] - 1) / 2], [0, 1, (source[1] - 1) / 2], [0, 0, 1]]) @ backward
        )
        *places, depth = to_indexes @ (points + offsets)
        depth = np.maximum(depth, 1e-6)  # behind the camera
        places = np.array(places) / depth
        reach = max(self.size) + 300 * np.abs(offsets).max()  # the waves' cosines are good to 1e-4
        terms = np.abs(to_indexes) @ [reach, reach, 1]
        doubts = _PRECISION * (terms[:2, None] + np.abs(places) * terms[2]) / depth

        # The filter widens with the shrinking at the output's center: along the axes always, and otherwise from 2×.
        jacobian = backward[:2, :2] - backward[:2, 2:] * backward[2:, :2]
        shrinks = np.linalg.norm(jacobian, axis=1)
        along_axes = (
            not bent and np.abs(backward[2, :2]).max() < 1e-12 and np.abs(jacobian).min(1).max() < 1e-10
        )
        widest = 16 * max(source.max() / min(self.size), 1)
        radii = shrinks.clip(1, widest) if along_axes or shrinks.max() > 1.9999 else (1, 1)
        copies = along_axes and np.abs([*(shrinks - 1), *(places - places.round())[:, 0]]).max() < 1e-6
        return places, doubts, radii, copies

    def _warped(self):
        values, slack = self.image
        border = "letterbox" if self.letterboxed else self.border
        places, doubts, radii, copies = self._sources()
        interpolation = "nearest" if copies else self.interpolation
        across, down = (
            [_weights(place + sign * doubt, side, radius, border, interpolation) for sign in (0, -1, 1)]
            for place, doubt, radius, side in zip(places, doubts, radii, values.shape[1::-1], strict=True)
        )
        rows = [np.tensordot(weights, values, 1) for weights, _ in down]

        def result(i, j):
            coverage = (across[i][1] * down[j][1])[:, None]
            inside = np.matmul(across[i][0][:, None], rows[j])[:, 0]
            if self.interpolation == "bicubic" and self.clamps:
                inside = inside.clip(0, 1)
            return coverage * inside + (1 - coverage) * self.fill

        exact = result(0, 0)
        moved = np.max([np.abs(result(i, j) - exact) for i, j in itertools.product((1, 2), repeat=2)], axis=0)
        reads_x, reads_y = (np.abs([weights for weights, _ in axis]).max(0) for axis in (across, down))
        carried = np.matmul(reads_x[:, None], np.tensordot(reads_y, slack, 1))[:, 0]
        return Bounded(*(part.reshape(*self.size, -1) for part in (exact, moved + carried + 1e-6)))


def _weights(places, side, radius, border, interpolation):
    """Along one axis: the weight of each source pixel at each place, and the fraction that is not fill."""
    outside = np.maximum(np.abs(places - (side - 1) / 2) - side / 2, 0)
    sharp = interpolation == "nearest" or border == "letterbox"
    coverage = (outside == 0) * 1.0 if sharp else np.maximum(1 - 2 * outside, 0)  # a fade over half a pixel
    inside = places.clip(-0.5, side - 0.5)
    if border == "reflect":
        period = max(2 * side - 2, 1)
        mirrored = np.minimum(places % period, -places % period)
        inside = coverage * inside + (1 - coverage) * mirrored
    if interpolation == "nearest":
        weights = 1.0 * (np.floor(inside + 0.5).clip(0, side - 1)[:, None] == np.arange(side))
    else:
        t = np.abs(np.arange(side) - inside[:, None]) / radius
        if interpolation == "bilinear":
            weights = np.maximum(1 - t, 0)
        else:  # Keys's cubic with a = −0.5, as in Pillow
            weights = np.where(
                t < 1, (1.5 * t - 2.5) * t * t + 1, (t < 2) * (((2.5 - 0.5 * t) * t - 4) * t + 2)
            )
        weights /= weights.sum(1, keepdims=True)
    return weights, coverage if border in ("constant", "letterbox") else np.ones_like(places)
