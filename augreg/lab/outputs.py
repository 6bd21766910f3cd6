"""The folder that a command writes its results to."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from augreg import __version__
from augreg.io.files import atomic_write, prepare_folder

VERSION = 1
_NEEDED_BYTES = 10**7


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Prove that `folder` can take results, and keep other runs out of it meanwhile."""
    created = not folder.exists()
    prepare_folder(folder, _NEEDED_BYTES)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OSError(f"another run is writing to {folder}. Wait for it, or choose another --out") from None
    try:
        for leftover in folder.glob(".partial-*"):  # of a run that was killed as it wrote
            leftover.unlink()
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and removes it on release
            Path(lock.lock_file).unlink()
        lock.release()
        if created:
            with suppress(OSError):  # only an empty folder goes: inside DATA, it would become a class
                folder.rmdir()


def refuse_existing(folder: Path, names: Iterable[str]) -> None:
    if existing := [name for name in names if (folder / name).exists()]:
        raise FileExistsError(
            f"{folder} already has {existing[0]}. Choose another --out, or pass --overwrite"
        )


def write_json(path: Path, contents: Mapping[str, object], indent: int | None = 1) -> None:
    """With the format's version, which readers check, and the package's, which is for people."""
    text = json.dumps({"version": VERSION, "augreg": __version__, **contents}, indent=indent, allow_nan=False)
    with atomic_write(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
        version = int(contents.pop("version"))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"{path} is damaged. Delete it, or start afresh with --overwrite") from None
    if version > VERSION:
        raise ValueError(f"{path} has version {version}, and this augreg reads {VERSION}. Upgrade it")
    return contents
