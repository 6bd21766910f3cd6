"""Programs written against a release keep working: its signatures, flags, examples and snippets."""

import ast
import os
import pkgutil
import runpy
import shutil
import sys
import types
import warnings
from pathlib import Path

import pytest

from augreg.cli import main
from tests.release.stored import RELEASES, command_line, each, parameters
from tests.support.forks import in_a_fork
from tests.support.manual import PYTHON, blocks, the_readers_own
from tests.support.pretrained import without_weights

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAMS = {release: release.json("programs") for release in RELEASES}
SHORTER = dict.fromkeys(
    ["denoising_autoencoder.py", "recurrent_weight_noise.py", "segmentation_unet.py"], ("--epochs", "1")
)
# For every box format that the releases had, None stands for the old default.
SAME_MEANING = {"augreg:Objects": "output_format defaults to None, not 'xyxy'"}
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
    assert not breaks(old, parameters(lambda a, b=1, *, d=3, c=2: None))
    for new in (
        lambda a, d=3, b=1, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=1: None,
        lambda a, b=5, *, c=2: None,
        lambda a, b=1, *, c=2, d: None,
    ):
        assert breaks(old, parameters(new))


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_signatures_only_grow(release):
    found = {}
    for name, old in release.json("interface")["signatures"].items():
        value = pkgutil.resolve_name(name)
        if old is not None and (problems := set(breaks(old, parameters(value))) - {SAME_MEANING.get(name)}):
            found[name] = problems
    assert not found


@pytest.mark.parametrize(("release", "name"), each(lambda release: release.json("interface")["commands"]))
def test_flags_only_grow(release, name):
    old, new = release.json("interface")["commands"][name], command_line(main.get_command(None, name))
    assert {flag: new.get(flag, [None])[0] for flag in old} == {
        flag: takes for flag, (takes, _) in old.items()
    }
    assert all(old.get(flag, [None, False])[1] for flag, (_, required) in new.items() if required)


def code(text):
    """A program without its comments, docstring and layout."""
    tree = ast.parse(text)
    return [ast.dump(statement) for statement in tree.body[ast.get_docstring(tree) is not None :]]


def later(release):
    return [PROGRAMS[one] for one in RELEASES[RELEASES.index(release) + 1 :]]


def set_the_scene(folder, text):
    os.chdir(folder)
    shutil.copytree(ROOT / "samples", "samples")
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(folder))
    warnings.simplefilter("default")  # a warning breaks no program
    if "timm.create_model" in text:
        without_weights(pytest.MonkeyPatch())


def run_example(folder, name, text):
    set_the_scene(folder, text)
    os.environ.update(ONE_RANK if "distributed" in name else {})
    path = folder / "examples" / name
    path.parent.mkdir()
    path.write_text(text, "utf-8")
    sys.argv = [name, *SHORTER.get(name, [])]
    runpy.run_path(str(path), run_name="__main__")


def changed_examples(release):
    """The others run as a later release's, or in the tests of examples/."""
    newer = [text for programs in later(release) for text in programs["examples"].values()]
    newer = [code(text) for text in newer + [path.read_text("utf-8") for path in ROOT.glob("examples/*.py")]]
    return [name for name, text in PROGRAMS[release]["examples"].items() if code(text) not in newer]


@pytest.mark.parametrize(("release", "name"), each(changed_examples))
def test_an_old_example_runs(release, name, tmp_path):
    in_a_fork(run_example, tmp_path, name, PROGRAMS[release]["examples"][name])


def run_snippets(folder, programs, page):
    set_the_scene(folder, "".join(programs["snippets"][page]))
    for name, text in programs["files"].items():
        Path(name).write_text(text, "utf-8")
    module = sys.modules["manual"] = types.ModuleType("manual")
    vars(module).update(the_readers_own())
    for block in programs["snippets"][page]:
        exec(compile(block, page, "exec"), vars(module))


def changed_pages(release):
    """The others' snippets run as a later release's, or in the tests of the manual."""
    pages = [page for programs in later(release) for page in programs["snippets"].values()]
    pages += [blocks(path, PYTHON) for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    newer = [code(block) for page in pages for block in page]
    old = PROGRAMS[release]["snippets"]
    return [page for page in old if any(code(block) not in newer for block in old[page])]


@pytest.mark.parametrize(("release", "page"), each(changed_pages))
def test_old_snippets_run(release, page, tmp_path):
    in_a_fork(run_snippets, tmp_path, PROGRAMS[release], page)
