"""What the commands call DATA: a folder, an .npz file, or the bundled digits."""

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from augreg.core import checks
from augreg.data.datasets import listing
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.folder import ImageFolder
from augreg.data.datasets.npz import read_npz
from augreg.io.images import FilePath, read_reduced

DIGITS = Path(__file__).parents[1] / "digits" / "digits.npz"
_FILES_PER_TASK = 64

Split = ArrayDataset | ImageFolder


@dataclass(frozen=True)
class Data:
    """Data sets of (channels-last pixels, label), with the same classes and channels."""

    train: Split
    val: Split | None
    test: Split | None
    classes: list[str]


def load_data(path: FilePath | None, skip_broken: bool = False) -> Data:
    """Open DATA for a long run: every file is decoded first, and all the broken ones are listed.

    A folder is read as gray if none of its images has color.
    """
    data = open_data(path)
    folders = [split for split in (data.train, data.val, data.test) if isinstance(split, ImageFolder)]
    if not folders:
        return data
    broken, colored = _check([file for folder in folders for file in folder.paths])
    if broken:
        count = "1 image file" if len(broken) == 1 else f"{len(broken):,} image files"
        lines = "".join(f"  {message}\n" for message in broken.values())
        if not skip_broken:
            raise OSError(
                f"broken files in {path}:\n{lines}"
                f"{count} can't be read. Repair or remove them, or leave them out with --skip-broken"
            )
        warnings.warn(f"leaving out {count}:\n{lines.rstrip()}", stacklevel=2)
    for folder in folders:
        keep = [file not in broken for file in folder.paths]
        folder.paths, folder.labels = list(compress(folder.paths, keep)), folder.labels[keep]
        folder.mode = "RGB" if colored else "L"
    if not len(data.train):
        raise ValueError(f"no training image in {path} can be read")
    return Data(data.train, data.val or None, data.test or None, data.classes)


def open_data(path: FilePath | None) -> Data:
    """Open DATA without reading any image file."""
    source = DIGITS if path is None else Path(path).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist. Give a folder of classes or an .npz file")
    splits: dict[str, Split]
    if source.is_dir():
        splits = dict(_open_folders(source))
    elif source.name.lower().endswith(listing.EXTENSIONS):
        raise ValueError(f"{source} is a single image. Give a folder of classes or an .npz file")
    else:
        arrays, classes = read_npz(source)
        splits = {name: ArrayDataset(images, labels, classes) for name, (images, labels) in arrays.items()}
    return Data(splits["train"], splits.get("val"), splits.get("test"), list(splits["train"].classes or ()))


def read_checked(path: str, factor: int) -> np.ndarray:
    """As stored, gray or color. The commands need to know black and white, so floats must lie in 0..1."""
    pixels = read_reduced(path, None, factor).pixels
    if pixels.dtype.kind == "f" and not 0 <= pixels.min() <= pixels.max() <= 1:
        raise OSError(
            f"can't use {path}: it holds floats from {pixels.min():g} to {pixels.max():g}, so black and white "
            "are unknown. Save it as 8-bit, 16-bit or floats in 0..1"
        )
    return pixels


def _open_folders(root: Path) -> dict[str, ImageFolder]:
    folders = {}
    for name, path in (listing.split_folders(root) or {"train": root}).items():
        if name == "train" or any(any(listing.image_files(sub)) for sub in listing.subfolders(path).values()):
            folders[name] = ImageFolder(path)
        else:  # such as a competition's unlabeled test images
            warnings.warn(f"{path} has no images in class folders, so it is left out", stacklevel=2)
    classes = _used_classes(folders["train"])  # a folder of notes or of results is no class
    index = {name: at for at, name in enumerate(classes)}
    for folder in folders.values():
        if unknown := [name for name in _used_classes(folder) if name not in index]:
            raise ValueError(
                f"{folder.root} has the class {unknown[0]!r}, with no images in {folders['train'].root}. "
                f"Rename or remove that folder.{checks.suggest(unknown[0], classes)}"
            )
        renumbered = np.array([index.get(name, -1) for name in folder.classes], np.int64)
        folder.classes, folder.labels = classes, renumbered[folder.labels]
    return folders


def _used_classes(folder: ImageFolder) -> list[str]:
    return [folder.classes[label] for label in np.unique(folder.labels)]


def _check(paths: list[str]) -> tuple[dict[str, str], bool]:
    """A message for each broken file, and whether any image has color."""
    broken: dict[str, str] = {}
    colored = False
    tasks = [paths[start : start + _FILES_PER_TASK] for start in range(0, len(paths), _FILES_PER_TASK)]
    with (
        tqdm(desc="Checking images", total=len(paths), delay=1, leave=False, disable=None) as progress,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        try:
            for task, (messages, color) in zip(tasks, pool.map(_check_some, tasks), strict=True):
                broken |= messages
                colored |= color
                progress.update(len(task))
        finally:
            pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for all the files
    return broken, colored


def _check_some(paths: Iterable[str]) -> tuple[dict[str, str], bool]:
    broken = {}
    colored = False
    for path in paths:
        try:
            pixels = read_checked(path, 8)
        except OSError as error:
            broken[path] = f"can't read {path}: {os.strerror(error.errno)}" if error.errno else str(error)
        else:
            colored = colored or bool((pixels != pixels[..., :1]).any())
    return broken, colored
