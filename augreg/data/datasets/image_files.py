"""What all data sets of image files share: how a file becomes pixels."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from augreg.core import checks, limits
from augreg.data.datasets.cache import PixelCache
from augreg.io.images import FilePath, check_mode, read_shrunk


class PixelFiles:
    """Reads the images in `paths`, by `mode`, `max_side` and the cache."""

    root: Path
    paths: list[str]
    # Pickles of earlier releases lack these.
    max_side: int | None = None
    _cache: PixelCache | None = None
    _rough = False

    def __init__(self, mode: str | None, cache: FilePath | None, max_side: int | None) -> None:
        self.mode = check_mode(mode)
        self.max_side = None if max_side is None else checks.integer("max_side", max_side, 1, limits.MAX_SIDE)
        self._cache_folder = None if cache is None else Path(cache).expanduser().resolve()

    def _open_cache(self, source: str) -> None:
        """Call once `paths` is set. `source` tells this data set from others that share the folder."""
        if self._cache_folder is not None:
            self._cache = PixelCache(self._cache_folder, source, self.paths, self.mode, self.max_side)

    def pixels(self, index: int) -> np.ndarray:
        path = self.paths[index]
        if self._cache is not None and (self._cache.mode, self._cache.max_side) == (self.mode, self.max_side):
            return self._cache.read(index, path)
        return read_shrunk(path, self.mode, self.max_side, self._rough)

    def __len__(self) -> int:
        return len(self.paths)


class ImageFiles(PixelFiles, Dataset[tuple[np.ndarray, int]]):
    """Samples of (channels-last pixels, label). `paths` and `labels` have one entry per image.

    `groups`, where it is not None, has one too: images of one group must stay in one split. `ImageFolder`
    describes the arguments.
    """

    classes: list[str]
    labels: np.ndarray
    groups: np.ndarray | None = None
    targets = None  # class labels need no declaration in a pipeline

    def __init__(
        self, mode: str | None, cache: FilePath | None, reduce: bool, max_side: int | None, decode: str
    ) -> None:
        super().__init__(mode, cache, max_side)
        self.decode = checks.choice("decode", decode, ("cpu", "device"))
        self._rough = checks.flag("reduce", reduce)
        # Whether the loader picks each JPEG's scale. With max_side, that scale follows from the file alone.
        self.reduce = self._rough and max_side is None
        if cache is not None and (reduce or decode == "device"):
            other = "reduce=True" if reduce else "decode='device'"
            raise ValueError(
                f"give cache= or {other}, not both: the cache holds whole images, already decoded"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "max_side" not in state:  # the first release's, whose cache has another format
            folder, self._cache = state["_cache"] and state["_cache"]._file.parent, None
            ImageFiles.__init__(self, self.mode, folder, self.reduce, None, "cpu")
            self._open_cache(str(self.root))

    def __getitem__(self, index: int) -> tuple[np.ndarray, Any]:
        label = self.labels[index]
        return self.pixels(index), label if np.ndim(label) else int(label)

    def keep(self, indexes: np.ndarray) -> None:
        """Leave out all other images."""
        self.paths, self.labels = [self.paths[index] for index in indexes], self.labels[indexes]
        self.groups = None if self.groups is None else self.groups[indexes]

    def renumber(self, classes: list[str]) -> None:
        """Make the labels indexes into `classes`, which must have every class that is used."""
        index = {name: at for at, name in enumerate(classes)}
        new = np.array([index.get(name, -1) for name in self.classes], np.int64)
        self.classes, self.labels = classes, new[self.labels]


def absolute(path: FilePath) -> Path:
    """So that a later change of working directory does not lose the files."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (resolve() follows links)
