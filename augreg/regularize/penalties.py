"""Penalties on the size of the weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from augreg.core.checks import number
from augreg.regularize.params import Params, tensors, trainable, weights


def decay_groups(model: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Two optimizer groups: the weights, which decay, then biases and normalization layers, which don't."""
    weight_decay = number("weight_decay", weight_decay, 0)
    decayed = weights(model)
    taken = set(map(id, decayed))
    others = [parameter for parameter in trainable(model) if id(parameter) not in taken]
    return [{"params": decayed, "weight_decay": weight_decay}, {"params": others, "weight_decay": 0.0}]


def l2_penalty(params: Params) -> Tensor:
    """½Σw². Its gradient is w."""
    return torch.stack([tensor.square().sum() for tensor in _widened(params)]).sum() / 2


def l1_penalty(params: Params) -> Tensor:
    """Σ|w|. Its gradient is sign(w)."""
    return torch.stack([tensor.abs().sum() for tensor in _widened(params)]).sum()


def _widened(params: Params) -> Iterator[Tensor]:
    """A sum over a whole model overflows half precision."""
    return (tensor.to(torch.promote_types(tensor.dtype, torch.float32)) for tensor in tensors(params))
