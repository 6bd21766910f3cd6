"""A signal that arrives while a kernel compiles has its usual effect."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

KERNEL = """
import signal
from numba.extending import overload
from augreg.core.jit import kernel

signals, compiled = [], []

class Finalized:
    def __del__(self):
        while signals:
            signal.raise_signal(signals.pop())

def first(x): ...
def second(x): ...

@overload(first)
def _(x):
    Finalized()
    return lambda x: x + 1

@overload(second)
def _(x):
    compiled.append(x)
    return lambda x: x * 2

@kernel
def both(x):
    return second(first(x))
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "signaled_kernel.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    terminate = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    yield __import__("signaled_kernel")
    del sys.modules["signaled_kernel"]
    signal.signal(signal.SIGINT, previous)
    signal.signal(signal.SIGTERM, terminate)


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_inside_a_finalizer_stops_the_compiler(module, number, raised):
    handler = signal.getsignal(number)
    module.signals.append(number)
    with pytest.raises(raised):
        module.both(1)
    assert not module.compiled, "it ran on to the end"
    assert signal.getsignal(number) is handler
    assert module.both(1) == 4


def test_another_thread_compiles(module):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(module.both, 2).result() == 6
