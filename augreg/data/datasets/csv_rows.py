"""The rows of a CSV file, as a program or a spreadsheet saves it."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from augreg.core import checks

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_ROWS_PEEKED = 500
_LONGEST_TITLE_LINE = 1 << 16  # characters


def read_columns(
    path: Path, required: Sequence[str], optional: Sequence[str]
) -> list[tuple[int, list[str | None]]]:
    """Each row's line number, and its cells in these columns; None where an optional column is missing."""
    if not path.is_file():
        problem = IsADirectoryError if path.is_dir() else FileNotFoundError
        raise problem(f"{path} is not a file. Give a CSV file with the columns {' and '.join(required)}")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(_rows(path, file, required, optional))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'") from None


def first_rows(path: Path, keys: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The header and some rows, leniently. The header is the first line that has one of `keys`, or two cells."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = list(itertools.islice(iter(lambda: file.readline(_LONGEST_TITLE_LINE), ""), _ROWS_PEEKED))
        splits = [
            (at, max(_DELIMITERS, key=lambda mark: len(next(csv.reader([line], delimiter=mark)))))
            for at, line in enumerate(lines[:_MOST_TITLE_LINES])
        ]
        headers = [
            next(csv.reader([lines[at]], delimiter=mark, skipinitialspace=True)) for at, mark in splits
        ]
        wide = [at for at, header in enumerate(headers) if sum(map(bool, header)) > 1]
        at = next((at for at, header in enumerate(headers) if set(map(column_key, header)) & set(keys)), None)
        if at is None and not wide:
            return [], []
        at, mark = splits[wide[0] if at is None else at]
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(lines[at:], delimiter=mark, skipinitialspace=True)
        ]
    except (OSError, csv.Error):
        return [], []
    return rows[0], [row for row in rows[1:] if any(row) and row != rows[0]]


def _rows(
    path: Path, file: IO[str], required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, list[str | None]]]:
    above, delimiter, header = _find_header(path, file, required)
    wanted = [column_key(name) for name in (*required, *optional)]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise ValueError(f"{path}, line {above}: two columns are named {repeated[0]!r}. Rename one")
    columns = [header.index(name) if name in header else None for name in wanted]
    width = max(at for at, name in enumerate(header) if name) + 1
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    line = above + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise ValueError(
                    f"{path}, line {line}: there are {len(cells)} cells, and the header has {width}. "
                    f"Put quotes around a name that contains {delimiter!r}"
                )
            cells += [""] * (len(header) - len(cells))
            picked = [None if at is None else cells[at] for at in columns]
            if any(re.search("[\r\n]", cell or "") for cell in picked):
                raise ValueError(f"{path}, line {line}: a cell runs over several lines. Close its quotes")
            # Tables that were joined end to end repeat their header.
            if (
                any(picked)
                and [column_key(cell or "") for cell in picked[: len(required)]] != wanted[: len(required)]
            ):
                yield line, picked
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: not valid CSV ({error}). Check its quotes") from None


def _find_header(path: Path, file: IO[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Read up to the line that names the columns. Gives its number, its delimiter and the names."""
    wanted = {column_key(name) for name in required}
    best: list[str] = []
    lines = iter(lambda: file.readline(_LONGEST_TITLE_LINE), "")
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        if "\0" in line:
            raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'")
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [column_key(cell) for cell in cells]
            if wanted <= set(header):
                return number, delimiter, header
            names = [cell.strip() for cell in cells if cell.strip()]
            best = max(
                best, names, key=lambda row: (len(wanted & set(map(column_key, row))), min(len(row), 2))
            )
    if not best:
        raise ValueError(f"{path} is empty. It needs a header with the columns {' and '.join(required)}")
    missing = next(name for name in required if column_key(name) not in map(column_key, best))
    raise ValueError(
        f"{path} has no column {missing!r}: its header is {', '.join(map(checks.show, best[:12]))}. Rename a "
        f"column, or name it in image= or label=.{checks.suggest(missing, best)}"
    )


def column_key(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return re.sub(r"[\s_\ufeff-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()
