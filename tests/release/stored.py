"""The form in which the first release's behavior is kept. `record.py` writes it, and the tests read it."""

import functools
import inspect
import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "fixtures" / "v1" / "release"
TOLERANCE = 1e-4
UNIT = 2.0**-16  # of the stored integers
UNSTABLE = -(2**31)  # stands for a value on a threshold, which another processor may round the other way


def summary(results):
    """Some values of every image, each image's mean, and the targets: small enough to keep, by name."""
    arrays = {}
    for index, (images, targets) in enumerate(results):
        flat = np.asarray(images, np.float64).reshape(len(images), -1)
        width = max(24, 640 // len(flat) // min(len(results), 2))
        places = np.arange(len(flat) * width).reshape(-1, width) * 7919 % flat.shape[1]
        arrays[f"{index} shape"] = np.array(images.shape)
        arrays[f"{index} pixels"] = np.take_along_axis(flat, places, 1)
        arrays[f"{index} means"] = flat.mean(1)
        if targets is not None:
            arrays[f"{index} targets"] = np.asarray(targets, np.float64)
    return arrays


def pack(results):
    values = np.concatenate([array.ravel() for array in summary(results).values()])
    return np.where(np.isnan(values), UNSTABLE, np.rint(values / UNIT)).astype(np.int32)


@functools.cache
def recorded_results():
    with np.load(FOLDER / "results.npz") as arrays:
        return dict(arrays)


@functools.cache
def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def assert_as_recorded(name, results):
    packed, arrays = recorded_results()[name], summary(results)
    sizes = [array.size for array in arrays.values()]
    assert sum(sizes) == len(packed), f"{name}: the number of images, or the targets' shape, has changed"
    for (part, array), old in zip(arrays.items(), np.split(packed, np.cumsum(sizes)[:-1]), strict=True):
        old = old.reshape(array.shape)
        error = np.where(old == UNSTABLE, 0, np.abs(array - old * UNIT))
        rows = np.unique(np.nonzero(~(error <= TOLERANCE))[0])
        assert not len(rows), (
            f"{name}, result {part}: rows {rows.tolist()} are off by up to {error.max():.2g}"
        )


def parameters(function):
    """Each parameter's name, kind and default, where None is no default."""
    return [
        [name, one.kind.name, None if one.default is one.empty else repr(one.default).split(" at 0x")[0]]
        for name, one in inspect.signature(function).parameters.items()
    ]


def command_line(command):
    """Each argument and flag of a click command, with whether it takes a value and is required."""
    return {
        flag if flag.startswith("-") else f"argument {place}": [
            not getattr(one, "is_flag", False),
            one.required,
        ]
        for place, one in enumerate(command.params)
        for flag in one.opts + one.secondary_opts
    }
