"""The point operations that the fused kernels know, and the table that holds their parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from augreg.ops import color, noise
from augreg.ops.stages import Effect, Parameter

Table = NDArray[np.float32]

NORMALIZE, BRIGHTNESS, CONTRAST, SATURATION, HUE, NOISE, SALT_AND_PEPPER, ERASE, SOLARIZE, POSTERIZE = range(
    10
)
OPCODES = {
    color.normalize: NORMALIZE,
    color.brightness: BRIGHTNESS,
    color.contrast: CONTRAST,
    color.saturation: SATURATION,
    color.hue: HUE,
    noise.gaussian_noise: NOISE,
    noise.salt_and_pepper: SALT_AND_PEPPER,
    noise.erase: ERASE,
    color.solarize: SOLARIZE,
    color.posterize: POSTERIZE,
}


def pack(effects: Sequence[Effect], count: int) -> tuple[NDArray[np.int32], Table]:
    """(opcode, first column) for each effect, and a table with a row for each sample.

    An effect's first column says whether it is on. Its parameters follow in their declared order, and an array
    as its length and then its values.
    """
    code: list[tuple[int, int]] = []
    columns: list[Parameter] = []
    for operation, on, parameters in effects:
        code.append((OPCODES[operation], len(columns)))
        columns.append(1 if on is None else on)
        for name in operation.parameters:
            value = parameters[name]
            if name in operation.arrays:
                values = np.reshape(value, (np.shape(value)[0], -1))
                columns += [values.shape[1], *(values[0].tolist() if len(values) == 1 else values.T)]
            else:
                columns.append(value)
    constants = [0 if isinstance(column, np.ndarray) else column for column in columns]
    table = np.array([constants], np.float32).repeat(count, axis=0)
    for index, column in enumerate(columns):
        if column is not constants[index]:
            table[:, index] = column
    return np.array(code, np.int32).reshape(-1, 2), table
