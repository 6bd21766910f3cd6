"""The manual's snippets run, its files load, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from click.testing import CliRunner

import augreg as ar
from augreg.cli import main
from augreg.guard import glyphs

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("samples/*.md")])


def follow_the_commands(page):
    """As typed, but with shorter training."""
    Path("pipeline.yaml").write_text(*blocks(page, "yaml"))
    shorter = {"audit": ["--steps", "150"], "study": ["--steps", "5", "--seeds", "2", "--jobs", "1"]}
    for line in "".join(blocks(page, "sh")).splitlines():
        program, command, *arguments = shlex.split(line)
        if program != "augreg":
            subprocess.run(line, shell=True, check=True)
            continue
        result = CliRunner().invoke(main, [command, *arguments, *shorter.get(command, [])])
        assert result.exit_code == 0, result.output


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    if page.name == "guide.md":
        follow_the_commands(page)
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), vars(module))
    if page.name == "guide.md":
        assert module.wrong < len(module.val_set) / 4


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
