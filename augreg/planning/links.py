"""Which geometric steps share a matrix, and which share an interpolation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from augreg.ops.stages import FILLING
from augreg.planning.slots import Slot
from augreg.steps.base import Distortion


class Sampling(NamedTuple):
    """How a step reads pixels: as the pipeline says, or else with its `own` settings."""

    border: int
    fill: tuple[float, ...]
    interpolation: str
    own: bool = False
    antialias: bool | None = None
    mask_fill: int | None = None


def samplings(slots: Sequence[Slot], pipeline: Sampling) -> list[Sampling]:
    """Each slot's. The innermost step that has a setting decides."""
    inside: dict[int, Sampling] = {}  # by the stream of the step that holds the slots
    result = []
    for slot in slots:
        sampling = inside[slot.path[-1][0]] if slot.path else pipeline
        result.append(sampling)
        if slot.traits.sampling:
            given: dict[str, Any] = {k: v for k, v in slot.traits.sampling._asdict().items() if v is not None}
            sampling = sampling._replace(own=True, **given)
        inside[slot.stream] = sampling
    return result


@dataclass
class Link:
    """Steps that become one `Warp`: their matrices are multiplied, so only the first canvas has a border."""

    sampling: Sampling
    first_slot: int
    parts: list[tuple[int, int]] = field(default_factory=list)  # a slot, and one of its actions
    slots: list[Slot] = field(default_factory=list)
    distorts: bool = False

    def add(self, at: int, number: int, slot: Slot, sampling: Sampling) -> None:
        if all(map(_only_turns, self.slots)):
            self.sampling = sampling
        self.parts.append((at, number))
        self.slots.append(slot)
        self.distorts = slot.traits.actions[number] is Distortion

    def takes(self, slot: Slot, number: int, sampling: Sampling) -> bool:
        """Whether this action's matrix can be multiplied into the link's."""
        traits = slot.traits
        if self.distorts or traits.actions[number] is Distortion:
            return not self.slots
        if not traits.fills_canvas and any(
            s.traits.drops_by_center and not s.excludes(slot) for s in self.slots
        ):
            return False  # the canvas must stay that crop's window
        if not self.sampling.own and not sampling.own and not traits.hides_cropped:
            # Padding must not show what an earlier step of the same warp has cropped away.
            hides = traits.pads_with_fill and not all(
                s.traits.fills_canvas or s.excludes(slot) for s in self.slots
            )
            return not hides and not (self.slots and self.slots[-1].traits.ends_warp)
        if all(map(_only_turns, self.slots)) or (traits.copies and not _shows_border(slot)):
            return True
        return sampling == self.sampling and all(one.excludes(slot) for one in self.slots)

    @property
    def shows_fill(self) -> bool:
        pads = any(slot.traits.pads_with_fill for slot in self.slots)
        return pads or (self.sampling.border in FILLING and any(map(_shows_border, self.slots)))


def joins(links: Sequence[Link], new: Link) -> bool:
    """Whether the new link is interpolated together with the earlier ones."""
    if (
        not any(link.sampling.own or link.distorts for link in (links[-1], new))
        and not new.slots[0].traits.hides_cropped
    ):
        return False
    if new.shows_fill and any(link.shows_fill and link.sampling.fill != new.sampling.fill for link in links):
        return False
    # Picking the nearest pixels of a resized image adds no second blur, and is faster than one wide filter.
    picks = new.sampling.interpolation == "nearest" and not any(slot.traits.copies for slot in new.slots)
    return not (
        picks and any(link.sampling.antialias and link.sampling.interpolation != "nearest" for link in links)
    )


def _only_turns(slot: Slot) -> bool:
    return slot.traits.copies and slot.traits.fills_canvas


def _shows_border(slot: Slot) -> bool:
    return not (slot.traits.fills_canvas or slot.traits.stays_inside)
