"""A data set of image files, one folder per class."""

import os
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from augreg.core import checks
from augreg.data.datasets import listing
from augreg.data.datasets.cache import PixelCache
from augreg.io.images import MODES, FilePath, read_image


class ImageFolder(Dataset[tuple[np.ndarray, int]]):
    """Samples of (channels-last pixels, label) from `root/<class>/**/<image>`, read by `read_image`.

    `classes` holds the folders' names, sorted as text; `paths` and `labels` have one entry per image.
    A `test/` or `val/` folder that lacks some classes of the `train/` beside it keeps train's indexes.

    With `cache=`, a folder, each image is decoded once and then read from a memory-mapped file there,
    as a read-only array. With `reduce=True`, `ar.DataLoader` decodes a large JPEG at a half, a quarter or an
    eighth of its size where the pipeline shrinks it that much anyway, which changes the pixels slightly.
    """

    def __init__(
        self, root: FilePath, mode: str = "RGB", cache: FilePath | None = None, reduce: bool = False
    ) -> None:
        checks.choice("mode", mode, MODES)
        self.reduce = checks.flag("reduce", reduce)
        if reduce and cache is not None:
            raise ValueError(
                "give cache= or reduce=True, not both: the cache holds whole images, already decoded"
            )
        # Absolute, so that a later change of working directory does not lose the files.
        self.root = Path(os.path.abspath(Path(root).expanduser()))  # noqa: PTH100 (resolve() follows links)
        self.mode = mode
        cache_folder = None if cache is None else Path(cache).expanduser().resolve()
        files = _class_files(self.root, cache_folder)
        self.classes = _classes_of_train(self.root, list(files), cache_folder)
        self.paths = [path for paths in files.values() for path in paths]
        counts = [len(files.get(name, ())) for name in self.classes]
        self.labels = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
        self._cache = None if cache_folder is None else PixelCache(cache_folder, self.root, self.paths, mode)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        path = self.paths[index]
        pixels = read_image(path, self.mode) if self._cache is None else self._cache.read(index, path)
        return pixels, int(self.labels[index])

    def __repr__(self) -> str:
        return f"ImageFolder({str(self.root)!r}: {len(self):,} images in {len(self.classes):,} classes)"


def _class_files(root: Path, cache: Path | None) -> dict[str, list[str]]:
    if not root.is_dir():
        problem = NotADirectoryError if root.exists() else FileNotFoundError
        raise problem(f"{root} is not a folder. Give a folder with one subfolder of images per class")
    splits = listing.split_folders(root)
    if splits and listing.subfolders(splits["train"]):
        raise ValueError(f"{root} holds splits, not classes. Give one of them, such as {splits['train']}")
    files = listing.class_files(root)
    files = {name: files[name] for name in _class_names(root, cache)}
    if not any(files.values()):
        found = "images, but not in subfolders" if any(listing.image_files(root)) else "no images"
        raise ValueError(f"{root} has {found}. Put each class in a subfolder of its own, like cat/1.jpg")
    return files


def _class_names(root: Path, cache: Path | None) -> list[str]:
    folders = listing.subfolders(root).items()
    return [name for name, path in folders if cache is None or not cache.is_relative_to(path.resolve())]


def _classes_of_train(root: Path, own: list[str], cache: Path | None) -> list[str]:
    if listing.SPLITS.get(root.name.lower()) not in ("val", "test"):
        return own
    train = listing.split_folders(root.parent).get("train")
    shared = [] if train is None else _class_names(train, cache)
    return shared if set(own) <= set(shared) else own
