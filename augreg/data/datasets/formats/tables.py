"""CSV files of images and their labels: one file with all the splits, or one for each."""

import collections
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from augreg.data.datasets import csv_columns, csv_rows, layout, table
from augreg.data.datasets.finding import Finder
from augreg.data.datasets.formats.reading import Evidence, Reading
from augreg.data.datasets.formats.tree import Tree, final_roles
from augreg.data.datasets.problems import Problems
from augreg.data.datasets.table import ImageTable, Row, Table

COLUMN_OPTIONS = ("image", "label", "separator", "group")


class _Part(NamedTuple):
    path: Path
    table: Table
    value: str | None  # in the column "split"
    rows: list[Row]
    folders: list[Path]

    def origin(self) -> str:
        origin = f"the {self.value} rows of {self.path}" if self.value else str(self.path)
        return origin + f", with the files in {layout.listed(map(str, self.folders))}" * (
            self.folders != [self.path.parent]
        )


def readings(tree: Tree, chosen: list[Path] | None = None, **columns: str) -> Iterator[Reading]:
    """`chosen` are the files that the user named, and `columns` the options that say how to read them."""
    by_role = collections.defaultdict(list)
    for path in chosen or tree.top_files(".csv", ".tsv"):
        role = layout.role_of(path.stem) or tree.role(path.parent)
        if tree.is_file or chosen or _lists_images(tree, path, role, columns):
            by_role[role].append(path)
    roles = final_roles(by_role)
    for at in range(max((len(by_role[role]) for role in roles), default=0)):
        files = {name: by_role[role][min(at, len(by_role[role]) - 1)] for role, name in roles.items()}
        telling = next(by_role[role][at] for role in roles if at < len(by_role[role]))
        yield _reading(tree, files, telling, columns)


def _lists_images(tree: Tree, path: Path, role: str | None, given: dict[str, str]) -> bool:
    found = csv_columns.guessed(path, given.get("image"))
    if not found or found.shapes or not found.others or "submission" in path.name.lower():
        return False
    if found.label is None and "label" not in given and role in ("test", "eval"):
        return False  # a competition's, with other facts about each image
    header, rows = csv_rows.first_rows(path, [csv_rows.column_key(found.image)])
    names = [row[header.index(found.image)] for row in rows if len(row) == len(header)]
    return bool(names and tree.folders_with(names, path.parent, role))


def _reading(tree: Tree, files: dict[str, Path], telling: Path, columns: dict[str, str]) -> Reading:
    parts: dict[str, _Part] = {}
    unusable: dict[str, str] = {}
    problems = Problems()
    try:
        for name, path in files.items():
            for role, part in _parts(tree, path, name, columns):
                if role == "train" or any(row.labels for row in part.rows):
                    parts.setdefault(role, part)
                else:
                    unusable[role] = f"the split {part.value or role!r} of {path} has no labels"
    except ValueError as error:  # which matters only if this reading is chosen
        problems.refuse(str(error))
        parts.clear()

    @functools.cache
    def shared() -> dict[str, Any]:
        """One file's splits are numbered as `ImageTable` would. Other files add their classes at the end."""
        tables = {part.path: part.table for part in parts.values()}
        rows = {
            path: [row for part in parts.values() if part.path == path for row in part.rows]
            for path in tables
        }
        classes = list(
            dict.fromkeys(name for path, own in tables.items() for name in own.classes_in(rows[path]))
        )
        first = next(iter(parts.values()))
        table.warn_of_doubtful_labels(first.path, classes, first.table)
        return {
            "classes": classes or None,
            "multilabel": any(own.is_multilabel(rows[path]) for path, own in tables.items()),
        }

    def open_split(split: str, **options: Any) -> ImageTable:
        part = parts[split]
        # A lone val.csv looks at the train.csv beside it by itself.
        own = shared() if len(parts) > 1 and not options.get("classes") else {}
        return ImageTable(
            part.path, Finder(*part.folders), split=part.value, **(part.table._asdict() | own | options)
        )

    why = f"{tree.name(telling)} lists images"
    if (first := next(iter(parts.values()), None)) and isinstance(first.table.label, str):
        why += f" in its column {first.table.image!r}, and their labels in {first.table.label!r}"
    origins = {name: part.origin() for name, part in parts.items()}
    evidence = _evidence([row for part in parts.values() for row in part.rows])
    return Reading("csv", why, evidence, origins, open_split, problems, unusable, tree.name(telling))


def _evidence(rows: list[Row]) -> Evidence:
    if not rows or any(row.labels != tuple(row.name.replace("\\", "/").split("/")[-2:-1]) for row in rows):
        return Evidence.LAYOUT
    return Evidence.REDUNDANT if rows[0].group is None and rows[0].split is None else Evidence.LISTED


def _parts(tree: Tree, path: Path, role: str, given: dict[str, str]) -> Iterator[tuple[str, _Part]]:
    found = csv_columns.guessed(path, given.get("image"))
    if (
        found
        and found.shapes
        and "label" not in given
        and not (found.image == "image" and found.label == "label")
    ):
        raise ValueError(
            f"{path} lists {found.shapes}, which augreg does not read from a CSV file. Export them as COCO"
        )
    if found and found.label is None and "label" not in given and found.others:
        raise ValueError(
            f"{path} has no column 'label', and it is unclear whether the labels are in "
            f"{layout.listed(map(repr, found.others), 12).replace(' and ', ' or ')}. Rename that column, or give label="
        )
    guess = {"image": found.image, "label": found.label or "label"} if found else {}
    own = Table(**(guess | given)).completed(path)  # type: ignore[arg-type]
    rows = own.rows(path)
    values = {row.split for row in rows if row.split is not None}
    names: dict[str, str | None] = {**layout.assign_roles(values)} if values else {role: None}
    if odd := next((row for row in rows if row.split not in names.values()), None):
        raise ValueError(f"{path}, line {odd.line}: the split is {odd.split!r}. Write train, val or test")
    for name, value in names.items():
        some = [row for row in rows if row.split == value]
        folders = tree.folders_with([row.name for row in some], path.parent, name)
        yield name, _Part(path, own, value, some, folders or [path.parent])
