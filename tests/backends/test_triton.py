"""The Triton kernel against the Numba back end. Without a GPU it runs in Triton's interpreter."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, torch
import augreg as ar
from augreg.backends.torch import schedule
from augreg.backends.triton import fused

schedule.fused_kernel = lambda device: fused
images = np.random.default_rng(0).integers(0, 256, (2, 19, 23, 3), np.uint8)
for channels, border, steps in [
    (3, "constant", [ar.RandomCrop(18, 3), ar.Flip(), ar.ColorJitter(0.4, 0.4, 0.4, 0.2), ar.GaussianNoise(0.1)]),
    (3, "reflect", [ar.RandomResizedCrop(9), ar.Tilt(20), ar.Erase(), ar.Normalize((0.1, 0.2, 0.3), 0.5)]),
    (1, "edge", [ar.Solarize(), ar.Posterize(), ar.Elastic(), ar.ColorJitter(0, 0.5), ar.SaltAndPepper(0.2)]),
    (2, "constant", [ar.Rotate(90), ar.Blur(), ar.GaussianNoise(0.1), ar.Mask("time", 5)]),
]:
    ours, theirs = (
        ar.Pipeline(steps, seed=0, border=border, fill=0.3, backend=backend)(images[..., :channels])
        for backend in ("torch", "cpu")
    )
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
"""


def test_the_fused_kernel_agrees_in_the_triton_interpreter():
    pytest.importorskip("triton", minversion="3.8")  # the interpreter of 3.6 fails with a recent NumPy
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
