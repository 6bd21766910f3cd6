"""Which annotation file belongs to which image, where each image has one of its own."""

import collections
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from augreg.data.datasets.finding import folded, stem
from augreg.data.datasets.problems import Problems

_SEPARATOR = re.compile(r"[-_. ](?=[^/\\]*$)")
# What only says which of the two a file is, as in img_7 and mask_7, or Cityscapes' _leftImg8bit and _gtFine.
_ROLE_WORD = re.compile(
    r"(?<![a-z])(leftimg8bit|gt(fine|coarse)_[a-z]+|images?|img|sat|masks?|labels?|seg(mentation)?|gt|ann)"
    r"(?![a-z])(?=[^/\\]*$)"
)


class Pairs(NamedTuple):
    """Images under `root`, each with its annotation file or None. A data set takes it in place of a folder."""

    root: Path
    images: list[str]
    files: list[str | None]


def stem_under(root: Path, path: str) -> str:
    """What an image and its annotation have in common: the path below their folders, without the suffix."""
    return unicodedata.normalize("NFC", stem(path[len(str(root)) :].lstrip(os.sep)))


def by_name(
    root: Path, images: list[str], folder: Path, files: Iterable[str], problems: Problems
) -> list[str | None]:
    """The file under `folder` with each image's name. Files that belong to no image are reported."""
    exact = {stem_under(folder, file): file for file in files}
    stems = [stem_under(root, image) for image in images]
    spare = {folded(name): exact[name] for name in sorted(exact.keys() - set(stems))}
    found = [exact.get(name) for name in stems]
    for at, name in enumerate(stems):
        # Some tools add their suffix to the image's whole name, as in a.jpg.xml.
        whole = name + os.path.splitext(images[at])[1]  # noqa: PTH122
        if spare and found[at] is None:
            found[at] = spare.get(folded(name)) or spare.get(folded(whole))
            if folded(name) in spare:
                problems.doubt(
                    "annotation files whose names differ from their image's in letter case. They are read all the same",
                    found[at],
                )
    problems.doubt(
        "annotation files that belong to no image, and are left out", *sorted({*spare.values()} - {*found})
    )
    shared = {file for file, count in collections.Counter(found).items() if file and count > 1}
    problems.doubt("annotation files that several images share, such as a.jpg and a.png", *sorted(shared))
    return found


def mask_candidates(root: Path, images: list[str], folder: Path, masks: Iterable[str]) -> list[list[str]]:
    """For each image, the masks with its name, or else with an ending or a word such as `mask` added."""
    stems = [folded(stem_under(root, path)) for path in images]
    exact, longer, alike = (collections.defaultdict[str, list[str]](list) for _ in range(3))
    wanted, cased = set(stems), {stem_under(folder, mask): mask for mask in masks}
    for mask in masks:
        exact[name := folded(stem_under(folder, mask))].append(mask)
        if name in wanted:
            continue
        starts = [name[: match.start()] for match in _SEPARATOR.finditer(name)]
        # It belongs to the longest name that it starts with, and a number at the end is part of another name.
        owner = next((start for start in reversed(starts) if start in wanted), None)
        if owner is not None and not name[len(owner) + 1 :][:1].isdigit():
            longer[owner].append(mask)
        else:
            alike[_bare(name)].append(mask)
    found = [exact.get(name) or longer.get(name) or alike.get(_bare(name)) or [] for name in stems]
    for at, own in enumerate(found):
        if len(own) > 1 and len({stem(mask) for mask in own}) == len(own):
            # Cityscapes has colors and instances beside the classes.
            same = cased.get(stem_under(root, images[at]))
            found[at] = [mask for mask in own if mask == same or stem(mask).endswith("_labelIds")] or own
    return found


def _bare(name: str) -> str:
    return _ROLE_WORD.sub("", name).strip("-_. ")
