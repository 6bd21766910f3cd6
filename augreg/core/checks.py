"""Argument checks whose messages name the argument, what was given and what is allowed."""

from __future__ import annotations

import difflib
import math
import numbers
import reprlib
from collections.abc import Collection, Iterable
from typing import Any

show = reprlib.repr


def _scalar(value: Any) -> Any:
    """Unwrap a zero-dimensional array or tensor."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def is_number(value: Any) -> bool:
    value = _scalar(value)
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _bounds(low: float, high: float) -> str:
    if math.isinf(high):
        return "finite" if math.isinf(low) else f"finite and at least {low:g}"
    return f"between {low:g} and {high:g}"


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number, not {show(value)}")
    value = _scalar(value)
    if not (low <= value <= high and abs(value) < 1e308):
        raise ValueError(f"{name} must be {_bounds(low, high)}, not {show(value)}")
    return float(value)


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    if not number(name, value, low, high).is_integer():
        raise ValueError(f"{name} must be a whole number, not {show(value)}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(_scalar(value), bool):
        raise TypeError(f"{name} must be True or False, not {show(value)}")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {show(value)}.{suggest(value, options)}")
    return str(value)


def suggest(word: Any, options: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the options nearest to `word`; empty if none is near."""
    by_folded = {option.casefold(): option for option in options}
    near = difflib.get_close_matches(str(word).casefold()[:200], by_folded, n=3)
    return f" Did you mean {' or '.join(repr(by_folded[match]) for match in near)}?" if near else ""
