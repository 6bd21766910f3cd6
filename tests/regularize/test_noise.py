import copy

import pytest
import torch
from torch import nn

from augreg.regularize import Noise, weight_noise


def test_an_lstm_computes_and_differentiates_at_the_perturbed_weights():
    torch.manual_seed(0)
    lstm, inputs = nn.LSTM(8, 32, num_layers=2), torch.randn(5, 3, 8)
    clean, clean_output = copy.deepcopy(lstm.state_dict()), lstm(inputs)[0]
    with weight_noise(lstm, 0.1):
        twin = nn.LSTM(8, 32, num_layers=2)
        twin.load_state_dict(lstm.state_dict())
        lstm(inputs)[0].sum().backward()
    twin(inputs)[0].sum().backward()
    for parameter, expected in zip(lstm.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(parameter.grad, expected.grad)
    assert (twin.weight_hh_l0 - clean["weight_hh_l0"]).std().item() == pytest.approx(0.1, rel=0.05)
    assert torch.equal(lstm(inputs)[0], clean_output)


def test_clean_weights_come_back_after_an_exception_and_frozen_ones_never_move():
    model = nn.Linear(4, 4)
    model.bias.requires_grad_(False)
    clean = copy.deepcopy(model)
    with pytest.raises(KeyboardInterrupt), weight_noise(model, 1.0):
        assert not torch.equal(model.weight, clean.weight)
        assert torch.equal(model.bias, clean.bias)
        raise KeyboardInterrupt
    assert torch.equal(model.weight, clean.weight)


@pytest.mark.parametrize(("multiplicative", "std"), [(False, 0.2), (True, 0.6)])
def test_noise_keeps_the_mean_and_is_silent_in_eval(multiplicative, std):
    torch.manual_seed(0)
    values, layer = torch.full((10, 20, 300), 3.0), Noise(0.2, multiplicative)
    noisy = layer(values)
    assert noisy.mean().item() == pytest.approx(3, abs=0.01)
    assert noisy.std().item() == pytest.approx(std, rel=0.02)
    assert torch.equal(layer.eval()(values), torch.full((10, 20, 300), 3.0))


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="std must be finite"):
        Noise(float("nan"))
    with pytest.raises(TypeError, match="uint8"):
        Noise(0.1)(torch.zeros(2, dtype=torch.uint8))
