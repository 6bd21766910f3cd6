import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from augreg.regularize import max_norm_, project_l1_, project_l2_, soft_threshold_


def test_soft_threshold_gives_exact_zeros():
    weight = nn.Parameter(torch.tensor([-2.0, -0.25, 0.0, 0.5, 3.0]))
    soft_threshold_([weight], 0.5)
    assert weight.tolist() == [-1.5, 0, 0, 0, 2.5]


def test_l2_projection_is_over_all_tensors_together():
    first, second = torch.tensor([3.0]), torch.tensor([[4.0]])
    project_l2_(iter([first, second]), 1)
    assert (first.item(), second.item()) == pytest.approx((0.6, 0.8))


def sorted_projection(values, radius):
    sizes = np.sort(np.abs(values))[::-1]
    threshold = max(0, ((np.cumsum(sizes) - radius) / np.arange(1, len(sizes) + 1)).max())
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


@given(st.lists(st.floats(-10, 10) | st.sampled_from([0.0, 0.1, -0.1]), min_size=2), st.floats(0, 30))
def test_l1_projection_matches_the_sorting_method(values, radius):
    joined = torch.tensor(values, dtype=torch.float64)
    project_l1_([joined[:1], joined[1:]], radius)
    np.testing.assert_allclose(joined, sorted_projection(np.array(values), radius), atol=1e-9)


@pytest.mark.parametrize("constrain", [project_l1_, project_l2_, max_norm_])
def test_a_point_inside_is_untouched_and_zero_is_a_valid_radius(constrain):
    weight = torch.tensor([[0.1, -0.2], [0.0, 0.0]])
    constrain([weight], 1)
    assert torch.equal(weight, torch.tensor([[0.1, -0.2], [0.0, 0.0]]))
    constrain([weight], 0)
    assert torch.equal(weight, torch.zeros(2, 2))


@pytest.mark.parametrize("shape", [(6, 9), (6, 2, 3, 3)])
def test_max_norm_caps_each_unit_as_renorm_does(shape):
    weight = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    weight[0] *= 0.01
    bias = torch.full((6,), 9.0)
    expected = weight.renorm(2, 0, 2.5)
    max_norm_([weight, bias], 2.5)
    torch.testing.assert_close(weight, expected)
    assert bias.tolist() == [9.0] * 6


@pytest.mark.parametrize("constrain", [soft_threshold_, project_l1_, project_l2_, max_norm_])
@pytest.mark.parametrize("amount", [-1, float("nan")])
def test_impossible_amounts_are_refused(constrain, amount):
    with pytest.raises(ValueError, match="at least 0"):
        constrain([torch.ones(2, 2)], amount)
