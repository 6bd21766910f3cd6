"""YAML as dicts, lists and text that remembers its line.

YAML's own typing would turn a class `6` into an index and a class `no` into False, and would leave `1e-3`
a string. So every scalar stays text here, and the field that it is meant for decides what it is.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from augreg.core import limits
from augreg.io.files import PathLike

_HINTS = {
    b"\t": ". Indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): ". This line or the last has a no-break space; type a plain one in its place",
    b"```": ". Remove the ``` lines",
}


class Text(str):
    where = ""
    quoted = False


class Table(dict[str, Any]):
    where = ""


class Items(list[Any]):
    where = ""


class LocatedError(ValueError):
    """A mistake in a file, whose message already says where it is."""


def error(at: Any, message: str) -> ValueError:
    """An error that starts with the file and line of `at`, where those are known."""
    while not hasattr(at, "where") and isinstance(at, dict | list) and at:
        at = next(iter(at))
    where = getattr(at, "where", "")
    return LocatedError(f"{where}: {message}") if where else ValueError(message)


@dataclass
class _Node:
    """A value, with its size and depth as they would be with every alias written out."""

    value: Any
    anchor: str | None
    size: int = 1
    depth: int = 0
    key: Text | None = None

    def add(self, child: _Node) -> None:
        self.size += child.size
        self.depth = max(self.depth, child.depth + 1)
        if self.size > limits.MAX_CONFIG_VALUES:
            raise error(self.value, f"more than {limits.MAX_CONFIG_VALUES:,} values, counting aliases")
        if isinstance(self.value, list):
            self.value.append(child.value)
        elif self.key is not None:
            self.value[self.key], self.key = child.value, None
        elif not isinstance(child.value, Text):
            raise error(child.value, "a key must be a name, not a list or a mapping")
        elif child.value in self.value:
            raise error(child.value, f"the key {str(child.value)!r} appears twice; keep one")
        else:
            self.key = child.value

    def merge(self) -> None:
        """Resolve YAML's `<<: *defaults`."""
        merged = self.value.pop("<<", []) if isinstance(self.value, dict) else []
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise error(defaults, "'<<' takes a mapping, or a list of mappings")
            self.value.update({key: value for key, value in defaults.items() if key not in self.value})


def _begin(event: Any, where: str, anchors: dict[str, _Node]) -> _Node:
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise LocatedError(f"{where}: the alias *{event.anchor} names nothing defined before it")
        return anchors[str(event.anchor)]
    if event.tag not in (None, "!"):
        raise LocatedError(f"{where}: tags such as {event.tag} are not allowed; write the plain value")
    value: Text | Table | Items
    if isinstance(event, yaml.ScalarEvent):
        value = Text(event.value)
        value.quoted = bool(event.style)
    else:
        value = Table() if isinstance(event, yaml.MappingStartEvent) else Items()
    value.where = where
    return _Node(value, event.anchor)


def _documents(content: bytes, name: str) -> list[Any]:
    stack = [_Node(Items(), None)]
    stack[0].value.where = name
    anchors: dict[str, _Node] = {}
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML can be built without libyaml
    for event in yaml.parse(content, Loader=loader):
        if isinstance(event, yaml.NodeEvent):
            node = _begin(event, f"{name}, line {event.start_mark.line + 1}", anchors)  # type: ignore[union-attr]
            if len(stack) + node.depth > limits.MAX_CONFIG_DEPTH:
                raise error(node.value, f"nested more than {limits.MAX_CONFIG_DEPTH} levels deep")
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(node)
                continue
        elif isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            node.merge()
        else:
            continue
        if node.anchor:
            anchors[node.anchor] = node
        stack[-1].add(node)
    return [document for document in stack[0].value if document != ""]


def parse(path: PathLike, start: str = "version: 1") -> Any:
    """The one document in the file. `start` is what such a file begins with, for the message if it is empty."""
    with Path(path).open("rb") as file:
        content = file.read(limits.MAX_CONFIG_BYTES + 1)
    if len(content) > limits.MAX_CONFIG_BYTES:
        raise LocatedError(
            f"{path}: larger than the limit of {limits.MAX_CONFIG_BYTES >> 20} MiB for a config"
        )
    try:
        documents = _documents(content, str(path))
    except yaml.MarkedYAMLError as cause:
        line = cause.problem_mark.line if cause.problem_mark else 0
        text = b"".join(content.splitlines()[max(line - 1, 0) : line + 1])
        hint = next((hint for mark, hint in _HINTS.items() if mark in text), "")
        raise LocatedError(f"{path}, line {line + 1}: not valid YAML: {cause.problem}{hint}") from None
    except yaml.reader.ReaderError as cause:
        line = content.count(b"\n", 0, cause.position) + 1
        raise LocatedError(f"{path}, line {line}: not text ({cause.reason}). Save it as UTF-8") from None
    if not documents:
        raise LocatedError(f"{path}: the file is empty. A config starts with {start!r}")
    if len(documents) > 1:
        raise error(documents[1], "a second YAML document starts here; remove the '---' before it")
    return documents[0]
