"""What rules need for matching another library's arithmetic on 8-bit levels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm
from augreg.steps import Channels

Pair = tuple[float, float]


def pair(ends: Sequence[float], unit: float = 1, offset: float = 0) -> Pair:
    """In augreg's units, and rounded so that a printed pipeline is short."""
    low, high = sorted(float(f"{end / unit + offset:.6g}") for end in ends)
    return low, high


def value(ends: Sequence[Any]) -> Any:
    """A range, for an argument whose single number is the value itself."""
    low, high = sorted(ends)
    return low if low == high else (low, high)


def whole(ends: Sequence[float], cut: Callable[[float], int] = math.floor) -> Pair:
    """A range for an amount that the original cuts to a whole number, down or with `math.trunc` toward 0.

    A fixed amount is cut likewise. A range's ends move by the half that is lost on average.
    """
    low, high = sorted(ends)
    if high - low < 1:
        return cut(low), cut(high)
    return (low - 0.5, high - 0.5) if cut is math.floor else (_nearer_zero(low), _nearer_zero(high))


def _nearer_zero(amount: float) -> float:
    return math.copysign(max(abs(amount) - 0.5, 0), amount)


def factors(ends: Sequence[float] | None) -> Pair | float:
    """One of `ColorJitter`'s factors, where 0 leaves it out."""
    return 0.0 if ends is None or tuple(ends) == (1, 1) else pair(ends)


def fill(given: Any, at: Context) -> float | tuple[float, ...]:
    """One value or one for each channel, as the original's type of image holds it."""
    values = [given] if isinstance(given, int | float) else list(given)
    if not at.floats and not all(0 <= one < 256 for one in values):
        raise NoNativeForm(f"the fill {given} does not fit in 8 bits")
    scaled = tuple(float(one) if at.floats else round(int(one) / 255, 6) for one in values)
    return scaled[0] if len(scaled) == 1 else scaled


def needs_unit_range(at: Context) -> None:
    """For a transform that clamps to 0..1, where augreg's step does not."""
    if at.normalized:
        raise NoNativeForm("it follows Normalize, and clamps to 0..1")


def channels(count: int, at: Context) -> Channels:
    if at.conditional:
        raise NoNativeForm("it changes the number of channels of only some samples")
    return Channels(count)
