"""What a plan does to the positions in each image, in the form that targets need."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from augreg import backends
from augreg.backends import shapes
from augreg.backends.pieces import Pieces
from augreg.backends.plain import upload, upload_all
from augreg.core.rng import Floats, Ints
from augreg.ops.batch import Stack
from augreg.ops.joins import PIECES
from augreg.ops.plan import Plan, composed
from augreg.ops.stages import CONSTANT, EDGE, Bools, Join, Matrices, Sizes, Warp, all_equal
from augreg.targets import points as point_maps
from augreg.targets.holes import HoleSet, holes_in
from augreg.targets.values import check_size, to_numpy

_LONGEST_STRIDE = 64
_BAND_PIXELS = 2**16  # resampled at a time, so that memory stays near the result's

_Masks = TypeVar("_Masks", np.ndarray, torch.Tensor)


class Geometry:
    """What happened to each of a batch's N images. All arrays are NumPy's, and pixel i covers [i, i + 1].

    - `matrices`: (N, 3, 3) maps of (x, y, 1) from the source to the output, without any displacement field
    - `mirrored`: (N,) whether left and right have swapped
    - `source_sizes`, `sizes`: (N, 2) heights and widths, before and after
    - `move(points)`: where points go, and which are still in view

    The other members serve augreg's own targets.
    """

    def __init__(
        self,
        stages: Sequence[Warp | Join],
        backend: backends.Backend,
        device: torch.device,
        holes: Sequence[HoleSet] = (),
    ) -> None:
        self.stages, self.backend, self.device, self.holes = stages, backend, device, holes
        self.warps = [stage for stage in stages if isinstance(stage, Warp)]

    @classmethod
    def of(cls, plan: Plan, backend: backends.Backend, device: torch.device, frames: int = 1) -> Geometry:
        """With `frames`, each frame of a clip is a sample of its own."""
        stages = [stage for stage in plan.stages if isinstance(stage, Warp | Join)]
        holes = list(holes_in(plan.stages))
        if frames != 1:
            rows = np.arange(len(plan)).repeat(frames)
            stages, holes = [stage.take(rows) for stage in stages], [one.take(rows) for one in holes]
            stages = [s if isinstance(s, Warp) else s._replace(offsets=s.offsets * frames) for s in stages]
        return cls(stages, backend, device, holes)

    @classmethod
    def on_host(cls, warps: Sequence[Warp]) -> Geometry:
        return cls(warps, backends.load("cpu"), torch.device("cpu"))

    def take(self, rows: Ints) -> Geometry:
        stages, holes = [stage.take(rows) for stage in self.stages], [one.take(rows) for one in self.holes]
        return Geometry(stages, self.backend, self.device, holes)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def source_sizes(self) -> Sizes:
        return self.warps[0].source_sizes

    @property
    def sizes(self) -> Sizes:
        return self.warps[-1].sizes

    @functools.cached_property
    def matrices(self) -> Matrices:
        return composed(self.warps)

    @property
    def mirrored(self) -> Bools:
        return np.linalg.det(self.matrices) < 0

    def move(self, points: Any, rows: Ints | None = None) -> tuple[Floats, Bools]:
        """Where `points`, (N, ..., 2) as x and y, are in the output, and whether they can be seen there.

        For samples with different numbers of points, give them all as (P, 2), with each one's sample in `rows`.
        """
        moved = np.array(points, np.float64, order="C")
        count = len(self) if rows is None else len(rows)
        if moved.ndim < 2 or moved.shape[-1] != 2 or len(moved) != count:
            raise ValueError(f"points must have the shape ({count}, ..., 2), not {moved.shape}")
        rows = np.arange(count) if rows is None else np.arange(len(self))[rows]
        visible = self._move(moved.reshape(-1, 2), rows.repeat(math.prod(moved.shape[1:-1])))
        return moved, visible.reshape(moved.shape[:-1])

    def _move(self, points: Floats, rows: Ints) -> Bools:
        visible = point_maps.inside(points, rows, self.source_sizes)
        for done, warp in enumerate(self.warps, 1):
            point_maps.transform(points, rows, warp.corner_matrices)
            point_maps.displace(points, rows, warp)
            visible &= point_maps.inside(points, rows, warp.sizes)
            for holes in self.holes:
                if holes.hides_objects and holes.first_warp == done:
                    visible &= ~holes.cover(points, rows)
        return visible

    def with_holes(self, masks: _Masks, value_of: Callable[[float], float] = float) -> _Masks:
        """In place: (N, K, H, W) masks of the output, with each step's `mask_value` wherever its holes have gone."""
        for holes in self.holes:
            if holes.mask_value is None:
                continue
            value, later = value_of(holes.mask_value), self.for_masks().warps[holes.first_warp :]
            for row in np.flatnonzero(holes.on).tolist():
                if not later:
                    for down, across in holes.slices(row):
                        masks[row, :, down, across] = value
                    continue
                own = Geometry.on_host([warp.take(slice(row, row + 1)) for warp in later])
                covered = own.warp_masks([holes.mask(row)[None]], 0, torch.uint8).numpy().view(bool)[0]
                if isinstance(masks, np.ndarray):
                    masks[row][:, covered] = value
                else:
                    masks[row].masked_fill_(upload(covered, masks.device), value)
        return masks

    def warp_masks(
        self, masks: Any, ignore: int, dtype: torch.dtype = torch.int64, tables: Ints | None = None
    ) -> torch.Tensor:
        """As a back end's `warp_masks`."""
        return self.backend.warp_masks(self.for_masks().warps, masks, ignore, dtype, tables)

    def warp_classes(self, masks: Any, fill: int, tables: Ints | None) -> torch.Tensor:
        """The same for one mask a sample, where a step's own `mask_fill` takes the place of `fill`."""
        groups = [list(own) for _, own in itertools.groupby(self.warps, lambda warp: warp.mask_fill)]
        for warps in groups:
            outside = fill if warps[0].mask_fill is None else warps[0].mask_fill
            if warps is groups[-1] or all_equal(warps[-1].sizes):
                masks = Geometry(warps, self.backend, self.device).warp_masks(masks, outside, tables=tables)[
                    :, None
                ]
            else:
                masks = [
                    Geometry(
                        [warp.take(slice(n, n + 1)) for warp in warps], self.backend, self.device
                    ).warp_masks([mask], outside, tables=None if tables is None else tables[n : n + 1])
                    for n, mask in enumerate(masks)
                ]
            tables = None
        return masks

    def joined_classes(self, masks: Any, fill: int, pieces: Pieces, tables: Ints | None) -> torch.Tensor:
        """The same for mosaics. This geometry, and the tables, have a row for each of their pieces."""
        shape = shapes.output_shape(pieces.sizes, 1)
        result = torch.full(shape, fill, dtype=torch.int64, device=self.device)
        for rows, box in pieces.calls(self.device.type == "cpu"):
            warps = (
                [warp.take(rows) for warp in self.warps] if box is None else pieces.cropped(self.warps, rows)
            )
            given = [masks[source] for source in pieces.sources[rows].tolist()]
            own = Geometry(warps, self.backend, self.device)
            layer = own.warp_classes(given, fill, None if tables is None else tables[rows])
            # Pieces don't overlap, and each is `fill` wherever another one lies.
            at = (
                (upload(rows // PIECES, self.device),)
                if box is None
                else (rows[0] // PIECES, slice(None), *box)
            )
            alone = box is not None and pieces.fills_box[rows[0]]
            result[at] = layer if alone else torch.where(layer != fill, layer, result[at])
        return result

    def for_masks(self) -> Geometry:
        """The edge border's streaks show no class, so for a mask they lie outside the source."""
        stages = [
            stage._replace(borders=np.where(stage.borders == EDGE, CONSTANT, stage.borders).astype(np.uint8))
            if isinstance(stage, Warp)
            else stage
            for stage in self.stages
        ]
        return Geometry(stages, self.backend, self.device)

    def on_device(self, stacks: Sequence[Stack]) -> list[Stack]:
        """Arrays and tensors where the images are, in one transfer. For the host, arrays stay as they are."""
        if self.device.type == "cpu":
            return [stack.cpu() if isinstance(stack, torch.Tensor) else stack for stack in stacks]
        if any(isinstance(stack, torch.Tensor) and not stack.is_cpu for stack in stacks):
            return [torch.as_tensor(stack).to(self.device) for stack in stacks]
        arrays = [to_numpy(stack) for stack in stacks]
        return upload_all(
            [array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays], self.device
        )


class InverseGeometry(Geometry):
    """From the output back to the source, whose sizes are therefore `sizes`."""

    @property
    def source_sizes(self) -> Sizes:
        return self.warps[-1].sizes

    @property
    def sizes(self) -> Sizes:
        return self.warps[0].source_sizes

    @functools.cached_property
    def matrices(self) -> Matrices:
        return np.linalg.inv(composed(self.warps)).astype(np.float64)

    def _move(self, points: Floats, rows: Ints) -> Bools:
        visible = point_maps.inside(points, rows, self.source_sizes)
        for warp in reversed(self.warps):
            point_maps.displace(points, rows, warp, backward=True)
            point_maps.transform(points, rows, np.linalg.inv(warp.corner_matrices).astype(np.float64))
            visible &= point_maps.inside(points, rows, warp.source_sizes)
        return visible

    def resample(self, row: int, maps: torch.Tensor, fill: float, mode: str = "nearest") -> torch.Tensor:
        """One sample's (K, H, W) maps at the source's size. What the output doesn't show is `fill`.

        The maps have the output's size, or a whole fraction of it, as a model's logits at a stride do.
        """
        (height, width), (rows, columns) = self.sizes[row].tolist(), maps.shape[1:]
        whole = self.source_sizes[row]
        strides = np.arange(2, _LONGEST_STRIDE + 1)[:, None]
        if not (np.abs(whole / strides - (rows, columns)) < 1).all(1).any():
            check_size((rows, columns), row, self.source_sizes, "prediction")
        maps = maps if mode == "nearest" else maps.float()
        result, band = maps.new_empty((len(maps), height, width)), max(_BAND_PIXELS // width, 1)
        forward = Geometry(self.warps, self.backend, self.device)
        for top in range(0, height if len(maps) else 0, band):
            centers = np.meshgrid(np.arange(width) + 0.5, np.arange(top, min(top + band, height)) + 0.5)
            (points,), (visible,) = forward.move(np.stack(centers, axis=-1)[None], np.array([row]))
            points = np.where(visible[..., None], points * (np.array((columns, rows)) / whole[::-1]), 0)
            if mode == "nearest":
                x, y = np.moveaxis(
                    (points + 2.0**-26).astype(np.int64).clip(0, (columns - 1, rows - 1)), 2, 0
                )
                part = maps.flatten(1)[:, upload(y * columns + x, maps.device)]
            else:
                grid = upload((2 * points / (columns, rows) - 1).astype(np.float32), maps.device)
                part = torch.nn.functional.grid_sample(maps[None], grid[None], mode, "border", False)[0]
            result[:, top : top + band] = part.masked_fill(upload(~visible, maps.device), fill)
        return result

    def stacked(self, results: list[torch.Tensor]) -> torch.Tensor | list[torch.Tensor]:
        return torch.stack(results) if results and all_equal(self.sizes) else results
