"""Run the Triton back end on CPU tensors, in Triton's interpreter. Import this module before Triton is imported.

with triton_on_cpu.interpreted() as counts:
    ar.Pipeline(steps, backend="torch")(images)
assert (counts.uploads, counts.launches) == (1, 1)
"""

import contextlib
import os
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from augreg import backends
from augreg.backends import plain
from augreg.backends.triton import fallback, launching

if "triton" not in sys.modules and not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@dataclass
class Counts:
    uploads: int = 0  # of tables; the pixels are the caller's
    launches: int = 0


class Everything(set):
    """As `fallback.checked`, it turns the first comparison off, which would hide a wrong kernel from the tests."""

    def __rsub__(self, other):
        return set()


@contextlib.contextmanager
def counted(run=True):
    """Count what the Triton back end does. Without `run`, no kernel runs, and the pixels are garbage."""
    counts, launch, upload_all = Counts(), launching.launch, plain.upload_all

    def counted_launch(*arguments, **constants):
        counts.launches += 1
        assert {type(one) for one in arguments[1:]} <= {torch.Tensor, int, float}, "a GPU would refuse these"
        if run:
            with np.errstate(all="ignore"):  # the interpreter computes both sides of a `where` with NumPy
                launch(*arguments, **constants)

    def counted_upload(*arguments):
        counts.uploads += 1
        return upload_all(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launching, "launch", counted_launch)
        patch.setattr(plain, "upload_all", counted_upload)
        patch.setattr(fallback, "failed_devices", set())
        patch.setattr(fallback, "checked", Everything())
        yield counts


@contextlib.contextmanager
def interpreted(run=True):
    """Each block of 256 pixels takes some 30 ms, so keep outputs tiny, or only count with `run=False`."""
    triton = pytest.importorskip("triton", minversion="3.8")  # older interpreters fail with a recent NumPy
    from triton.runtime import interpreter

    if run and not isinstance(triton.language.sum, interpreter.InterpretedFunction):
        pytest.skip("Triton was imported without its interpreter")
    call = interpreter.InterpretedFunction.__call__

    def quick_call(function, *arguments, **keywords):
        """The launch has patched the language for our functions. Doing it again for each takes most of the time."""
        if function.fn.__module__.startswith("augreg"):
            return function.rewrite()(*arguments, **keywords)
        return call(function, *arguments, **keywords)

    backends.TRITON_DEVICES.add("cpu")
    try:
        with counted(run) as counts, pytest.MonkeyPatch.context() as patch:
            patch.setattr(interpreter.InterpretedFunction, "__call__", quick_call)
            # The hash overflows on purpose, and the checks for that triple the time.
            builder = interpreter.interpreter_builder
            patch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
            yield counts
    finally:
        backends.TRITON_DEVICES.remove("cpu")
