import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_autoencoder_removes_most_of_the_noise(run, tmp_path):
    printed = run("denoising_autoencoder.py", "--epochs", 3, "--out", tmp_path / "digits.png")
    noisy, denoised = map(float, re.findall(r"0\.\d{4}", printed))
    assert denoised < noisy / 3
    with Image.open(tmp_path / "digits.png") as picture:
        assert picture.height == 3 * 56


def test_the_lstm_learns_with_and_without_weight_noise(run):
    plain, noisy = map(float, re.findall(r"([\d.]+)%", run("recurrent_weight_noise.py", "--epochs", 5)))
    assert plain != noisy
    assert max(plain, noisy) < 50
