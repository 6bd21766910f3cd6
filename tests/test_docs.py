"""The manual's snippets run, its files load, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import augreg as ar
from augreg.cli import main
from augreg.guard import glyphs
from augreg.lab.training import features, pretrained
from tests.support.forks import in_a_fork
from tests.support.manual import PYTHON, blocks, the_readers_own
from tests.support.pretrained import without_weights

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("samples/*.md")])


def follow_the_commands(block):
    """As typed, but with shorter training."""
    shorter = {
        "audit": ["--steps", "150"],
        "tune": ["--steps", "3", "--seeds", "1", "--jobs", "1", "--minutes", "0.1"],
    }
    for line in block.splitlines():
        program, command, *arguments = shlex.split(line)
        assert program == "augreg"
        result = CliRunner().invoke(main, [command, *arguments, *shorter.get(command, [])])
        assert result.exit_code == 0, result.output


def run_snippets(page):
    """The guide's commands run too, in their places."""
    module = sys.modules["manual"]
    vars(module).update(the_readers_own() if blocks(page, "py") else {})
    for block in blocks(page, f"(?:{PYTHON}|sh)" if page.name == "guide.md" else PYTHON):
        if block.startswith("augreg "):
            follow_the_commands(block)
        else:
            exec(compile(block, page.name, "exec"), vars(module))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, PYTHON)], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    if "timm.create_model" in "".join(blocks(page, PYTHON)):
        without_weights(monkeypatch)
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    if re.search(r"^class \w+\(.*Step\)", "".join(blocks(page, PYTHON)), re.M):
        in_a_fork(run_snippets, page)  # a new step changes what its name means in later tests' files
    else:
        run_snippets(page)
    if page.name == "guide.md":
        pretrained.original.cache_clear()  # these hold the tiny model under a real one's name
        features._backbone.cache_clear()
        module.train.set_epoch(module.epoch)
        assert any(torch.equal(image, module.pixels[0]) for images, _ in module.train for image in images)


@pytest.mark.parametrize(("name", "kind"), [("pipeline", ar.Pipeline), ("guard", ar.Guard)])
def test_the_files_shown_load(name, kind, tmp_path):
    (block,) = blocks(ROOT / "docs" / f"{name}.md", "yaml")
    (tmp_path / "shown.yaml").write_text(block, "utf-8")
    assert "6" in repr(kind.load(tmp_path / "shown.yaml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("pose", ["hflip", "vflip", "rot180"])
def test_the_glyph_table_is_the_codes(pose):
    results = {glyph: poses[pose] for glyph, poses in sorted(glyphs.full_table().items()) if pose in poses}
    kept = " ".join(a for a, b in results.items() if a == b)
    swapped = " ".join(f"{a}↔{b}" for a, b in results.items() if a < b)
    assert f"| `{pose}` | {kept} | {swapped} |" in (ROOT / "docs" / "guard.md").read_text("utf-8")
