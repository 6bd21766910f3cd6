"""Which folders are splits, judged by their names and by what they hold."""

import contextlib
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from augreg.data.datasets import listing

_STANDARD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# An "eval" split is the test split, unless there is one already.
_ROLES = {
    **_STANDARD,
    **dict.fromkeys(("dev", "validate"), "val"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "eval"),
}
_FILLER = "set|sets|data|dataset|split|image|images|img|imgs|label|labels"
_WORD = re.compile(f"({'|'.join(_ROLES)})(?:{_FILLER})?")
_NO_CLASS = re.compile(f"{_FILLER}|unknown|unlabell?ed|all|extra|predict(ions?)?|photos|pictures|jpe?g|png")


class SplitName(NamedTuple):
    """What a name such as seg_train says: the role "train", and the rest, ("seg",)."""

    role: str
    rest: tuple[str, ...]


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)]


def split_name(name: str) -> SplitName | None:
    words = words_in(name)
    roles = [_ROLES[match[1]] for word in words if (match := _WORD.fullmatch(word))]
    rest = tuple(word for word in words if not re.fullmatch(f"{_WORD.pattern}|{_FILLER}", word))
    return SplitName(roles[0], rest) if len(roles) == 1 else None


def role_of(name: str) -> str | None:
    found = split_name(name)
    return found.role if found else None


def assign_roles(names: Iterable[str]) -> dict[str, str]:
    """The name that is "train", "val" and "test". Of two for one role, the plainer is taken."""
    chosen: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (name.lower() not in _STANDARD, len(name))):
        if role := role_of(name):
            chosen.setdefault(role, name)
    if "eval" in chosen:
        chosen.setdefault("val" if "test" in chosen else "test", chosen["eval"])
    return {role: chosen[role] for role in ("train", "val", "test") if role in chosen}


def is_no_class(name: str) -> bool:
    """Whether a lone subfolder of this name only wraps its images, as val/images/ does."""
    return bool(_NO_CLASS.fullmatch(name.lower()) or role_of(name))


def has_standard_splits(root: Path) -> bool:
    """Whether the names alone settle it: train/ beside val/ or test/, or beside no other images."""
    folders = listing.subfolders(root)
    roles = {name: _STANDARD.get(name.lower()) for name in folders}
    if "train" not in roles.values():
        return False
    # Beside bus/ and car/, train/ is a class.
    others = (path for name, path in folders.items() if roles[name] != "train")
    return bool({"val", "test"} & set(roles.values())) or not any(map(listing.has_images, others))


def split_folders(root: Path) -> dict[str, Path]:
    """The "train", "val" and "test" folders, or nothing if the root's subfolders are classes."""
    folders = listing.subfolders(root)
    names = assign_roles(folders)
    if "train" not in names:
        return {}
    train = unwrapped(folders[names["train"]])
    classes = set(class_folders(train))
    others = {name: unwrapped(path, classes) for name, path in folders.items() if name != names["train"]}
    if not has_standard_splits(root):
        if len(classes) < 2 or listing.has_loose_images(train):
            return {}
        held = {name: path for name, path in others.items() if listing.has_images(path)}
        alike = {name for name, path in held.items() if _mostly_among(class_folders(path), classes)}
        unnamed = {name for name in held if role_of(name) is None}
        if len(names) == len(held) == len(unnamed & alike) == 1:
            names["test"] = unnamed.pop()
        else:
            outnumbered = len(unnamed & alike) >= len(names)  # train/red/ beside bus/red/ and car/red/
            unmatched = alike <= unnamed and not all(map(is_no_class, unnamed))  # train/steam/ beside bus/
            if outnumbered or unmatched:
                return {}
    return {role: others.get(name, train) for role, name in names.items()}


def are_split_names(names: Iterable[str]) -> bool:
    """Whether these are the splits of one data set, as training_set and test_set are."""
    found = [split_name(name) for name in names]
    named = [name for name in found if name]
    return len(named) == len(found) and len({name.rest for name in named}) == 1 < len(
        {name.role for name in named}
    )


def class_folders(folder: Path, most: int | None = None) -> list[str]:
    """The names of the subfolders that have images."""
    names = (name for name, path in listing.subfolders(folder).items() if listing.has_images(path))
    return list(itertools.islice(names, most))


def unwrapped(folder: Path, classes: set[str] | None = None) -> Path:
    """Step into the lone folders that unpacking an archive leaves, as in train/train/cat/.

    `classes`, where they are known, tell such a folder from a lone class.
    """
    while len(names := class_folders(folder, most=2)) == 1 and names[0] not in (classes or ()):
        inner = listing.subfolders(folder)[names[0]]
        below = class_folders(inner)
        if classes is None:
            wraps = len(below) > 1 or (below and (is_no_class(names[0]) or names[0] == folder.name))
        else:
            wraps = _mostly_among(below, classes)
        if not wraps or listing.has_loose_images(inner):
            break
        folder = inner
    return folder


def repeated_subfolders(root: Path) -> list[str]:
    """The subfolders that the root's supposed classes all have, as splits of one data set would."""
    shared: set[str] | None = None
    count = 0
    for path in filter(listing.has_images, listing.subfolders(root).values()):
        if listing.has_loose_images(path):
            return []
        own = set(class_folders(unwrapped(path)))
        shared, count = own if shared is None else shared & own, count + 1
        if len(shared) < 2:
            return []
    return sorted(shared) if shared and count > 1 else []


def train_beside(path: Path) -> Path | None:
    """The training split that goes with a validation or test folder or file: seg_train for seg_test."""
    own = split_name(path.stem if path.is_file() else path.name)
    if own is None or own.role == "train":
        return None
    wanted = SplitName("train", own.rest)
    parent = path.parent.parent if path.parent.name == path.name else path.parent
    with contextlib.suppress(PermissionError):
        for other in sorted(parent.iterdir(), key=lambda other: (len(other.name), other.name)):
            if split_name(other.stem if path.is_file() else other.name) != wanted or other.name[0] == ".":
                continue
            if other.is_dir() if path.is_dir() else other.is_file() and other.suffix == path.suffix:
                return other
    return None


def splits_beside(folder: Path) -> list[Path]:
    """The other splits' folders, if this is one: train/ and test/ for valid/."""
    if (own := split_name(folder.name)) is None:
        return []
    with contextlib.suppress(PermissionError):
        others = listing.subfolders(folder.parent).values()
        return [
            path
            for path in others
            if path != folder and (name := split_name(path.name)) and name.rest == own.rest
        ]
    return []


def listed(names: Iterable[str], most: int = 5) -> str:
    """Names for a message, such as "a, b and 3 more"."""
    names = list(names)
    if len(names) > most + 1:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


def _mostly_among(names: list[str], classes: set[str]) -> bool:
    return bool(names) and 2 * len(classes.intersection(names)) >= len(names)
