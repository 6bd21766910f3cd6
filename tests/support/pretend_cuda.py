"""Run CUDA code with no card. Tensors stay in host memory, and a tag on their storage says which card they are on.

    with pretend_cuda() as cuda:
        images = pipeline(torch.rand(2, 3, 8, 8, device="cuda"))
        assert images.device == torch.device("cuda", 1) and not cuda.waits

There are two cards, and the current one is 1. As on a real card, mixing devices and `.numpy()` raise errors. Each call
that would wait for the device is noted in `waits`. Streams are counted and order nothing, so races don't show.
"""

import contextlib
import os
import threading
import traceback
from concurrent.futures import thread as pool
from typing import NamedTuple

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from augreg.backends.triton import fallback, launching
from augreg.core import threads
from tests.support import triton_on_cpu

CARDS = [torch.device("cuda", index) for index in range(2)]
HOST = torch.device("cpu")
READS_BACK = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__repr__", "__format__", "__contains__"),
    *("nonzero", "argwhere", "unique", "masked_select", "bincount", "equal", "allclose"),
}  # fmt: skip
STOOD_IN_FOR = {
    *("to", "cuda", "cpu", "copy_", "device", "is_cuda", "is_cpu", "get_device"),
    *("is_pinned", "pin_memory"),
}
TAKE_ANY_DEVICE = {"__set__", "_has_compatible_shallow_copy_type", "_parse_to"}


class Wait(NamedTuple):
    call: str
    place: str  # the innermost line of augreg
    on_main_thread: bool


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "pretend_device", HOST)


def _tagged(result, **tags):
    for tensor in _tensors(result):
        vars(tensor.untyped_storage()).update(tags)
    return result


def _tensors(values):
    values = tuple(values) if isinstance(values, tuple) else values  # torch's named results are no trees
    return [one for one in tree_leaves(values) if isinstance(one, torch.Tensor)]


def _is_pinned(tensor):
    return hasattr(tensor.untyped_storage(), "pretend_pinned")


class PretendCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits, self.streams, self.active = [], [], True
        self.thread = threading.local()

    def current_card(self):
        """As in CUDA, each thread has its own, and a new thread starts on card 0."""
        on_main = threading.current_thread() is threading.main_thread()
        return getattr(self.thread, "card", int(on_main))

    def resolve(self, device):
        device = torch.device(device if not isinstance(device, int) else f"cuda:{device}")
        return CARDS[self.current_card()] if device == torch.device("cuda") else device

    def wait(self, call):
        frames = [one for one in traceback.extract_stack() if f"augreg{os.sep}" in one.filename]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        self.waits.append(Wait(call, place, threading.current_thread() is threading.main_thread()))

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), function.__name__
        name = function.__self__.__name__ if name == "__get__" else name
        if not self.active or name in TAKE_ANY_DEVICE or function is torch.device:
            return function(*arguments, **keywords)
        if name in STOOD_IN_FOR:
            return getattr(self, f"_{name.strip('_')}")(*arguments, **keywords)
        tensors = _tensors([arguments, keywords])
        cards = {device_of(one) for one in tensors} - {HOST}
        if cards and name in ("numpy", "__array__"):
            raise TypeError(
                f"can't convert a tensor on {min(cards, key=str)} to numpy. Use Tensor.cpu() first"
            )
        if cards and name in ("__getitem__", "__setitem__"):
            self._note_indexing(*arguments)
        elif len(cards) > 1 or (cards and any(one.ndim and device_of(one) == HOST for one in tensors)):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        device = next(iter(cards), HOST)
        if keywords.get("device") is not None:
            device = self.resolve(keywords["device"])
            keywords["device"] = HOST if device in CARDS else device
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            data = arguments[name == "new_tensor"]
            if isinstance(data, torch.Tensor) and name in ("as_tensor", "asarray"):
                return self._to(data, device, keywords.get("dtype") or data.dtype)
            if device in CARDS:
                self.wait(name)
                return _tagged(function(*arguments, **keywords).clone(), pretend_device=device)
        if cards and (name in READS_BACK or (name, len(arguments)) == ("where", 1)):
            self.wait(name)
        pinned = keywords.pop("pin_memory", False)
        result = function(*arguments, **keywords)
        if pinned:
            return _tagged(result, pretend_pinned=True)
        return _tagged(result, pretend_device=device) if device in CARDS else result

    def _note_indexing(self, tensor, index, *value):
        if device_of(tensor) == HOST and any(device_of(one) != HOST for one in _tensors(index)):
            raise RuntimeError("indices should be on the same device as the indexed tensor")
        for one in (*(index if isinstance(index, tuple) else (index,)), *value):
            if isinstance(one, torch.Tensor):
                is_mask = one.dtype == torch.bool and not any(one is given for given in value)
                if is_mask or (one.ndim and device_of(one) != device_of(tensor)):
                    self.wait("indexing with a mask, or across devices")
            elif isinstance(one, list) or getattr(one, "ndim", 0):
                self.wait("indexing with an array")

    def _note_copy(self, source, device, non_blocking, target=None):
        host = source if device_of(source) == HOST else target
        if device_of(source) != device and not (non_blocking and (host is None or _is_pinned(host))):
            self.wait(f"a copy from {device_of(source)} to {device}")

    def _to(self, tensor, *arguments, copy=False, **keywords):
        if arguments and isinstance(arguments[0], torch.Tensor):
            arguments = (device_of(arguments[0]), arguments[0].dtype, *arguments[1:])
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **keywords)
        device = self._device(tensor) if device is None else self.resolve(device)
        self._note_copy(tensor, device, non_blocking)
        result = tensor.to(
            HOST if device in CARDS else device,
            dtype or tensor.dtype,
            copy=copy or device != device_of(tensor),
            memory_format=layout or torch.preserve_format,
        )
        return _tagged(result, pretend_device=device) if device in CARDS else result

    def _cuda(self, tensor, device="cuda", non_blocking=False):
        return self._to(tensor, self.resolve(device), non_blocking=non_blocking)

    def _cpu(self, tensor):
        return self._to(tensor, HOST)

    def _copy(self, target, source, non_blocking=False):
        self._note_copy(source, device_of(target), non_blocking, target)
        return target.copy_(source)

    def _device(self, tensor):
        return device_of(tensor) if tensor.is_cpu else tensor.device

    def _is_cuda(self, tensor):
        return device_of(tensor) != HOST

    def _is_cpu(self, tensor):
        return tensor.is_cpu and device_of(tensor) == HOST

    def _get_device(self, tensor):
        return -1 if device_of(tensor) == HOST else device_of(tensor).index

    def _is_pinned(self, tensor, device=None):
        return _is_pinned(tensor)

    def _pin_memory(self, tensor, device=None):
        assert device_of(tensor) == HOST, "only CPU tensors can be pinned"
        return _tagged(tensor.clone(), pretend_pinned=True)


def _record_stream(tensor, stream):
    assert device_of(tensor) == stream.device, "the tensor is not on the stream's card"


def _cuda_functions(mode):
    """What stands in for the names of `torch.cuda`."""

    class Event:
        def __init__(self, *arguments, **options): ...
        def record(self, stream=None): ...
        def wait(self, stream=None): ...
        def query(self):
            return True

        def synchronize(self):
            mode.wait(f"{type(self).__name__}.synchronize")

    class Stream(Event):
        def __init__(self, device=None, priority=0):
            self.device, self.cuda_stream = mode.resolve("cuda" if device is None else device), id(self)
            mode.streams.append(self)

        def wait_event(self, event): ...
        def wait_stream(self, stream): ...
        def record_event(self, event=None):
            return event or Event()

    defaults = {card: Stream(card) for card in CARDS}
    mode.streams.clear()

    @contextlib.contextmanager
    def changed(**values):
        before = vars(mode.thread).copy()
        vars(mode.thread).update(values)
        try:
            yield
        finally:
            vars(mode.thread).clear()
            vars(mode.thread).update(before)

    def current_stream(device=None):
        card = mode.resolve("cuda" if device is None else device)
        return getattr(mode.thread, str(card), defaults[card])

    def on_card(device):
        return changed() if device in (None, -1) else changed(card=mode.resolve(device).index)

    return {
        **{"Event": Event, "Stream": Stream, "current_stream": current_stream, "device": on_card},
        "stream": lambda one: changed(card=one.device.index, **{str(one.device): one}) if one else changed(),
        "device_of": lambda tensor: on_card(tensor.get_device()),
        "set_device": lambda device: setattr(mode.thread, "card", mode.resolve(device).index),
        "current_device": mode.current_card,
        "synchronize": lambda device=None: mode.wait("synchronize"),
        "is_available": lambda: True,
        "device_count": lambda: len(CARDS),
        "get_device_capability": lambda device=None: (9, 0),
        "get_device_name": lambda device=None: "a pretend card",
        "is_bf16_supported": lambda including_emulation=True: True,
        "is_current_stream_capturing": lambda: False,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: None,
        "manual_seed_all": lambda seed: None,
    }


@contextlib.contextmanager
def pretend_cuda(kernels=False):
    """Pipelines run as tensor code, or with `kernels` in Triton's interpreter, which is slow."""
    if torch.cuda.is_available():
        pytest.skip("there is a real card")
    mode, start, work, autocast = PretendCuda(), threading.Thread.start, pool._WorkItem.run, torch.autocast

    def in_the_mode(function):
        def run(*arguments):
            with mode:
                return function(*arguments)

        return run

    def start_in_the_mode(thread):
        if getattr(thread._target, "__module__", None) != pool.__name__:  # those enter it for each task
            thread.run = in_the_mode(thread.run)
        start(thread)

    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        functions = _cuda_functions(mode)
        for name, function in functions.items():
            patch.setattr(torch.cuda, name, function)
        for name in ("is_available", "device_count", "current_stream", "synchronize"):
            patch.setattr(torch.accelerator, name, functions[name])
        patch.setattr(torch.accelerator, "current_device_index", mode.current_card)
        patch.setattr(torch.accelerator, "set_device_index", functions["set_device"])
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
        patch.setattr(torch, "autocast", lambda device_type, *rest, **more: autocast("cpu", *rest, **more))
        patch.setattr(torch.Tensor, "record_stream", _record_stream)
        patch.setattr(threading.Thread, "start", start_in_the_mode)
        patch.setattr(pool._WorkItem, "run", in_the_mode(work))  # a pool's threads may be older than this
        if kernels:
            mode.counts, launch = stack.enter_context(triton_on_cpu.interpreted()), launching.launch

            def launch_on_one_card(kernel, programs, *arguments, **constants):
                (card,) = {one.device for one in _tensors(arguments)}
                assert card in CARDS
                with torch._C.DisableTorchFunction():
                    launch(kernel, programs, *arguments, **constants)

            patch.setattr(launching, "launch", launch_on_one_card)
            patch.setattr(fallback, "_check", lambda device: None)
        else:
            patch.setattr(fallback, "failed_devices", set(CARDS))
        threads._pool.cache_clear()  # so that its threads start within this, and are not used after it
        stack.callback(threads._pool.cache_clear)
        stack.callback(setattr, mode, "active", False)
        with mode:
            yield mode
