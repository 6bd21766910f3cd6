"""A data set of image files that a CSV file lists with their labels."""

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from augreg.core import checks
from augreg.core.classes import class_names
from augreg.data.datasets import csv_columns, layout
from augreg.data.datasets.csv_rows import read_columns
from augreg.data.datasets.finding import Finder, folders_with
from augreg.data.datasets.folder import LayoutWarning
from augreg.data.datasets.image_files import ImageFiles, absolute
from augreg.data.datasets.npz_labels import in_order
from augreg.data.datasets.problems import Problems
from augreg.io.images import FilePath

_MOST_HINTS = 30
_MISSING = re.compile(r"#?N/A|n/a|NaN|nan|#[A-Z/0]+[!?]")  # as pandas and spreadsheets write it
_FORMATTED = re.compile(r"-?[0-9]{1,15}([.,]0{1,2}|\.0{4,}|([.,][0-9]+)?[Ee]\+[01][0-9])")


class Row(NamedTuple):
    line: int
    name: str
    labels: tuple[str, ...]
    split: str | None
    group: str | None


class ImageTable(ImageFiles):
    """Samples of (channels-last pixels, label) from a CSV file with a column of file names and one of labels.

    `classes` holds the distinct labels, sorted, with numbers sorted as numbers. A `test.csv` or `val.csv` keeps the
    indexes of the `train.csv` beside it. Where images have several classes, a label is (K,) floats of 0 and 1.

    Args:
        path: The CSV file.
        root: The folder that the names are relative to, by default the CSV file's.
        image: The column of file names.
        label: The column of labels, or a list of columns that each hold 0 or 1 for one class. A file that has
            only such columns needs no list.
        classes: The classes' names in the order of their labels.
        split: Take only the rows with this value in the column "split".
        separator: What divides several labels in one cell, such as " " for `scab rust`.
        multilabel: Whether labels are (K,) floats. By default they are if there is a `separator`, or if not every
            row has a 1 in exactly one column.
        group: The column, if there is one, that says which rows must stay in one split, such as a patient's.
            `groups` holds its values.
        mode: As in `ImageFolder`.
        cache: As in `ImageFolder`.
        reduce: As in `ImageFolder`.
        max_side: As in `ImageFolder`.
        decode: As in `ImageFolder`.

    Examples:
        >>> import pathlib, tempfile
        >>> file = pathlib.Path(tempfile.mkdtemp(), "photos.csv")
        >>> _ = file.write_text("image,label\\nchelsea.jpg,cat fur\\ncoffee.jpg,cup\\n")
        >>> ar.ImageTable(file, "samples/photos", separator=" ").labels.tolist()
        [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def __init__(
        self,
        path: FilePath,
        root: FilePath | Finder | None = None,
        image: str = "image",
        label: str | Sequence[str] = "label",
        *,
        classes: Sequence[str] | None = None,
        split: str | None = None,
        separator: str | None = None,
        multilabel: bool | None = None,
        group: str = "group",
        mode: str | None = "RGB",
        cache: FilePath | None = None,
        reduce: bool = False,
        max_side: int | None = None,
        decode: str = "cpu",
    ) -> None:
        super().__init__(mode, cache, reduce, max_side, decode)
        self.path, problems = absolute(path), Problems()
        finder = (
            root if isinstance(root, Finder) else Finder(self.path.parent if root is None else absolute(root))
        )
        self.root = finder.roots[0]
        table = Table(image, label, separator, group).completed(self.path)
        every = table.rows(self.path)
        rows = every if split is None else _rows_of_split(self.path, every, split)
        self.classes = list(class_names(_classes(self.path, every, table) if classes is None else classes))
        several = table.is_multilabel(every) if multilabel is None else checks.flag("multilabel", multilabel)
        usable = self._usable(rows, several, problems)
        found = self._find_files(rows, finder, problems)
        kept = [at for at, file in enumerate(found) if file and usable[at]]
        rows, self.paths = [rows[at] for at in kept], [str(found[at]) for at in kept]
        problems.report()
        index = {name: at for at, name in enumerate(self.classes)}
        if several:
            self.labels = np.zeros((len(rows), len(index)), np.float32)
            for own, row in zip(self.labels, rows, strict=True):
                own[[index[name] for name in row.labels]] = 1
        else:
            self.labels = np.array([index[row.labels[0]] for row in rows], np.int64)
        if every[0].group is not None:
            # A row with no group is a group of its own.
            self.groups = np.array([row.group or f"{self.path}, line {row.line}" for row in rows])
        _warn_of_conflicts(self.path, rows, self.paths)
        self._open_cache(repr((str(self.path), str(self.root), image, split)))

    def _usable(self, rows: list[Row], several: bool, problems: Problems) -> list[bool]:
        known, usable = set(self.classes), []
        unlabeled = f" ({sum(not row.labels for row in rows):,} of {len(rows):,} rows have none)"
        for row in rows:
            if not known.issuperset(row.labels):
                unknown = min(set(row.labels) - known)
                hint = checks.suggest(unknown, self.classes) if len(problems.broken) < _MOST_HINTS else ""
                problem = f"the label {unknown!r} is not among the classes.{hint}"
            elif not row.labels and not several:
                problem = f"{row.name} has no label{unlabeled}. Fill it in, or remove the row"
            else:
                problem = "" if several or len(row.labels) == 1 else f"{row.name} has several labels"
            usable.append(not problem)
            if problem:
                problems.refuse(f"{self.path}, line {row.line}: {problem}")
        return usable

    def _find_files(self, rows: list[Row], finder: Finder, problems: Problems) -> list[str | None]:
        names = [row.name for row in rows]
        found = list(map(finder.find, names))
        found = found if any(found) else finder.by_endings(names, found)
        if missing := [row for row, path in zip(rows, found, strict=True) if path is None]:
            others = folders_with(self.root, missing[0].name)
            fix = f"Did you mean root={str(others[0])!r}?" if others else "Correct the name, or give root="
            more = f" ({len(missing):,} of {len(rows):,} files are missing). {fix}"
            for row in missing:
                message = f"{self.path}, line {row.line}: there is no file {self.root / row.name}{more}"
                if len(missing) == len(rows):
                    raise FileNotFoundError(message)
                problems.refuse(message, missing_file=True)
                more = ""
        return found

    def __repr__(self) -> str:
        return f"ImageTable({str(self.path)!r}: {len(self):,} images in {len(self.classes):,} classes)"


class Table(NamedTuple):
    """Which columns to read, and how. See `ImageTable`."""

    image: str = "image"
    label: str | Sequence[str] = "label"
    separator: str | None = None
    group: str = "group"

    def completed(self, path: Path) -> "Table":
        """Checked, and with the columns of a file that has one for each class."""
        labels = self.label if isinstance(self.label, list | tuple) and self.label else [self.label]
        for argument, column in (
            ("image", self.image),
            ("group", self.group),
            *(("label", one) for one in labels),
        ):
            if not isinstance(column, str):
                raise TypeError(f"{argument} must be the name of a column, not {checks.show(column)}")
        if self.separator is not None and not (isinstance(self.separator, str) and self.separator):
            raise TypeError(f"separator must be text, such as ' ' or '|', not {checks.show(self.separator)}")
        found = self.label == "label" and csv_columns.guessed(
            path, None if self.image == "image" else self.image
        )
        return (
            self._replace(image=found.image, label=found.label)
            if found and isinstance(found.label, list)
            else self
        )

    def rows(self, path: Path) -> list[Row]:
        columns, rows = [self.label] if isinstance(self.label, str) else self.label, []
        required = (self.image, *columns, *[self.group] * (self.group != "group"))
        for line, (name, *cells, split, group) in read_columns(
            path, required, optional=("split", self.group)
        ):
            try:
                if not name:
                    raise ValueError(f"the column {self.image!r} is empty. Fill it in, or remove the row")
                labels = self._labels([cell or "" for cell in cells])
            except ValueError as error:
                raise ValueError(f"{path}, line {line}: {error}") from None
            rows.append(Row(line, name, labels, split and split.casefold(), group and _label(group)))
        if not rows:
            raise ValueError(f"{path} has a header, but lists no images")
        return rows

    def _labels(self, cells: list[str]) -> tuple[str, ...]:
        if not isinstance(self.label, str):
            return tuple(
                name for name, cell in zip(self.label, cells, strict=False) if csv_columns.is_set(cell)
            )
        texts = cells[0].split(self.separator) if self.separator else cells[:1]
        return tuple(filter(None, (_label(text.strip()) for text in texts)))

    def classes_in(self, rows: Iterable[Row]) -> list[str]:
        if isinstance(self.label, str):
            return in_order({name for row in rows for name in row.labels})
        return list(self.label)

    def is_multilabel(self, rows: Iterable[Row]) -> bool:
        if isinstance(self.label, str):
            return self.separator is not None
        return any(len(row.labels) != 1 for row in rows)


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


def _classes(path: Path, rows: list[Row], table: Table) -> list[str]:
    own, shared = table.classes_in(rows), []
    if train := layout.train_beside(path):
        with contextlib.suppress(ValueError):  # a table of another kind
            shared = table.classes_in(table.rows(train))
    if shared and (extra := set(own) - set(shared)):
        warnings.warn(
            f"{path} has classes that {train} lacks ({layout.listed(map(repr, sorted(extra)))}), so its "
            "labels are numbered differently from the training labels. Give both tables the same classes=",
            LayoutWarning,
            stacklevel=3,
        )
    names = shared if set(own) <= set(shared) else own
    if not names:
        raise ValueError(f"{path}, line {rows[0].line}: {rows[0].name} has no label, nor has any other row")
    warn_of_doubtful_labels(path, names, table)
    return names


def warn_of_doubtful_labels(path: Path, names: list[str], table: Table) -> None:
    has_cells = isinstance(table.label, str) and table.separator is None
    if doubt := (has_cells and _doubt_about_lists(names)) or _doubt_about_labels(names):
        warnings.warn(f"{path} has {doubt}", LayoutWarning, stacklevel=4)


def _doubt_about_lists(names: list[str]) -> str:
    known = set(names)
    for separator in (",", ";", "|", " "):
        lists = {
            name: {part.strip() for part in name.split(separator)} for name in names if separator in name
        }
        words = set().union(*lists.values())
        # Either its parts are labels too, or a few words are combined in many ways.
        if name := next(
            (name for name, parts in lists.items() if parts <= known or len(lists) > 2 * len(words)), ""
        ):
            return (
                f"labels such as {name!r}, each taken as one class. If they list several classes, give "
                f"separator={separator!r}"
            )
    return ""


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
        if (first := seen.setdefault(file, row)).labels != row.labels:
            warnings.warn(
                f"{path} labels {row.name} as {' '.join(first.labels)!r} on line {first.line} and as "
                f"{' '.join(row.labels)!r} on line {row.line}. Each row is a sample of its own, so keep the "
                "right one",
                LayoutWarning,
                stacklevel=3,
            )
            return
