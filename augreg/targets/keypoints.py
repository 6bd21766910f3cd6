"""Keypoints, whose left and right trade places when the image is mirrored."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.core.checks import choice, show
from augreg.core.rng import Floats, Ints
from augreg.ops.plan import KEYPOINT, Regions
from augreg.ops.stages import Sizes
from augreg.planning.program import Program
from augreg.targets import sides
from augreg.targets.geometry import Geometry
from augreg.targets.target import Target, set_fields
from augreg.targets.values import BadSample, length, numbers

_VISIBLE = 2  # as in COCO, where 1 is labeled but hidden, and 0 is not labeled


@dataclass(frozen=True)
class Keypoints(Target):
    """Points that follow the image: (K, 2) or (K, 3) as x, y and visibility, to (N, K, 3) float32.

    Visibility is 2 if it is not given. A point that leaves the image keeps its row and its moved position, with
    visibility 0. One that is NaN or (0, 0, 0) comes back as (0, 0, 0).

    Args:
        names: The points' names.
        swap: Pairs of names or indexes that trade places in a mirror image. By default they are derived from names
            such as `left_eye`, `l_hip` and `LShoulder`. Give `[]` if no point has a side.
        origin: "center" is for points that are pixel indexes, which a flip takes to W − 1 − x, and "corner" for
            points that it takes to W − x.

    Examples:
        >>> eyes = ar.Pipeline([ar.Flip(p=1)], targets=ar.Keypoints(["left_eye", "right_eye"]))
        >>> eyes(np.zeros((10, 10), np.uint8), [[7, 3], [2, 3]])[1].tolist()
        [[8.0, 3.0, 2.0], [3.0, 3.0, 2.0]]
    """

    names: tuple[str, ...] | None = None
    swap: sides.Pairs | None = None
    origin: str = "corner"

    def __post_init__(self) -> None:
        if self.names is not None:
            if isinstance(self.names, str | set) or not isinstance(self.names, Iterable):
                raise TypeError(f"names must be a list with a name for each keypoint, not {show(self.names)}")
            set_fields(self, names=(names := tuple(map(str, self.names))))
            if not names or len(set(names)) < len(names):
                raise ValueError(f"names must be at least one name, each once, not {show(names)}")
        set_fields(
            self,
            swap=None if self.swap is None else sides.checked_pairs(self.swap),
            origin=choice("origin", self.origin, ("corner", "center")),
        )
        self.pairs()

    @classmethod
    def from_config(cls, value: Any) -> Target:
        return super().from_config({"names": value} if isinstance(value, list) else value)

    def pairs(self) -> tuple[tuple[int, int], ...]:
        if self.swap is None:
            return sides.pairs_in(self.names or ())[0]
        return sides.as_indexes(self.swap, self.names, "give Keypoints names=, or use indexes")

    def bind(self, program: Program) -> Keypoints:
        pairs = self.pairs()
        if program.mirroring_step and self.swap is None:
            alone = sides.pairs_in(self.names or ())[1]
            if alone or not pairs:
                lack = f"{alone[0]!r} has no partner among the names" if alone else "no pairs are known"
                raise ValueError(
                    f"{program.mirroring_step} can mirror the keypoints, which turns left into right, and {lack}. Give "
                    "Keypoints names= such as ['left_eye', 'right_eye'], or swap=[(0, 1)], or swap=[] if no "
                    "keypoint has a side"
                )
        if pairs:
            sides.refuse_reflection(
                program, "mirror images, whose left and right are not those of the keypoints"
            )
        return dataclasses.replace(self, swap=pairs)

    def read(self, targets: Sequence[Any], sizes: Sizes) -> Floats:
        arrays = [numbers(one, row, "keypoints") for row, one in enumerate(targets)]
        if not arrays:
            return np.zeros((0, len(self.names or ()), 3))
        points = np.empty((len(arrays), *arrays[0].shape[:-1], 3))
        for row, array in enumerate(arrays):
            self.check_shape(array.shape, row)
            if array.shape[:-1] != points.shape[1:-1]:
                raise BadSample(
                    row,
                    f"its keypoints have the shape {array.shape}, and the first sample's have {arrays[0].shape}. "
                    "Give a missing point as NaN, or use ar.Objects(keypoints=…) for several subjects",
                )
            points[row, ..., : array.shape[-1]] = array
            points[row, ..., array.shape[-1] :] = _VISIBLE
        return points

    def check_shape(self, shape: tuple[int, ...], row: int) -> None:
        if len(shape) < 2 or shape[-1] not in (2, 3):
            raise BadSample(row, f"its keypoints have the shape {shape}, and must be (K, 2) or (K, 3)")
        if self.names is not None and shape[-2] != len(self.names):
            raise BadSample(row, f"it has {shape[-2]} keypoints, and there are {len(self.names)} names")
        if self.swap and shape[-2] <= (last := max(map(max, self.pairs()))):
            raise BadSample(row, f"it has {shape[-2]} keypoints, and swap has the index {last}")

    def apply(self, values: Floats, geometry: Geometry) -> NDArray[np.float32]:
        return self.moved(values, np.arange(len(values)), geometry)

    def moved(self, points: Floats, rows: Ints, geometry: Geometry) -> NDArray[np.float32]:
        """`points` is (M, ..., K, 3), and `rows` holds the sample of each of the M."""
        moved, visible = geometry.move(points[..., :2] + self._offset, rows)
        result = np.empty(points.shape, np.float32)
        result[..., :2], result[..., 2] = moved - self._offset, np.where(visible, points[..., 2], 0)
        result[~(np.isfinite(moved).all(-1) & np.isfinite(points[..., 2]) & points.any(-1))] = 0
        if len(points) and (pairs := self.pairs()):
            mirrored = geometry.mirrored[rows]
            result[mirrored] = result[mirrored][..., sides.permutation(pairs, points.shape[-2]), :]
        return result

    def find_regions(self, values: Floats) -> Regions:
        return self.regions(values, np.arange(len(values)))

    def regions(self, points: Floats, rows: Ints) -> Regions:
        flat = points.reshape(-1, 3)
        labeled = (flat[:, 2] > 0) & np.isfinite(flat).all(1)
        rows = rows.repeat(math.prod(points.shape[1:-1]))
        return Regions.of(flat[labeled, :2] + self._offset, rows[labeled], KEYPOINT)

    def is_sequence(self, value: Any) -> bool:
        return length(value) > 0 and length(value[0]) > 0 and length(value[0][0]) >= 0

    @property
    def _offset(self) -> float:
        return 0.5 if self.origin == "center" else 0.0
