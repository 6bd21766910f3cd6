"""The Muon optimizer (Jordan and others, 2024). Torch's own takes no convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # Jordan's: it raises small singular values fastest
_ITERATIONS = 3
_PLAIN_RATE = 2  # times the learning rate, for the parameters that take plain steps


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with the update of each hidden layer orthogonalized, and decoupled weight decay.

    An orthogonal update moves as far along the gradient's weak directions as along its strong ones. The last
    of `weights` is taken for the classifier. It and the `others`, which don't decay, take plain steps.
    """

    def __init__(
        self, weights: Sequence[Tensor], others: Sequence[Tensor], momentum: float, weight_decay: float
    ) -> None:
        groups: list[dict[str, Any]] = [
            {"params": weights[:-1], "orthogonal": True},
            {"params": weights[-1:]},
            {"params": others, "weight_decay": 0.0},
        ]
        defaults = {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay, "orthogonal": False}
        super().__init__(groups, defaults)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum = group["lr"], group["momentum"]
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state["velocity"] = torch.zeros_like(parameter)
                velocity = state["velocity"].mul_(momentum).add_(parameter.grad)
                update = parameter.grad.add(velocity, alpha=momentum)
                if group["weight_decay"]:
                    parameter.mul_(max(0.0, 1 - rate * group["weight_decay"]))
                if group["orthogonal"]:
                    filters = update.movedim(1, -1)  # which flattens with no copy if channels come last
                    update = orthogonalized(filters.flatten(1)).reshape(filters.shape).movedim(-1, 1)
                parameter.sub_(update, alpha=rate if group["orthogonal"] else _PLAIN_RATE * rate)


def orthogonalized(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values brought near 1, by Newton-Schulz iterations.

    They run on the Gram matrix, which for a convolution is about a ninth of the size.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = _POLYNOMIAL
    gram = matrix @ matrix.T
    bound = gram.norm() + 1e-20  # of the largest singular value's square
    gram, product = gram / bound, None
    for iteration in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        product = factor / bound.sqrt() if product is None else factor @ product
        if iteration < _ITERATIONS - 1:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrix
