"""Flatten nested steps into a list of slots, each with its own random stream, and refuse orders that can't work."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from augreg.core import limits
from augreg.core.rng import digest
from augreg.steps.base import Step, Traits
from augreg.steps.wrapped import Wrapped

FALLBACK = -1  # the branch of the samples that a choice leaves out


class Slot(NamedTuple):
    step: Step
    traits: Traits
    stream: int
    path: tuple[tuple[int, int], ...]  # for each enclosing choice: its stream, and the branch that leads here

    @property
    def name(self) -> str:
        return self.step.name if isinstance(self.step, Wrapped) else type(self.step).__name__

    def excludes(self, other: Slot) -> bool:
        """Whether no sample can reach both slots."""
        return any(a[0] == b[0] and a[1] != b[1] for a, b in zip(self.path, other.path, strict=False))


def flatten(steps: Sequence[Step]) -> list[Slot]:
    budget = iter(range(10 * limits.MAX_STEPS))
    return _sequence(steps, "", (), collections.Counter(), budget)


def _sequence(
    steps: Sequence[Step],
    prefix: str,
    path: tuple[tuple[int, int], ...],
    seen: collections.Counter[str],
    budget: Iterator[int],
) -> list[Slot]:
    if len(path) > limits.MAX_CONFIG_DEPTH:
        raise ValueError(f"OneOf and Group are nested past the limit of {limits.MAX_CONFIG_DEPTH} levels")
    slots = []
    for step in steps:
        if next(budget, None) is None:
            raise ValueError(f"the steps hold more than the limit of {10 * limits.MAX_STEPS:,} choices")
        # A stream is named by kind and count, so that adding a step changes no other step's draws.
        kind, traits = type(step).__name__, step.traits
        name = f"{prefix}{kind}#{seen[kind]}"
        seen[kind] += 1
        stream, inside = digest(name), collections.Counter[str]()
        branches = [
            _sequence(branch, f"{name}/", (*path, (stream, number)), inside, budget)
            for number, branch in [*enumerate(traits.branches), (FALLBACK, traits.fallback)]
            if branch
        ]
        slots += [Slot(step, traits, stream, path), *_merged(branches)]
    return slots


def _merged(branches: list[list[Slot]]) -> list[Slot]:
    """One order for the branches of a choice. A sample takes only one, so any order that keeps each intact will do.

    Mixing comes after the other branches, so that a partner is mixed in as it is delivered, with the label it has then.
    """
    # A mosaic reads its partners as they are before the choice, so its branch comes first.
    branches = sorted(branches, key=lambda branch: not any(slot.traits.is_mosaic for slot in branch))
    if all(len(branch) == 1 for branch in branches):
        return sorted((slot for (slot,) in branches), key=_fusing_order)
    # Geometry that opens a branch goes first, where it joins the warp before the choice. Beside a nested choice the
    # order is the written one, because moving a step there would change the pixels that a seed gives.
    nested = any(slot.traits.picks_one for branch in branches for slot in branch)
    staged = []
    for branch in branches:
        phase = (
            -1 if not nested or branch[0].path[-1][1] == FALLBACK else 0
        )  # from 0 on, it is odd while mixing
        for slot in branch:
            if phase >= 0 or (slot.traits.actions and not slot.traits.moves_pixels):
                phase = max(phase, 0)
                phase += (slot.traits.mixes_samples and not slot.traits.is_mosaic) != phase % 2
            staged.append((phase, slot))
    return [slot for _, slot in sorted(staged, key=lambda pair: pair[0])]


def _fusing_order(slot: Slot) -> int:
    """Warps, then point operations, then filters, then mixing: the order that needs the fewest passes."""
    if slot.traits.moves_pixels:
        return 0
    if slot.traits.mixes_samples:
        return 3
    return 2 if any(operation.kind == "filter" for operation in slot.traits.operations) else 1


def check_order(slots: Sequence[Slot], guarded: bool) -> None:
    normalizer: Slot | None = None
    mixer: Slot | None = None
    for index, slot in enumerate(slots):
        traits = slot.traits
        if traits.comes_first and not all(earlier.traits.comes_first for earlier in slots[:index]):
            raise ValueError(
                f"{slot.name} sets the images upright for everything else, so it must be the first step"
            )
        if normalizer and (
            traits.needs_unit_range or (traits.is_external and not isinstance(slot.step, Wrapped))
        ):
            raise ValueError(
                f"{slot.name} works on values in 0..1, so it can't follow {normalizer.name}. "
                f"Move {normalizer.name} after it"
            )
        if guarded and mixer and traits.changes_orientation:
            raise ValueError(
                f"{slot.name} after {mixer.name} would flip or rotate the mixed-in image too, which the guard can't "
                f"protect. Move {mixer.name} after it"
            )
        normalizer = normalizer or (slot if traits.normalizes else None)
        mixer = mixer or (slot if traits.mixes_samples and not traits.is_mosaic else None)
    _check_mosaic(slots, guarded)
    scheduled = [slot for slot in slots if slot.traits.needs_epoch and slot.traits.fallback]
    if len(scheduled) > 1 and not scheduled[0].excludes(scheduled[1]):
        raise ValueError(
            "two groups with epochs= both set the size, and outside its epochs a crop still acts in its evaluation "
            "form. To change the size during training, set loader.pipeline to another pipeline"
        )


def _check_mosaic(slots: Sequence[Slot], guarded: bool) -> None:
    mosaics = [at for at, slot in enumerate(slots) if slot.traits.is_mosaic]
    if len(mosaics) > 1:
        raise ValueError("a pipeline can hold only one Mosaic")
    turning = [at for at, slot in enumerate(slots) if slot.traits.changes_orientation]
    if guarded and mosaics and turning and turning[0] < mosaics[0] < turning[-1]:
        first, last = slots[turning[0]].name, slots[turning[-1]].name
        raise ValueError(
            f"{first} comes before Mosaic and {last} after it, and the guard can't judge the two together. "
            f"Move {first} after Mosaic"
        )
