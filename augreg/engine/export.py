"""An evaluation pipeline as an `nn.Module` of plain tensor operations.

The planner runs once for each input size, and its result enters the graph as constants. So an exported graph has
one height and width, and any batch size.
"""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from augreg.backends import sampling
from augreg.core.keys import Counter, SampleKeys
from augreg.core.rng import Floats
from augreg.engine import pickling
from augreg.engine.route import Route
from augreg.engine.spec import DTYPES, PipelineSpec
from augreg.ops.plan import Samples
from augreg.ops.stages import CONSTANT, REFLECT, SHARP, Effect, Warp

_WHITE = {torch.uint8: 255, torch.uint16: 65535}
# For each tap, each output's source index and weight, and then each output's coverage by the source.
Axis = tuple[list[list[int]], list[list[float]], list[float]]


def to_module(spec: PipelineSpec) -> nn.Module:
    arguments = {name: value for name, value in spec.arguments().items() if name != "targets"}
    return Preprocess(pickling.flatten(arguments))


class Preprocess(nn.Module):
    """Takes (N, C, H, W) uint8 or float images, or clips if the pipeline does. It has no parameters or buffers."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__()
        self.arguments = arguments  # plain data, so that the module pickles as a pipeline does
        spec = PipelineSpec(**pickling.restore(arguments))
        self.program = Route(spec, None, Counter()).program
        if step := self.program.first(lambda traits: traits.needs_regions):
            raise ValueError(f"{step} needs each sample's targets, and a module gets only images")
        self.clips, self.channels_last, self.output_dtype = spec.clips, spec.channels_last, DTYPES[spec.dtype]
        self.fill = list(self.program.sampling.fill)
        self.operations = [one for slot in self.program.slots for one in slot.traits.operations]
        self.stages_for = functools.lru_cache(32)(self._plan)

    def __reduce__(self) -> tuple[Any, ...]:
        return Preprocess, (self.arguments,)

    def extra_repr(self) -> str:
        return ", ".join(repr(slot.step) for slot in self.program.slots)

    def forward(self, images: Tensor) -> Tensor:
        integers = images.dtype in _WHITE
        if images.ndim != 4 + self.clips or not (integers or images.is_floating_point()):
            raise ValueError(
                f"the module takes {'(N, T, C, H, W)' if self.clips else '(N, C, H, W)'} uint8 or float images, "
                f"not {images.dtype} with the shape {tuple(images.shape)}"
            )
        channels, height, width = _fixed_sizes(images)
        x = images.expand(
            *[-1] * (images.ndim - 3), channels, height, width
        )  # so a trace refuses other sizes
        x = x.float() / _WHITE[images.dtype] if integers else x.float()
        x = x if self.clips else x.unsqueeze(1)  # not a slice, as in `per_channel`
        for operation, details in self._stages(channels, height, width):
            if operation is None:
                x = self._warp(x, integers, *details)
                continue
            arrays = self.operations[operation].arrays
            parameters: dict[str, Tensor | int] = {}
            for name, value in details:
                if name in self.operations[operation].integers:
                    parameters[name] = int(value[0])
                    continue
                row = torch.tensor(value, dtype=torch.float32, device=x.device)
                row = row if name in arrays else row.view(1, 1, 1, 1, 1)
                parameters[name] = row.expand(x.shape[0], *row.shape[1:])
            x = self.operations[operation].apply(x, **parameters)
        frames = x.flatten(0, 1) if self.clips else x.squeeze(1)
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        frames = frames.to(self.output_dtype).clone(memory_format=layout)
        return frames.unflatten(0, x.shape[:2]) if self.clips else frames

    def _warp(
        self,
        x: Tensor,
        integers: bool,
        transposes: bool,
        down: Axis | None,
        across: Axis | None,
        clamps: bool,
    ) -> Tensor:
        """Sums of taps, not matrix products, which autocast or TF32 would round."""
        x, coverage = x.transpose(3, 4) if transposes else x, None
        for dim, shape, axis in ((3, (-1, 1), down), (4, (-1,), across)):
            if axis is None:
                continue
            indexes, weights, covered = (torch.tensor(part, device=x.device) for part in axis)
            total = x.index_select(dim, indexes[0]) * weights[0].float().view(shape)
            for tap in range(1, len(axis[0])):
                total = total + x.index_select(dim, indexes[tap]) * weights[tap].float().view(shape)
            x = total
            if min(axis[2]) < 1:
                coverage = covered.float().view(shape) * (1 if coverage is None else coverage)
        x = x.clamp(0, 1) if clamps and integers else x
        if coverage is None:
            return x
        fill = torch.tensor(self.fill, dtype=torch.float32, device=x.device).view(-1, 1, 1)
        return torch.where(coverage > 0, x * coverage + fill * (1 - coverage), fill)

    @torch.compiler.assume_constant_result
    def _stages(self, channels: int, height: int, width: int) -> list[tuple[int | None, Any]]:
        return self.stages_for(channels, height, width)

    def _plan(self, channels: int, height: int, width: int) -> list[tuple[int | None, Any]]:
        """The stages as plain numbers: an operation's index and its parameters, or None and a warp."""
        self.program.check_channels(channels, segment=0)
        zero = np.zeros(1, np.int64)
        keys = SampleKeys(zero, zero, zero).hashed(self.program.seed)
        stages = self.program.plan(Samples(keys, np.array([[height, width]]))).stages
        clamps = iter(sampling.clamped(stages, 1))
        planned: list[tuple[int | None, Any]] = []
        for stage in stages:
            if isinstance(stage, Warp):
                planned.append((None, (*_axes(stage), bool(np.all(next(clamps))))))
                continue
            assert isinstance(stage, Effect)
            index = [one.apply for one in self.operations].index(stage.operation.apply)
            values = [(name, np.atleast_1d(value).tolist()) for name, value in stage.parameters.items()]
            planned.append((index, values))
        return planned


def _fixed_sizes(images: Tensor) -> list[int]:
    if not torch.jit.is_tracing():
        return [int(size) for size in images.shape[-3:]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # that they become constants is intended
        return [int(size) for size in images.shape[-3:]]


def _axes(warp: Warp) -> tuple[bool, Axis | None, Axis | None]:
    """Whether the source is transposed first, and then how its rows and its columns are resampled."""
    row = sampling.lower_warp(warp).geometry[0].astype(np.float64)
    (height, width), (out_height, out_width) = warp.source_sizes[0].tolist(), warp.sizes[0].tolist()
    transposes = bool(row[0] == 0 and row[4] == 0)
    if row[6:8].any() or warp.waves.size or (not transposes and (row[1] or row[3])):
        raise ValueError(
            "to_module() can resize, crop and flip, and this pipeline's evaluation form does more"
        )
    x = (row[1] if transposes else row[0], row[2], row[sampling.RADIUS_X], width)
    y = (row[3] if transposes else row[4], row[5], row[sampling.RADIUS_Y], height)
    down, across = (x, y) if transposes else (y, x)
    return transposes, _axis(warp, out_height, *down), _axis(warp, out_width, *across)


def _axis(warp: Warp, length: int, scale: float, offset: float, radius: float, size: int) -> Axis | None:
    """The rules of augreg.backends.sampling along one axis, or None if it stays as it is."""
    if (scale, offset, length) == (1, 0, size):
        return None
    u, border = np.arange(length) * scale + offset, warp.borders[0]
    u = np.floor(u + sampling.ROUND) if warp.interpolation == "nearest" else u
    coverage = (size + 1 - 2 * np.abs(u - (size - 1) / 2)).clip(0, 1)
    inside = u.clip(-0.5, size - 0.5)
    if border == REFLECT:
        period = max(2 * (size - 1), 1)
        mirrored = np.abs(u - period * np.floor(u / period + 0.5))
        inside = (mirrored + coverage * (inside - mirrored)).clip(-0.5, size - 0.5)
    coverage = {CONSTANT: coverage, SHARP: np.floor(coverage)}.get(border, np.ones(length))

    cubic = warp.interpolation == "bicubic"
    reach = radius * (1 + cubic)
    count = min(math.ceil(2 * reach), size)
    indexes = (np.floor(inside - reach) + 1).clip(0, size - count) + np.arange(count)[:, None]
    weights = _filter(np.abs(indexes - inside) / radius, cubic)
    used = weights.any(1)
    return indexes[used].astype(int).tolist(), (weights / weights.sum(0))[used].tolist(), coverage.tolist()


def _filter(distance: Floats, cubic: bool) -> Floats:
    if not cubic:
        return (1 - distance).clip(min=0)
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, -0.5 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, far * (distance < 2))
