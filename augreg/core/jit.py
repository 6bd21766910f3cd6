"""How augreg compiles with Numba: on first use, once per machine, and without the GIL."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import re
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock, Timeout
from numba.core import event

# Compiled code allocates nothing, so it needs no reference counts, which are atomic and show in small loops.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


_IMPORT = re.compile(r"^from (augreg[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    """The source of one of augreg's modules, and the names of all that it may import. A package has neither."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8") if path.exists() else ""
    found = _IMPORT.findall(source)
    return source, [name for parent, names in found for name in (parent, *_submodules(parent, names))]


def _submodules(parent: str, names: str) -> list[str]:
    return [] if _read(parent)[0] else [f"{parent}.{name}" for name in re.findall(r"\w+", names)]


@functools.cache
def _fingerprint(module: str) -> str:
    """Numba's cache watches one file, so it would miss a change in an imported one, or bounds checks being on."""
    modules = [module]
    for known in modules:
        modules += [name for name in dict.fromkeys(_read(known)[1]) if name not in modules]
    content = "".join(_read(name)[0] for name in modules) + str(numba.config.BOUNDSCHECK)
    return hashlib.sha256(content.encode()).hexdigest()[:8]


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that an inner loop calls, and that must become part of that loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the result on disk."""
    return _cached(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that a kernel calls by its address, and keep the result on disk."""
    return _cached(function, no_cpython_wrapper=True)


def address_of_compiled(function: Any, argument_types: tuple[Any, ...]) -> int:
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    with numba.core.compiler_lock.global_compiler_lock:
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _cached(function: Callable[..., Any], **options: bool) -> Any:
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    compiled = numba.njit(**_OPTIONS, **options)(function)
    if numba.config.DISABLE_JIT:
        return compiled
    folder = None
    # With no writable folder at all, Numba refuses to cache, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
        folder = compiled.stats.cache_path
    compiled.compile = functools.partial(_compile_alone, compiled.compile, folder)
    return compiled


def _compile_alone(compile_or_load: Callable[[Any], Any], folder: str | None, signature: Any) -> Any:
    """Workers that start together wait for the first of them, and then load what it compiled."""
    # Numba's lock comes first, so that threads can't take the two locks in opposite orders.
    with numba.core.compiler_lock.global_compiler_lock, contextlib.ExitStack() as cleanup:
        if folder is not None:
            with contextlib.suppress(Timeout):  # its holder may have been stopped with Ctrl-Z
                cleanup.enter_context(FileLock(Path(folder) / "compile.lock", timeout=60))
        if threading.current_thread() is threading.main_thread():  # no other thread runs signal handlers
            cleanup.enter_context(_signals_between_passes())
        if gc.isenabled():  # with torch loaded, collections take a seventh of the compiler's time
            gc.disable()
            cleanup.callback(gc.enable)
            cleanup.callback(gc.collect, 0)  # the compiler's finalizers run while signals are still held
        return compile_or_load(signature)


class _HeldSignals(event.Listener):
    def __init__(self, handlers: dict[int, Any]) -> None:
        self.handlers = handlers
        self.waiting: list[int] = []

    def hold(self, number: int, frame: object) -> None:
        self.waiting.append(number)

    def deliver(self) -> None:
        while self.waiting:
            number = self.waiting.pop(0)
            self.handlers[number](number, None)

    def on_start(self, compiler_pass: event.Event) -> None:
        self.deliver()

    def on_end(self, compiler_pass: event.Event) -> None:
        pass


@contextlib.contextmanager
def _signals_between_passes() -> Iterator[None]:
    """Hold Ctrl-C and `kill` until the compiler starts its next pass, or ends.

    It spends much of its time in finalizers and in callbacks from C, where Python discards any exception.
    """
    numbers = (signal.SIGINT, signal.SIGTERM)
    held = _HeldSignals({number: found for number in numbers if callable(found := signal.getsignal(number))})
    try:
        for number in held.handlers:
            signal.signal(number, held.hold)
        with event.install_listener("numba:run_pass", held):
            yield
    finally:
        for number, handler in held.handlers.items():
            signal.signal(number, handler)
        held.deliver()
