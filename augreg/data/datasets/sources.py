"""DATA for the commands that train a classifier: any data set of class labels, or the bundled digits."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from augreg.core import checks, limits
from augreg.data.datasets import checking, formats, problems
from augreg.data.datasets.arrays import ArrayDataset
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.image_files import ImageFiles
from augreg.data.datasets.layout import listed
from augreg.io.images import FilePath

DIGITS = Path(__file__).parents[1] / "digits" / "digits.npz"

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


def load_data(
    path: FilePath | None, skip_broken: bool = False, max_side: int | None = None, format: str | None = None
) -> Data:
    """Open DATA for a long run: every file is decoded first, and all the broken ones are listed.

    Files are read as gray if none of them has color, and shrunk to `max_side`; arrays keep their size. Warns of
    classes that the test split lacks, and of images and groups that are in two splits.
    """
    max_side = None if max_side is None else checks.integer("max_side", max_side, 1, limits.MAX_SIDE)
    with problems.collected() as found:
        data = _opened(path, _reading_of_classes(DIGITS if path is None else path, format))
    checked = checking.check_images(data.splits())
    _report_broken(path, found.broken + [one.problem for one in checked.values() if one.problem], skip_broken)
    found.broken.clear()
    found.report()
    mode = "RGB" if any(result.colored for result in checked.values()) else "L"
    for split in data.splits().values():
        if isinstance(split, ImageFiles):
            split.keep(np.flatnonzero([not checked[file].problem for file in split.paths]))
            split.mode, split.max_side = mode, max_side
    if not len(data.train):
        raise ValueError(f"no training image in {path} can be read")
    data = replace(data, val=data.val or None, test=data.test or None)
    splits = data.splits()
    counts = {name: np.bincount(split.labels, minlength=len(data.classes)) for name, split in splits.items()}
    for sentence in (
        *checking.about_untested_classes(data.classes, counts),
        *(checking.about_copies(splits, copies) for copies in checking.exact_copies(splits, checked)),
        *checking.about_shared_groups(splits),
    ):
        warnings.warn(sentence, stacklevel=2)
    return data


def _reading_of_classes(path: FilePath, format: str | None) -> Reading:
    """Class folders stay class folders if annotations lie among them, unless those are masks, which are images too."""
    readings = formats.readings_of(path, format, {})
    likeliest = formats.likeliest(readings)
    folders = next((one for one in readings if one.evidence is Evidence.CLASS_FOLDERS), None)
    if folders and not any(one.format == "masks" for one in readings):
        for other in likeliest:
            if other is not folders:
                warnings.warn(
                    f"{path} is read as class folders, though {other.why}. Say which with --format",
                    stacklevel=3,
                )
        return folders
    if of_classes := [one for one in likeliest if one.format in formats.CLASS_FORMATS and one is not folders]:
        return formats.chosen(path, of_classes)
    found = likeliest[0]
    kind = "segmentation" if found.format == "masks" else "detection"
    raise ValueError(
        f"{path} is {kind} data in the format {found.format!r}, since {found.why}. This command needs one class for "
        "each image. `augreg preview` and `augreg check` take this data, and ar.open_dataset opens it for your own "
        "training" + ". If its folders are classes, give --format folders" * Path(path).expanduser().is_dir()
    )


def _opened(path: FilePath | None, reading: Reading) -> Data:
    if not reading.splits:
        raise ValueError("\n".join(reading.problems.broken))
    reading.problems.report()
    for reason in reading.unusable.values():
        warnings.warn(f"{reason}, so it is left out", stacklevel=3)
    # A lone val.csv is all that there is to train on.
    names = (
        {name: name for name in reading.splits}
        if len(reading.splits) > 1
        else {"train": next(iter(reading.splits))}
    )
    if "train" not in names:
        raise ValueError(f"{path} has no training split, only {listed(names)}")
    splits: dict[str, Split] = {name: reading.open(own) for name, own in names.items()}
    origins = {
        name: "the bundled digits" if path is None else reading.splits[own] for name, own in names.items()
    }
    if splits["train"].labels.ndim > 1:
        raise ValueError(
            f"the images of {origins['train']} don't all have exactly one class, which this command needs. "
            "ar.open_dataset opens them for your own training"
        )
    files = {name: split for name, split in splits.items() if isinstance(split, ImageFiles)}
    classes = _on_training_classes(files, origins) if files else splits["train"].classes
    return Data(splits["train"], splits.get("val"), splits.get("test"), list(classes or ()), origins)


def _on_training_classes(splits: Mapping[str, ImageFiles], origins: dict[str, str]) -> list[str]:
    classes = _used_classes(splits["train"])
    for name, split in splits.items():
        if unknown := sorted(set(_used_classes(split)) - set(classes)):
            raise ValueError(
                f"the class {unknown[0]!r} has images in {origins[name]}, but none in {origins['train']}. "
                f"Rename or remove it.{checks.suggest(unknown[0], classes)}"
            )
        split.renumber(classes)
    return classes


def _used_classes(split: ImageFiles) -> list[str]:
    return [split.classes[label] for label in np.unique(split.labels)]


def _report_broken(path: FilePath | None, broken: list[str], skip: bool) -> None:
    if not broken:
        return
    count = "1 image file" if len(broken) == 1 else f"{len(broken):,} image files"
    lines = "".join(f"  {problem}\n" for problem in broken)
    if not skip:
        raise OSError(
            f"broken files in {path}:\n{lines}"
            f"{count} can't be read. Repair or remove them, or leave them out with --skip-broken"
        )
    warnings.warn(f"leaving out {count}:\n{lines.rstrip()}", stacklevel=3)


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"
