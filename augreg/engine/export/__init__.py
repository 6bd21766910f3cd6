"""An evaluation pipeline as an `nn.Module` of plain tensor operations.

The planner runs once for each input size, and its result enters the graph as constants. Where an export leaves the
height and width free, the first resize and crop are computed in the graph instead.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental import symbolic_shapes

from augreg.backends import plain, sampling
from augreg.backends.torch.warp import WHITE
from augreg.core.keys import Counter, SampleKeys
from augreg.engine import pickling
from augreg.engine.export import axes
from augreg.engine.export.axes import AlongAxes
from augreg.engine.export.free_size import free_size
from augreg.engine.route import Route
from augreg.engine.spec import DTYPES, PipelineSpec
from augreg.ops import color
from augreg.ops.plan import Samples
from augreg.ops.stages import Effect, chained

_ANY_SIZE = (97, 131)
# torch 2.7 has no `has_static_value`.
_is_static = getattr(symbolic_shapes, "has_static_value", lambda side: not isinstance(side, torch.SymInt))
_NOT_FREE = (
    "an export can leave the height and width free only if the evaluation steps start with a Resize, a Letterbox or "
    "a CenterCrop that brings every image to one size. Add one, or export for a fixed size"
)


class _Applied(NamedTuple):
    """An operation, by its place in the module's list, and its parameters as plain numbers."""

    operation: int
    parameters: list[tuple[str, list[Any]]]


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
        self.operations = [one for slot in self.program.slots for one in slot.traits.operations]
        self.stages_for = functools.lru_cache(32)(self._plan)
        steps = [slot.step for slot in self.program.slots if slot.traits.actions]
        leading = list(itertools.takewhile(lambda step: step.traits.moves_pixels, steps))
        self.free = None
        with contextlib.suppress(ValueError):  # the first call gives it again, if it holds for that size
            self.free = free_size(leading, lambda *size: _leading(self._plan(*size))) if leading else None
        self.moves_pixels = any(step.traits.moves_pixels for step in steps)

    def __reduce__(self) -> tuple[Any, ...]:
        return Preprocess, (self.arguments,)

    def extra_repr(self) -> str:
        return ", ".join(repr(slot.step) for slot in self.program.slots)

    def forward(self, images: Tensor) -> Tensor:
        integers = images.dtype in WHITE
        if images.ndim != 4 + self.clips or not (integers or images.is_floating_point()):
            raise ValueError(
                f"the module takes {'(N, T, C, H, W)' if self.clips else '(N, C, H, W)'} uint8 or float images, "
                f"not {images.dtype} with the shape {tuple(images.shape)}"
            )
        is_free = self._leaves_size_free(images)
        channels, *size = (
            _fixed(images.shape[-3:-2]) + list(_ANY_SIZE) if is_free else _fixed(images.shape[-3:])
        )
        # Expanding makes a trace refuse other sizes.
        x = images if is_free else images.expand(*[-1] * (images.ndim - 3), channels, *size)
        x = x.float() / WHITE[images.dtype] if integers else x.float()
        x = x if self.clips else x.unsqueeze(1)  # not a slice, as in `per_channel`
        stages = self._stages(channels, *size)
        if is_free and self.free:
            stages = [self.free.for_images(x), *stages[len(_leading(stages)) :]]
        for stage in stages:
            if isinstance(stage, AlongAxes):
                x = axes.resampled(x, stage, _constant(stage.fill, x).view(-1, 1, 1), integers)
            else:
                x = self._applied(stage, x, WHITE.get(images.dtype, 1))
        frames = x.flatten(0, 1) if self.clips else x.squeeze(1)
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        frames = frames.to(self.output_dtype).clone(memory_format=layout)
        return frames.unflatten(0, x.shape[:2]) if self.clips else frames

    def _leaves_size_free(self, images: Tensor) -> bool:
        can_be_free = self.free is not None or not self.moves_pixels
        if torch.jit.is_tracing():
            # The older ONNX exporter doesn't say which axes are free.
            if torch.onnx.is_in_onnx_export() and not can_be_free:
                warnings.warn(f"this model takes only the example's size: {_NOT_FREE}", stacklevel=1)
            return torch.onnx.is_in_onnx_export() and can_be_free
        is_symbolic = torch.compiler.is_exporting() and not all(map(_is_static, images.shape[-2:]))
        if is_symbolic and not can_be_free:
            raise ValueError(_NOT_FREE)
        return is_symbolic

    def _applied(self, stage: _Applied, x: Tensor, white: float) -> Tensor:
        operation = self.operations[stage.operation]
        parameters: dict[str, Any] = {}
        for name, value in stage.parameters:
            if name in operation.integers:
                parameters[name] = int(value[0])
                continue
            row = _constant(value, x) if name in operation.arrays else _constant(value, x).view(1, 1, 1, 1, 1)
            parameters[name] = row.expand(x.shape[0], *row.shape[1:])
        if operation is color.normalize_stored:
            parameters["scale"] = parameters["scale"] * white
        return operation.apply(x, **parameters)

    @torch.compiler.assume_constant_result
    def _stages(self, channels: int, height: int, width: int) -> list[AlongAxes | _Applied]:
        self.program.check_channels(channels, segment=0)
        return self.stages_for(height, width)

    def _plan(self, height: int, width: int) -> list[AlongAxes | _Applied]:
        zero = np.zeros(1, np.int64)
        keys = SampleKeys(zero, zero, zero).hashed(self.program.seed)
        stages = self.program.plan(Samples(keys, np.array([[height, width]]))).stages
        clamps = iter(sampling.clamped(stages, 1))
        planned: list[AlongAxes | _Applied] = []
        for stage in chained(stages):
            if isinstance(stage, list):
                planned.append(axes.lowered(stage, bool(np.all(next(clamps)))))
                continue
            assert isinstance(stage, Effect)
            index = [one.apply for one in self.operations].index(stage.operation.apply)
            values = [(name, np.atleast_1d(value).tolist()) for name, value in stage.parameters.items()]
            planned.append(_Applied(index, values))
        return planned


def _leading(stages: list[AlongAxes | _Applied]) -> list[Any]:
    return list(itertools.takewhile(lambda stage: isinstance(stage, AlongAxes), stages))


def _constant(values: list[Any], like: Tensor) -> Tensor:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return torch.tensor(values, dtype=torch.float32, device=like.device)
    return plain.upload(np.array(values, np.float32), like.device)  # which doesn't wait for the device


def _fixed(sizes: torch.Size) -> list[int]:
    if not torch.jit.is_tracing():
        return [int(size) for size in sizes]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # that they become constants is intended
        return [int(size) for size in sizes]
