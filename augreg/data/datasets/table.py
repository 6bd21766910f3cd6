"""A data set of image files that a CSV file lists with their labels."""

import contextlib
import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from augreg.core import checks
from augreg.core.classes import class_names
from augreg.data.datasets import layout, listing
from augreg.data.datasets.csv_rows import read_columns
from augreg.data.datasets.folder import LayoutWarning
from augreg.data.datasets.image_files import ImageFiles, absolute
from augreg.data.datasets.npz_labels import in_order
from augreg.io.images import FilePath

_MISSING = re.compile(r"#?N/A|n/a|NaN|nan|#[A-Z/0]+[!?]")  # as pandas and spreadsheets write it
_FORMATTED = re.compile(r"-?[0-9]{1,15}([.,]0{1,2}|\.0{4,}|([.,][0-9]+)?[Ee]\+[01][0-9])")


class Row(NamedTuple):
    line: int
    name: str
    label: str
    split: str | None


class ImageTable(ImageFiles):
    """Samples of (channels-last pixels, label) from a CSV file with a column of file names and one of labels.

    The names are relative to `root`, by default the CSV file's folder. `classes` holds the distinct labels,
    sorted, with numbers sorted as numbers; give `classes=` to fix another order. A `test.csv` or `val.csv` keeps
    the indexes of the `train.csv` beside it. `split=` takes only the rows with that value in the column "split".
    The other options are those of `ImageFolder`.
    """

    def __init__(
        self,
        path: FilePath,
        root: FilePath | None = None,
        image: str = "image",
        label: str = "label",
        *,
        classes: Sequence[str] | None = None,
        split: str | None = None,
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        reduce: bool = False,
        max_side: int | None = None,
        decode: str = "cpu",
    ) -> None:
        super().__init__(mode, cache, reduce, max_side, decode)
        self.path = absolute(path)
        self.root = self.path.parent if root is None else absolute(root)
        for argument, column in (("image", image), ("label", label)):
            if not isinstance(column, str):
                raise TypeError(f"{argument} must be the name of a column, not {checks.show(column)}")
        every = read_rows(self.path, image, label)
        rows = every if split is None else _rows_of_split(self.path, every, split)
        if unlabeled := [row for row in rows if not row.label]:
            raise ValueError(
                f"{self.path}, line {unlabeled[0].line}: {unlabeled[0].name} has no label "
                f"({len(unlabeled):,} of {len(rows):,} rows have none). Fill it in, or remove the row"
            )
        names = _classes(self.path, every, image, label) if classes is None else classes
        self.classes = list(class_names(names))
        index = {name: at for at, name in enumerate(self.classes)}
        if unknown := next((row for row in rows if row.label not in index), None):
            raise ValueError(
                f"{self.path}, line {unknown.line}: the label {unknown.label!r} is not among the classes."
                + checks.suggest(unknown.label, self.classes)
            )
        self.labels = np.array([index[row.label] for row in rows], np.int64)
        self.paths = self._find_files(rows)
        _warn_of_conflicts(self.path, rows, self.paths)
        self._open_cache(repr((str(self.path), str(self.root), image, split)))

    def _find_files(self, rows: list[Row]) -> list[str]:
        found = [find_file(self.root, row.name) for row in rows]
        if missing := [row for row, path in zip(rows, found, strict=True) if path is None]:
            others = folders_with(self.root, missing[0].name)
            fix = f"Did you mean root={str(others[0])!r}?" if others else "Correct the name, or give root="
            raise FileNotFoundError(
                f"{self.path}, line {missing[0].line}: there is no file {self.root / missing[0].name} "
                f"({len(missing):,} of {len(rows):,} files are missing). {fix}"
            )
        return [path for path in found if path]

    def __repr__(self) -> str:
        return f"ImageTable({str(self.path)!r}: {len(self):,} images in {len(self.classes):,} classes)"


def read_rows(path: Path, image: str = "image", label: str = "label") -> list[Row]:
    rows = []
    for line, (name, text, split) in read_columns(path, (image, label), optional="split"):
        if not name:
            raise ValueError(
                f"{path}, line {line}: the column {image!r} is empty. Fill it in, or remove the row"
            )
        rows.append(Row(line, name, _label(text or ""), split and split.casefold()))
    if not rows:
        raise ValueError(f"{path} has a header, but lists no images")
    return rows


def find_file(root: Path, name: str) -> str | None:
    """The file that a table means, also if the name is from another system or lacks its suffix."""
    if os.path.isfile(path := os.path.join(root, name)):  # noqa: PTH113, PTH118 (a Path is slow to build)
        return path
    forms = [str(root / unicodedata.normalize(form, name.replace("\\", "/"))) for form in ("NFC", "NFD")]
    matches = list(filter(os.path.isfile, forms))
    if not matches and not name.lower().endswith(listing.EXTENSIONS):
        suffixes = (*listing.EXTENSIONS, ".JPG", ".JPEG", ".PNG")
        matches = list(
            filter(os.path.isfile, sorted({form + suffix for form in forms for suffix in suffixes}))
        )
    return matches[0] if matches and all(Path(matches[0]).samefile(other) for other in matches) else None


def folders_with(root: Path, name: str) -> list[Path]:
    """The subfolders of `root` that have this file."""
    folders = listing.subfolders(root).values() if root.is_dir() else ()
    return [folder for folder in folders if find_file(folder, name)]


def _label(text: str) -> str:
    if _MISSING.fullmatch(text):
        return ""
    # A column of whole numbers is often saved as 1.0 or 1.0E+00, or as 1,0 where that is the decimal mark.
    if _FORMATTED.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))


def _rows_of_split(path: Path, rows: list[Row], split: str) -> list[Row]:
    if rows[0].split is None:
        raise ValueError(f"split is {split!r}, but {path} has no column 'split'")
    checks.choice("split", str(split).casefold(), sorted({row.split or "" for row in rows}))
    return [row for row in rows if row.split == str(split).casefold()]


def _classes(path: Path, rows: list[Row], image: str, label: str) -> list[str]:
    own = {row.label for row in rows} - {""}
    shared: set[str] = set()
    if train := layout.train_beside(path):
        with contextlib.suppress(ValueError):  # a table of another kind
            shared = {row.label for row in read_rows(train, image, label)} - {""}
    if shared and not own <= shared:
        warnings.warn(
            f"{path} has classes that {train} lacks ({layout.listed(map(repr, sorted(own - shared)))}), so its "
            "labels are numbered differently from the training labels. Give both tables the same classes=",
            LayoutWarning,
            stacklevel=3,
        )
    names = in_order(shared if own <= shared else own)
    if doubt := _doubt_about_labels(names):
        warnings.warn(f"{path} has {doubt}", LayoutWarning, stacklevel=3)
    return names


def _doubt_about_labels(names: list[str]) -> str:
    spellings: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).lstrip("0").rstrip(".")
        other = spellings.setdefault(plain, name)
        # Single characters, such as b and B, are often classes of their own.
        if other != name and max(len(name), len(other)) > 1 and (plain or "." not in name + other):
            return (
                f"the labels {other!r} and {name!r}, taken as two classes. If they are one, spell them alike"
            )
    words = [name for name in names if not re.fullmatch("-?[0-9]+", name)]
    lone = len(words) == 1 and len(names) > 2  # such as 1,200 among plain numbers
    odd = [name for name in words if name in ("NA", "NULL") or (lone and re.search(r"\d", name))]
    return (
        f"the label {odd[0]!r}, taken as a class. If it is a mistake, correct or remove its rows"
        if odd
        else ""
    )


def _warn_of_conflicts(path: Path, rows: list[Row], files: list[str]) -> None:
    seen: dict[str, Row] = {}
    for row, file in zip(rows, files, strict=True):
        if (first := seen.setdefault(file, row)).label != row.label:
            warnings.warn(
                f"{path} labels {row.name} as {first.label!r} on line {first.line} and as {row.label!r} on line "
                f"{row.line}. Each row is a sample with one class, so keep the right one",
                LayoutWarning,
                stacklevel=3,
            )
            return
