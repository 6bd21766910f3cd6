"""The examples with masks, objects, a user's target and clips, each really run."""

import re
import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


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


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


def test_faster_rcnn_takes_a_list_of_many_sizes(run):
    output = run("faster_rcnn")
    assert (
        all(0 < loss < 100 for loss in losses(output)) and len(set(re.findall(r"\(\d+, \d+\)", output))) > 2
    )


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_detr_takes_a_padded_batch(run, monkeypatch):
    hf = pytest.importorskip("transformers", minversion="5")  # the tiny config is written for it

    def tiny(name, num_labels, **_):
        backbone = hf.ResNetConfig(
            embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4, out_features=["stage4"]
        )
        sizes = dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 32)
        config = hf.DetrConfig(
            backbone_config=backbone, encoder_layers=1, decoder_layers=1, num_labels=num_labels, **sizes
        )
        return hf.DetrForObjectDetection(config)

    monkeypatch.setattr(hf.DetrForObjectDetection, "from_pretrained", tiny)
    monkeypatch.setattr(hf.DetrImageProcessor, "from_pretrained", lambda name: hf.DetrImageProcessor())
    assert (found := losses(run("detr"))) and all(0 < loss < 100 for loss in found)


def test_a_binary_unet_learns(run):
    assert float(re.search(r"Dice (\S+)", run("binary_unet"))[1]) > 0.85
