"""Every private name of another library that augreg uses, each with a public fallback where there is one.

A new release may drop any of them. tests/test_private.py then says which has gone.
"""

from __future__ import annotations

import pkgutil
from typing import Any, TypeVar

import torch

Value = TypeVar("Value")

TRACING_STATE = "torch._C:_get_tracing_state"
NEW_SHARED = "torch:UntypedStorage._new_shared"
PIN_MEMORY = "torch.utils.data._utils.pin_memory:pin_memory"
INDEX_RECORDER = "lightning.pytorch.overrides.distributed:_IndexBatchSamplerWrapper"
# Numba has no public form of these. core/jit.py and the kernels import them, because an import of this module
# would make it a part of every kernel's cache key.
NUMBA = [
    "numba.core.codegen:get_host_cpu_features",
    "numba.core.compiler_lock:global_compiler_lock",
    "numba.core.cpu:CPUTargetOptions._nrt",
    "numba.core.funcdesc:FunctionDescriptor.llvm_func_name",
]
NAMES = [TRACING_STATE, NEW_SHARED, PIN_MEMORY, INDEX_RECORDER, *NUMBA]


def find(name: str) -> Any:
    """What `module:attribute` names, or None if it has gone."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


# Several times faster than the public function, and every call of a pipeline asks.
is_tracing = find(TRACING_STATE) or torch.jit.is_tracing
_new_shared = find(NEW_SHARED)
_pin_memory = find(PIN_MEMORY)


def shared_bytes(count: int) -> torch.Tensor:
    """Memory that another process can read. The public way allocates it twice, and copies."""
    if _new_shared is None:
        return torch.empty(count, dtype=torch.uint8, device="cpu").share_memory_()
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(_new_shared(count))


def pinned(batch: Value) -> Value:
    """A batch of any structure as torch's loader pins it. Without that function it stays as it is."""
    return batch if _pin_memory is None else _pin_memory(batch)


def is_index_recorder(batch_sampler: object) -> bool:
    """Whether Lightning's `predict` has made this batch sampler. It goes by the name, so as to import nothing."""
    return type(batch_sampler).__name__ == INDEX_RECORDER.partition(":")[2]
