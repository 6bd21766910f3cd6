"""What the formats with one annotation file for each image share: pairing whole trees, and finding their splits."""

import collections
import itertools
import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from augreg.data.datasets import layout, listing, pairing
from augreg.data.datasets.finding import base_name, folded, stem
from augreg.data.datasets.formats.tree import Tree, final_roles
from augreg.data.datasets.pairing import Pairs
from augreg.data.datasets.problems import Problems
from augreg.io.files import read_text

Paired = dict[str, str | None]  # from an image to its annotation file


class Split(NamedTuple):
    images: list[str]
    origin: str
    listed: bool = False


def pair_up(tree: Tree, files: Mapping[Path, list[str]], problems: Problems) -> Paired:
    """Each file lies beside its image, in a folder that goes with the image's, or else has a name that only it has."""
    by_key, paired = collections.defaultdict(list), Paired()
    for folder in tree.images:
        by_key[tree.key(folder)].append(folder)
    unplaced = []
    for folder, own in files.items():
        names = {folded(stem(base_name(file))) for file in own}
        near = sorted(
            by_key[tree.key(folder)], key=lambda other: (other != folder, tree.annotation_words(other))
        )
        free = (other for other in near if tree.images[other][0] not in paired)
        if home := next((other for other in free if _shares_a_name(tree.images[other], names)), None):
            images = tree.images[home]
            paired |= zip(images, pairing.by_name(home, images, folder, own, problems), strict=True)
        else:
            unplaced += own
    spare = _by_stem(image for own in tree.images.values() for image in own if not paired.get(image))
    for name, own in _by_stem(unplaced).items():
        if len(own) == len(spare.get(name, ())) == 1:
            paired[spare[name][0]] = own[0]
        else:
            problems.doubt("annotation files that belong to no image, and are left out", *own)
    # Images without a file count where their neighbors have one.
    homes = {_home(tree, Path(folder)) for folder in {os.path.dirname(image) for image in paired}}  # noqa: PTH120
    kept = (own for folder, own in tree.images.items() if _home(tree, folder) in homes)
    return {image: paired.get(image) for own in kept for image in own}


def _home(tree: Tree, folder: Path) -> tuple[str | None, Path]:
    tops = [
        one
        for one in (folder, *folder.parents)
        if one.is_relative_to(tree.root) and tree.is_named_for_images(one)
    ]
    return tree.role(folder), tops[-1] if tops else folder


def _shares_a_name(images: list[str], names: set[str]) -> bool:
    return any(
        name in names or stem(name) in names for name in (folded(base_name(image)) for image in images)
    )


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for path in paths:
        found[folded(stem(base_name(path)))].append(path)
    return found


def splits_of(tree: Tree, paired: Paired, problems: Problems, image_sets: str = "") -> dict[str, Split]:
    """By lists such as train.txt, in ImageSets/`image_sets` or near the top, or else by the folders' names."""
    splits = _from_lists(tree, list(paired), image_sets, problems) or _from_folders(tree, paired)
    report_unused(paired, splits, problems)
    return splits


def report_unused(paired: Paired, splits: dict[str, Split], problems: Problems) -> None:
    used = {image for split in splits.values() for image in split.images}
    unused = (image for image, file in paired.items() if file and image not in used)
    problems.doubt("annotated images that are in no split, and are left out", *unused)


def annotated_only(splits: dict[str, Split], paired: Paired) -> tuple[dict[str, Split], dict[str, str]]:
    """The splits that have annotations, and a sentence about each of the others."""
    kept = {name: split for name, split in splits.items() if any(map(paired.get, split.images))}
    return kept, {
        name: f"no image of {splits[name].origin} is annotated" for name in splits.keys() - kept.keys()
    }


def pairs_of(split: Split, paired: Paired) -> Pairs:
    return Pairs(common_folder(split.images), split.images, [paired.get(image) for image in split.images])


def common_folder(paths: Iterable[str | None]) -> Path:
    return Path(os.path.commonpath(list({os.path.dirname(path) for path in paths if path})))  # noqa: PTH120


def _from_folders(tree: Tree, paired: Paired) -> dict[str, Split]:
    by_role = collections.defaultdict[str | None, list[str]](list)
    for folder, images in tree.images.items():
        if own := [image for image in images if image in paired]:
            by_role[tree.role(folder)] += own
    # A lone folder such as test_project/ is not the test split.
    if len(by_role) == 1 and not any(_is_only_a_split(part) for part in tree.parts(common_folder(paired))):
        by_role = collections.defaultdict(list, {None: list(paired)})
    return {
        name: Split(by_role[role], str(common_folder(by_role[role])))
        for role, name in final_roles(by_role).items()
    }


def _is_only_a_split(name: str) -> bool:
    found = layout.split_name(name)
    return found is not None and not set(found.rest) - {"obj"}


def _from_lists(tree: Tree, images: list[str], image_sets: str, problems: Problems) -> dict[str, Split]:
    texts = tree.files(".txt")
    sets = [folder for folder in texts if "imagesets" in map(str.lower, tree.parts(folder))]
    own_sets = [folder for folder in sets if folder.name.lower() in (image_sets.lower(), "imagesets")]
    tops = [folder for folder in texts if len(tree.parts(folder)) <= 1 and len(texts[folder]) <= 50]
    splits: dict[str, Split] = {}
    for folder in own_sets or tops:
        base = next(
            (one.parent for one in (folder, folder.parent) if one.name.lower() == "imagesets"), tree.root
        )
        index = Index(image for image in images if image.startswith(os.path.join(base, "")))  # noqa: PTH118
        files = {stem(base_name(file)): file for file in texts[folder]}
        lists = {
            name: files[key] for name, key in layout.assign_roles(filter(_is_only_a_split, files)).items()
        }
        whole = next((file for name, file in files.items() if name.lower() in ("trainval", "default")), None)
        found = {}
        for name, file in (({"train": whole} if whole else {}) | lists).items():
            own, missing = index.listed_in(file)
            if own:
                found[name] = Split(own, file, listed=True)
                problems.doubt("names in a split's list that match no image, and are left out", *missing)
        if "train" in found and "train" not in lists and "val" in found:
            held = set(found["val"].images)
            found["train"] = found["train"]._replace(
                images=[one for one in found["train"].images if one not in held]
            )
        for name, split in found.items():  # VOCdevkit/ has several years
            earlier = splits.get(name)
            splits[name] = (
                Split(earlier.images + split.images, f"{earlier.origin} and {split.origin}", True)
                if earlier
                else split
            )
    # Where a list covers only some of the folders, those of the other splits still count.
    if splits and not own_sets:
        listed = {image for split in splits.values() for image in split.images}
        rest = Paired.fromkeys(image for image in images if image not in listed)
        named = _from_folders(tree, rest) if rest else {}
        return named | splits
    return splits


class Index:
    """Finds the image that a line means: a name with or without its suffix, under any other machine's folders."""

    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem = _by_stem(images)

    def find(self, line: str) -> str | None:
        for text in dict.fromkeys([line, line.split()[0]]):  # a mask's path or a flag may follow
            parts = folded(text).replace("\\", "/").split("/")
            name = stem(parts[-1]) if parts[-1].endswith(listing.EXTENSIONS) else parts[-1]
            scored = sorted((_common_ending(parts, image), image) for image in self._by_stem.get(name, ()))
            if len(scored) == 1 or (scored and scored[-1][0] > scored[-2][0]):
                return scored[-1][1]
        return None

    def listed_in(self, file: str) -> tuple[list[str], list[str]]:
        """The images, and the places of the lines that match none."""
        found = {number: self.find(line) for number, line in lines_of(file)}
        missing = [f"{file}, line {number}" for number, image in found.items() if image is None]
        return list(dict.fromkeys(filter(None, found.values()))), missing


def lines_of(file: str | Path) -> list[tuple[int, str]]:
    return [(at, line.strip()) for at, line in enumerate(read_text(file).splitlines(), 1) if line.strip()]


def _common_ending(parts: list[str], image: str) -> tuple[int, bool]:
    own = folded(image).split(os.sep)  # noqa: PTH206
    folders = itertools.takewhile(bool, map(operator.eq, parts[-2::-1], own[-2::-1]))
    return sum(folders), parts[-1] == own[-1]
