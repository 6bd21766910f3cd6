"""What a plan does to the positions in each image, in the form that targets need."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from augreg import backends
from augreg.backends.plain import upload, upload_all
from augreg.core.rng import Floats, Ints
from augreg.ops.batch import Stack
from augreg.ops.plan import Plan, composed
from augreg.ops.stages import CONSTANT, EDGE, Bools, Matrices, Mix, Sizes, Warp, all_equal
from augreg.targets import points as point_maps
from augreg.targets.values import to_numpy


class Geometry:
    """What happened to each of a batch's N images. All arrays are NumPy's, and pixel i covers [i, i + 1].

    - `matrices`: (N, 3, 3) maps of (x, y, 1) from the source to the output, without `Elastic`'s displacements
    - `mirrored`: (N,) whether left and right have swapped
    - `source_sizes`, `sizes`: (N, 2) heights and widths, before and after
    - `move(points)`: where points go, and which are still in view

    The other members serve augreg's own targets.
    """

    def __init__(self, stages: Sequence[Warp | Mix], backend: backends.Backend, device: torch.device) -> None:
        self.stages, self.backend, self.device = stages, backend, device
        self.warps = [stage for stage in stages if isinstance(stage, Warp)]

    @classmethod
    def of(cls, plan: Plan, backend: backends.Backend, device: torch.device, frames: int = 1) -> Geometry:
        """With `frames`, each frame of a clip is a sample of its own."""
        stages = [stage for stage in plan.stages if isinstance(stage, Warp | Mix)]
        if frames != 1:
            stages = [stage.take(np.arange(len(plan)).repeat(frames)) for stage in stages]
            stages = [s._replace(offsets=s.offsets * frames) if isinstance(s, Mix) else s for s in stages]
        return cls(stages, backend, device)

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
        for warp in self.warps:
            point_maps.transform(points, rows, warp.corner_matrices)
            point_maps.displace(points, rows, warp)
            visible &= point_maps.inside(points, rows, warp.sizes)
        return visible

    def warp_masks(
        self, masks: Any, ignore: int, dtype: torch.dtype = torch.int64, tables: Ints | None = None
    ) -> torch.Tensor:
        """As a back end's `warp_masks`. The edge border's streaks show no class, so they are `ignore` too."""
        warps = [
            warp._replace(borders=np.where(warp.borders == EDGE, CONSTANT, warp.borders).astype(np.uint8))
            for warp in self.warps
        ]
        return self.backend.warp_masks(warps, masks, ignore, dtype, tables)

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
        """One sample's (K, H, W) maps at the source's size. What the output doesn't show is `fill`."""
        (height, width), (rows, columns) = self.sizes[row].tolist(), maps.shape[1:]
        centers = np.stack(np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), axis=-1)
        forward = Geometry(self.warps, self.backend, self.device)
        (points,), (visible,) = forward.move(centers[None], np.array([row]))
        points[~visible] = 0
        if not len(maps):
            return maps.new_empty((0, height, width))
        if mode == "nearest":
            x, y = np.moveaxis((points + 2.0**-26).astype(np.int64).clip(0, (columns - 1, rows - 1)), 2, 0)
            result = maps.flatten(1)[:, upload(y * columns + x, maps.device)]
        else:
            grid = upload((2 * points / (columns, rows) - 1).astype(np.float32), maps.device)
            result = torch.nn.functional.grid_sample(maps[None].float(), grid[None], mode, "border", False)[0]
        return result.masked_fill(upload(~visible, maps.device), fill)

    def stacked(self, results: list[torch.Tensor]) -> torch.Tensor | list[torch.Tensor]:
        return torch.stack(results) if results and all_equal(self.sizes) else results
