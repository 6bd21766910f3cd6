"""The form in which each release's behavior is kept. `record.py` writes it, and the tests read it."""

import functools
import importlib
import inspect
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
TOLERANCE = 1e-4
UNIT = 2.0**-16  # of the stored integers
UNSTABLE = -(2**31)  # stands for a value on a threshold, which another processor may round the other way


def summary(results, values=640):
    """Some values of every image, each image's mean, and the targets: small enough to keep, by name."""
    arrays = {}
    for index, (images, targets) in enumerate(results):
        flat = np.asarray(images, np.float64).reshape(len(images), -1)
        width = max(24, values // len(flat) // min(len(results), 2))
        places = np.arange(len(flat) * width).reshape(-1, width) * 7919 % flat.shape[1]
        arrays[f"{index} shape"] = np.array(images.shape)
        arrays[f"{index} pixels"] = np.take_along_axis(flat, places, 1)
        arrays[f"{index} means"] = flat.mean(1)
        if targets is not None:
            arrays[f"{index} targets"] = np.asarray(targets, np.float64)
    return arrays


def pack(results, count=640):
    values = np.concatenate([array.ravel() for array in summary(results, count).values()])
    return np.where(np.isnan(values), UNSTABLE, np.rint(values / UNIT)).astype(np.int32)


class Release:
    """The records of one release, and the module with the seeded programs that it added."""

    def __init__(self, name, revision, cases):
        self.name, self.revision, self._cases = name, revision, cases
        self.folder = FIXTURES / name / "release"

    def __repr__(self):
        return self.name

    @property
    def cases(self):
        return importlib.import_module(f"tests.release.{self._cases}")

    def json(self, name):
        return json.loads((self.folder / f"{name}.json").read_text("utf-8"))

    def archive(self, name):
        """Each file's bytes, by its name."""
        with tarfile.open(self.folder / f"{name}.tar.xz") as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}

    def unpack(self, name, folder):
        with tarfile.open(self.folder / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")

    @functools.cached_property
    def _results(self):
        results = {}
        for path in self.folder.glob("*.npz"):
            with np.load(path) as arrays:
                results |= arrays
        return results

    def assert_as_recorded(self, name, results, count=640):
        packed, arrays = self._results[name], summary(results, count)
        sizes = [array.size for array in arrays.values()]
        assert sum(sizes) == len(packed), f"{name}: the number of images, or the targets' shape, has changed"
        for (part, array), old in zip(arrays.items(), np.split(packed, np.cumsum(sizes)[:-1]), strict=True):
            old = old.reshape(array.shape)
            error = np.where(old == UNSTABLE, 0, np.abs(array - old * UNIT))
            rows = np.unique(np.nonzero(~(error <= TOLERANCE))[0])
            assert not len(rows), (
                f"{name}, result {part}: rows {rows.tolist()} are off by up to {error.max():.2g}"
            )


RELEASES = FIRST, SECOND = Release("v1", "4d22896", "cases"), Release("v2", "03e9393", "cases_v2")


def each(names):
    """For `parametrize`: every release, with each of the names that `names` gives for it."""
    return [pytest.param(one, name, id=f"{one}-{name}") for one in RELEASES for name in names(one)]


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
