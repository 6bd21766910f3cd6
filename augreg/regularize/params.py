"""Which tensors a regularizer acts on."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor, nn

Params = Iterable[Tensor] | Tensor

_NORMALIZATIONS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)


def tensors(params: Params) -> list[Tensor]:
    """`params` as a list in which a tied weight appears once."""
    if isinstance(params, Tensor):
        return [params]
    if isinstance(params, nn.Module) and not isinstance(params, nn.ParameterList):
        raise TypeError(f"params must be tensors, not a {type(params).__name__}. Pass model.parameters()")
    unique = list({id(tensor): tensor for tensor in params}.values())
    for tensor in unique:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"params must hold tensors, not a {type(tensor).__name__}. "
                "Pass model.parameters(), or the 'params' of one optimizer group"
            )
    if not unique:
        raise ValueError(
            "params is empty, so nothing would be regularized. "
            "model.parameters() can be read only once: call it again, or keep it in a list"
        )
    return unique


def trainable(model: nn.Module) -> list[nn.Parameter]:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model must be a torch.nn.Module, not a {type(model).__name__}. Pass the model itself"
        )
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def weights(model: nn.Module) -> list[nn.Parameter]:
    """The trainable parameters that are neither biases nor part of a normalization layer."""
    candidates = trainable(model)
    exempt = {
        id(parameter)
        for module in model.modules()
        for name, parameter in module.named_parameters(recurse=False)
        if isinstance(module, _NORMALIZATIONS) or "bias" in name.split("_")
    }
    # Other libraries' normalization layers are known only by their one-dimensional parameters.
    return [parameter for parameter in candidates if parameter.ndim > 1 and id(parameter) not in exempt]
