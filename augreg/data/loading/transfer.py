"""Send a batch's raw pixels to a device: only the parts that its plans read, packed, in one copy.

On CUDA the loader works on a side stream, so it neither waits for the training step nor holds it up.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from augreg import _old_pickles
from augreg.backends.numba.sources import to_array
from augreg.core import private
from augreg.core.rng import Ints
from augreg.core.threads import parallel_for
from augreg.data.loading.regions import regions, within
from augreg.engine.route import Prepared
from augreg.ops.batch import of_buffer
from augreg.ops.packing import pack

THREAD_SAFE = ("cuda", "cpu")  # types of device. MPS takes calls from one thread only
_WORTH_CROPPING = 128 * 128  # pixels; smaller images are copied faster all at once
_THREAD_BYTES = 2**22  # less is copied before another thread has woken
_MOST_THREADS = 4  # copying is bound by the memory
_DTYPES = {np.uint8: torch.uint8, np.uint16: torch.uint16, np.float32: torch.float32}


class PackedBatch:
    """What the views of a batch need of its pixels, as views of the host's memory."""

    def __init__(self, views: Sequence[Prepared]) -> None:
        batch = views[0].batch
        self.views, self._frames = views, batch.frames
        cropping = batch.packing is None and batch.sizes.prod(1).mean() >= _WORTH_CROPPING
        if cropping and batch.indexes is not None:  # views, where gathering would copy whole images
            batch = batch._replace(stacks=[batch.stacks[0][row, None] for row in batch.indexes], indexes=None)
        self._pieces = [to_array(stack) for stack in batch.gathered().stacks]
        self._sizes = batch.sizes
        if len({piece.dtype for piece in self._pieces}) > 1:
            self._pieces = _in_one_dtype(self._pieces)
        first = self._pieces[0]
        self._dtype = _DTYPES[np.float32 if first.dtype.kind == "f" else first.dtype.type]
        planar = first.strides[1] > first.strides[3]
        if cropping:
            self._crop(*regions([view.to_run for view in views]))
        self._packing, self._length = pack(self._sizes, batch.channels, batch.frames, planar)
        self.nbytes = self._length * self._dtype.itemsize

    def _crop(self, starts: Ints, sizes: Ints) -> None:
        frames = self._frames
        samples = (piece[at : at + frames] for piece in self._pieces for at in range(0, len(piece), frames))
        boxes = np.hstack([starts, starts + sizes]).tolist()
        self._pieces = [
            sample[..., top:bottom, left:right]
            for sample, (top, left, bottom, right) in zip(samples, boxes, strict=True)
        ]
        self._sizes = sizes
        self.views = [view._replace(to_run=within(view.to_run, starts, sizes)) for view in self.views]

    def write(self, memory: torch.Tensor, threads: int = 1) -> torch.Tensor:
        """Pack the pixels into these `nbytes` bytes, and give them in their own type."""
        buffer = memory.view(self._dtype)
        flat, planar = buffer.numpy(), self._packing.planar
        starts = np.cumsum([0, *(piece.size for piece in self._pieces)]).tolist()

        def copy(n: int) -> None:
            piece = self._pieces[n] if planar else self._pieces[n].transpose(0, 2, 3, 1)
            flat[starts[n] : starts[n + 1]].reshape(piece.shape)[...] = piece

        parallel_for(
            copy, range(len(self._pieces)), min(threads, _MOST_THREADS, self.nbytes // _THREAD_BYTES)
        )
        return buffer

    def on(self, buffer: torch.Tensor) -> list[Prepared]:
        """The views, with their pixels in `buffer`."""
        batch = of_buffer(buffer, self._sizes, self._packing, self._frames)
        return [view._replace(batch=batch) for view in self.views]


def shared(views: Sequence[Prepared]) -> list[Prepared]:
    """Packed in memory that another process can read, so that a worker hands over one block."""
    if views[0].batch.device is not None:
        return list(views)
    packed = map(PackedBatch, _by_batch(views))
    return [view for one in packed for view in one.on(one.write(private.shared_bytes(one.nbytes)))]


def sent(views: Sequence[Prepared], device: torch.device, threads: int) -> list[Prepared]:
    """The views, with their pixels on `device`. On CUDA the copy is only queued, on the side stream."""
    results = []
    for own in _by_batch(views):
        batch = own[0].batch
        in_place = batch.indexes is not None and isinstance(batch.stacks[0], torch.Tensor)
        if batch.device is not None or in_place:
            batch = batch._replace(stacks=[stack.to(device) for stack in batch.stacks])
            results += [view._replace(batch=batch) for view in own]
            continue
        # torch reuses pinned memory, and hands it out again only when its copy is complete. So the next batch is
        # packed while this one travels.
        packed = PackedBatch(own)
        memory = torch.empty(packed.nbytes, dtype=torch.uint8, device="cpu", pin_memory=device.type == "cuda")
        results += packed.on(upload(packed.write(memory, threads), device))
    return results


def _by_batch(views: Sequence[Prepared]) -> list[Sequence[Prepared]]:
    """Views share their pixels, unless external steps have made each its own."""
    return [views] if all(view.batch is views[0].batch for view in views) else [[view] for view in views]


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


def _in_one_dtype(pieces: list[np.ndarray]) -> list[np.ndarray]:
    whites = [1 if piece.dtype.kind == "f" else np.iinfo(piece.dtype).max for piece in pieces]
    if 1 in whites:
        return [piece.astype(np.float32) / white for piece, white in zip(pieces, whites, strict=True)]
    return [piece.astype(np.uint16) * (65535 // white) for piece, white in zip(pieces, whites, strict=True)]


__getattr__ = _old_pickles.module_getattr(__name__)
