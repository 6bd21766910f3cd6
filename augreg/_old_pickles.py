"""Version 1 of a pickled pipeline names internal classes. This answers for the modules that held them."""

import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

_MOVED = {"steps.foreign": "steps.external", "yaml_text": "io.yaml_text"}
_GONE = ("numbering", "pipeline_file", "plan", "planner", "planner.recipe", "planner.slots")
# Classes that have left a module that still exists.
_LEFT = {
    "pipeline": ("_Ahead",),
    "steps.choices": ("RandAugment", "TrivialAugment"),
    "steps.color": ("Blur",),
}


class Discarded:
    """Takes any pickled state. A pipeline reads its arguments from that, and compiles itself again."""

    def __new__(cls, *fields: Any) -> "Discarded":
        return super().__new__(cls)


def module_getattr(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module of that name."""
    old = module.removeprefix("augreg.")

    def lookup(name: str) -> Any:
        if not (name in _LEFT[old] if old in _LEFT else name[:1].isupper()):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = _MOVED.get(old, "steps" if old.startswith("steps.") else None)
        return Discarded if home is None else getattr(importlib.import_module(f"augreg.{home}"), name)

    return lookup


def install() -> None:
    for old in (*_MOVED, *_GONE):
        stand_in = sys.modules[f"augreg.{old}"] = types.ModuleType(f"augreg.{old}")
        vars(stand_in)["__getattr__"] = module_getattr(stand_in.__name__)
