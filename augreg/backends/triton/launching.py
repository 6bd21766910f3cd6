"""The one place where kernels are launched, and so where Triton sets up its driver and compiles."""

from __future__ import annotations

from typing import Any

import torch


class TritonError(Exception):
    """Triton failed, and not the user's input or code."""


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """On the current stream of the device that holds the first argument."""
    with torch.cuda.device_of(arguments[0]):
        try:
            kernel[(programs,)](*arguments, **constants)
        except Exception as error:  # a failed assertion, a C compiler's exit status, and much else
            raise TritonError(f"{type(error).__name__}: {error}") from error
