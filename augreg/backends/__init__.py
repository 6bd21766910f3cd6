"""The only code that touches pixels. A back end lowers a plan to its own buffers, and runs them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple, Protocol

import torch as pytorch  # this package has a subpackage named torch

from augreg.core.rng import Ints
from augreg.ops import color
from augreg.ops.batch import Batch, Stack
from augreg.ops.blending import fork
from augreg.ops.channels import set_channel_count
from augreg.ops.joins import Collage, Paste
from augreg.ops.plan import Plan
from augreg.ops.stages import Effect, Stage, Warp

_MODULES = {"cpu": "numba", "torch": "torch", "triton": "triton"}
NAMES = ("cpu", "torch")  # what a pipeline can ask for
TRITON_DEVICES = {"cuda"}  # where "torch" means Triton's kernels. Tests add "cpu", for its interpreter


class Output(NamedTuple):
    dtype: pytorch.dtype = pytorch.float32
    channels_last: bool = False
    shared: bool = False  # in memory that another process can read
    into: pytorch.Tensor | None = (
        None  # host memory of the result's shape and layout, which a back end may use
    )


class Lowered(Protocol):
    def run(self, batch: Batch, rows: slice, output: Output) -> pytorch.Tensor:
        """The (N · frames, C, H, W) images of `batch`, whose samples are these rows of the lowered stages."""


class Backend(Protocol):
    def lower(self, stages: Sequence[Stage], count: int, channels: int) -> Lowered:
        """For `count` samples, which may be many batches. The first stage is a warp, and none is external."""

    def warp_masks(
        self,
        warps: Sequence[Warp],
        masks: Sequence[Stack],
        ignore: int,
        dtype: pytorch.dtype = pytorch.int64,
        tables: Ints | None = None,
    ) -> pytorch.Tensor:
        """Take integer masks through all of a plan's warps at once, by the nearest rule in `sampling`.

        `masks[n]` is sample n's (K, H, W) array or tensor of integers or bools, and K may differ and be 0. The
        result is all of them in a row, (ΣK, H', W'), as int64 or uint8. `tables` is (N, L): an id in 0..L - 1
        becomes `tables[n, id]`, and any other stays. Pixels from outside are `ignore`, which no table changes.
        """


@functools.cache
def load(name: str) -> Backend:
    backend: Backend = import_module(f"augreg.backends.{_MODULES[name]}").BACKEND
    return backend


def choose(name: str | None, device: pytorch.device | None) -> Backend:
    """For a pipeline that asks for `name`, and images on `device`. None is the host."""
    if name == "cpu" or (name is None and device is None):
        return load("cpu")
    return load("triton" if (device.type if device else "cpu") in TRITON_DEVICES else "torch")


def render(backend: Backend, plan: Plan, batch: Batch, output: Output) -> pytorch.Tensor:
    return lowering_of(backend, plan, batch).run(batch, plan.rows, output)


def lowering_of(backend: Backend, plan: Plan, batch: Batch) -> Lowered:
    """All slices of a plan share one lowering."""
    drawn = plan.drawn
    key = (id(backend), batch.channels, batch.stacks[0].dtype)  # each back end is one object for good
    if (lowered := drawn.lowered.get(key)) is None:
        lowered = drawn.lowered[key] = lower(backend, drawn.stages, len(drawn.sizes), batch)
    return lowered


def lower(backend: Backend, stages: Sequence[Stage], count: int, like: Batch) -> Lowered:
    """For `count` samples with the channels and the type of `like`."""
    return _in_parts(backend, [_in_unit_range(stage, like.white) for stage in stages], count, like.channels)


def _in_parts(backend: Backend, stages: Sequence[Stage], count: int, channels: int) -> Lowered:
    """A back end's own lowering has one line of images, with one number of channels."""
    operations = [stage.operation if isinstance(stage, Effect) else None for stage in stages]
    if set_channel_count in operations:
        from augreg.backends.channels import recounted

        at = operations.index(set_channel_count)
        return recounted(stages, at, channels, lambda part, own: _in_parts(backend, part, count, own))
    if fork in operations:
        from augreg.backends.blending import Blended

        return Blended(stages, operations.index(fork), lambda part: _in_parts(backend, part, count, channels))
    if any(isinstance(stage, Collage | Paste) for stage in stages):
        from augreg.backends.joining import Joining

        return Joining(backend, stages)
    return backend.lower(stages, count, channels)


def _in_unit_range(stage: Stage, white: float) -> Stage:
    if not (isinstance(stage, Effect) and stage.operation is color.normalize_stored):
        return stage
    return Effect(color.normalize, stage.on, {**stage.parameters, "scale": stage.parameters["scale"] * white})
