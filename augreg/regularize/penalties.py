"""Penalties on the size of the weights."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from augreg.core.checks import number
from augreg.regularize.params import Params, tensors, trainable, weights


def decay_groups(model: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Two optimizer groups: the weights, which decay, then biases and normalization layers, which don't.

    As in timm, the names or patterns from the model's `no_weight_decay()` don't decay either.

    Args:
        model: Any module.
        weight_decay: For the first group.

    Examples:
        >>> [group["weight_decay"] for group in ar.regularize.decay_groups(torch.nn.Linear(2, 2), 0.05)]
        [0.05, 0.0]
    """
    weight_decay = number("weight_decay", weight_decay, 0)
    candidates, exempt = weights(model), _exempt(model)
    decayed = [weight for weight in candidates if id(weight) not in exempt]
    taken = set(map(id, decayed))
    others = [parameter for parameter in trainable(model) if id(parameter) not in taken]
    return [{"params": decayed, "weight_decay": weight_decay}, {"params": others, "weight_decay": 0.0}]


def _exempt(model: nn.Module) -> set[int]:
    """Submodules are asked too, since DistributedDataParallel or a user's own class may wrap the model."""
    exempt = set()
    for module in model.modules():
        declared = getattr(module, "no_weight_decay", None)
        patterns = list(declared() or ()) if callable(declared) else []
        for name, parameter in module.named_parameters(remove_duplicate=False) if patterns else ():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                exempt.add(id(parameter))
    return exempt


def l2_penalty(params: Params) -> Tensor:
    """½Σw². Its gradient is w.

    Args:
        params: An iterable of tensors, such as `model.parameters()`.

    Examples:
        >>> ar.regularize.l2_penalty([torch.tensor([3.0, -4.0])])
        tensor(12.5000)
    """
    return torch.stack([tensor.square().sum() for tensor in _widened(params)]).sum() / 2


def l1_penalty(params: Params) -> Tensor:
    """Σ|w|. Its gradient is sign(w).

    Args:
        params: An iterable of tensors, such as `model.parameters()`.

    Examples:
        >>> ar.regularize.l1_penalty([torch.tensor([3.0, -4.0])])
        tensor(7.)
    """
    return torch.stack([tensor.abs().sum() for tensor in _widened(params)]).sum()


def _widened(params: Params) -> Iterator[Tensor]:
    """A sum over a whole model overflows half precision."""
    return (tensor.to(torch.promote_types(tensor.dtype, torch.float32)) for tensor in tensors(params))
