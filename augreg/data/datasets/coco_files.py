"""COCO files as a whole: reading one, telling one from other JSON, and finding those of the other splits."""

import contextlib
import itertools
import json
import mmap
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from augreg.data.datasets import layout

Record = dict[str, Any]
Categories = dict[str, str]  # from each id, as `id_text` gives it, to the name

_IMAGES = re.compile(rb'"images"\s*:\s*\[')
_CATEGORIES = re.compile(rb'"categories"\s*:\s*(?=\[)')
_FILE_NAME = re.compile(rb'"file_name"\s*:\s*("(?:[^"\\]|\\.){1,4096}")')
_LONGEST_CATEGORIES = 1 << 23  # bytes
_NAMES_PEEKED = 20


class Glance(NamedTuple):
    categories: Categories
    file_names: list[str]  # the first few


def read_document(path: Path) -> Record:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a JSON file: {error}") from None
    if not isinstance(document, dict) or "images" not in document:
        raise ValueError(
            f"{path} is not a COCO file, which has the lists 'images', 'annotations' and 'categories'"
        )
    return document


def glance(path: Path) -> Glance | None:
    """None if this is no COCO file. It is searched and not parsed, as COCO's own training file has 450 MB."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            encoding = json.detect_encoding(mapped[:4])
            content = mapped if encoding.startswith("utf-8") else mapped[:].decode(encoding).encode()
            if not _IMAGES.search(content):
                return None
            names = [
                json.loads(name[1]) for name in itertools.islice(_FILE_NAME.finditer(content), _NAMES_PEEKED)
            ]
            categories = _categories(content)
    except (OSError, ValueError):
        return None
    return Glance(categories, names) if categories or names else None


def _categories(content: bytes | mmap.mmap) -> Categories:
    for start in [match.end() for match in itertools.islice(_CATEGORIES.finditer(content), 1)]:
        text = content[start : start + _LONGEST_CATEGORIES].decode(errors="replace")
        with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
            return in_id_order(json.JSONDecoder().raw_decode(text)[0])
    return {}


def in_id_order(categories: Iterable[Record]) -> Categories:
    return _sorted({id_text(category["id"]): str(category["name"]) for category in categories})


def _sorted(categories: Categories) -> Categories:
    return dict(sorted(categories.items(), key=lambda item: (len(item[0]), item[0])))


def id_text(value: object) -> str:
    """Tools write the same id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def other_splits(path: Path) -> Iterator[Path]:
    """The files whose path is the same but for the split: train.json for val.json, or train/a.json for val/a.json."""
    with contextlib.suppress(OSError):
        if own := layout.split_name(path.stem):
            for other in sorted(path.parent.glob(f"*{path.suffix}")):
                if other != path and (name := layout.split_name(other.stem)) and name.rest == own.rest:
                    yield other
        else:
            for folder in layout.splits_beside(path.parent):
                if (folder / path.name).is_file():
                    yield folder / path.name


def merged(lists: Iterable[Categories]) -> list[tuple[str, str]]:
    """Every split's categories, as ids and names: by id if the files agree on the ids, and else by name."""
    every: Categories = {}
    lists = list(lists)
    for own in lists:
        names = set(every.values())
        if any(every[key] != name if key in every else name in names for key, name in own.items()):
            break
        every |= own
    else:
        return list(_sorted(every).items())
    result = list(lists[0].items())
    for own in lists[1:]:
        known = {name for _, name in result}
        result += [("", name) for name in dict.fromkeys(own.values()) if name not in known]
    return result
