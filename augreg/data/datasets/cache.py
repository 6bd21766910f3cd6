"""Decoded pixels in a file that processes and runs share.

An index gives each image a slot in the pixel file. Whichever process first decodes an image writes its
pixels there, followed by a checksum of those pixels, their shape and the stamp of the image's file. Nothing
in the cache's folder is trusted: a slot is copied out before it is checked, and one that fails is decoded
again. Slots never move, and two writers of one slot write the same bytes, so only the index needs a lock.
"""

import contextlib
import hashlib
import mmap
import os
import secrets
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock
from tqdm import tqdm

from augreg.io import files
from augreg.io.images import Header, read_header, read_shrunk, shrunk_size

VERSION = 2  # version 1 had no checksums, so its pixels are decoded again
MAX_PRIVATE_BYTES = 2**30
_SLOT = np.dtype(
    [
        ("stamp", "<u8"),
        *((name, "<i8") for name in ("start", "size", "height", "width", "channels")),
        ("dtype", "S4"),
    ]
)
_CHECKSUM_BYTES = 8
_ALIGNMENT = 64


class PixelCache:
    def __init__(
        self, folder: Path, source: str, paths: Sequence[str], mode: str | None, max_side: int | None
    ) -> None:
        self.mode, self.max_side = mode, max_side
        # Named after the data set, so that the training and validation sets can share one folder.
        name = hashlib.blake2b(os.fsencode(source), digest_size=8).hexdigest() + f"-{mode}"
        name += "" if max_side is None else f"-{max_side}"
        files.prepare_folder(folder)
        with FileLock(folder / f"{name}.lock"):
            self._lay_out(folder / f"{name}.index", paths)
        self._private = _PrivateCopy(self._slots["size"])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_private": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _private=_PrivateCopy(np.zeros(0, np.int64)))

    def read(self, index: int, path: str) -> np.ndarray:
        index %= len(self._slots)  # if the list of files has changed since, the stamp tells
        stamp, start, size, *shape, dtype = self._slots[index].item()
        if not size or _stamp(path) != stamp:
            return self._decode(path)  # it gets a new slot when the data set is next built
        if (pixels := self._private.get(index, shape, dtype)) is not None:
            return pixels
        pixels = np.empty(shape, dtype)
        if not self._load(start, pixels, stamp):
            expected, pixels = pixels, self._decode(path)
            if (pixels.shape, pixels.dtype) != (expected.shape, expected.dtype) or _stamp(path) != stamp:
                return pixels
            self._store(start, pixels, stamp)
        pixels.flags.writeable = False
        self._private.put(index, pixels)
        return pixels

    def _decode(self, path: str) -> np.ndarray:
        return np.ascontiguousarray(read_shrunk(path, self.mode, self.max_side))

    def _header(self, path: str) -> Header:
        return read_header(path, self.mode)

    def _load(self, start: int, pixels: np.ndarray, stamp: int) -> bool:
        """Fill `pixels` from their slot, and tell whether they are true."""
        try:
            with self._file.open("rb", buffering=0) as file:
                file.seek(start)
                whole = file.readinto(pixels.data) == pixels.nbytes
                stored = file.read(_CHECKSUM_BYTES)
        except OSError:
            return False
        return whole and any(stored) and stored == _checksum(pixels, stamp)

    def _store(self, start: int, pixels: np.ndarray, stamp: int) -> None:
        try:
            with self._file.open("r+b") as file:
                file.seek(start)
                file.write(pixels.data)
                file.write(_checksum(pixels, stamp))
        except FileNotFoundError:  # the cache was deleted, or started afresh by another run
            pass
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._file)) from error

    def _lay_out(self, index: Path, paths: Sequence[str]) -> None:
        token, end, old = _read_index(index)
        rows = {stamp: row for row, stamp in enumerate(old["stamp"].tolist())}
        slots = np.zeros(len(paths), _SLOT)
        for at, path in enumerate(tqdm(paths, "Sizing the cache", delay=2, leave=False, disable=None)):
            stamp = _stamp(path)
            slots[at] = old[rows[stamp]] if stamp in rows else self._new_slot(path, stamp)
        sizes = _aligned(slots["size"] + _CHECKSUM_BYTES)
        new = slots["start"] < 0
        if not token or end > 2 * sizes[~new].sum():  # mostly slots of files that have changed or gone
            token, end, new = secrets.token_hex(8), 0, np.ones_like(new)
        slots["start"][new] = end + np.cumsum(sizes[new]) - sizes[new]
        end += int(sizes[new].sum())
        self._slots, self._file = slots, index.with_suffix(f".{token}.pixels")
        for stale in set(index.parent.glob(f"{index.stem}.*.pixels")) - {self._file}:
            stale.unlink(missing_ok=True)

        files.prepare_folder(index.parent, max(0, end - _bytes_on_disk(self._file)))
        if new.any() or not self._file.exists():
            size = tqdm.format_sizeof(end, "B")
            print(f"The cache of {len(paths):,} images will take {size} in {index.parent}", file=sys.stderr)
        with self._file.open("ab") as file:
            file.truncate(end)
        if not np.array_equal(slots, old):
            with files.atomic_write(index) as temporary, temporary.open("wb") as file:
                np.savez(file, version=VERSION, token=token, end=end, slots=slots)

    def _new_slot(self, path: str, stamp: int) -> tuple[int, int, int, int, int, int, str]:
        try:
            height, width, dtype, channels = self._header(path)
        except OSError:  # as without a cache, the error comes when the image is read
            return stamp, -1, 0, 0, 0, 0, ""
        height, width = shrunk_size(height, width, self.max_side)
        return stamp, -1, height * width * channels * dtype.itemsize, height, width, channels, dtype.str


class _PrivateCopy:
    """Checked pixels in a temporary file with no name, which forked workers share.

    Copying and checking an image costs about as much as augmenting it. Nothing else can truncate or change
    this file, so it is safe to map, and later epochs pay for neither. It holds the first images that fit.
    """

    def __init__(self, sizes: np.ndarray) -> None:
        self._starts = np.zeros(0, np.int64)
        if not len(sizes) or not hasattr(os, "pwrite"):
            return
        with contextlib.suppress(OSError):  # with no room, every read is checked instead
            room = min(MAX_PRIVATE_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
            ends = np.cumsum(_aligned(sizes))
            ends = ends[ends <= room]
            if ends.any():
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by the finalizer)
                weakref.finalize(self, self._file.close)
                self._file.truncate(int(ends[-1]))
                self._map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
                self._filled = mmap.mmap(-1, len(ends))
                self._starts = np.concatenate([[0], ends[:-1]])

    def get(self, index: int, shape: list[int], dtype: str) -> np.ndarray | None:
        if index < len(self._starts) and self._filled[index]:
            return np.ndarray(shape, dtype, self._map, self._starts.item(index))
        return None

    def put(self, index: int, pixels: np.ndarray) -> None:
        if index < len(self._starts):
            # Not through the map, where a full disk would be a bus error instead of an OSError.
            with contextlib.suppress(OSError):
                if os.pwrite(self._file.fileno(), pixels.data, self._starts[index]) == pixels.nbytes:
                    self._filled[index] = 1


def _read_index(index: Path) -> tuple[str, int, np.ndarray]:
    """The pixel file's token and length, and the slots. A missing, damaged or older index is an empty one."""
    version = VERSION
    # Damage to a zip file raises a dozen types of error.
    with contextlib.suppress(Exception), index.open("rb") as file, np.load(file) as stored:
        version = int(stored["version"])
        if version == VERSION and (slots := stored["slots"]).dtype == _SLOT:
            return str(stored["token"]), int(stored["end"]), slots
    if version > VERSION:
        raise ValueError(
            f"the cache in {index.parent} has version {version}, and this augreg reads up to {VERSION}. "
            "Upgrade augreg, or use another folder"
        )
    return "", 0, np.zeros(0, _SLOT)


def _stamp(path: str) -> int:
    """What tells one state of a file from another. ctime catches a copy that preserves mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return 0
    state = (os.fsencode(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return xxhash.xxh3_64_intdigest(b"%b %d %d %d %d" % state)


def _checksum(pixels: np.ndarray, stamp: int) -> bytes:
    seed = xxhash.xxh3_64_intdigest(f"{stamp} {pixels.shape} {pixels.dtype.str}".encode())
    digest = xxhash.xxh3_64(seed=seed)
    digest.update(pixels.data)  # which releases the GIL, as the one-shot functions of xxhash 3 do not
    return digest.digest()


def _aligned(sizes: np.ndarray) -> np.ndarray:
    return sizes + -sizes % _ALIGNMENT


def _bytes_on_disk(path: Path) -> int:
    if not path.exists():
        return 0
    status = path.stat()
    # The file is sparse until it is filled. Windows has no st_blocks, and no sparse files by default.
    return getattr(status, "st_blocks", status.st_size // 512) * 512
