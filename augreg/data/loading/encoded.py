"""Decode JPEGs on the loader's device, through torchvision. Every other file is decoded on the CPU."""

from __future__ import annotations

import contextlib
import functools
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from augreg.core.rng import Ints
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.loading.fetch import in_threads
from augreg.data.loading.modes import converted
from augreg.data.loading.transfer import Sender
from augreg.io.images import jpeg
from augreg.io.images.pil import ORIENTATIONS
from augreg.ops.batch import Batch, as_batch, to_tensor
from augreg.ops.plan import Plan
from augreg.steps.base import affine

_END = b"\xff\xd9"


class _Jpeg(NamedTuple):
    data: torch.Tensor
    size: tuple[int, int]  # upright
    orientation: int


def load_decoder() -> Any:
    try:
        import torchvision.io
    except ImportError as error:
        raise ImportError("decode='device' needs torchvision. Install it, or use decode='cpu'") from error
    warnings.filterwarnings("ignore", "The image decoding and encoding", DeprecationWarning, "torchvision")
    return torchvision.io


def read_encoded(
    files: ImageFiles, rows: Ints, threads: int, sender: Sender, mode: str | None
) -> Encoded | list[Any]:
    """The files as the route's `Source`, or as plain images if the device can decode none of them."""
    items = in_threads(functools.partial(_read, files), rows.tolist(), threads)
    return (
        Encoded(files, rows, items, sender, mode) if any(isinstance(item, _Jpeg) for item in items) else items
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
    """The JPEGs stay as they are stored, and their EXIF orientation becomes part of the plan's first warp."""

    def __init__(
        self, files: ImageFiles, rows: Ints, items: list[Any], sender: Sender, mode: str | None
    ) -> None:
        self._files, self._rows, self._items, self._sender, self._mode = files, rows, items, sender, mode
        self.sizes = np.array([item.size if isinstance(item, _Jpeg) else item.shape[:2] for item in items])

    @functools.cached_property
    def _batch(self) -> Batch:
        io, device = load_decoder(), self._sender.device
        mode = io.ImageReadMode.GRAY if self._files.mode == "L" else io.ImageReadMode.RGB
        with self._sender.working():
            try:
                data = [item.data for item in self._items if isinstance(item, _Jpeg)]
                decoded = iter(io.decode_jpeg(data, mode, device))
            except RuntimeError:  # it does not say which file it could not decode
                self._items = [self._files.pixels(row) for row in self._rows]
            images = [
                next(decoded)
                if isinstance(item, _Jpeg)
                else to_tensor(item.transpose(2, 0, 1)[None])[0].to(device)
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
        upright = affine(
            len(swap),
            across * (1 - swap),
            across * swap,
            down * swap,
            down * (1 - swap),
            columns * width,
            rows * height,
        )
        return batch, plan.with_stages([plan.warps[0].from_stored(upright, batch.sizes), *plan.stages[1:]])
