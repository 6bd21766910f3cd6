"""Send a batch's raw pixels to a device: only the parts that its plans read, packed, in one copy.

On CUDA the loader works on a side stream, so it neither waits for the training step nor holds it up.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence

import torch

from augreg import _old_pickles
from augreg.backends.packing import packed
from augreg.core import private
from augreg.engine.route import Prepared

THREAD_SAFE = ("cuda", "cpu")  # types of device. MPS takes calls from one thread only


def sent(views: Sequence[Prepared], device: torch.device | None, threads: int = 1) -> list[Prepared]:
    """The views, with their pixels on `device` or, with None, in one block that another process can read."""
    if any(view.batch is not views[0].batch for view in views):  # external steps have made each its own
        return [sent([view], device, threads)[0] for view in views]
    batch, plans = views[0].batch, [view.to_run for view in views]
    if device is None:
        batch, plans = (batch, plans) if batch.device else packed(batch, plans, private.shared_bytes)
    elif batch.device or (batch.indexes is not None and torch.is_tensor(batch.stacks[0])):
        batch = batch._replace(stacks=[stack.to(device) for stack in batch.stacks])  # usually there already
    else:
        # torch hands pinned memory out again only when its copy is complete, so we pack while the last batch travels.
        empty = functools.partial(
            torch.empty, dtype=torch.uint8, device="cpu", pin_memory=device.type == "cuda"
        )
        batch, plans = packed(batch, plans, empty, threads)
        batch = batch._replace(stacks=[upload(batch.stacks[0], device)])
    return [view._replace(batch=batch, to_run=plan) for view, plan in zip(views, plans, strict=True)]


def upload(buffer: torch.Tensor, device: torch.device) -> torch.Tensor:
    with side_stream(device):
        return buffer.to(device, non_blocking=device.type == "cuda")


@functools.cache
def _side(device: torch.device) -> tuple[torch.cuda.Stream, threading.Lock]:
    """One for each device, because the allocator keeps separate memory for each stream."""
    return torch.cuda.Stream(device), threading.Lock()


@contextlib.contextmanager
def side_stream(device: torch.device, idle: bool = False) -> Iterator[None]:
    """One thread at a time queues work. With `idle`, all earlier work is complete first."""
    if device.type != "cuda":
        yield
        return
    stream, lock = _side(device)
    with lock, torch.cuda.device(device), torch.cuda.stream(stream):
        if idle:
            stream.synchronize()
        yield


def mark(device: torch.device) -> torch.cuda.Event | None:
    """An event that follows all that is queued on the side stream."""
    return _side(device)[0].record_event() if device.type == "cuda" else None


def receive(values: object, ready: torch.cuda.Event, device: torch.device) -> None:
    """Have the caller's stream wait for `ready`, and keep the tensors' memory from reuse until it has read them."""
    stream = torch.cuda.current_stream(device)
    stream.wait_event(ready)
    for tensor in _tensors(values):
        if tensor.device == device:
            tensor.record_stream(stream)


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def move(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """For small tensors. A copy is asynchronous only from pinned memory, which torch keeps until it is read."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


__getattr__ = _old_pickles.module_getattr(__name__)
