"""The guard as a user writes it: classes, and what each pose makes of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from augreg.core import limits
from augreg.core.checks import choice, flag, integer, is_number, number, show, suggest
from augreg.guard import glyphs
from augreg.guard.poses import POSES, inverse
from augreg.guard.rules import Rules
from augreg.io import config
from augreg.io.files import PathLike
from augreg.io.yaml_text import Text

Class = str | int


@dataclass(frozen=True)
class _GuardFile:
    classes: Literal["glyphs"] | list[str] | dict[str, dict[str, str]]
    max_angle: float = 30
    relabel: bool = False


class Guard:
    """Keeps flips and rotations from giving a sample a wrong label.

    Args:
        classes: A list of classes that stay upright, or a table such as `{"b": {"hflip": "d"}}` that says what a pose
            turns a class into. Strings are names, and integers are label indexes.
        max_angle: How many degrees a listed class may be from a pose in which its label is true.
        relabel: Whether a sample may also land in a pose that makes it another class, and then take that label.

    Examples:
        >>> guard = ar.Guard({"b": {"hflip": "d"}}, relabel=True)
        >>> ar.Pipeline([ar.Flip(p=1)], classes=["b", "d"], guard=guard)(np.zeros((2, 8, 8, 1), np.uint8), [0, 1])[1]
        tensor([1, 0])
    """

    def __init__(
        self,
        classes: Iterable[Class] | Mapping[Any, Mapping[str, Class]],
        max_angle: float = 30,
        relabel: bool = False,
    ) -> None:
        if isinstance(classes, str | bytes) or not isinstance(classes, Iterable):
            raise TypeError(
                f"a guard takes a list or a table of classes, not {show(classes)}. "
                "Write Guard(['6', '9']), Guard({'b': {'hflip': 'd'}}) or Guard.glyphs()"
            )
        self.max_angle = number("max_angle", max_angle, 0, 180)
        self.relabel = flag("relabel", relabel)
        entries: Iterable[tuple[Any, Any]] = (
            classes.items() if isinstance(classes, Mapping) else ((name, {}) for name in classes)
        )
        # None stands for the glyph table, which depends on the classes that the data set has.
        self._table: dict[Class, dict[str, Class]] | None = {
            _class(name): _poses(name, poses) for name, poses in entries
        }
        _with_inverses(self._table)

    @classmethod
    def glyphs(cls, max_angle: float = 30, relabel: bool = False) -> Guard:
        """A guard for whichever digits and Latin letters the data set has."""
        guard = cls([], max_angle, relabel)
        guard._table = None
        return guard

    @classmethod
    def load(cls, path: PathLike) -> Guard:
        """Read a guard file, such as the guard.yaml that `augreg audit` writes."""
        document = config.read(path)
        config.build(_GuardFile, document, "the guard file")
        return config.convert(document, cls)

    def save(self, path: PathLike) -> None:
        """Write a YAML file that `Guard.load` reads."""
        config.write(path, self.to_config())

    @classmethod
    def from_config(cls, value: Any) -> Guard:
        full = isinstance(value, dict) and not value.keys().isdisjoint(("classes", "max_angle", "relabel"))
        document = value if full else {"classes": value}
        file = config.build(_GuardFile, document, "the guard")
        if file.classes == "glyphs":
            return cls.glyphs(file.max_angle, file.relabel)
        # The names go in as they were read, so that a later complaint about one can give its line.
        classes = document["classes"]
        if isinstance(classes, dict):
            classes = {name: {} if config.is_null(poses) else poses for name, poses in classes.items()}
        return cls(classes, file.max_angle, file.relabel)

    def to_config(self) -> dict[str, Any]:
        classes: Any = "glyphs"
        if self._table is not None:
            if any(isinstance(name, int) for name in _with_inverses(self._table)):
                raise ValueError(
                    "a file names classes, and this guard has label indexes. "
                    "Use names, or save it as part of a pipeline that has classes="
                )
            classes = self._table if any(self._table.values()) else list(self._table)
        return {"classes": classes, "max_angle": self.max_angle, "relabel": self.relabel}

    def named(self, classes: Sequence[str] | None) -> Guard:
        """The same guard with names in place of label indexes, if there are names."""
        if self._table is None or classes is None:
            return self
        return Guard(_renamed(self._table, dict(enumerate(classes))), self.max_angle, self.relabel)

    def bind(self, classes: Sequence[str] | None) -> Rules:
        mentioned = _with_inverses(self._table or {})
        if classes is None and (self._table is None or any(isinstance(name, str) for name in mentioned)):
            raise ValueError(
                "the guard names classes, so the pipeline needs them: pass classes=dataset.classes"
            )
        if classes is None:
            table: Any = self._table
        else:
            indexes = {name: index for index, name in enumerate(classes)}
            for name in mentioned:
                if name not in (range(len(classes)) if isinstance(name, int) else indexes):
                    raise config.error(name, _unknown(name, classes))
            by_name: Any = glyphs.table_for(classes) if self._table is None else self._table
            listed = _with_inverses(by_name)
            for index, name in enumerate(classes):
                if indexes[name] != index and name in listed:
                    raise ValueError(
                        f"the guard names class {name!r}, and labels {index} and {indexes[name]} both have that "
                        "name. Rename one, or guard them by their indexes"
                    )
            table = _renamed(by_name, indexes)
        return Rules(_with_inverses(table), self.max_angle, self.relabel)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Guard) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.max_angle, self.relabel))

    def __repr__(self) -> str:
        options = f"max_angle={self.max_angle:g}, relabel={self.relabel}"
        if self._table is None:
            return f"Guard.glyphs({options})"
        return f"Guard({self._table if any(self._table.values()) else list(self._table)}, {options})"


def _class(name: Any) -> Class:
    if isinstance(name, str):
        return name if isinstance(name, Text) else str(name)
    if not is_number(name):
        raise TypeError(f"a guard's class is a name or a label index, not {show(name)}")
    return integer("a guard's label index", name, 0, limits.MAX_CLASSES - 1)


def _poses(name: Any, poses: Any) -> dict[str, Class]:
    if not isinstance(poses, Mapping):
        raise TypeError(f"class {name!r} needs a table of poses such as {{'hflip': 'd'}}, not {show(poses)}")
    for pose in poses:
        if pose not in POSES:
            with config.located(pose):
                choice(f"a pose of class {name!r}", pose, POSES)
        if poses[pose] == "":
            raise config.error(pose, f"{pose} of class {name!r} is empty. Name the class that it becomes")
    return {str(pose): _class(result) for pose, result in poses.items()}


def _renamed(table: Mapping[Any, Mapping[str, Any]], names: Mapping[Any, Any]) -> dict[Any, dict[str, Any]]:
    renamed: dict[Any, dict[str, Any]] = {}
    for name, poses in table.items():
        renamed.setdefault(names.get(name, name), {}).update(
            {pose: names.get(to, to) for pose, to in poses.items()}
        )
    return renamed


def _with_inverses(table: Mapping[Any, Mapping[str, Any]]) -> dict[Any, dict[str, Any]]:
    whole = {name: {"identity": name} for name in table}
    for name, poses in table.items():
        for pose, result in poses.items():
            for a, way, b in ((name, pose, result), (result, inverse(pose), name)):
                known = whole.setdefault(a, {"identity": a}).setdefault(way, b)
                if known != b and isinstance(known, str) == isinstance(b, str):
                    raise config.error(
                        result,
                        f"the guard contradicts itself: {way} turns {a!r} into both {known!r} and {b!r} "
                        "(each entry implies its inverse)",
                    )
    return whole


def _unknown(name: Class, classes: Sequence[str]) -> str:
    if isinstance(name, int):
        hint = f" Did you mean the name '{name}'?" if str(name) in classes else ""
        return f"the guard has label index {name}, but there are only {len(classes)} classes.{hint}"
    near = suggest(name, classes) or suggest(f"{name} - ", [c for c in classes if c.startswith(f"{name} ")])
    hint = near or f" They start {', '.join(map(repr, classes[:10]))}."
    return f"the guard names class {str(name)!r}, which is not among the {len(classes)} classes.{hint}"
