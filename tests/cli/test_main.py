import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import augreg
from augreg.cli import COMMANDS, main

ROOT = Path(__file__).parents[2]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), prog_name="augreg", catch_exceptions=False)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--version"], ["--help"], *([name, "--help"] for name in COMMANDS)])
def test_help_has_an_example_and_waits_for_no_heavy_import(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "augreg", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numpy", "numba", "matplotlib", "PIL"}
    assert (f"augreg {augreg.__version__}" if arguments == ["--version"] else "Example") in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--nonsense"], "--nonsense"),
        (["preveiw"], "preveiw"),
        (["preview"], "--out"),
        (["preview", "nowhere", "--out", "a.png"], "'nowhere' does not exist"),
        (["preview", "--out", "a.txt"], "such as grid.png"),
        (["preview", "--out", "file/a.png"], "can't write"),
        (["preview", "--out", "a.png", "--config", "typo.yaml"], "Did you mean 'Rotate'"),
        (["preview", "--out", "a.png", "--seed", str(2**64)], "--seed"),
        (["preview", "file", "--out", "a.png"], "can't read file"),
        (["preview", "empty", "--out", "a.png"], "no images"),
        (["audit", "file", "--out", "a"], "not an .npz file"),
        (["audit", "empty", "--out", "a"], "no images"),
        (["audit", "--out", "file/a"], "can't write"),
        (["audit", "--out", "a", "--device", "gpu"], "no device 'gpu'"),
        (["audit", "--out", "a", "--train-size", "3"], "each of the 10 classes"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("file").write_text("text")
    Path("empty").mkdir()
    Path("typo.yaml").write_text("version: 1\nsteps:\n  - Rotat: 3\n")
    result = run(*arguments)
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: torch.empty(2**50), "out of memory"),
        (lambda: bytearray(2**50), "out of memory"),
        (lambda: __import__("an_extra"), "an_extra"),
    ],
)
def test_lack_of_memory_or_of_an_extra_is_one_line(monkeypatch, fault, cause):
    monkeypatch.setattr("augreg.lab.preview.preview", lambda *_, **__: fault())
    (line,) = run("preview", "--out", "a.png").stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_leaves_the_old_result(tmp_path, monkeypatch, number):
    def half_written(_, path, **options):
        path.write_bytes(b"half")
        os.kill(os.getpid(), number)

    monkeypatch.setattr("PIL.Image.Image.save", half_written)
    (tmp_path / "a.png").write_bytes(b"old")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert (
            run("preview", "--rows", 1, "--out", tmp_path / "a.png", "--overwrite").exit_code == 128 + number
        )
    finally:
        signal.signal(signal.SIGINT, previous)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.png": b"old"}
