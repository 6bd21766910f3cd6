import numpy as np
import pytest
import torch
from torch import nn

import augreg as ar
from augreg.lab.training.metrics import Scores, calibration_error, evaluate, weight_statistics


def test_scores_of_a_worked_example():
    probabilities = torch.tensor([[0.9, 0.1]] * 4 + [[0.3, 0.7]] * 4)
    scores = Scores(probabilities.log(), torch.tensor([0, 0, 1, 1, 1, 1, 1, 1]))
    assert scores.error == 0.25
    assert scores.loss == pytest.approx(-np.log([0.9, 0.9, 0.1, 0.1, 0.7, 0.7, 0.7, 0.7]).mean())
    # One bin is overconfident by 0.4 and the other underconfident by 0.3: they must not cancel.
    assert calibration_error(scores.confidences, scores.predictions == scores.labels) == pytest.approx(0.35)


def test_evaluation_skips_augmentation_and_adds_its_noise_in_pixel_units():
    seen, model = [], nn.Sequential(nn.Flatten(), nn.Linear(400, 2))
    model.register_forward_pre_hook(lambda module, inputs: seen.append((module.training, inputs[0])))
    gray = ar.ArrayDataset(np.full((50, 20, 20), 0.5, np.float32), np.arange(50) % 2)
    pipeline = ar.Pipeline([ar.Shift(5), ar.Normalize(0.5, 0.25), ar.LabelSmoothing(0.1)], classes=2, seed=0)
    for noise in (0, 0.1, 0.1):
        evaluate(model, gray, pipeline, torch.device("cpu"), noise)
    modes, (clean, noisy, again) = zip(*seen, strict=True)
    assert model.training and not any(modes)
    assert not clean.any()
    assert noisy.std().item() == pytest.approx(0.4, rel=0.03)
    assert torch.equal(noisy, again)


def test_weight_statistics_leave_out_biases():
    layer = nn.Linear(2, 2)
    layer.weight.data = torch.tensor([[3.0, 0], [0, -4]])
    assert weight_statistics(layer) == (5, 0.5)


def test_the_scaled_loss_ignores_confidence():
    labels = torch.tensor([0, 0, 0, 1])
    logits = torch.tensor([[1.0, 0]] * 4)
    entropy = -(0.75 * np.log(0.75) + 0.25 * np.log(0.25))
    for scale in (0.3, 1, 6):
        assert Scores(scale * logits, labels).scaled_losses.mean() == pytest.approx(entropy, abs=1e-3)
