"""Gaussian noise on weights, inputs and hidden units, drawn from torch's generator as dropout is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from augreg.core.checks import flag, number
from augreg.regularize.params import trainable


@contextmanager
def weight_noise(model: nn.Module, std: float) -> Iterator[None]:
    """Perturb every trainable parameter inside the block, then put the clean values back exactly.

    Run the forward and the backward pass inside the block, and the optimizer's step after it.

    Args:
        model: Any module.
        std: The noise's deviation.

    Examples:
        >>> model = torch.nn.Linear(2, 1)
        >>> with ar.regularize.weight_noise(model, 0.01):
        ...     model(torch.ones(2)).backward()
    """
    std = number("std", std, 0)
    parameters = trainable(model)
    if not std:
        yield
        return
    clean = [parameter.detach().clone() for parameter in parameters]
    try:
        # In place, since a recurrent layer computes from its own list of views of the parameters.
        with torch.no_grad():
            for parameter in parameters:
                parameter.add_(torch.randn_like(parameter), alpha=std)
        yield
    finally:
        with torch.no_grad():
            for parameter, values in zip(parameters, clean, strict=True):
                parameter.copy_(values)


class Noise(nn.Module):
    """A layer that adds Gaussian noise to each value, in training only.

    Args:
        std: The noise's deviation.
        multiplicative: Whether to multiply by noise around 1 instead.

    Examples:
        >>> ar.regularize.Noise(0.1).eval()(torch.ones(2))
        tensor([1., 1.])
    """

    def __init__(self, std: float, multiplicative: bool = False) -> None:
        super().__init__()
        self.std = number("std", std, 0)
        self.multiplicative = flag("multiplicative", multiplicative)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.std:
            return values
        if not values.is_floating_point():
            raise TypeError(
                f"Noise needs floating-point values, not {values.dtype}. Convert them with .float()"
            )
        # Filling a contiguous tensor is several times as fast as filling a channels-last one.
        noise = torch.randn(values.shape, dtype=values.dtype, device=values.device)
        if self.multiplicative:
            return values * noise.mul_(self.std).add_(1)
        return values.add(noise, alpha=self.std)

    def extra_repr(self) -> str:
        return f"std={self.std}, multiplicative={self.multiplicative}"
