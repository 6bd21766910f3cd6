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
_LONGEST_TITLE_LINE = 1 << 16  # characters


def read_columns(path: Path, required: Sequence[str], optional: str) -> list[tuple[int, list[str | None]]]:
    """Each row's line number, and its cells in these columns; None where the optional column is missing."""
    if not path.is_file():
        problem = IsADirectoryError if path.is_dir() else FileNotFoundError
        raise problem(f"{path} is not a file. Give a CSV file with the columns {' and '.join(required)}")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(_rows(path, file, required, optional))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'") from None


def _rows(
    path: Path, file: IO[str], required: Sequence[str], optional: str
) -> Iterator[tuple[int, list[str | None]]]:
    above, delimiter, header = _find_header(path, file, required)
    wanted = [_key(name) for name in (*required, optional)]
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
            if any(picked) and [_key(cell or "") for cell in picked[: len(required)]] != wanted[:-1]:
                yield line, picked
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: not valid CSV ({error}). Check its quotes") from None


def _find_header(path: Path, file: IO[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Read up to the line that names the columns. Gives its number, its delimiter and the names."""
    wanted = {_key(name) for name in required}
    best: list[str] = []
    lines = iter(lambda: file.readline(_LONGEST_TITLE_LINE), "")
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        if "\0" in line:
            raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'")
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [_key(cell) for cell in cells]
            if wanted <= set(header):
                return number, delimiter, header
            names = [cell.strip() for cell in cells if cell.strip()]
            best = max(best, names, key=lambda row: (len(wanted & set(map(_key, row))), min(len(row), 2)))
    if not best:
        raise ValueError(f"{path} is empty. It needs a header with the columns {' and '.join(required)}")
    missing = next(name for name in required if _key(name) not in map(_key, best))
    raise ValueError(
        f"{path} has no column {missing!r}: its header is {', '.join(map(checks.show, best[:12]))}. Rename a "
        f"column, or name it in ar.ImageTable's image= or label=.{checks.suggest(missing, best)}"
    )


def _key(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return re.sub(r"[\s_\ufeff-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()
