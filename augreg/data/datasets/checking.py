"""Looking at every image before a long run: which files are broken, and which images are in two splits."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple, TypeVar

import numpy as np
import torch
import xxhash
from tqdm import tqdm

from augreg.data.datasets import near_duplicates
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.formats.reading import AnyDataset
from augreg.data.datasets.layout import listed
from augreg.io.images import GRAY_OR_RGB, read_reduced

WORDS = {"train": "training", "val": "validation", "test": "test"}
_ITEMS_PER_TASK = 64
Item = TypeVar("Item")
Result = TypeVar("Result")


class Checked(NamedTuple):
    problem: str = ""
    colored: bool = False
    digest: bytes = b""
    thumbnail: np.ndarray | None = None


class Copies(NamedTuple):
    """Images of the `later` split that the `earlier` one has too. Each pair is their indexes, the earlier first."""

    earlier: str
    later: str
    pairs: list[tuple[int, int]]


def read_checked(path: str, factor: int) -> np.ndarray:
    """Gray or color, as the file is. The commands need to know black and white, so floats must lie in 0..1."""
    pixels = read_reduced(path, GRAY_OR_RGB, factor).pixels
    if pixels.dtype.kind == "f" and not 0 <= pixels.min() <= pixels.max() <= 1:
        raise OSError(
            f"can't use {path}: it holds floats from {pixels.min():g} to {pixels.max():g}, so black and white "
            "are unknown. Save it as 8-bit, 16-bit or floats in 0..1"
        )
    return pixels


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item], title: str) -> Iterator[Result]:
    """In order, with a progress bar."""
    tasks = [items[start : start + _ITEMS_PER_TASK] for start in range(0, len(items), _ITEMS_PER_TASK)]
    context = copy_context()
    with (
        tqdm(desc=title, total=len(items), delay=1, leave=False, disable=None) as progress,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        try:
            for some in pool.map(lambda task: context.copy().run(list, map(function, task)), tasks):
                yield from some
                progress.update(len(some))
        finally:
            pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for all the files


def check_files(paths: Iterable[str], factor: int = 8, thumbnails: bool = False) -> dict[str, Checked]:
    """Decode each file, JPEGs at 1/factor of their size."""
    paths = list(dict.fromkeys(paths))
    results = in_parallel(lambda path: _check(path, factor, thumbnails), paths, "Checking images")
    return dict(zip(paths, results, strict=True))


def check_images(splits: Mapping[str, AnyDataset], thumbnails: bool = False) -> dict[str, Checked]:
    """Every split's files. Arrays have none."""
    paths = (path for split in splits.values() if not isinstance(split, ArrayDataset) for path in split.paths)
    return check_files(paths, thumbnails=thumbnails)


def exact_copies(splits: Mapping[str, AnyDataset], rough: Mapping[str, Checked]) -> list[Copies]:
    """Equal pixels, under any name."""
    files = {name: split.paths for name, split in splits.items() if not isinstance(split, ArrayDataset)}
    digests = _file_digests(files, rough)
    digests |= {
        name: list(map(digest, one.images)) for name, one in splits.items() if isinstance(one, ArrayDataset)
    }
    found = []
    for earlier, later in itertools.combinations(splits, 2):
        places = {one: at for at, one in enumerate(digests[earlier]) if one}
        if pairs := [(places[one], at) for at, one in enumerate(digests[later]) if one in places]:
            found.append(Copies(earlier, later, pairs))
    return found


def near_copies(
    splits: Mapping[str, AnyDataset], checked: Mapping[str, Checked], exact: list[Copies]
) -> list[Copies]:
    """The same shot, resized, compressed again, or taken a moment later. Arrays are not compared."""
    files = {name: split.paths for name, split in splits.items() if not isinstance(split, ArrayDataset)}
    found = []
    for earlier, later in itertools.combinations(files, 2):
        known = {at for one in exact if (one.earlier, one.later) == (earlier, later) for _, at in one.pairs}
        thumbnails = ([checked[path].thumbnail for path in files[name]] for name in (earlier, later))
        suspects = [one for one in near_duplicates.candidates(*thumbnails) if one[0] not in known]
        paths = [(files[later][at], [files[earlier][other] for other in others]) for at, others in suspects]
        matches = in_parallel(lambda pair: near_duplicates.best_match(*pair), paths, "Comparing images")
        pairs = [
            (others[best], at)
            for (at, others), best in zip(suspects, matches, strict=True)
            if best is not None
        ]
        found += [Copies(earlier, later, pairs)] * bool(pairs)
    return found


def image_name(splits: Mapping[str, AnyDataset], name: str, index: int) -> str:
    split = splits[name]
    return f"{WORDS[name]} image {index}" if isinstance(split, ArrayDataset) else split.paths[index]


def about_copies(splits: Mapping[str, AnyDataset], copies: Copies, how: str = "the same as") -> str:
    earlier, later, pairs = copies
    first, second = image_name(splits, earlier, pairs[0][0]), image_name(splits, later, pairs[0][1])
    return (
        f"{len(pairs):,} of the {len(splits[later]):,} {WORDS[later]} images {'is' if len(pairs) == 1 else 'are'} "
        f"also in the {WORDS[earlier]} set ({second} is {how} {first}). Images in both splits make the "
        f"{WORDS[later]} error look lower than it is"
    )


def about_shared_groups(splits: Mapping[str, AnyDataset]) -> Iterator[str]:
    """Of the splits that came with the data. Those that augreg makes keep each group together."""
    groups = {
        name: own for name, split in splits.items() if (own := getattr(split, "groups", None)) is not None
    }
    for earlier, later in itertools.combinations(groups, 2):
        if shared := np.intersect1d(groups[earlier], groups[later]).tolist():
            yield (
                f"the {WORDS[earlier]} and {WORDS[later]} sets share {'a group' if len(shared) == 1 else 'groups'} "
                f"({listed(map(repr, shared))}), which makes the {WORDS[later]} error look lower than it is"
            )


def about_untested_classes(classes: Sequence[str], counts: Mapping[str, np.ndarray]) -> Iterator[str]:
    """`counts` has each split's number of examples of each class."""
    *_, name = counts  # with no test split, the validation split serves as one
    untested = np.flatnonzero((counts.get("train", counts[name]) > 0) & (counts[name] == 0))
    if missing := [repr(classes[label]) for label in untested.tolist()]:
        yield (
            f"{len(missing):,} of the {len(classes):,} classes {'is' if len(missing) == 1 else 'are'} "
            f"missing from the {WORDS[name]} set ({listed(missing)}), so the test error says nothing about "
            f"{'it' if len(missing) == 1 else 'them'}"
        )


def digest(pixels: np.ndarray) -> bytes:
    hashed = xxhash.xxh3_128(seed=pixels.shape[1])
    hashed.update(pixels.tobytes())
    return hashed.digest()


def _file_digests(splits: Mapping[str, list[str]], rough: Mapping[str, Checked]) -> dict[str, list[bytes]]:
    """Digests that two splits share only where the images are equal at their full size."""
    seen = [{rough[path].digest for path in paths} for paths in splits.values()]
    suspect = set().union(*(one & other for one, other in itertools.combinations(seen, 2)))
    full = check_files(
        (path for paths in splits.values() for path in paths if rough[path].digest in suspect), 1
    )
    return {name: [full.get(path, rough[path]).digest for path in paths] for name, paths in splits.items()}


def _check(path: str, factor: int, thumbnail: bool) -> Checked:
    try:
        pixels = read_checked(path, factor)
    except OSError as error:
        return Checked(f"can't read {path}: {os.strerror(error.errno)}" if error.errno else str(error))
    # Channel by channel, as NumPy is slow to broadcast along a last axis of three.
    colored = any((pixels[..., at] != pixels[..., 0]).any() for at in range(1, pixels.shape[2]))
    small = near_duplicates.thumbnail(pixels) if thumbnail else None
    return Checked("", colored, digest(pixels if colored else pixels[..., 0]), small)
