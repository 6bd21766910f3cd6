"""Decoded pixels in a memory-mapped file that processes share.

An index gives each image a slot in the pixel file. Whichever process first decodes an image writes its
pixels and then, after them, its stamp: a hash of the file's name, size and times. A slot counts only if
it ends in the stamp that the file has now, so neither a kill nor a changed file can give wrong pixels.
Slots never move, and two writers of one slot write the same bytes, so only the index needs a lock.
"""

import hashlib
import mmap
import os
import secrets
import struct
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from augreg.io import files
from augreg.io.images import read_header, read_image

VERSION = 1
_SLOT = np.dtype(
    [("stamp", "<u8"), ("start", "<i8"), ("height", "<i8"), ("width", "<i8"), ("itemsize", "<i8")]
)
_DTYPES: dict[int, np.dtype] = {1: np.dtype(np.uint8), 2: np.dtype(np.uint16), 4: np.dtype(np.float32)}
_STAMP = struct.Struct("<Q")
_ALIGNMENT = 64


class PixelCache:
    def __init__(self, folder: Path, root: Path, paths: Sequence[str], mode: str) -> None:
        self.mode = mode
        self.channels = 3 if mode == "RGB" else 1
        self._map: mmap.mmap | None = None
        # Named after the data set, so that the training and validation sets can share one folder.
        name = hashlib.blake2b(os.fsencode(root), digest_size=8).hexdigest() + "-" + mode
        files.prepare_folder(folder)
        with FileLock(folder / f"{name}.lock"):
            self._lay_out(folder / f"{name}.index", paths)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_map": None}

    def read(self, index: int, path: str) -> np.ndarray:
        stamp, start, height, width, itemsize = self._slots[index].item()
        if not itemsize or _stamp(path) != stamp:
            return read_image(path, self.mode)  # it gets a new slot when the data set is next built
        shape, dtype = (height, width, self.channels), _DTYPES[itemsize]
        end = start + height * width * self.channels * itemsize
        try:
            if self._map is None:
                with self._file.open("rb") as file:
                    self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if _STAMP.unpack_from(self._map, end)[0] != stamp:
                pixels = read_image(path, self.mode)
                if pixels.shape != shape or pixels.dtype != dtype or _stamp(path) != stamp:
                    return pixels
                self._write(start, pixels, stamp)
        except FileNotFoundError:  # the cache was deleted, or started afresh by another run
            return read_image(path, self.mode)
        return np.ndarray(shape, dtype, self._map, start)

    def _write(self, start: int, pixels: np.ndarray, stamp: int) -> None:
        # Not through the map, where a full disk would be a bus error instead of an OSError.
        with self._file.open("r+b") as file:
            try:
                file.seek(start)
                file.write(pixels.data)
                file.flush()
                file.write(_STAMP.pack(stamp))
                file.flush()
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self._file)) from error

    def _lay_out(self, index: Path, paths: Sequence[str]) -> None:
        token, end, old = _read_index(index)
        rows = {stamp: row for row, stamp in enumerate(old["stamp"].tolist())}
        slots = np.zeros(len(paths), _SLOT)
        for at, path in enumerate(tqdm(paths, "Sizing the cache", delay=2, leave=False, disable=None)):
            stamp = _stamp(path)
            slots[at] = old[rows[stamp]] if stamp in rows else _new_slot(path, stamp)
        sizes = slots["height"] * slots["width"] * slots["itemsize"] * self.channels + _STAMP.size
        sizes += -sizes % _ALIGNMENT
        new = slots["start"] < 0
        if not token or end > 2 * sizes[~new].sum():  # mostly slots of files that have changed or gone
            token, end, new = secrets.token_hex(8), 0, np.ones_like(new)
        slots["start"][new] = end + np.cumsum(sizes[new]) - sizes[new]
        end += int(sizes[new].sum())
        self._slots, self._file = slots, index.with_suffix(f".{token}.pixels")
        for stale in set(index.parent.glob(f"{index.stem}.*.pixels")) - {self._file}:
            stale.unlink()

        files.prepare_folder(index.parent, max(0, end - _bytes_on_disk(self._file)))
        if new.any() or not self._file.exists():
            size = tqdm.format_sizeof(end, "B")
            print(f"The cache of {len(paths):,} images will take {size} in {index.parent}", file=sys.stderr)
        with self._file.open("ab") as file:
            file.truncate(end)
        if not np.array_equal(slots, old):
            with files.atomic_write(index) as temporary, temporary.open("wb") as file:
                np.savez(file, version=VERSION, token=token, end=end, slots=slots)


def _read_index(index: Path) -> tuple[str, int, np.ndarray]:
    """The pixel file's token and length, and the slots. A missing or damaged index is an empty one."""
    try:
        with index.open("rb") as file, np.load(file) as stored:
            version = int(stored["version"])
            if version == VERSION:
                return str(stored["token"]), int(stored["end"]), stored["slots"]
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        version = VERSION
    if version > VERSION:
        raise ValueError(
            f"the cache in {index.parent} has version {version}, and this augreg reads up to {VERSION}. "
            "Upgrade augreg, or use another folder"
        )
    return "", 0, np.zeros(0, _SLOT)


def _new_slot(path: str, stamp: int) -> tuple[int, int, int, int, int]:
    try:
        height, width, dtype = read_header(path)
    except OSError:  # as without a cache, the error comes when the image is read
        return stamp, -1, 0, 0, 0
    return stamp, -1, height, width, dtype.itemsize


def _stamp(path: str) -> int:
    """Never 0, which is what an unwritten slot holds. ctime catches a copy that preserves mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return 1
    state = b"%b %d %d %d" % (os.fsencode(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return int.from_bytes(hashlib.blake2b(state, digest_size=8).digest()) | 1


def _bytes_on_disk(path: Path) -> int:
    if not path.exists():
        return 0
    status = path.stat()
    # The file is sparse until it is filled. Windows has no st_blocks, and no sparse files by default.
    return getattr(status, "st_blocks", status.st_size // 512) * 512
