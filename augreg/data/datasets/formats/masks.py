"""Masks: an image of class indexes for each image, in a folder that goes with the images' or beside them."""

import collections
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from augreg.data.datasets import class_lists, layout, pairing
from augreg.data.datasets.finding import stem
from augreg.data.datasets.formats import per_image
from augreg.data.datasets.formats.per_image import Paired
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.segmentation import SegmentationFolder, single_masks

_ENDING = re.compile(r"(?i)[-_. ](mask|seg|segmentation|gt|label)(_\d+)?$")
_OTHER_PICTURES = {
    "object",
    "instance",
    "instances",
    "panoptic",
    "stuff",
    "visualization",
    "vis",
    "viz",
    "overlay",
}
_CITYSCAPES = """unlabeled, ego vehicle, rectification border, out of roi, static, dynamic, ground, road, sidewalk,
    parking, rail track, building, wall, fence, guard rail, bridge, tunnel, pole, polegroup, traffic light,
    traffic sign, vegetation, terrain, sky, person, rider, car, truck, bus, caravan, trailer, train, motorcycle,
    bicycle"""

Match = tuple[
    Path, list[str], list[list[str]], list[str]
]  # the masks' folder, images, their candidates, all masks


def readings(tree: Tree) -> Iterator[Reading]:
    if tree.is_file or not (matches := list(_in_own_folders(tree)) or list(_beside_images(tree))):
        return
    problems, paired = Problems(), Paired()
    for _, images, found, masks in matches:
        paired |= Paired.fromkeys(images) | dict(zip(*single_masks(images, found, problems), strict=True))
        used = {mask for own in found for mask in own}
        strays = (
            mask for mask in masks if mask not in used and "_gtFine_" not in mask and "_gtCoarse_" not in mask
        )
        problems.doubt("masks that belong to no image, and are left out", *strays)
    if not any(paired.values()):
        problems.refuse(f"no mask in {matches[0][0]} has the name of an image, such as {matches[0][1][0]}")
    splits = per_image.splits_of(tree, paired, problems, "Segmentation")
    for name, split in splits.items():
        if kept := [image for image in split.images if paired[image]]:
            lacking = (image for image in split.images if not paired[image])
            problems.doubt("images that have no mask, and are left out", *lacking)
            splits[name] = split._replace(images=kept)
    usable, unusable = per_image.annotated_only(splits, paired)

    def open_split(split: str, **options: Any) -> SegmentationFolder:
        pairs = per_image.pairs_of(usable[split], paired)
        # The list of classes may lie with any split, or farther up than a data set looks for it.
        folders = [
            *class_lists.near(per_image.common_folder(pairs.files)),
            *class_lists.near(matches[0][0]),
            tree.root,
        ]
        listed = next((folder for folder in folders if class_lists.files_in(folder)), None)
        if not listed and not options.get("classes") and not options.get("mapping"):
            options["classes"] = _well_known_classes(tree, pairs.files[0] or "")
        return SegmentationFolder(pairs, listed or folders[0], **options)

    has_header = any(path.name == "_classes.csv" for path in tree.top_files(".csv"))
    yield Reading(
        "masks",
        f"{tree.name(matches[0][0])} has a mask for each of its images"
        if matches[0][1][0] in tree.images[matches[0][0]]
        else f"{tree.name(matches[0][0])} has masks for {tree.name(Path(matches[0][1][0]).parent)}",
        Evidence.DECLARED
        if has_header or any(split.listed for split in splits.values())
        else Evidence.LAYOUT,
        {name: split.origin for name, split in (usable or splits).items()},
        open_split,
        problems,
        unusable if usable else {},
    )


def _in_own_folders(tree: Tree) -> Iterator[Match]:
    by_key = collections.defaultdict(list)
    by_role = collections.defaultdict[str | None, list[Path]](list)
    for folder in tree.images:
        if not _OTHER_PICTURES.intersection(layout.words_in(folder.name)):
            by_key[tree.key(folder)].append(folder)
    for folders in by_key.values():
        if match := _best(tree, folders):
            yield match
        else:
            by_role[tree.role(folders[0])] += folders
    # Names such as Task1_Input and Task1_GroundTruth need not agree otherwise.
    for folders in by_role.values():
        if len(folders) == 2 and any(
            tree.is_named_for_images(one) and not tree.annotation_words(one) for one in folders
        ):
            yield from filter(None, [_best(tree, folders)])


def _best(tree: Tree, folders: list[Path]) -> Match | None:
    """The images' folder is the one whose name says least about annotations."""
    home, *others = sorted(
        folders, key=lambda one: (tree.annotation_words(one), not tree.is_named_for_images(one))
    )
    others = [one for one in others if tree.annotation_words(one) > tree.annotation_words(home)]
    matches = [
        (
            one,
            tree.images[home],
            pairing.mask_candidates(home, tree.images[home], one, tree.images[one]),
            tree.images[one],
        )
        for one in sorted(others, key=lambda one: "gtCoarse" in one.parts)
    ]
    best = max(matches, key=lambda match: sum(map(bool, match[2])), default=None)
    return (
        best
        if best and (any(best[2]) or (home.name.lower(), best[0].name.lower()) == ("images", "masks"))
        else None
    )


def _beside_images(tree: Tree) -> Iterator[Match]:
    for folder, files in tree.images.items():
        if masks := [file for file in files if _ENDING.search(stem(file))]:
            images = [file for file in files if not _ENDING.search(stem(file))]
            found = pairing.mask_candidates(folder, images, folder, masks)
            if 2 * sum(map(bool, found)) >= len(masks):
                yield folder, images, found, masks


def _well_known_classes(tree: Tree, mask: str) -> list[str] | None:
    """Cityscapes and VOC come with no list."""
    if mask.endswith("_labelIds.png"):
        return [name.strip() for name in _CITYSCAPES.split(",")]
    lists = [
        Path(file).name
        for folder, own in tree.files("_trainval.txt").items()
        if folder.name == "Main"
        for file in own
    ]
    names = sorted({name.removesuffix("_trainval.txt") for name in lists})
    return ["background", *names] if len(names) == 20 and names[0] == "aeroplane" else None
