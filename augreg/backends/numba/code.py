"""Lower stages to the instructions that `render` runs, and run them."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from augreg.backends.numba import opcodes, render, routines
from augreg.backends.numba.buffer_pool import aligned
from augreg.backends.sampling import LoweredWarp
from augreg.core.rng import Floats, Ints
from augreg.core.threads import parallel_for
from augreg.ops.stages import Effect, Mix, Sizes

Instruction = tuple[int, Sequence[Any]]  # an opcode, and then whether it is on and its parameters

NONE = np.zeros(0, np.int64)
UNMIXED: Instruction = (opcodes.MIX, (1, 0, 0, np.zeros((1, 4))))  # it reads planar floats as they are
_WRITE: Instruction = (opcodes.WRITE, (1, 1, -0.0))  # the scale and offset that change no bit
_MOST_KEPT = 2**23  # values of scratch, for each thread


def warp_parameters(warp: LoweredWarp) -> tuple[Any, ...]:
    fill = warp.fill.item() if len(warp.fill) == 1 else warp.fill[None]
    return warp.geometry, warp.waves, fill, warp.sizes, 0 if warp.links is None else warp.links


def of_effect(effect: Effect) -> Instruction:
    operation, on, parameters = effect
    return routines.OPCODES[operation], (
        1 if on is None else on,
        *map(parameters.__getitem__, operation.parameters),
    )


def of_mix(mix: Mix) -> Instruction:
    return opcodes.MIX, (1, mix.amounts, mix.offsets, mix.boxes)


def assemble(instructions: Iterable[Instruction]) -> tuple[Ints, Floats]:
    """The code, and all parameters in one array. What all samples share is stored once, with a stride of 0."""
    code: list[int] = []
    arrays: list[NDArray[Any]] = []
    numbers: list[float] = []
    instructions = list(instructions)
    end = sum(len(parameters) for _, parameters in instructions)  # the numbers come first
    for opcode, parameters in instructions:
        code += (opcode, 3 * len(parameters))
        for value in parameters:
            if isinstance(value, np.ndarray) and value.ndim:
                length = value.size // len(value)
                code += (end, length if len(value) > 1 else 0, length)
                arrays.append(value.ravel())
                numbers.append(0.0)
                end += value.size
            else:
                code += (len(numbers), 0, 1)
                numbers.append(float(value))
    return np.array(code, np.int64), np.concatenate([numbers, *arrays], dtype=np.float64)


class _Scratch(threading.local):
    values: NDArray[np.float32] = np.zeros(0, np.float32)


_scratch = _Scratch()


class Code:
    """Instructions for all the rows of a plan. `sizes` are their results', or None if they have no warp."""

    def __init__(self, instructions: Sequence[Instruction], sizes: Sizes | None, channels: int) -> None:
        self.code, self.values = assemble([*instructions, _WRITE])
        self.sizes, self.channels = sizes, channels

    def run(
        self, sources: Ints, indexes: Ints, rows: slice, frames: int, from_integers: bool,
        out_address: int, out_format: int, threads: int = 1, owners: object = None,
    ) -> None:  # fmt: skip
        """Each thread makes one call of the kernel, which takes the next sample whenever it is free.

        Each also holds the `owners` of the memory, because Ctrl-C can make the caller leave before they have ended.
        """
        before = (self.code, self.values, sources, indexes, routines.ADDRESSES)
        after = (
            rows.stop - rows.start,
            rows.start,
            frames,
            self.channels,
            from_integers,
            out_address,
            out_format,
        )
        if threads == 1:
            _render(before, NONE, 0, after)
        else:
            counter = np.zeros(1, np.int64)
            parallel_for(lambda _: _render(before, counter, -1, after), [owners] * threads, threads)


def _render(before: tuple[Any, ...], counter: Ints, n: int, after: tuple[Any, ...]) -> None:
    """Call the kernel until it lacks nothing."""
    scratch = _scratch.values
    while True:
        status, n, detail = render.render(*before, scratch, counter, n, *after)
        if status == render.DONE:
            return
        if status == render.NEEDS_ROUTINE:
            routines.address(detail)
        elif status == render.NEEDS_SCRATCH:
            scratch = aligned(4 * (detail + detail // 8 + 2**16), np.zeros).view(np.float32)
            if len(scratch) <= _MOST_KEPT:
                _scratch.values = scratch
        else:
            raise IndexError(f"the batch has no sample {detail}")
