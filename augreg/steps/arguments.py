"""The kinds of argument that steps share: ranges and sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from augreg.core import limits
from augreg.core.checks import integer, is_number, number, show

Range = float | tuple[float, float]
WholeRange = int | tuple[int, int]
Size = int | tuple[int, int]

_LARGEST_FLOAT = float(np.finfo(np.float32).max)

Check = Callable[[str, Any, float, float], Any]


def several(name: str, value: Any, low: float, high: float, check: Check = number) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | dict | set) or not isinstance(value, Iterable) or is_number(value):
        raise TypeError(f"{name} must be made of numbers, not {show(value)}")
    return tuple(check(name, item, low, high) for item in value)


def pair(name: str, value: Any, low: float, high: float, check: Check = number) -> tuple[Any, Any]:
    if is_number(value) or len(ends := several(name, value, low, high, check)) != 2:
        raise ValueError(f"{name} must be a pair (low, high), not {show(value)}")
    if ends[0] > ends[1]:
        raise ValueError(f"{name} must be (low, high), in that order, not {show(value)}")
    return ends


def span(
    name: str, value: Any, low: float, high: float, most: float | None = None, check: Check = number
) -> Any:
    """A pair within low..high, or one number that is not negative and at most `most`."""
    if not is_number(value):
        return pair(name, value, low, high, check)
    try:
        return check(name, value, max(low, 0) if most is None else 0, high if most is None else most)
    except ValueError as error:
        exact = (
            f". For exactly that, give the pair ({value}, {value})"
            if low <= value <= high and check is number
            else ""
        )
        raise ValueError(f"{error}{exact}") from None


def around(value: Any, center: float = 0) -> tuple[Any, Any]:
    """The ends of a range whose single number is a distance from `center`."""
    return value if isinstance(value, tuple) else (center - value, center + value)


def ends(value: Any) -> tuple[Any, Any]:
    """The ends of a range whose single number is the value itself."""
    return value if isinstance(value, tuple) else (value, value)


def fill(value: Any, largest: float = _LARGEST_FLOAT) -> Any:
    checked = (number if is_number(value) else several)("fill", value, -largest, largest)
    if checked == ():
        raise ValueError("fill is empty. Give one number, or one for each channel")
    return checked


def sides(name: str, value: Any) -> int | tuple[int, ...]:
    """Pixels for all sides, for (sides, top and bottom), or for (left, top, right, bottom)."""
    if is_number(value):
        return integer(name, value, 0, limits.MAX_SIDE)
    checked = several(name, value, 0, limits.MAX_SIDE, integer)
    if len(checked) not in (1, 2, 4):
        raise ValueError(f"{name} must be 1, 2 or 4 numbers, not {len(checked)}")
    return checked


def four_sides(value: int | tuple[int, ...]) -> tuple[int, ...]:
    return ((value if isinstance(value, tuple) else (value,)) * 4)[:4]


def size(name: str, value: Any) -> Size:
    if is_number(value):
        checked: Any = integer(name, value, 1, limits.MAX_SIDE)
    elif len(checked := several(name, value, 1, limits.MAX_SIDE, integer)) != 2:
        raise ValueError(f"{name} must be one number or (height, width), not {show(value)}")
    height, width = ends(checked)
    if height * width > limits.MAX_IMAGE_PIXELS:
        raise ValueError(f"{name} {height}×{width} is past the limit of {limits.MAX_IMAGE_PIXELS:,} pixels")
    return checked


def two_sides(name: str, value: Any, most: int) -> Size:
    """A number of cells along both sides, or along each."""
    if is_number(value):
        return integer(name, value, 1, most)
    if len(checked := several(name, value, 1, most, integer)) != 2:
        raise ValueError(f"{name} must be one number or (rows, columns), not {show(value)}")
    return checked
