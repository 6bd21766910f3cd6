import pytest
import torch
from torch import nn

from augreg.regularize import EarlyStopping


def test_it_stops_after_patience_checks_and_restores_weights_and_buffers():
    model = nn.BatchNorm1d(1)
    stopper, stops = EarlyStopping(model, patience=3), []
    for step, error in enumerate([0.5, 0.6, 0.4, 0.4, float("nan"), torch.tensor(0.7, requires_grad=True)]):
        model.weight.data.fill_(step)
        model.running_mean.fill_(step)
        stops.append(stopper.update(error, 10 * step))
    assert stops == [False] * 5 + [True]
    assert (stopper.best_step, stopper.best_error) == (20, 0.4)
    stopper.restore()
    assert model.weight.item() == model.running_mean.item() == 2


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="patience"):
        EarlyStopping(nn.Linear(1, 1), 0)
    with pytest.raises(ValueError, match=r"Call update\(\)"):
        EarlyStopping(nn.Linear(1, 1), 1).restore()
