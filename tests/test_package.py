"""The package's shape: its layers, what importing it costs, and where it keeps compiled code."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import augreg

pytestmark = pytest.mark.slow

PACKAGE = Path(augreg.__file__).parent
LAYERS = [
    "__main__",
    "cli",
    "lab",
    "data",
    "conversion inference presets regularize",
    "pipeline",
    "engine",
    "targets",
    "backends",
    "planning",
    "steps",
    "guard",
    "ops",
    "io",
    "core _old_pickles",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_the_layers():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        others = {name.split(".")[1] for name in imported(path) if name.startswith("augreg.")}
        assert all(DEPTH[other] > DEPTH[own] for other in others - {own, "__version__"}), path


def python(script, **options):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_importing_loads_little_and_starts_nothing():
    script = """
import sys, threading, augreg
def loaded(*names): return ",".join(name for name in names if name in sys.modules) or "none"
print(loaded("torch", "numba", "numpy"))
for name in augreg.__all__: getattr(augreg, name)
print(loaded("matplotlib", "click", "albumentations", "jinja2", "torchvision", "augreg.lab"), threading.active_count())
from augreg.core import rng
print(len(rng._derive.signatures))
"""
    assert python(script) == ["none", "none", "1", "0"]


def test_a_misspelled_name_gets_a_hint():
    with pytest.raises(AttributeError, match="Did you mean 'ColorJitter'"):
        _ = augreg.ColourJitter


DRAW = """
import numpy
from augreg.core import rng
print(rng.derive(0, numpy.arange(2))[1], sum(rng._derive.stats.cache_misses.values()))
"""


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_an_install_that_cannot_be_written_to_works(tmp_path, home_is_writable):
    # A file in the place of a folder stops root too, which permissions would not.
    shutil.copytree(PACKAGE, tmp_path / "augreg", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "augreg" / "core" / "__pycache__").touch()
    home = tmp_path / ("home" if home_is_writable else "augreg/core/__pycache__")
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    first, second = (python(DRAW, cwd=tmp_path, env=environment) for _ in range(2))
    assert first[0] == second[0] and (first[1], second[1]) == ("1", "0" if home_is_writable else "1")


def test_processes_that_start_together_compile_once(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    started = [
        subprocess.Popen([sys.executable, "-c", DRAW], env=environment, stdout=subprocess.PIPE) for _ in "abc"
    ]
    assert sorted(process.communicate()[0].split()[1] for process in started) == [b"0", b"0", b"1"]
