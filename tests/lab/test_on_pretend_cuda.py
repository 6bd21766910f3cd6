"""The trainer and the commands on a card that only pretends to be one."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import augreg as ar
from augreg import lab
from augreg.lab.training.features import FeatureFeed, FeatureSet, Views
from tests.release import outputs
from tests.support.pretend_cuda import CARDS, pretend_cuda

pytestmark = pytest.mark.slow

BARS = outputs.bars()
DATA = ar.ArrayDataset(BARS["x_train"][..., None].repeat(3, -1), BARS["y_train"])


@pytest.fixture(autouse=True)
def cuda():
    with pretend_cuda() as cuda:
        yield cuda


class Net(nn.Module):
    """It notes the type and layout of its maps in training."""

    def __init__(self, flatten=lambda maps: maps.flatten(1)):
        super().__init__()
        self.convolution, self.head, self.flatten = nn.Conv2d(3, 4, 3), nn.Linear(64, 2), flatten
        self.seen = set()

    def forward(self, images):
        maps = self.convolution(images)
        if self.training:
            self.seen.add((maps.dtype, maps.is_contiguous(memory_format=torch.channels_last)))
        return self.head(self.flatten(maps))


def train(factory=Net, pipeline=None, **settings):
    training = lab.Training(**{"steps": 12, "batch_size": 8, "check_every": 12} | settings)
    return lab.train(factory, DATA, DATA, pipeline=pipeline, training=training, device="cuda")


@pytest.mark.parametrize(
    ("flatten", "settings", "used"),
    [
        (lambda maps: maps.flatten(1), {}, (torch.bfloat16, True)),
        (lambda maps: maps.flatten(1), {"full_precision": True}, (torch.float32, True)),
        (lambda maps: maps.view(len(maps), -1), {}, (torch.bfloat16, False)),
        (lambda maps: torch.complex(maps, maps).real.flatten(1), {}, (torch.float32, True)),
    ],
)
def test_it_trains_in_the_fastest_form_that_the_model_takes(flatten, settings, used):
    run = train(lambda: Net(flatten), **settings)
    assert run.model.seen == {used} and run.val_error == 0
    assert {(one.device, one.dtype) for one in run.model.parameters()} == {(CARDS[1], torch.float32)}


def test_a_card_without_bfloat16_scales_its_float16_loss(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    model, largest = Net(), []
    model.head.bias.register_hook(lambda gradient: largest.append(gradient.abs().max()))
    run = train(lambda: model)
    assert model.seen == {(torch.float16, True)} and run.val_error == 0
    assert largest[0] > 10  # the loss's own gradient is at most 1


def test_the_training_thread_waits_only_at_checks(cuda):
    counts = []
    for steps in (3, 9):
        cuda.waits.clear()
        train(pipeline=ar.Pipeline([ar.Shift(1)], seed=0), steps=steps, max_norm=2.0, weight_noise=0.01)
        counts.append(sum(wait.on_main_thread for wait in cuda.waits))
    assert counts[0] == counts[1]


def test_batches_of_features_do_not_wait(cuda):
    features = FeatureSet(Views(np.ones((1, 8, 5), np.float32), np.zeros((1, 8), np.int64)))
    batches = FeatureFeed(None, 0, (), 2).batches(features, 4, 0, CARDS[1])
    next(batches), cuda.waits.clear()
    assert all(next(batches)[0].is_cuda for _ in range(4)) and not cuda.waits


def test_a_pipeline_for_the_cpu_augments_there():
    assert train(pipeline=ar.Pipeline([ar.Flip()], backend="cpu", seed=0)).val_error == 0


def test_the_commands(cuda, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("bars.npz", **BARS)
    (tmp_path / "study.yaml").write_text(outputs.SHARED + outputs.ARMS)
    for arguments in (
        [*outputs.STUDY, "--seeds", "1"],
        ["train", "bars.npz", "--out", "run", "--steps", "4"],
        ["audit", "bars.npz", "--out", "audit", "--steps", "4"],
    ):
        result = outputs.command(*arguments, "--device", "cuda")
        assert result.exit_code == 0, result.output
    assert json.loads((tmp_path / "study/results.json").read_text())["augreg"] == ar.__version__
    assert all(one.is_cpu for one in lab.load_checkpoint("run/checkpoint.pt").model.parameters())
