"""Send a batch's raw pixels to a device: packed in one reused buffer, in one copy."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from augreg.core.rng import Ints
from augreg.core.threads import parallel_for
from augreg.data.loading.regions import regions, within
from augreg.engine.route import Prepared
from augreg.ops.batch import Batch, Stack, of_buffer
from augreg.ops.packing import pack

_WORTH_CROPPING = 128 * 128  # pixels; smaller images are copied faster all at once
_THREAD_BYTES = 2**22  # less is copied before another thread has woken
_MOST_THREADS = 4  # copying is bound by the memory
_DTYPES = {np.uint8: torch.uint8, np.uint16: torch.uint16, np.float32: torch.float32}


class Cargo:
    """What the views of a batch need of its pixels, as views of the host's memory."""

    def __init__(self, views: Sequence[Prepared]) -> None:
        batch = views[0].batch
        self.views, self._frames = views, batch.frames
        cropping = batch.packing is None and batch.sizes.prod(1).mean() >= _WORTH_CROPPING
        if cropping and batch.indexes is not None:  # views, where gathering would copy whole images
            batch = batch._replace(stacks=[batch.stacks[0][row, None] for row in batch.indexes], indexes=None)
        self._pieces = [_array(stack) for stack in batch.gathered().stacks]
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
        """Pack the pixels at the start of these bytes, and give that part."""
        buffer = memory[: self.nbytes].view(self._dtype)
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
    cargo = Cargo(views)
    memory = torch.empty(0, dtype=torch.uint8, device="cpu").set_(
        torch.UntypedStorage._new_shared(cargo.nbytes)
    )
    return cargo.on(cargo.write(memory))


class Sender:
    """Owns the buffer. A send returns only when its copy is complete, and the result never aliases the buffer.

    On CUDA the copy has a stream of its own, so it neither waits for the training step nor holds it up.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self._cuda = device, device.type == "cuda"
        self.thread_safe = device.type in ("cuda", "cpu")  # MPS takes calls from one thread only
        self._lock = threading.Lock()
        self._memory: torch.Tensor | None = None
        self._stream = torch.cuda.Stream(device) if self._cuda else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Sender, (self.device,)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """What is queued for the device inside is complete afterward."""
        if self._stream is None:
            yield
            return
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            try:
                yield
            finally:
                self._stream.synchronize()

    def send(self, views: Sequence[Prepared], threads: int) -> list[Prepared]:
        batch = views[0].batch
        if batch.device is not None:
            batch = batch._replace(stacks=[stack.to(self.device) for stack in batch.stacks])
            return [view._replace(batch=batch) for view in views]
        cargo = Cargo(views)
        with self._lock, self.working():
            return cargo.on(self.upload(cargo.write(self._room(cargo.nbytes), threads)))

    def upload(self, buffer: torch.Tensor) -> torch.Tensor:
        return buffer.to(self.device, non_blocking=self._cuda, copy=True)

    def _room(self, nbytes: int) -> torch.Tensor:
        if self._memory is None or len(self._memory) < nbytes:
            size = (
                1 << (nbytes + nbytes // 4).bit_length()
            )  # the crops of later batches may need a little more
            self._memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=self._cuda)
        return self._memory

    def hand_over(self, batch: Batch) -> None:
        """Keep the device's allocator from reusing the pixels' memory before the caller's stream has read them."""
        if self._cuda:
            stream = torch.cuda.current_stream(self.device)
            for stack in batch.stacks:
                stack.record_stream(stream)


def move(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """For small tensors. A copy is asynchronous only from pinned memory, which torch keeps until it is read."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _array(stack: Stack) -> np.ndarray:
    if isinstance(stack, np.ndarray):
        return stack
    return (stack.float() if stack.dtype == torch.bfloat16 else stack).numpy()


def _in_one_dtype(pieces: list[np.ndarray]) -> list[np.ndarray]:
    whites = [1 if piece.dtype.kind == "f" else np.iinfo(piece.dtype).max for piece in pieces]
    if 1 in whites:
        return [piece.astype(np.float32) / white for piece, white in zip(pieces, whites, strict=True)]
    return [piece.astype(np.uint16) * (65535 // white) for piece, white in zip(pieces, whites, strict=True)]
