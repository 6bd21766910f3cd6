"""Flatten a list of steps into slots, each with its own stream, and refuse orders that can't work."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from augreg.core import limits
from augreg.core.rng import digest
from augreg.steps.base import GeometricStep, Step
from augreg.steps.choices import OneOf, Policy
from augreg.steps.color import AutoContrast, Blur, ColorJitter, Equalize, Normalize
from augreg.steps.crops import Framing, Orient
from augreg.steps.external import Albumentations
from augreg.steps.geometry import Elastic
from augreg.steps.mixing import Mixing


class Slot(NamedTuple):
    step: Step
    stream: int
    gate: tuple[int, int] | None  # the stream of the enclosing choice, and the branch that leads here


def flatten(steps: Sequence[Step]) -> list[Slot]:
    slots: list[Slot] = []
    for slot in _walk(steps, "", [None] * len(steps)):
        slots.append(slot)
        if len(slots) > 10 * limits.MAX_STEPS:
            raise ValueError(f"the steps hold more than the limit of {10 * limits.MAX_STEPS:,} choices")
    return slots


def _walk(steps: Sequence[Step], prefix: str, gates: Sequence[tuple[int, int] | None]) -> Iterator[Slot]:
    if prefix.count("/") > limits.MAX_CONFIG_DEPTH:
        raise ValueError(f"OneOf is nested past the limit of {limits.MAX_CONFIG_DEPTH} levels")
    seen = collections.Counter[str]()
    for step, gate in zip(steps, gates, strict=True):
        kind = type(step).__name__
        name = f"{prefix}{kind}#{seen[kind]}"
        seen[kind] += 1
        stream = digest(name)
        yield Slot(step, stream, gate)
        if isinstance(step, Policy):
            choices = step.expand()
            yield from _walk(choices, f"{name}/", [(stream, 0)] * len(choices))
        elif isinstance(step, OneOf):
            inner = _walk(step.steps, f"{name}/", [(stream, branch) for branch in range(len(step.steps))])
            if any(isinstance(child, OneOf | Policy) for child in step.steps):
                yield from inner
            else:  # a sample takes one branch only, so they can run in the order that needs the fewest passes
                yield from sorted(inner, key=lambda slot: _rank(slot.step))


def _rank(step: Step) -> int:
    if isinstance(step, GeometricStep | Framing | Elastic):
        return 0
    if isinstance(step, Mixing):
        return 3
    sharpens = isinstance(step, ColorJitter) and step.sharpness != 0
    return 2 if sharpens or isinstance(step, AutoContrast | Equalize | Blur) else 1


def check_order(slots: Sequence[Slot], guarded: bool) -> None:
    normalized = False
    mixed: Slot | None = None
    for index, slot in enumerate(slots):
        step, kind = slot.step, type(slot.step).__name__
        if isinstance(step, Orient) and not all(isinstance(s.step, Orient) for s in slots[:index]):
            raise ValueError(
                "Orient sets the images upright for everything else, so it must be the first step"
            )
        if normalized and (step.unit_range or isinstance(step, Albumentations)):
            raise ValueError(
                f"{kind} works on values in 0..1, so it can't follow Normalize. Move Normalize after it"
            )
        if (
            guarded
            and mixed
            and step.turns
            and not (slot.gate and mixed.gate and slot.gate[0] == mixed.gate[0])
        ):
            mixer = type(mixed.step).__name__
            raise ValueError(
                f"{kind} after {mixer} would turn the mixed-in image too, which the guard can't protect. "
                f"Move {mixer} after it"
            )
        normalized |= isinstance(step, Normalize)
        mixed = mixed or (slot if isinstance(step, Mixing) else None)
