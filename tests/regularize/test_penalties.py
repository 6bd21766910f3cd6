import pytest
import torch
from torch import nn

from augreg.regularize import decay_groups, l1_penalty, l2_penalty
from tests.support.pretrained import skip_before_timm


def test_decay_groups_leave_out_biases_normalization_and_frozen_weights():
    model = nn.ModuleDict(
        {
            "conv": nn.Conv2d(1, 2, 3),
            "batch": nn.BatchNorm2d(2),
            "layer": nn.LayerNorm([2, 4, 4]),
            "lstm": nn.LSTM(3, 4),
            "attention": nn.MultiheadAttention(4, 1, add_bias_kv=True),
            "frozen": nn.Linear(2, 2).requires_grad_(False),
        }
    )
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    decayed, exempt = decay_groups(model, 0.1)
    assert [names[id(parameter)] for parameter in decayed["params"]] == [
        "conv.weight",
        "lstm.weight_ih_l0",
        "lstm.weight_hh_l0",
        "attention.in_proj_weight",
        "attention.out_proj.weight",
    ]
    assert (decayed["weight_decay"], exempt["weight_decay"]) == (0.1, 0.0)
    assert len(decayed["params"]) + len(exempt["params"]) == len(names) - 2


def test_a_tied_weight_counts_once():
    first, second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    second.weight = first.weight
    assert len(decay_groups(nn.Sequential(first, second), 0.1)[0]["params"]) == 1
    assert l1_penalty([first.weight, second.weight]) == first.weight.abs().sum()


@pytest.mark.parametrize(
    ("penalty", "value", "gradient"), [(l2_penalty, 14.5, [3, -4, 0]), (l1_penalty, 9, [1, -1, 0])]
)
def test_values_and_gradients(penalty, value, gradient):
    weight = torch.tensor([3.0, -4.0, 0.0], requires_grad=True)
    total = penalty(iter([weight, torch.tensor([[2.0]])]))
    total.backward()
    assert total.item() == value
    assert weight.grad.tolist() == gradient


def test_half_precision_does_not_overflow():
    assert l2_penalty([torch.full((100_000,), 2.0, dtype=torch.float16)]).item() == 200_000


def test_mistakes_are_named():
    model = nn.Linear(2, 2)
    with pytest.raises(TypeError, match=r"Pass model.parameters\(\)"):
        l2_penalty(model)
    with pytest.raises(TypeError, match="one optimizer group"):
        l2_penalty(decay_groups(model, 0.1))
    with pytest.raises(TypeError, match="Pass the model itself"):
        decay_groups(model.parameters(), 0.1)
    with pytest.raises(ValueError, match="weight_decay must be finite and at least 0"):
        decay_groups(model, -1)
    spent = model.parameters()
    l1_penalty(spent)
    with pytest.raises(ValueError, match="read only once"):
        l1_penalty(spent)


@pytest.mark.parametrize("wrapped", [False, True])
def test_decay_groups_match_timms_for_a_model_that_exempts_weights(wrapped):
    timm = pytest.importorskip("timm")
    skip_before_timm("1.0.21", "takes no patterns in no_weight_decay()")
    model = timm.create_model("test_vit")
    declared = model.no_weight_decay()
    model.no_weight_decay = lambda: {*declared, "blocks.*.attn.proj.weight"}
    theirs = (
        pytest.importorskip("timm.optim")
        .create_optimizer_v2(model, "sgd", lr=0.1, weight_decay=0.1)
        .param_groups
    )
    expected = {group["weight_decay"]: set(map(id, group["params"])) for group in theirs}
    ours = decay_groups(nn.Sequential(model) if wrapped else model, 0.1)
    assert {group["weight_decay"]: set(map(id, group["params"])) for group in ours} == expected
    assert id(model.pos_embed) in expected[0]
