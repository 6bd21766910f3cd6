"""What the commands call DATA: a folder, a .csv file, an .npz file, or the bundled digits."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from augreg.core import checks, limits
from augreg.data.datasets import checking, layout, listing, table
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.checking import read_checked as read_checked
from augreg.data.datasets.folder import ImageFolder, LayoutWarning
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.layout import listed
from augreg.data.datasets.npz import read_npz
from augreg.io.images import FilePath

DIGITS = Path(__file__).parents[1] / "digits" / "digits.npz"
_KINDS = "Give a folder of classes, a .csv file or an .npz file"
_WORDS = {"train": "training", "val": "validation", "test": "test"}

Split = ArrayDataset | ImageFiles


@dataclass(frozen=True)
class Data:
    """Data sets of (channels-last pixels, label), with the same classes and channels."""

    train: Split
    val: Split | None
    test: Split | None
    classes: list[str]
    origins: Mapping[str, str] = field(default_factory=dict)  # where each split came from

    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "val": self.val, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    def describe(self) -> str:
        """What the data was taken to be: a line for the classes, and one for each split."""
        count = len(self.classes)
        lines = [f"{count:,} {'class' if count == 1 else 'classes'}: {listed(self.classes, 11)}"]
        for name, split in self.splits().items():
            counts = np.bincount(split.labels, minlength=count)
            low, high = counts.min(), counts.max()
            each = f"{low:,}" if low == high else f"{low:,} to {high:,}"
            origin = f", from {self.origins[name]}" if name in self.origins else ""
            lines.append(f"{name}: {_images(len(split))} ({each} per class){origin}")
        return "\n".join(lines)


def load_data(path: FilePath | None, skip_broken: bool = False, max_side: int | None = None) -> Data:
    """Open DATA for a long run: every file is decoded first, and all the broken ones are listed.

    Files are read as gray if none of them has color, and shrunk to `max_side`; arrays keep their size. Warns of
    classes that the test split lacks, and of images that are in two splits.
    """
    max_side = None if max_side is None else checks.integer("max_side", max_side, 1, limits.MAX_SIDE)
    data = open_data(path)
    files = {name: split for name, split in data.splits().items() if isinstance(split, ImageFiles)}
    if files:
        checked = checking.check_files((file for split in files.values() for file in split.paths), 8)
        _report_broken(path, [result.problem for result in checked.values() if result.problem], skip_broken)
        mode = "RGB" if any(result.colored for result in checked.values()) else "L"
        for split in files.values():
            keep = [not checked[file].problem for file in split.paths]
            split.paths, split.labels = list(itertools.compress(split.paths, keep)), split.labels[keep]
            split.mode, split.max_side = mode, max_side
        if not len(data.train):
            raise ValueError(f"no training image in {path} can be read")
        data = replace(data, val=data.val or None, test=data.test or None)
        digests = checking.file_digests({name: split.paths for name, split in files.items()}, checked)
    else:
        arrays = {name: split for name, split in data.splits().items() if isinstance(split, ArrayDataset)}
        digests = {name: list(map(checking.digest, split.images)) for name, split in arrays.items()}
    _warn_of_untested_classes(data)
    _warn_of_shared_images(data, digests)
    return data


def open_data(path: FilePath | None) -> Data:
    """Open DATA without reading any image file."""
    source = DIGITS if path is None else Path(path).expanduser()
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist. {_KINDS}")
    if source.is_dir():
        return _open_folders(source)
    if source.name.lower().endswith(listing.EXTENSIONS):
        raise ValueError(f"{source} is a single image. {_KINDS}")
    if source.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ValueError(f"{source} is a spreadsheet. Save it as 'CSV UTF-8'")
    if source.suffix.lower() in (".csv", ".tsv"):
        return _open_table(source)
    arrays, classes = read_npz(source)
    splits = {name: ArrayDataset(images, labels, classes) for name, (images, labels) in arrays.items()}
    origins = dict.fromkeys(splits, "the bundled digits" if path is None else str(source))
    return Data(splits["train"], splits.get("val"), splits.get("test"), classes, origins)


def _open_folders(root: Path) -> Data:
    if not (paths := layout.split_folders(root)):
        root = layout.unwrapped(root)
        paths = layout.split_folders(root)
    if paths:
        _warn_of_other_folders(root, paths)
    folders = {"train": ImageFolder(paths.get("train", root))}
    classes = _used_classes(folders["train"])  # a folder of notes is no class
    for name, path in paths.items():
        if name == "train":
            continue
        own = layout.class_folders(path)
        if not own or (len(own) == 1 and own[0] not in classes and layout.is_no_class(own[0])):
            # Such as a competition's unlabeled test images.
            only = f" (only in {own[0]}/)" if own else ""
            warnings.warn(f"{path} has no images in class folders{only}, so it is left out", stacklevel=2)
            continue
        with warnings.catch_warnings(action="ignore", category=LayoutWarning):  # it is renumbered below
            folders[name] = ImageFolder(path)
    origins = {name: str(paths.get(name, root)) for name in folders}
    return _on_training_classes(folders, origins)


def _warn_of_other_folders(root: Path, splits: dict[str, Path]) -> None:
    tops = {name: root / path.relative_to(root).parts[0] for name, path in splits.items()}
    if "test" in tops and not layout.role_of(tops["test"].name):
        warnings.warn(
            f"{tops['test']} has the classes of {tops['train']}, so it is taken as the test split. "
            "Name it test to confirm that",
            stacklevel=2,
        )
    others = [name for name, path in listing.subfolders(root).items() if path not in tops.values()]
    if unused := [name for name in layout.class_folders(root) if name in others]:
        used = listed(top.name for top in tops.values())
        warnings.warn(f"leaving out {listed(unused)} in {root}: its splits are {used}", stacklevel=2)


class _TableWithGaps(table.ImageTable):
    """Keeps the rows of missing files, so that they are listed and skipped like other broken files."""

    def _find_files(self, rows: list[table.Row]) -> list[str]:
        found = [table.find_file(self.root, row.name) for row in rows]
        if not any(found):
            raise FileNotFoundError(
                f"{self.path}, line {rows[0].line}: there is no file {self.root / rows[0].name}, nor any of the "
                "others. The names must be relative to the CSV file's folder"
            )
        return [path or str(self.root / row.name) for row, path in zip(rows, found, strict=True)]


def _open_table(path: Path) -> Data:
    rows = table.read_rows(path)
    values = {row.split for row in rows if row.split is not None}
    names: Mapping[str, str | None] = layout.assign_roles(values) if values else {"train": None}
    if odd := next((row for row in rows if row.split not in names.values()), None):
        raise ValueError(f"{path}, line {odd.line}: the split is {odd.split!r}. Write train, val or test")
    if "train" not in names:
        raise ValueError(f"{path} has no row whose split is train")
    tables, origins = {}, {}
    for name, value in names.items():
        own = [row for row in rows if row.split == value]
        if name != "train" and not any(row.label for row in own):
            warnings.warn(f"the {value} rows of {path} have no labels, so they are left out", stacklevel=2)
            continue
        # Downloads often keep the table beside a folder of its images.
        folders = (
            [] if table.find_file(path.parent, own[0].name) else table.folders_with(path.parent, own[0].name)
        )
        folders = [
            folder for folder in folders if len(folders) == 1 or folder.name.lower() == (value or path.stem)
        ]
        root = folders[0] if folders else None
        tables[name] = _TableWithGaps(path, root, split=value)
        origins[name] = f"the {value} rows of {path}" if value else str(path)
        origins[name] += f", with the files in {root}" if root else ""
    return _on_training_classes(tables, origins)


def _on_training_classes(splits: Mapping[str, ImageFiles], origins: dict[str, str]) -> Data:
    classes = _used_classes(splits["train"])
    index = {name: at for at, name in enumerate(classes)}
    for name, split in splits.items():
        if unknown := [label for label in _used_classes(split) if label not in index]:
            raise ValueError(
                f"the class {unknown[0]!r} has images in {origins[name]}, but none in {origins['train']}. "
                f"Rename or remove it.{checks.suggest(unknown[0], classes)}"
            )
        renumbered = np.array([index.get(label, -1) for label in split.classes], np.int64)
        split.classes, split.labels = classes, renumbered[split.labels]
    return Data(splits["train"], splits.get("val"), splits.get("test"), classes, origins)


def _used_classes(split: ImageFiles) -> list[str]:
    return [split.classes[label] for label in np.unique(split.labels)]


def _report_broken(path: FilePath | None, problems: list[str], skip: bool) -> None:
    if not problems:
        return
    count = "1 image file" if len(problems) == 1 else f"{len(problems):,} image files"
    lines = "".join(f"  {problem}\n" for problem in problems)
    if not skip:
        raise OSError(
            f"broken files in {path}:\n{lines}"
            f"{count} can't be read. Repair or remove them, or leave them out with --skip-broken"
        )
    warnings.warn(f"leaving out {count}:\n{lines.rstrip()}", stacklevel=3)


def _warn_of_untested_classes(data: Data) -> None:
    *_, (name, split) = data.splits().items()  # with no test split, the validation split serves as one
    if missing := [repr(data.classes[label]) for label in np.setdiff1d(data.train.labels, split.labels)]:
        warnings.warn(
            f"{len(missing):,} of the {len(data.classes):,} classes {'is' if len(missing) == 1 else 'are'} "
            f"missing from the {_WORDS[name]} set ({listed(missing)}), so the test error says nothing about "
            f"{'it' if len(missing) == 1 else 'them'}",
            stacklevel=3,
        )


def _warn_of_shared_images(data: Data, digests: dict[str, list[bytes]]) -> None:
    splits = data.splits()
    for pair in itertools.combinations(splits, 2):
        earlier, later = pair
        places = {digest: at for at, digest in enumerate(digests[earlier])}
        if not (
            shared := [(places[digest], at) for at, digest in enumerate(digests[later]) if digest in places]
        ):
            continue
        example = [
            split.paths[at] if isinstance(split := splits[name], ImageFiles) else f"{_WORDS[name]} image {at}"
            for name, at in zip(pair, shared[0], strict=True)
        ]
        warnings.warn(
            f"{len(shared):,} of the {len(splits[later]):,} {_WORDS[later]} images "
            f"{'is' if len(shared) == 1 else 'are'} also in the {_WORDS[earlier]} set ({example[1]} is the same "
            f"as {example[0]}). Images in both splits make the {_WORDS[later]} error look lower than it is",
            stacklevel=3,
        )


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"
