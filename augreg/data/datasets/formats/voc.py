"""Pascal VOC: an XML file for each image, in Annotations/ or beside it."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from augreg.data.datasets import layout, listing, voc_files
from augreg.data.datasets.formats import per_image
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.voc import VocDataset, found_classes

_FILES_SAMPLED = 5


def readings(tree: Tree) -> Iterator[Reading]:
    files = {
        folder: own for folder, own in tree.files(".xml").items() if _hold_annotations(tree, folder, own)
    }
    if tree.is_file or not files:
        return
    problems = Problems()
    if not any((paired := per_image.pair_up(tree, files, problems)).values()):
        return
    splits, unusable = per_image.annotated_only(per_image.splits_of(tree, paired, problems, "Main"), paired)
    read = functools.cache(voc_files.read)

    @functools.cache
    def classes() -> list[str]:
        """Of all the splits, and of those beside this folder if it is a split itself."""
        beside = (
            file for folder in layout.splits_beside(tree.root) for file in listing.files(folder, (".xml",))
        )
        every = [*filter(None, paired.values()), *beside]
        names = found_classes(next(iter(files)), map(read, every), doubts := Problems())
        doubts.report()
        return names

    def open_split(split: str, **options: Any) -> VocDataset:
        options["classes"] = options.get("classes") or classes()
        return VocDataset(per_image.pairs_of(splits[split], paired), read, **options)

    if splits:
        yield Reading(
            "voc",
            f"{tree.name(next(iter(files)))} has XML files in Pascal VOC's format",
            Evidence.DECLARED if any(split.listed for split in splits.values()) else Evidence.LAYOUT,
            {name: split.origin for name, split in splits.items()},
            open_split,
            problems,
            unusable,
        )


def _hold_annotations(tree: Tree, folder: Path, files: list[str]) -> bool:
    if folder.name.lower() == "annotations" and folder != tree.root:
        return True  # even if they are all damaged
    for file in files[:: max(1, len(files) // _FILES_SAMPLED)]:
        with contextlib.suppress(OSError), Path(file).open("rb") as content:
            head = content.read(4096).replace(b"\0", b"").lower()
            if b"<annotation>" in head or b"<annotation " in head or b"<!doctype annotation" in head:
                return True
    return False
