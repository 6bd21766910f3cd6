"""The examples with masks, objects, a user's target and clips, each really run."""

import re
import runpy
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run(capsys, monkeypatch):
    def run(name, *arguments):
        path = str(Path(__file__).parents[2] / "examples" / f"{name}.py")
        monkeypatch.setattr(sys, "argv", [path, *arguments])
        runpy.run_path(path, run_name="__main__")
        return capsys.readouterr().out

    return run


def test_a_unet_learns_from_moved_masks(run):
    output = run("segmentation_unet", "--epochs", "8", "--width", "4")
    assert float(re.search(r"test mIoU (\S+)", output)[1]) > 0.7


def test_torchvisions_detectors_take_a_batch_with_an_empty_image(run):
    output = run("detection_rcnn")
    assert "[1, 0, 1]" in output and "1, 72, 96)" in output and "nan" not in output
    assert all(float(re.search(rf"{name} (\S+)", output)[1]) > 0 for name in ("loss_mask", "loss_keypoint"))


def test_a_steering_angle_teaches_the_other_direction(run):
    without, untouched, declared = map(float, re.findall(r"([\d.]+)°", run("steering_angle")))
    assert declared < 1 and min(without, untouched) > 5


def test_a_guard_keeps_a_clips_direction_true(run):
    unguarded, *guarded = map(int, re.findall(r"(\d+) of 60", run("guarded_clips")))
    assert unguarded > 10 and guarded == [0, 0]
