"""A pipeline's arguments as plain data, so that a pickle names no class that augreg may move or rename."""

from __future__ import annotations

from typing import Any

from augreg.guard import Guard
from augreg.io import config
from augreg.steps import registry
from augreg.steps.base import Step
from augreg.steps.external import Transform
from augreg.targets.target import BUILT_IN, Target

VERSION = 2
_KIND = "augreg kind"


def flatten(value: Any) -> Any:
    """A user's own objects stay as they are."""
    if type(value) is Guard:
        return {_KIND: "Guard", **flatten(vars(value))}
    if isinstance(value, Transform):
        return value.wrapped
    if isinstance(value, Step | Target) and registry.is_built_in(type(value)):
        return {_KIND: type(value).__name__, **flatten(config.arguments(value))}
    if type(value) is dict:
        return {flatten(key): flatten(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(flatten, value))
    return str(value) if isinstance(value, str) else value


def restore(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(restore, value))
    if type(value) is not dict:
        return value
    arguments = {key: restore(item) for key, item in value.items() if key != _KIND}
    if _KIND not in value:
        return arguments
    if value[_KIND] != "Guard":
        return (BUILT_IN.get(value[_KIND]) or registry.built_in(value[_KIND]))(**arguments)
    table = arguments.pop("_table")
    return Guard.glyphs(**arguments) if table is None else Guard(table, **arguments)


def state_of(arguments: dict[str, Any], counter: tuple[int, int], others: dict[str, Any]) -> dict[str, Any]:
    """`others` are attributes that a user or a subclass has set."""
    return {"version": VERSION, "arguments": flatten(arguments), "counter": counter, "others": others}


def read_state(state: dict[str, Any]) -> tuple[dict[str, Any], tuple[int, int], dict[str, Any]]:
    if "recipe" in state:  # version 1 is the pipeline's attributes, which augreg._old_pickles has read
        counter = vars(state["_counter"])
        arguments = flatten(vars(state["spec"])) | {"backend": state["_backend"]}
        others = {
            k: v for k, v in state.items() if k not in ("spec", "recipe", "_backend", "_counter", "_ahead")
        }
        return restore(arguments), (counter["_next"], counter["_rank"]), others
    if state["version"] > VERSION:
        raise ValueError(
            f"this pipeline was pickled in version {state['version']}, and this augreg reads up to {VERSION}. "
            "Upgrade augreg"
        )
    return restore(state["arguments"]), state["counter"], state["others"]
