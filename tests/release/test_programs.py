"""Programs written against the first release keep working: its signatures, flags, examples and snippets."""

import ast
import os
import pkgutil
import re
import runpy
import shutil
import sys
import types
import warnings
from pathlib import Path

import pytest

from augreg.cli import main
from tests.release.stored import command_line, parameters, recorded
from tests.support.forks import in_a_fork

ROOT = Path(__file__).parents[2]
INTERFACE, PROGRAMS = recorded("interface"), recorded("programs")
SHORTER = {"denoising_autoencoder.py": ["--epochs", "1"], "recurrent_weight_noise.py": ["--epochs", "1"]}
ONE_RANK = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}


def breaks(old, new):
    """The ways in which a call that fits the parameters `old` may fail, or mean something else, with `new`."""
    places = {name: place for place, (name, _, _) in enumerate(new)}
    found = []
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in [one[1] for one in new]:
                found.append(f"*{name} is gone")
        elif name not in places:
            found.append(f"{name} is gone")
        else:
            _, new_kind, new_default = new[places[name]]
            if kind != "KEYWORD_ONLY" and (places[name], new_kind) != (place, kind):
                found.append(f"{name} has moved")
            if default not in (None, new_default):
                found.append(f"{name} defaults to {new_default}, not {default}")
    known = [name for name, _, _ in old]
    added = [
        name for name, kind, default in new if name not in known and default is None and "VAR_" not in kind
    ]
    return found + [f"{name} is new and required" for name in added]


def test_what_counts_as_a_break():
    old = parameters(lambda a, b=1, *, c=2: None)
    assert not breaks(old, parameters(lambda a=0, b=1, d=3, c=2, **more: None))
    for new in (
        lambda a, d=3, b=1, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=1: None,
        lambda a, b=5, *, c=2: None,
        lambda a, b=1, *, c=2, d: None,
    ):
        assert breaks(old, parameters(new))


def test_signatures_only_grow():
    found = {}
    for name, old in INTERFACE["signatures"].items():
        value = pkgutil.resolve_name(name)
        if old is not None and (problems := breaks(old, parameters(value))):
            found[name] = problems
    assert not found


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_flags_only_grow(name):
    old, new = INTERFACE["commands"][name], command_line(main.get_command(None, name))
    assert {flag: new.get(flag, [None])[0] for flag in old} == {
        flag: takes for flag, (takes, _) in old.items()
    }
    assert all(old.get(flag, [None, False])[1] for flag, (_, required) in new.items() if required)


def code(text):
    """A program without its comments, docstring and layout."""
    tree = ast.parse(text)
    return [ast.dump(statement) for statement in tree.body[ast.get_docstring(tree) is not None :]]


def run_example(folder, name):
    os.chdir(folder)
    os.environ.update(
        {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder)}, **ONE_RANK if "distributed" in name else {}
    )
    path = folder / "examples" / name
    path.parent.mkdir()
    path.write_text(PROGRAMS["examples"][name], "utf-8")
    warnings.simplefilter("default")  # other libraries' warnings are no failure
    sys.argv = [name, *SHORTER.get(name, [])]
    runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize("name", PROGRAMS["examples"])
def test_an_old_example_runs(name, tmp_path):
    current = ROOT / "examples" / name
    if current.exists() and code(current.read_text("utf-8")) == code(PROGRAMS["examples"][name]):
        pytest.skip("it is unchanged in examples/, whose tests run it")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    in_a_fork(run_example, tmp_path, name)


def run_snippets(folder, page):
    os.chdir(folder)
    for name, text in PROGRAMS["files"].items():
        Path(name).write_text(text, "utf-8")
    module = sys.modules["manual"] = types.ModuleType("manual")
    for block in PROGRAMS["snippets"][page]:
        exec(compile(block, page, "exec"), vars(module))


@pytest.mark.parametrize("page", PROGRAMS["snippets"])
def test_old_snippets_run(page, tmp_path):
    manual = "".join(path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    current = [code(block) for block in re.findall(r"^```python\n(.*?)^```", manual, re.M | re.S)]
    if all(code(block) in current for block in PROGRAMS["snippets"][page]):
        pytest.skip("they are unchanged in the manual, whose tests run them")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    in_a_fork(run_snippets, tmp_path, page)
