"""Versioned YAML files to and from dataclasses.

A field's annotation says how its text is read. A class with a format of its own defines
`from_config(value)` and `to_config()`.
"""

from __future__ import annotations

import dataclasses
import functools
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from augreg.core.checks import choice, show, suggest
from augreg.io import yaml_text
from augreg.io.files import PathLike, atomic_write
from augreg.io.yaml_text import LocatedError, Text, error

VERSION = 1

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?\.?(inf|nan)", re.IGNORECASE)
_SCALARS = {bool: "true or false", int: "a whole number", float: "a number", str: "a name"}
_hints = functools.cache(get_type_hints)


def read(path: PathLike) -> dict[str, Any]:
    """The file's top-level mapping, with its version checked and removed."""
    document = yaml_text.parse(path)
    if not isinstance(document, dict):
        raise error(document, f"expected 'key: value' lines that start with 'version: {VERSION}'")
    if "version" not in document:
        raise error(document, f"the key 'version' is missing. Add 'version: {VERSION}' at the top")
    text = document.pop("version")
    version = convert(text, int, "version")
    if version != VERSION:
        fix = "Upgrade augreg" if version > VERSION else f"Write 'version: {VERSION}'"
        raise error(text, f"the file has version {version}, and this augreg reads version {VERSION}. {fix}")
    return document


def dumps(mapping: Mapping[str, Any]) -> str:
    document = {"version": VERSION, **plain(mapping)}
    nested = any(isinstance(value, dict | list) for value in document.values())
    style = None if nested else False  # innermost collections go on one line, but never the whole file
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=style)


def write(path: PathLike, mapping: Mapping[str, Any]) -> None:
    text = dumps(mapping)
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def plain(value: Any) -> Any:
    """`value` as dicts, lists and scalars. Defaults are written too, so that a file keeps its meaning."""
    if hasattr(value, "to_config"):
        return plain(value.to_config())
    if dataclasses.is_dataclass(value):
        return plain(arguments(value))
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


def arguments(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance) if field.init}


def stated_arguments(instance: Any) -> dict[str, Any]:
    """Without the keyword-only options that are at their defaults, so that a new option changes no older text."""
    unset = {
        f.name for f in dataclasses.fields(instance) if f.kw_only and getattr(instance, f.name) == f.default
    }
    return {name: value for name, value in arguments(instance).items() if name not in unset}


def as_call(instance: Any) -> str:
    """The Python that builds a dataclass."""
    listed = ", ".join(f"{name}={value!r}" for name, value in stated_arguments(instance).items())
    return f"{type(instance).__name__}({listed})"


def is_null(value: Any) -> bool:
    return value is None or (
        isinstance(value, Text) and not value.quoted and value in ("", "~", "null", "Null", "NULL", "None")
    )


def whole_file(path: PathLike) -> Text:
    """A place for mistakes that lie between lines, such as two steps in the wrong order."""
    place = Text()
    place.where = str(path)
    return place


@contextmanager
def located(at: Any) -> Iterator[None]:
    """Put a file and line on an object's own complaint: that of the key it names, or else of `at`."""
    try:
        yield
    except LocatedError:
        raise
    except (ValueError, TypeError) as cause:
        keys = {key: key for key in at} if isinstance(at, dict) else {}
        named = (keys[word] for word in re.findall(r"\w+", str(cause)) if word in keys)
        raise error(next(named, at), str(cause)) from None


def build(kind: Any, value: Any, key: str) -> Any:
    """An instance of the dataclass `kind` from a mapping of its fields."""
    if not is_null(value) and not isinstance(value, dict):
        raise error(value, f"{key} must be a mapping of 'key: value' lines, not {_shown(value)}")
    given = value if isinstance(value, dict) else {}
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for name in given:
        if name not in fields:
            hint = suggest(name, fields) or f" It takes {', '.join(fields)}."
            raise error(name, f"{key} has no key {show(str(name))}.{hint}")
    for name, field in fields.items():
        if name not in given and field.default is field.default_factory is dataclasses.MISSING:
            raise error(value, f"{key} needs the key {name!r}")
    values = {str(name): convert(item, _hints(kind)[name], name) for name, item in given.items()}
    with located(value):
        return kind(**values)


def convert(value: Any, annotation: Any, key: str = "the file") -> Any:
    """`value`, from `read` or `plain`, as the type that `annotation` describes. `key` names it in errors."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, types.UnionType):
        return _convert_union(value, parts, key)
    if annotation is Any:
        return _guess(value)
    if hasattr(annotation, "from_config"):
        with located(value):
            return annotation.from_config(value)
    if dataclasses.is_dataclass(annotation):
        return build(annotation, value, key)
    if origin in (dict, Mapping) and (isinstance(value, dict) or is_null(value)):
        items = value.items() if isinstance(value, dict) else ()
        return {convert(name, parts[0], key): convert(item, parts[1], name) for name, item in items}
    if origin in (list, tuple, Sequence) and isinstance(value, list | tuple):
        kinds = parts if origin is tuple and ... not in parts else parts[:1] * len(value)
        if len(kinds) == len(value):
            converted = [convert(item, kind, key) for item, kind in zip(value, kinds, strict=True)]
            return converted if origin is list else tuple(converted)
    if origin is Literal:
        with located(value):
            text = str(value) if isinstance(value, str) else value
            return parts[list(map(str, parts)).index(choice(key, text, list(map(str, parts))))]
    if origin in _SCALARS and (scalar := _scalar(value, origin)) is not None:
        return scalar
    raise error(value, f"{key} must be {_described(annotation)}, not {_shown(value)}")


def _convert_union(value: Any, options: tuple[Any, ...], key: str) -> Any:
    if type(None) in options and is_null(value):
        return None
    options = tuple(option for option in options if option is not type(None))
    fitting = [option for option in options if _shape(option) in (Any, _shape(type(value)))]
    for option in fitting:
        try:
            return convert(value, option, key)
        except ValueError:
            if len(fitting) == 1 and option not in _SCALARS:
                raise
    expected = " or ".join(dict.fromkeys(map(_described, options)))
    raise error(value, f"{key} must be {expected}, not {_shown(value)}")


def _shape(annotation: Any) -> Any:
    """Whether a type is written as a dict, a list or a str; Any if it could be each."""
    origin = get_origin(annotation) or annotation
    if origin is Any or hasattr(origin, "from_config"):
        return Any
    if not isinstance(origin, type) or issubclass(origin, str):
        return str
    if issubclass(origin, Mapping) or dataclasses.is_dataclass(origin):
        return dict
    return list if issubclass(origin, Sequence) else str


def _scalar(value: Any, kind: type) -> Any:
    """`value` as a `kind`, or None if it isn't one."""
    if isinstance(value, dict | list | tuple) or value is None:
        return None
    if kind is str:
        return str(value)
    text = str(value).strip().lower()
    if kind is bool:
        return _BOOLEANS.get(text)
    if len(text) > 100 or not _NUMBER.fullmatch(text):
        return None
    text = text.replace("_", "").replace(".inf", "inf").replace(".nan", "nan")
    if kind is float:
        return float(text)
    if text.lstrip("+-").isdigit():
        return int(text)
    return int(float(text)) if float(text).is_integer() else None


def _guess(value: Any) -> Any:
    """For fields without a type: null, true, false and numbers as such, and anything else as text."""
    if isinstance(value, dict):
        return {str(key): _guess(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_guess(item) for item in value]
    if not isinstance(value, Text):
        return value
    if is_null(value):
        return None
    if value.lower() in ("true", "false"):
        return _scalar(value, bool)
    number = _scalar(value, int if value.lstrip("+-").isdigit() else float)
    return str(value) if number is None else number


def _described(annotation: Any) -> str:
    parts = get_args(annotation)
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, parts))
    if get_origin(annotation) is tuple and ... not in parts:
        return f"a list of {len(parts)} values in [brackets]"
    return _SCALARS.get(annotation) or ("a list" if _shape(annotation) is list else "a mapping")


def _shown(value: Any) -> str:
    return "nothing" if value in ("", None) else show(plain(value))
