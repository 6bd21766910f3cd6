"""One folder for each class, with or without splits above them. Any folder of folders can be read this way."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from augreg.data.datasets import layout, listing
from augreg.data.datasets.folder import ImageFolder, LayoutWarning
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree, could_be_classes
from augreg.data.datasets.layout import listed


def readings(tree: Tree) -> Iterator[Reading]:
    if tree.is_file:
        return
    if not (found := layout.split_folders(root := tree.root)):
        root = layout.unwrapped(root)
        found = layout.split_folders(root)
    paths, unusable = found or {"train": root}, {}
    classes = {name: layout.class_folders(path) for name, path in paths.items()}
    for name, own in list(classes.items())[1:]:
        if not own or (len(own) == 1 and own[0] not in classes["train"] and layout.is_no_class(own[0])):
            # Such as a competition's unlabeled test images.
            unusable[name] = f"{paths[name]} has no images in class folders" + (
                f" (only in {own[0]}/)" if own else ""
            )
    splits = {name: str(path) for name, path in paths.items() if name not in unusable}

    def open_split(split: str, **options: Any) -> ImageFolder:
        if found and split == "train":
            _warn_of_other_folders(root, found)
        with warnings.catch_warnings():
            if split != "train":  # it is renumbered below
                warnings.simplefilter("ignore", LayoutWarning)
            dataset = ImageFolder(paths[split], **options)
        if found:
            dataset.renumber(list(dict.fromkeys(name for one in splits for name in classes[one])))
        elif not layout.train_beside(root):  # a folder of notes is no class
            dataset.renumber([dataset.classes[label] for label in np.unique(dataset.labels)])
        return dataset

    evidence = Evidence.CLASS_FOLDERS if could_be_classes(classes["train"]) else Evidence.ANY_FOLDERS
    why = f"its images lie in folders such as {listed(classes['train'][:2])}"
    yield Reading("folders", why, evidence, splits, open_split, unusable=unusable)


def _warn_of_other_folders(root: Path, splits: dict[str, Path]) -> None:
    tops = {name: root / path.relative_to(root).parts[0] for name, path in splits.items()}
    if "test" in tops and not layout.role_of(tops["test"].name):
        warnings.warn(
            f"{tops['test']} has the classes of {tops['train']}, so it is taken as the test split. "
            "Name it test to confirm that",
            LayoutWarning,
            stacklevel=2,
        )
    others = [name for name, path in listing.subfolders(root).items() if path not in tops.values()]
    if unused := [name for name in layout.class_folders(root) if name in others]:
        used = listed(top.name for top in tops.values())
        warnings.warn(
            f"leaving out {listed(unused)} in {root}: its splits are {used}", LayoutWarning, stacklevel=2
        )
