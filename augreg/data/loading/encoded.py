"""Decode JPEGs on the loader's device. Every other file is decoded on the CPU."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from augreg.backends.modes import converted
from augreg.backends.plain import upload
from augreg.core.rng import Ints
from augreg.core.threads import parallel_map
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.loading.transfer import side_stream
from augreg.io.images import jpeg
from augreg.io.images.pil import ORIENTATIONS
from augreg.ops.batch import Batch, as_batch
from augreg.ops.plan import Plan
from augreg.steps.base import affine

_END = b"\xff\xd9"


class _Jpeg(NamedTuple):
    data: torch.Tensor
    size: tuple[int, int]  # upright
    orientation: int


class Decoder:
    """TorchCodec's, or else torchvision's, which is deprecated in its favor since torchvision 0.29."""

    decode: Callable[[list[torch.Tensor], str, torch.device], list[torch.Tensor]]

    def __init__(self) -> None:
        self._warned = False
        with contextlib.suppress(ImportError, RuntimeError):  # before 0.16, it needs FFmpeg to be imported
            from torchcodec.decoders import decode_jpeg

            self.decode = lambda data, mode, device: decode_jpeg(data, mode=mode, device=device)
            return
        try:
            from torchvision.io import decode_jpeg
        except ImportError as error:
            raise ImportError(
                "decode='device' needs torchcodec 0.16 or later, or torchvision. Install one, or use decode='cpu'"
            ) from error
        self.decode = decode_jpeg

    def warn_once(self, problem: str) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"decode='device' failed, so the batches for which it fails are decoded on the CPU: {problem}",
                stacklevel=1,
            )


def _read(files: ImageFiles, row: int) -> _Jpeg | np.ndarray:
    path = Path(files.paths[row])
    # Whatever is wrong with a file, the CPU's reader knows how to say it.
    with contextlib.suppress(OSError, ValueError):
        data = path.read_bytes() if path.suffix.lower() in (".jpg", ".jpeg", ".jpe", ".jfif") else b""
        # The device's decoder would fill a truncated file with gray.
        if data.endswith(_END) and (header := jpeg.header(data)):
            height, width, channels, orientation = header
            same_channels = files.mode == "RGB" or channels == (1 if files.mode == "L" else 3)
            if same_channels and max(height, width) <= (files.max_side or max(height, width)):
                size = (width, height) if ORIENTATIONS[orientation][0] else (height, width)
                return _Jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8), size, orientation)
    return files.pixels(row)


class Encoded:
    """Image files as the route's `Source`. A JPEG's EXIF orientation becomes part of the plan's first warp."""

    def __init__(
        self,
        files: ImageFiles,
        rows: Ints,
        threads: int,
        decoder: Decoder,
        device: torch.device,
        mode: str | None,
    ) -> None:
        self._files, self._rows, self._threads, self._mode = files, rows.tolist(), threads, mode
        self._decoder, self._device = decoder, device
        self._items = items = parallel_map(functools.partial(_read, files), self._rows, threads)
        self.sizes = np.array([item.size if isinstance(item, _Jpeg) else item.shape[:2] for item in items])

    @functools.cached_property
    def _batch(self) -> Batch:
        if data := [item.data for item in self._items if isinstance(item, _Jpeg)]:
            try:
                return self._on_device(data, "GRAY" if self._files.mode == "L" else "RGB")
            except RuntimeError as error:  # no memory, no nvJPEG, or a damaged file, which only the CPU names
                self._items = list(parallel_map(self._files.pixels, self._rows, self._threads))
                self._decoder.warn_once(str(error).partition("\n")[0])
        return as_batch(converted(self._items, self._mode), in_loader=True)

    def _on_device(self, data: list[torch.Tensor], colors: str) -> Batch:
        # The decoder writes on a stream of its own, into memory that a queued kernel of ours might still read.
        with side_stream(self._device, idle=True):
            decoded = iter(self._decoder.decode(data, colors, self._device))
            images = [
                next(decoded) if isinstance(item, _Jpeg) else upload(item, self._device).permute(2, 0, 1)
                for item in self._items
            ]
            return as_batch(converted(images, self._mode), in_loader=True)

    def read(self, plan: Plan | None) -> tuple[Batch, Plan | None]:
        assert plan is not None
        batch = self._batch
        orientations = [item.orientation if isinstance(item, _Jpeg) else 1 for item in self._items]
        if set(orientations) == {1}:
            return batch, plan
        swap, rows, columns = np.array([ORIENTATIONS[one] for one in orientations], np.float64).T
        down, across, (height, width) = 1 - 2 * rows, 1 - 2 * columns, self.sizes.T
        linear = across * (1 - swap), across * swap, down * swap, down * (1 - swap)
        upright = affine(len(swap), *linear, columns * width, rows * height)
        return batch, plan.from_stored(upright, batch.sizes)
