"""The examples of other people's loops, each really run."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import augreg as ar

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
LETTERS = ar.ImageFolder(ROOT / "samples" / "letters", mode="L")
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


@pytest.fixture
def run(capsys):
    def run(name):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def launch(folder, before, name, *after):
    command = [sys.executable, *before, ROOT / "examples" / f"{name}.py", *after]
    quiet = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "HF_HOME": str(folder)}
    result = subprocess.run(
        command, cwd=folder, env=os.environ | quiet, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "command",
    [([], "lightning_loop", "2"), (TORCHRUN, "accelerate_loop"), (TORCHRUN, "distributed")],
    ids=lambda command: command[1],
)
def test_two_processes_get_the_bytes_of_one_in_every_epoch(tmp_path, command):
    pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15), ar.GaussianNoise(0.05)], seed=0)
    images, ids = [image for image, _ in LETTERS], range(len(LETTERS))
    checksum = sum(pipeline(images, ids=ids, epoch=epoch).double().sum().item() for epoch in range(3))
    output = launch(tmp_path, *command)
    assert f"{3 * len(LETTERS)} different images, checksum {checksum:.4f}" in output
    assert command[1] != "lightning_loop" or f"{len(LETTERS) // 2} predictions" in output


def test_hugging_face(tmp_path):
    assert "{'img': (8, 3, 28, 28), 'glyph': (8, 4)}" in launch(tmp_path, [], "hugging_face")


def test_torchvision(run):
    assert run("torchvision_dataset").count("(8, 3, 28, 28)") == 2


def test_contrastive_views_teach_an_encoder(run):
    first, last = map(float, re.findall(r"\d\.\d+", run("contrastive_views")))
    assert last < 0.7 * first


def test_iterable(run):
    assert run("iterable_dataset") == f"{3 * len(LETTERS)} different images\n"


def test_resume(run):
    assert run("resume") == "the same batches: True\n"


def test_spectrogram(run):
    peak, masked = map(int, re.findall(r"(\d+)(?: dB|%)", run("spectrogram")))
    assert peak > 30 and 5 < masked < 45
