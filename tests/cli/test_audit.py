import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import augreg as ar
from augreg.cli import main

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
LETTERS, FIXTURES = ROOT / "samples/letters", ROOT / "tests/fixtures/v1/audit"
TABLE = {"6": {"rot180": "9"}, "9": {"rot180": "6"}, "b": {"hflip": "d"}, "d": {"hflip": "b"}}


def run(out, *arguments):
    arguments = ["audit", LETTERS, "--out", out, *arguments]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def layout(value):
    """The keys at every depth, with the first item standing for a list."""
    if isinstance(value, dict):
        return {key: layout(item) for key, item in value.items()}
    return layout(value[0]) if isinstance(value, list) and value else None


def test_a_pipeline_fails_the_check_until_it_has_the_guard(tmp_path):
    ar.Pipeline([ar.Flip()]).save(tmp_path / "flip.yaml")
    result = run(tmp_path / "out", "--config", tmp_path / "flip.yaml", "--steps", 150)
    assert result.exit_code == 1
    assert "b ↔ d  hflip" in result.stdout
    assert "wrong labels in 2 classes" in result.stdout

    written = json.loads((tmp_path / "out/audit.json").read_bytes())
    swaps = [(swap["a"], swap["b"], swap["pose"]) for swap in written["swaps"]]
    assert (written["version"], swaps) == (1, [("6", "9", "rot180"), ("b", "d", "hflip")])
    old = json.loads((FIXTURES / "audit.json").read_bytes())
    assert written.keys() >= old.keys() and written["check"].keys() >= old["check"].keys()
    for key in ("swaps", "classes"):
        assert layout(written[key]) == layout(old[key])
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert report.count('alt="the same, mirrored left to right"') >= 4

    guard = ar.Guard.load(tmp_path / "out/guard.yaml")
    assert guard == ar.Guard(TABLE)
    ar.Pipeline([ar.Flip()], classes=list("69bd"), guard=guard).save(tmp_path / "flip.yaml")
    result = run(tmp_path / "out", "--config", tmp_path / "flip.yaml", "--steps", 150, "--overwrite")
    assert result.exit_code == 0
    assert "gives no wrong label" in result.stdout


def test_a_guard_written_by_the_first_release_opens():
    assert ar.Guard.load(FIXTURES / "guard.yaml") == ar.Guard(TABLE)


def test_earlier_results_are_kept_unless_a_whole_new_set_replaces_them(tmp_path, monkeypatch):
    (tmp_path / "guard.yaml").write_text("edited")
    assert "--overwrite" in run(tmp_path).stderr

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("augreg.lab.outputs.write_json", full_disk)
    result = run(tmp_path, "--steps", 1, "--overwrite")
    assert result.exit_code == 2
    assert "No space left" in result.stderr
    assert contents(tmp_path) == {"guard.yaml": b"edited"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_audit_leaves_nothing_and_the_folder_free(tmp_path, number):
    command = [sys.executable, "-m", "augreg", "audit", LETTERS, "--out", tmp_path, "--steps", "1000000"]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            shown = b""
            while b"Training" not in shown:
                shown += (more := process.stderr.read1())
                assert more, shown
            assert "another run" in run(tmp_path).stderr
        finally:
            process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert not contents(tmp_path)
    assert run(tmp_path, "--steps", 1).exit_code == 0
