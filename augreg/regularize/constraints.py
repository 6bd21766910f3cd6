"""In-place updates to apply after an optimizer step."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from augreg.core.checks import number
from augreg.regularize.params import Params, tensors
from augreg.regularize.penalties import l2_penalty


@torch.no_grad()
def soft_threshold_(params: Params, amount: float) -> None:
    """The proximal L1 step: move each value `amount` toward zero, and stop at exactly zero.

    Args:
        params: An iterable of tensors, such as `model.parameters()`.
        amount: The learning rate times the penalty's strength, divided by 1 − momentum if there is any.

    Examples:
        >>> ar.regularize.soft_threshold_([weight := torch.tensor([0.5, 3.0])], 1)
        >>> weight
        tensor([0., 2.])
    """
    amount = number("amount", amount, 0)
    for tensor in tensors(params):
        tensor.copy_(F.softshrink(tensor, amount))


@torch.no_grad()
def project_l2_(params: Params, radius: float) -> None:
    """Move all `params` together to the nearest point whose L2 norm is at most `radius`.

    Args:
        params: An iterable of tensors, such as `model.parameters()`.
        radius: The greatest norm.

    Examples:
        >>> ar.regularize.project_l2_([weight := torch.tensor([3.0, 4.0])], 1)
        >>> weight
        tensor([0.6000, 0.8000])
    """
    radius = number("radius", radius, 0)
    listed = tensors(params)
    scale = _shrinkage((2 * l2_penalty(listed)).sqrt(), radius)
    for tensor in listed:
        tensor.mul_(scale)


@torch.no_grad()
def project_l1_(params: Params, radius: float) -> None:
    """Move all `params` together to the nearest point whose L1 norm is at most `radius`.

    Args:
        params: An iterable of tensors, such as `model.parameters()`.
        radius: The greatest sum of absolute values.

    Examples:
        >>> ar.regularize.project_l1_([weight := torch.tensor([3.0, 5.0])], 1)
        >>> weight
        tensor([0., 1.])
    """
    radius = number("radius", radius, 0)
    listed = tensors(params)
    sizes = torch.cat([tensor.abs().flatten().cpu() for tensor in listed]).double()
    # The projection is a soft threshold. Sizes below a lower bound on it end at zero, so dropping them
    # raises the bound; a few such rounds reach it exactly, in less time than one sort.
    threshold = 0.0
    while (excess := float(sizes.sum()) - radius) > 0:
        threshold = excess / len(sizes)
        kept = sizes[sizes > threshold]
        if len(kept) == len(sizes):
            break
        sizes = kept
    if threshold:
        for tensor in listed:
            tensor.copy_(F.softshrink(tensor, threshold))


@torch.no_grad()
def max_norm_(params: Params, limit: float) -> None:
    """Cap the L2 norm of each unit's incoming weights: a row of a Linear, a filter of a convolution.

    Tensors with fewer than two dimensions are left alone.

    Args:
        params: An iterable of tensors, such as `model.parameters()`.
        limit: The greatest norm.

    Examples:
        >>> ar.regularize.max_norm_([weight := torch.tensor([[3.0, -4.0]])], 1)
        >>> weight
        tensor([[ 0.6000, -0.8000]])
    """
    limit = number("limit", limit, 0)
    for tensor in tensors(params):
        if tensor.ndim > 1:
            wide = torch.promote_types(tensor.dtype, torch.float32)
            norms = torch.linalg.vector_norm(
                tensor, dim=list(range(1, tensor.ndim)), keepdim=True, dtype=wide
            )
            tensor.mul_(_shrinkage(norms, limit))


def _shrinkage(norms: Tensor, limit: float) -> Tensor:
    return torch.where(norms > limit, limit / norms, 1.0)
