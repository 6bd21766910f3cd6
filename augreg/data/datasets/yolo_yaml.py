"""The YAML file that describes a YOLO data set, with the keys that ultralytics gives it."""

from pathlib import Path
from typing import Any, NamedTuple

from augreg.core import limits
from augreg.data.datasets import layout
from augreg.io import yaml_text

_USUAL_NAMES = ("data", "dataset")
_NOTHING = ("", "~", "null", "None")


class Config(NamedTuple):
    path: Path
    names: list[str]
    named: bool  # or the file only counts its classes
    base: str  # what the splits' paths are relative to
    splits: dict[str, list[str]]  # for "train", "val" and "test": folders, or text files that list images
    keypoint_shape: tuple[int, int] | None
    keypoint_names: list[str] | None
    flip_order: list[int] | None
    oriented: bool


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def found_in(folder: Path) -> Config | None:
    """data.yaml or dataset.yaml, or else any YAML file there that names classes."""
    return next(iter(all_in(folder)), None)


def all_in(folder: Path) -> list[Config]:
    files = sorted(path for path in folder.glob("[!.]*.[yY]*") if is_yaml(path.name) and path.is_file())
    if usual := [path for name in _USUAL_NAMES for path in files if path.stem.lower() == name]:
        return [read(usual[0])]
    return [read(path) for path in files if _describes_data(path)]


def _describes_data(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            lines = file.read(limits.MAX_CONFIG_BYTES).removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError:
        return False
    keys = {line.partition(b":")[0].rstrip() for line in lines}
    return b"names" in keys or {b"nc", b"train"} <= keys  # a model's file has nc too


def read(path: Path) -> Config:
    document = yaml_text.parse(path, start="names:")
    if not isinstance(document, dict):
        raise yaml_text.error(document, "this must be a mapping, with keys such as 'train' and 'names'")
    given = {str(key): value for key, value in document.items() if value not in _NOTHING}
    if "names" in given:
        names = _names(given["names"])
    elif "nc" in given:
        names = [f"class_{n}" for n in range(_whole(given["nc"], "nc", 1))]
    else:
        raise yaml_text.error(document, "there is no list of class names under 'names:', and no count 'nc:'")
    splits = {role: _texts(given[key], key) for role, key in layout.assign_roles(given).items()}
    shape = [_whole(value, "kpt_shape", 1) for value in _texts(given.get("kpt_shape", []), "kpt_shape")]
    if shape and (len(shape) != 2 or shape[1] not in (2, 3)):
        raise yaml_text.error(given["kpt_shape"], "kpt_shape must be [keypoints, 2] or [keypoints, 3]")
    order = [_whole(value, "flip_idx") for value in _texts(given.get("flip_idx", []), "flip_idx")]
    point_names = given.get("kpt_names", [])
    if isinstance(point_names, dict):  # by class
        each = {tuple(_texts(own, "kpt_names")) for own in point_names.values()}
        point_names = list(each.pop()) if len(each) == 1 else []
    return Config(
        path,
        names,
        "names" in given,
        "".join(map(str, _texts(given.get("path", []), "path")[:1])),
        {role: list(map(str, entries)) for role, entries in splits.items()},
        (shape[0], shape[1]) if shape else None,
        list(map(str, _texts(point_names, "kpt_names"))) or None,
        order or None,
        given.get("task") == "obb",
    )


def _names(value: object) -> list[str]:
    if isinstance(value, dict) and value:
        names = {_whole(key, "a class's index"): name for key, name in value.items()}
        value = [names.get(index, str(index)) for index in range(max(names) + 1)]
    if not isinstance(value, list) or not 0 < len(value) <= limits.MAX_CLASSES:
        raise yaml_text.error(value, "there is no list of class names under 'names:'. Write [cat, dog]")
    return list(map(str, _texts(value, "names")))


def _texts(value: object, key: str) -> list[str]:
    values: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(one, str) for one in values):
        raise yaml_text.error(value, f"{key} must be a value or a list of values, with nothing nested")
    return values


def _whole(value: object, name: str, least: int = 0) -> int:
    if not (isinstance(value, str) and value.isdecimal() and least <= int(value[:9]) < limits.MAX_CLASSES):
        raise yaml_text.error(value, f"{name} takes whole numbers from {least} to {limits.MAX_CLASSES - 1:,}")
    return int(value)
