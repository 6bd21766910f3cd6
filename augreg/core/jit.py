"""How augreg compiles with Numba: on first use, once per machine, and without the GIL."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock, Timeout

# Compiled code allocates nothing, so it needs no reference counts, which are atomic and show in small loops.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


@functools.cache
def _fingerprint() -> str:
    """Numba's cache watches one file, so it would miss a change in a callee, or bounds checks being on."""
    root = Path(__file__).parents[1]
    sources = [
        root / "ops" / "plan.py",
        root / "backends" / "noise.py",
        *sorted(root.glob("backends/numba/*.py")),
    ]
    content = b"".join(path.read_bytes() for path in sources if path.exists())
    return hashlib.sha256(content + str(numba.config.BOUNDSCHECK).encode()).hexdigest()[:8]


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that an inner loop calls, and that must become part of that loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the result on disk."""
    function.__qualname__ += f"_{_fingerprint()}"
    compiled = numba.njit(**_OPTIONS)(function)
    if numba.config.DISABLE_JIT:
        return compiled
    # With no writable folder at all, Numba refuses to cache, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
        compiled.compile = functools.partial(_compile_alone, compiled.compile, compiled.stats.cache_path)
    return compiled


def _compile_alone(compile_or_load: Callable[[Any], Any], folder: str, signature: Any) -> Any:
    """Workers that start together wait for the first of them, and then load what it compiled."""
    # Numba's lock comes first, so that threads can't take the two locks in opposite orders.
    with numba.core.compiler_lock.global_compiler_lock, contextlib.ExitStack() as cleanup:
        with contextlib.suppress(Timeout):  # its holder may have been stopped with Ctrl-Z
            cleanup.enter_context(FileLock(Path(folder) / "compile.lock", timeout=60))
        if gc.isenabled():  # with torch loaded, collections take a seventh of the compiler's time
            gc.disable()
            cleanup.callback(gc.enable)
        return compile_or_load(signature)
