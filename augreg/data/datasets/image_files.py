"""What all data sets of image files share: how a file becomes pixels."""

import os
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from augreg.core import checks, limits
from augreg.data.datasets.cache import PixelCache
from augreg.io.images import FilePath, check_mode, read_shrunk


class ImageFiles(Dataset[tuple[np.ndarray, int]]):
    """Samples of (channels-last pixels, label). `paths` and `labels` have one entry per image.

    `mode` is that of `read_image`. `max_side` shrinks an image whose longer side exceeds it, as it is read
    or cached. With `cache`, a folder, each image is decoded once and then read from there, as a read-only
    array. With `reduce=True`, `ar.DataLoader` decodes a large JPEG at a half, a quarter or an eighth of its
    size where it is shrunk that much anyway, which changes the pixels slightly. With `decode="device"`,
    `ar.DataLoader` decodes JPEGs on its GPU; indexing the data set always decodes on the CPU.
    """

    root: Path
    classes: list[str]
    paths: list[str]
    labels: np.ndarray

    def __init__(
        self, mode: str | None, cache: FilePath | None, reduce: bool, max_side: int | None, decode: str
    ) -> None:
        self.mode = check_mode(mode)
        self.decode = checks.choice("decode", decode, ("cpu", "device"))
        self.max_side = None if max_side is None else checks.integer("max_side", max_side, 1, limits.MAX_SIDE)
        self._rough = checks.flag("reduce", reduce)
        # Whether the loader picks each JPEG's scale. With max_side, that scale follows from the file alone.
        self.reduce = self._rough and max_side is None
        if cache is not None and (reduce or decode == "device"):
            other = "reduce=True" if reduce else "decode='device'"
            raise ValueError(
                f"give cache= or {other}, not both: the cache holds whole images, already decoded"
            )
        self._cache_folder = None if cache is None else Path(cache).expanduser().resolve()
        self._cache: PixelCache | None = None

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

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.pixels(index), int(self.labels[index])


def absolute(path: FilePath) -> Path:
    """So that a later change of working directory does not lose the files."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (resolve() follows links)
