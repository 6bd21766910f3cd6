"""Each regularizer reaches what theory says it must, on problems with a closed form."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Lasso, Ridge
from torch import nn

import augreg as ar
from augreg.regularize import EarlyStopping, Noise, decay_groups, l2_penalty, soft_threshold_, weight_noise

pytestmark = pytest.mark.slow

N = 200
_random = np.random.default_rng(0)
_mixing = np.linalg.qr(_random.normal(size=(6, 6)))[0] * np.geomspace(1.5, 0.3, 6)
X = _random.normal(size=(N, 6)) @ _mixing.T
X -= X.mean(0)
Y = X @ [2, -1.5, 0, 0, 1, 0] + 0.7 + 0.3 * _random.normal(size=N)
EIGENVALUES, DIRECTIONS = np.linalg.eigh(X.T @ X / N)
LEAST_SQUARES = np.linalg.lstsq(X, Y)[0]
INPUTS, TARGETS = torch.tensor(X), torch.tensor(Y)[:, None]


@pytest.fixture
def model():
    torch.manual_seed(0)
    linear = nn.Linear(6, 1).double()
    nn.init.zeros_(linear.weight)
    return linear


def loss(predictions):
    return (predictions - TARGETS).square().mean() / 2


def ridge(alpha):
    return Ridge(alpha=N * alpha).fit(X, Y)


def solution(model):
    return model.weight.detach().numpy()[0].copy()


def descend(optimizer, backward, steps, after=lambda: None):
    for _ in range(steps):
        optimizer.zero_grad()
        backward()
        optimizer.step()
        after()


def averaged_descent(model, backward, steps):
    """The mean of the later iterates, in which the gradient's noise cancels."""
    path = []
    descend(torch.optim.SGD(model.parameters(), 0.3), backward, steps, lambda: path.append(solution(model)))
    return np.mean(path[steps // 5 :], axis=0)


def test_weight_decay_reaches_ridge_and_shrinks_each_eigen_direction(model):
    descend(torch.optim.SGD(decay_groups(model, 0.5), 0.3), lambda: loss(model(INPUTS)).backward(), 200)
    np.testing.assert_allclose(solution(model), ridge(0.5).coef_, atol=1e-8)
    assert model.bias.item() == pytest.approx(ridge(0.5).intercept_)
    shrinkage = (solution(model) @ DIRECTIONS) / (LEAST_SQUARES @ DIRECTIONS)
    np.testing.assert_allclose(shrinkage, EIGENVALUES / (EIGENVALUES + 0.5), atol=1e-6)


def test_proximal_l1_reaches_the_lasso_with_exact_zeros(model):
    descend(
        torch.optim.SGD(model.parameters(), 0.3),
        lambda: loss(model(INPUTS)).backward(),
        600,
        lambda: soft_threshold_([model.weight], 0.3 * 0.2),
    )
    lasso = Lasso(alpha=0.2, tol=1e-12).fit(X, Y).coef_
    np.testing.assert_allclose(solution(model), lasso, atol=1e-6)
    assert (lasso == 0).any()
    np.testing.assert_array_equal(solution(model) == 0, lasso == 0)


def test_the_l2_penalty_reaches_ridge_with_no_zeros(model):
    def backward():
        (loss(model(INPUTS)) + 0.2 * l2_penalty([model.weight])).backward()

    descend(torch.optim.SGD(model.parameters(), 0.3), backward, 300)
    np.testing.assert_allclose(solution(model), ridge(0.2).coef_, atol=1e-8)
    assert np.abs(solution(model)).min() > 1e-3


def test_input_noise_equals_ridge_with_its_variance(model):
    noise = Noise(0.7)
    found = averaged_descent(model, lambda: loss(model(noise(INPUTS))).backward(), 1500)
    np.testing.assert_allclose(found, ridge(0.7**2).coef_, atol=0.015)
    assert np.abs(found - ridge(0.7).coef_).max() > 0.05


def test_small_weight_noise_adds_the_squared_gradient_to_the_error():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 1)).double()
    inputs = INPUTS[:20]
    # The formula holds near a fit: further away, a term in residual × curvature joins it.
    targets = network(inputs).detach()
    gradients = [torch.autograd.grad(network(row), list(network.parameters())) for row in inputs]
    squared_gradient = np.mean([sum(part.square().sum() for part in parts) for parts in gradients])
    errors = []
    with torch.no_grad():
        for _ in range(3000):
            with weight_noise(network, 0.01):
                errors.append(F.mse_loss(network(inputs), targets).item())
    assert np.mean(errors) == pytest.approx(0.01**2 * squared_gradient, rel=0.05)


def test_weight_noise_leaves_a_linear_solution_unchanged(model):
    def backward():
        with weight_noise(model, 0.2):
            loss(model(INPUTS)).backward()

    found = averaged_descent(model, backward, 2000)
    np.testing.assert_allclose(found, LEAST_SQUARES, atol=0.02)
    assert np.abs(found - ridge(0.2**2).coef_).max() > 0.05
    assert np.abs(solution(model) - LEAST_SQUARES).max() > 0.005  # the noise did reach the gradient


def test_early_stopping_is_close_to_ridge(model):
    rate = 0.005
    held_out = torch.randn(500, 6, dtype=torch.float64)
    # A validation set that favors shrunken weights, so that the best step comes long before convergence.
    wanted = held_out @ torch.tensor(ridge(4).coef_)
    optimizer, stopper = torch.optim.SGD(model.parameters(), rate), EarlyStopping(model, patience=50)
    for step in range(1, 2000):
        descend(optimizer, lambda: loss(model(INPUTS)).backward(), 1)
        if stopper.update(F.mse_loss(held_out @ model.weight[0], wanted), step):
            break
    stopper.restore()
    tau = stopper.best_step
    assert step == tau + 50
    shrinkage = (solution(model) @ DIRECTIONS) / (LEAST_SQUARES @ DIRECTIONS)
    np.testing.assert_allclose(shrinkage, 1 - (1 - rate * EIGENVALUES) ** tau, atol=1e-9)
    by_ridge = (ridge(1 / (tau * rate)).coef_ @ DIRECTIONS) / (LEAST_SQUARES @ DIRECTIONS)
    np.testing.assert_allclose(shrinkage, by_ridge, rtol=0.2)
    np.testing.assert_allclose(shrinkage[:2], by_ridge[:2], rtol=0.03)


def test_smoothing_keeps_the_logits_finite():
    def gap_after(steps, target):
        logits = torch.zeros(1, 4, requires_grad=True)
        descend(torch.optim.SGD([logits], 2.0), lambda: F.cross_entropy(logits, target).backward(), steps)
        return logits.detach().softmax(1)[0, 2].item(), (logits[0, 2] - logits[0, 0]).item()

    pipeline = ar.Pipeline([ar.LabelSmoothing(0.1)], classes=4, seed=0)
    smoothed = pipeline(np.zeros((1, 2, 2, 1), np.uint8), [2])[1]
    for steps in (100, 1000):
        assert gap_after(steps, smoothed) == pytest.approx((0.9, math.log(0.9 / (0.1 / 3))), abs=1e-4)
    hard = torch.tensor([2])
    assert gap_after(1000, hard)[1] > gap_after(100, hard)[1] + 2
