"""Looking at every image before a long run: which files are broken, and which images are in two splits."""

import itertools
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from tqdm import tqdm

from augreg.io.images import GRAY_OR_RGB, read_reduced

_FILES_PER_TASK = 64


class Checked(NamedTuple):
    problem: str = ""
    colored: bool = False
    digest: bytes = b""


def read_checked(path: str, factor: int) -> np.ndarray:
    """Gray or color, as the file is. The commands need to know black and white, so floats must lie in 0..1."""
    pixels = read_reduced(path, GRAY_OR_RGB, factor).pixels
    if pixels.dtype.kind == "f" and not 0 <= pixels.min() <= pixels.max() <= 1:
        raise OSError(
            f"can't use {path}: it holds floats from {pixels.min():g} to {pixels.max():g}, so black and white "
            "are unknown. Save it as 8-bit, 16-bit or floats in 0..1"
        )
    return pixels


def check_files(paths: Iterable[str], factor: int) -> dict[str, Checked]:
    """Decode each file, JPEGs at 1/factor of their size."""
    paths = list(dict.fromkeys(paths))
    tasks = [paths[start : start + _FILES_PER_TASK] for start in range(0, len(paths), _FILES_PER_TASK)]
    results: dict[str, Checked] = {}
    with (
        tqdm(desc="Checking images", total=len(paths), delay=1, leave=False, disable=None) as progress,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        try:
            for some in pool.map(lambda task: {path: _check(path, factor) for path in task}, tasks):
                results |= some
                progress.update(len(some))
        finally:
            pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for all the files
    return results


def digest(pixels: np.ndarray) -> bytes:
    return xxhash.xxh3_128_digest(pixels.tobytes(), seed=pixels.shape[1])


def file_digests(splits: Mapping[str, list[str]], rough: Mapping[str, Checked]) -> dict[str, list[bytes]]:
    """Digests that two splits share only where the images are equal at their full size."""
    seen = [{rough[path].digest for path in paths} for paths in splits.values()]
    suspect = set().union(*(one & other for one, other in itertools.combinations(seen, 2)))
    full = check_files(
        (path for paths in splits.values() for path in paths if rough[path].digest in suspect), 1
    )
    return {name: [full.get(path, rough[path]).digest for path in paths] for name, paths in splits.items()}


def _check(path: str, factor: int) -> Checked:
    try:
        pixels = read_checked(path, factor)
    except OSError as error:
        return Checked(f"can't read {path}: {os.strerror(error.errno)}" if error.errno else str(error))
    # Channel by channel, as NumPy is slow to broadcast along a last axis of three.
    colored = any((pixels[..., at] != pixels[..., 0]).any() for at in range(1, pixels.shape[2]))
    return Checked("", colored, digest(pixels if colored else pixels[..., 0]))
