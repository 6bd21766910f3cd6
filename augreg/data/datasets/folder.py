"""A data set of image files, one folder per class."""

import warnings
from pathlib import Path

import numpy as np

from augreg.data.datasets import layout, listing
from augreg.data.datasets.image_files import ImageFiles, absolute
from augreg.data.datasets.layout import listed
from augreg.io.images import FilePath


class ImageFolder(ImageFiles):
    """Samples of (channels-last pixels, label) from a folder with one subfolder for each class.

    `classes` holds the subfolders' names, sorted as text. `paths` and `labels` have an entry for each sample.

    Args:
        root: The folder.
        mode: As in `ar.read_image`.
        cache: A folder for decoded pixels. Each image is decoded once, and then read from there as a read-only array.
        reduce: Whether to decode a JPEG at a half, a quarter or an eighth of its size where the loader's pipeline, or
            `max_side`, shrinks it that much anyway. It changes the pixels slightly. Not with `cache`.
        max_side: An image whose longer side has more pixels is shrunk to this as it is read or cached, with an
            antialiased bilinear filter.
        decode: "device" lets `ar.DataLoader` decode JPEGs on its GPU. Indexing always decodes on the CPU. Not with
            `cache`.

    Examples:
        >>> ar.ImageFolder("samples/letters", mode="L").classes
        ['6', '9', 'b', 'd']
    """

    def __init__(
        self,
        root: FilePath,
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        reduce: bool = False,
        max_side: int | None = None,
        decode: str = "cpu",
    ) -> None:
        super().__init__(mode, cache, reduce, max_side, decode)
        self.root = absolute(root)
        files = _class_files(self.root, self._cache_folder)
        self.classes, doubt = _numbered_classes(self.root, files, self._cache_folder)
        if doubt := doubt or _doubt_about_layout(self.root, [name for name in files if files[name]]):
            warnings.warn(doubt, LayoutWarning, stacklevel=2)
        self.paths = [path for paths in files.values() for path in paths]
        index = {name: at for at, name in enumerate(self.classes)}
        labels = np.array([index.get(name, -1) for name in files], np.int64)
        self.labels = labels.repeat([len(paths) for paths in files.values()])
        self._open_cache(str(self.root))

    def __repr__(self) -> str:
        return f"ImageFolder({str(self.root)!r}: {len(self):,} images in {len(self.classes):,} classes)"


class LayoutWarning(UserWarning):
    """The labels of a data set may not be the ones that its user has in mind."""


def _class_files(root: Path, cache: Path | None) -> dict[str, list[str]]:
    if not root.is_dir():
        problem = NotADirectoryError if root.exists() else FileNotFoundError
        raise problem(f"{root} is not a folder. Give a folder with one subfolder of images per class")
    if layout.has_standard_splits(root) and listing.subfolders(train := layout.split_folders(root)["train"]):
        raise ValueError(f"{root} holds splits, not classes. Give one of them, such as {train}")
    folders = _subfolders(root, cache)
    files = {name: paths for name, paths in listing.class_files(root).items() if name in folders}
    if not any(files.values()):
        found = "images, but not in subfolders" if listing.has_images(root) else "no images"
        if found == "no images" and (volumes := listing.about_volumes(root)):
            raise ValueError(f"{root} has no images{volumes}")
        raise ValueError(
            f"{root} has {found}. Put each class in a subfolder of its own, like cat/1.jpg, or list the images "
            "and their labels in a CSV file"
        )
    return files


def _subfolders(root: Path, cache: Path | None) -> dict[str, Path]:
    folders = listing.subfolders(root).items()
    return {name: path for name, path in folders if cache is None or not cache.is_relative_to(path.resolve())}


def _numbered_classes(root: Path, files: dict[str, list[str]], cache: Path | None) -> tuple[list[str], str]:
    """The training split's classes where they cover the root's, and a warning where they should but don't."""
    used = [name for name, paths in files.items() if paths]
    train = layout.train_beside(root)
    if train is not None and not set(used) <= set(_subfolders(train, cache)):
        train = layout.unwrapped(train)
    folders = {} if train is None else _subfolders(train, cache)
    shared = [name for name, path in folders.items() if not listing.holds_outputs(path)]
    if set(used) <= set(shared):
        return shared, ""
    own = layout.split_name(root.name)
    if own and (train or not own.rest) and len(used) == 1 and layout.is_no_class(used[0]):
        return list(files), (
            f"{root} has only the subfolder {used[0]!r}, so every image gets the same label. Put each class in "
            "a subfolder of its own, or list the labels in a CSV file for ar.ImageTable"
        )
    if not shared:
        return list(files), ""
    return list(files), (
        f"{root} has classes that {train} lacks ({listed(repr(name) for name in used if name not in shared)}), "
        "so its labels are numbered differently from the training labels. Give both the same class folders"
    )


def _doubt_about_layout(root: Path, classes: list[str]) -> str:
    if (splits := layout.split_folders(root)) and layout.class_folders(splits["train"], most=1):
        tops = listed(path.relative_to(root).parts[0] for path in splits.values())
        return (
            f"{root} seems to hold splits ({tops}), and they are taken as its classes. "
            f"Give one split, such as {splits['train']}"
        )
    if layout.are_split_names(classes):
        return (
            f"{root} seems to hold splits ({listed(classes)}), and they are taken as its classes. Put each "
            "split's images in one subfolder per class, or list their labels in a CSV file"
        )
    if (inner := layout.unwrapped(root)) != root:
        return f"{root} has one class only, so every image gets the same label. Did you mean {inner}?"
    names = {name.lower(): name for name in classes}
    if "images" in names and (masks := sorted(names.keys() & {"masks", "labels", "annotations"})):
        return (
            f"{names['images']} and {names[masks[0]]} in {root} are taken as classes. If they are images and "
            "their annotations, this is no data set for classification: open it with ar.open_dataset"
        )
    if not (repeated := layout.repeated_subfolders(root)):
        return ""
    start = f"{listed(classes)} in {root} are taken as classes"
    if "train" in layout.assign_roles(repeated):
        return f"{start}, and their splits ({listed(repeated)}) are merged. Put the splits above the classes"
    return (
        f"{start}, though they have the same subfolders ({listed(repeated)}), as splits would. "
        "If they are splits, name them train, val and test"
    )
