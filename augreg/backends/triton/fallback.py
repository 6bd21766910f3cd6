"""Try the kernels, and fall back to tensor code. This module must import where Triton is missing."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from augreg.backends import TRITON_DEVICES, Lowered, Output
from augreg.backends.torch import BACKEND as TENSOR_CODE
from augreg.backends.triton.launching import TritonError
from augreg.core.rng import Ints
from augreg.ops.batch import Batch, Stack
from augreg.ops.stages import Stage, Warp

_OLDEST_CARD = (7, 0)  # for older ones, the compiler may end the process instead of raising
_LONGEST_CAUSE = 500  # characters; a compiler's message quotes whole functions

failed_devices: set[torch.device] = set()


class TritonBackend:
    def lower(self, stages: Sequence[Stage], count: int, channels: int) -> EitherSchedule:
        return EitherSchedule((stages, count, channels))

    def warp_masks(
        self,
        warps: Sequence[Warp],
        masks: Sequence[Stack],
        ignore: int,
        dtype: torch.dtype = torch.int64,
        tables: Ints | None = None,
    ) -> Tensor:
        arguments = warps, masks, ignore, dtype, tables
        if not _are_plain(warps):
            return TENSOR_CODE.warp_masks(*arguments)
        return _with_fallback(
            torch.device(masks[0].device),
            lambda: _load("masks").warp_masks(*arguments),
            lambda: TENSOR_CODE.warp_masks(*arguments),
        )


@dataclass
class EitherSchedule:
    """Kernels never write to their input, so a batch can start again as tensor code after any launch."""

    arguments: tuple[Any, ...]

    @functools.cached_property
    def kernels(self) -> Lowered:
        return _load("schedule").Schedule(*self.arguments)

    @functools.cached_property
    def tensor_code(self) -> Lowered:
        return TENSOR_CODE.lower(*self.arguments)

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        if not _are_plain(self.arguments[0]):
            return self.tensor_code.run(batch, rows, output)
        return _with_fallback(
            batch.device or torch.device("cpu"),
            lambda: self.kernels.run(batch, rows, output),
            lambda: self.tensor_code.run(batch, rows, output),
        )


def _are_plain(stages: Sequence[Stage]) -> bool:
    """The kernels know no chains of warps, and only a pipeline's own borders and filters."""
    return all(stage.is_plain for stage in stages if isinstance(stage, Warp))


def _with_fallback(
    device: torch.device, kernels: Callable[[], Tensor], tensor_code: Callable[[], Tensor]
) -> Tensor:
    if device.type in TRITON_DEVICES and device not in failed_devices:
        try:
            _check(device)
            return kernels()
        except TritonError as error:
            failed_devices.add(device)
            cause = str(error).strip()
            cause = cause if len(cause) <= _LONGEST_CAUSE else f"…{cause[-_LONGEST_CAUSE:]}"
            warnings.warn(
                f"augreg uses slower tensor code on {device}, because Triton failed: {cause}\n"
                "Triton needs Linux, a C compiler, Python's headers (Python.h), and libcuda in the linker's cache",
                stacklevel=1,
            )
    return tensor_code()


@functools.cache
def _check(device: torch.device) -> None:
    if device.type != "cuda":
        return
    if (card := torch.cuda.get_device_capability(device)) < _OLDEST_CARD:
        raise TritonError(f"this card's compute capability is {card[0]}.{card[1]}, and it needs at least 7.0")
    if os.environ.get("TRITON_INTERPRET") == "1":
        raise TritonError("TRITON_INTERPRET is set, and the interpreter can't follow addresses on a GPU")


@functools.cache
def _load(name: str) -> ModuleType:
    try:
        return import_module(f"augreg.backends.triton.{name}")
    except Exception as error:  # a broken installation raises more than ImportError
        raise TritonError(f"{type(error).__name__}: {error}") from error
