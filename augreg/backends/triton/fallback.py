"""Try the kernels, check them once, and fall back to tensor code. This module must import where Triton is missing."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Hashable, Sequence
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
from augreg.ops.stages import Effect, Stage, Warp

_OLDEST_CARD = (7, 0)  # for older ones, the compiler may end the process instead of raising
_LONGEST_CAUSE = 500  # characters; a compiler's message quotes whole functions

_TOLERANCE, _MOST_DIFFERENT = 2e-3, 0.02  # a few values lie on a threshold, and may fall either way

failed_devices: set[torch.device] = set()
checked: set[tuple[torch.device, Hashable]] = set()  # the parts of the kernels that have proved right


class _WrongResult(TritonError):
    pass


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
            lambda: {
                (masks[0].dtype, dtype, tables is None, len(warps) > 1, warp.waves.size > 0) for warp in warps
            },
            lambda: _load("masks").warp_masks(*arguments),
            lambda: TENSOR_CODE.warp_masks(*arguments),
        )


@dataclass
class EitherSchedule:
    """Kernels never write to their input, so a batch can start again as tensor code after any launch."""

    arguments: tuple[Any, ...]

    @functools.cached_property
    def kernels(self) -> Any:
        return _load("schedule").Schedule(*self.arguments)

    @functools.cached_property
    def tensor_code(self) -> Lowered:
        return TENSOR_CODE.lower(*self.arguments)

    def run(self, batch: Batch, rows: slice, output: Output) -> Tensor:
        if not _are_plain(self.arguments[0]):
            return self.tensor_code.run(batch, rows, output)
        return _with_fallback(
            batch.device or torch.device("cpu"),
            lambda: self._parts(batch, rows, output),
            lambda: self.kernels.run(batch, rows, output),
            lambda: self.tensor_code.run(batch, rows, output),
        )

    def _parts(self, batch: Batch, rows: slice, output: Output) -> set[Hashable]:
        """What this batch uses of the kernels: each sampler and operation, in the variant for its types."""
        parts: set[object] = set(self.kernels.samplers)
        for stage in self.arguments[0]:
            if not isinstance(stage, Effect):
                parts.add(
                    (stage.interpolation, stage.waves.size > 0) if isinstance(stage, Warp) else type(stage)
                )
            elif stage.on is None or stage.on[rows].any():
                parts.add(stage.operation.name)
        return {(part, batch.stacks[0].dtype, batch.channels == 3, output[:2]) for part in parts}


def _are_plain(stages: Sequence[Stage]) -> bool:
    """The kernels know no chains of warps, and only a pipeline's own borders and filters."""
    return all(stage.is_plain for stage in stages if isinstance(stage, Warp))


def _with_fallback(
    device: torch.device,
    parts: Callable[[], set[Hashable]],
    kernels: Callable[[], Tensor],
    tensor_code: Callable[[], Tensor],
) -> Tensor:
    """The first batch to use some of these `parts` of the kernels is also run as tensor code, and compared."""
    if device.type in TRITON_DEVICES and device not in failed_devices:
        try:
            _check(device)
            result = kernels()
            if new := {(device, part) for part in parts()} - checked:
                compare(result, tensor_code())
                checked.update(new)
            return result
        except _WrongResult as error:
            failed_devices.add(device)
            warnings.warn(
                f"augreg uses slower tensor code on {device}, because its Triton kernels give other results there: "
                f"{error}. Please report this, with the output of 'augreg doctor'",
                stacklevel=1,
            )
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


def compare(result: Tensor, expected: Tensor) -> None:
    """Raise an error if any image or mask differs in more than a few values. It waits for the device."""
    if not result.numel():
        return
    if result.is_floating_point():
        tolerance = _TOLERANCE + 2 * torch.finfo(result.dtype).eps
        wrong = ~torch.isclose(result.float(), expected.float(), tolerance, tolerance, equal_nan=True)
    else:
        wrong = result != expected
    worst, size = int(wrong.flatten(1).sum(1).max()), wrong[0].numel()
    if worst > 2 + _MOST_DIFFERENT * size:
        raise _WrongResult(f"{worst / size:.0%} of one sample's values differ")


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
