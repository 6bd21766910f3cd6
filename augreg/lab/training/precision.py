"""Mixed precision and channels-last on a CUDA card, as far as the model takes them."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Precision(NamedTuple):
    """`dtype` is autocast's, or None for float32 throughout."""

    dtype: torch.dtype | None = None
    layout: torch.memory_format = torch.preserve_format

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.dtype is None else torch.autocast("cuda", self.dtype)


def set_up_precision(model: nn.Module, images: Tensor, device: torch.device, mixed: bool) -> Precision:
    """The fastest form in which the model runs on a few of `images`. Its weights are left in that layout.

    A model may refuse either: `x.view(len(x), -1)` fails on channels-last maps, and some functions need float32.
    """
    if device.type != "cuda" or images.ndim != 4:
        return Precision()
    with torch.cuda.device(device):
        half = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    was_training = model.training
    model.eval()  # so that a trial draws no dropout and changes no batch statistics
    try:
        for dtype in (half, None) if mixed else (None,):
            for layout in (torch.channels_last, torch.contiguous_format):
                precision = Precision(dtype, layout)
                with contextlib.suppress(RuntimeError, TypeError), torch.no_grad(), precision.autocast():
                    model.to(memory_format=layout)  # type: ignore[call-overload]
                    model(images[:2].to(device, torch.float32, memory_format=layout))
                    return precision
        return Precision()  # the first step shows the model's own error
    finally:
        model.train(was_training)
