"""Every public name describes each of its arguments, and has an example that runs."""

import doctest
import inspect
import re
import shutil

import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.forks import in_a_fork
from tests.support.manual import ROOT, the_readers_own

PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (ar, ar.presets, ar.regularize, ar.lab)
    for name in module.__all__
    if not inspect.ismodule(value := getattr(module, name))
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("examples"))
        shutil.copytree(ROOT / "samples", "samples")
        the_readers_own()
    return path


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_is_described(name):
    described = re.findall(r"^    \**(\w+): ", inspect.getdoc(PUBLIC[name]).partition("Args:")[2], re.M)
    assert sorted(described) == sorted(inspect.signature(PUBLIC[name]).parameters)


def run_example(name):
    names = {"ar": ar, "np": np, "torch": torch}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    if "... class " in PUBLIC[name].__doc__:
        in_a_fork(run_example, name)  # a new step or target changes what its name means in later tests' files
    else:
        run_example(name)
