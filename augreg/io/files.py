"""Reading text, and writing outputs so that an interruption or a full disk loses nothing."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def read_text(path: PathLike) -> str:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path is slow to build)
            return file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8") from None


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which replaces `path` once the block has succeeded."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "this is a folder; name a file inside it", str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{uuid.uuid4().hex}{target.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, partial, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def prepare_folder(folder: PathLike, needed_bytes: int = 0) -> Path:
    """Create `folder` and prove that it takes files, so that a long run doesn't fail at its end."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"augreg")
    except OSError as error:
        reason = "a file of that name exists" if isinstance(error, FileExistsError) else error.strerror
        raise OSError(f"can't write to the folder {folder}: {reason}. Choose another folder") from error
    free = shutil.disk_usage(folder).free
    if free < needed_bytes:
        raise OSError(
            f"the disk of {folder} has {free / 1e6:,.1f} MB free, and {needed_bytes / 1e6:,.1f} MB are "
            "needed. Free some space, or choose another folder"
        )
    return folder
