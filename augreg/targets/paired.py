"""A second image, which gets the first one's geometry and none of its color changes or noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from augreg import backends
from augreg.core.checks import choice
from augreg.ops.batch import Batch, as_batch, to_tensor
from augreg.ops.stages import INTERPOLATIONS, Sizes, Warp
from augreg.steps import arguments
from augreg.targets.geometry import Geometry, InverseGeometry
from augreg.targets.target import Target, set_fields
from augreg.targets.values import BadSample, as_tensor, check_size


@dataclass(frozen=True)
class PairedImage(Target):
    """An image of the same size, such as depth or a clean copy, to (N, C, H, W) float32.

    As for any image, uint8 and uint16 become 0..1, and floats keep their values. It gets the geometry, and no
    color change or noise. Values that are directions, such as optical flow or normals, need a `Target` of your own.

    Args:
        interpolation: as for `Pipeline`. For sparse depth use "nearest", so that holes are not blended in.
        fill: the value outside the source: one number, or one for each channel.

    Examples:
        >>> pipeline = ar.Pipeline([ar.Flip(p=1)], targets=ar.PairedImage())
        >>> image, depth = pipeline(np.zeros((1, 2, 3), np.uint8), np.array([[1.5, 80]], np.float32))
        >>> depth.tolist()
        [[[80.0, 1.5]]]
    """

    follows_cutmix: ClassVar[bool] = True
    interpolation: str = "bilinear"
    fill: float | tuple[float, ...] = 0

    def __post_init__(self) -> None:
        interpolation = choice("interpolation", self.interpolation, INTERPOLATIONS)
        set_fields(self, interpolation=interpolation, fill=arguments.fill(self.fill))

    @property
    def outside(self) -> float | tuple[float, ...]:
        return self.fill

    def read(self, targets: Sequence[Any], sizes: Sizes) -> Batch | None:
        if not len(targets):
            return None
        given = targets if getattr(targets, "ndim", 0) == 4 else list(targets)
        try:
            batch = as_batch(given, in_loader=True)
        except (ValueError, TypeError):
            for row, one in enumerate(given):  # only to name the sample
                try:
                    as_batch([given[0], one], in_loader=True)
                except (ValueError, TypeError) as error:
                    raise BadSample(row, f"its paired image can't be used: {error}") from None
            raise
        for row in np.flatnonzero((batch.sizes != sizes).any(1))[:1]:
            check_size(tuple(batch.sizes[row].tolist()), row, sizes, "paired image")
        if isinstance(self.fill, tuple) and len(self.fill) not in (1, batch.channels):
            raise BadSample(
                0, f"its paired image has {batch.channels} channels, and fill has {len(self.fill)} values"
            )
        return batch

    def apply(self, values: Batch | None, geometry: Geometry) -> torch.Tensor:
        if values is None:
            return torch.empty((0, 0, 0, 0), dtype=torch.float32)
        fill = self.fill if isinstance(self.fill, tuple) else (self.fill,)
        stages = [
            stage._replace(fill=fill, interpolation=self.interpolation) if isinstance(stage, Warp) else stage
            for stage in geometry.stages
        ]
        if geometry.device.type != "cpu" or values.device is not None:
            values = values._replace(stacks=geometry.on_device(list(map(to_tensor, values.stacks))))
        lowered = backends.lower(geometry.backend, stages, len(geometry), values)
        return lowered.run(values, slice(0, len(geometry)), backends.Output())

    def to_source(self, predictions: Sequence[Any], geometry: Geometry) -> Any:
        assert isinstance(geometry, InverseGeometry)
        results = []
        for row, maps in enumerate(map(as_tensor, predictions)):
            channels = maps.float().reshape(-1, *maps.shape[-2:])
            fills = np.resize(self.fill, len(channels)).tolist()
            if len(set(fills)) == 1:
                results.append(geometry.resample(row, channels, fills[0], self.interpolation))
            else:
                pairs = zip(channels[:, None], fills, strict=True)
                results.append(
                    torch.cat([geometry.resample(row, *pair, self.interpolation) for pair in pairs])
                )
        return geometry.stacked(results)

    def is_sequence(self, value: Any) -> bool:
        return isinstance(value, list | tuple) or getattr(value, "ndim", 3) > 3
