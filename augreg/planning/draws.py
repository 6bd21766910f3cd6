"""Draw each slot's parameters, for only the samples that reach it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from augreg.core.rng import Floats, Ints, Stream
from augreg.ops.joins import PIECES, Collage
from augreg.ops.plan import Samples
from augreg.ops.stages import Bools, Sizes
from augreg.planning.compose import compose
from augreg.planning.slots import FALLBACK, Slot
from augreg.steps import registry
from augreg.steps.base import Action, DrawRequest, Move
from augreg.steps.choices import Part


class SlotDraw(NamedTuple):
    slot: Slot
    request: DrawRequest
    actions: list[Action]  # with a row for each of `request.rows`
    sizes: Sizes  # of all samples, before this step


Draws = list[SlotDraw | None]  # one for each slot; None if no sample reached it


def draw(
    slot: Slot, samples: Samples, sizes: Sizes, rows: Ints | None, class_names: tuple[str, ...] | None
) -> SlotDraw | None:
    if rows is not None and not len(rows):
        return None
    keys, own_sizes = (samples.keys, sizes) if rows is None else (samples.keys[rows], sizes.take(rows, 0))
    chance = getattr(slot.step, "p", 1.0)
    on = Stream(keys, slot.stream).block(1)[0] < chance if chance < 1 else None
    stream = slot.path[-1][0] if isinstance(slot.step, Part) else slot.stream
    request = DrawRequest(Stream(keys, stream, first=1), own_sizes, on, samples, rows, class_names)
    return SlotDraw(slot, request, slot.step.act(request), sizes)


def draw_all(
    slots: Sequence[Slot],
    samples: Samples,
    class_names: tuple[str, ...] | None,
    external_sizes: Sequence[Sizes] | None,
) -> tuple[Draws, list[Sizes]]:
    """The draws, and the sizes after each slot.

    `external_sizes` are what the external steps have returned so far; None assumes that they keep the size. Past the
    first one that has yet to run the sizes are unknown, and only what the guard needs is drawn.
    """
    draws: Draws = []
    sizes, sizes_after = samples.sizes, []
    members: dict[tuple[int, int], Ints | None] = {}
    pending, unknown = list(external_sizes or ()), False
    for slot in slots:
        traits, drawn = slot.traits, None
        reached = not slot.path or slot.path[-1] in members
        if reached and (not unknown or traits.changes_orientation or traits.branches):
            drawn = draw(slot, samples, sizes, members[slot.path[-1]] if slot.path else None, class_names)
        if drawn and traits.branches:
            members |= _branch_members(drawn)
        elif drawn:
            sizes = sizes_after_draw(drawn)
            if traits.is_mosaic and samples.classes is not None:
                samples = samples._replace(
                    classes=samples.classes.in_pictures(collage_of(drawn, drawn.sizes))
                )
        if traits.is_external and external_sizes is not None:
            unknown = not pending
            sizes = sizes if unknown else pending.pop(0)
        draws.append(drawn)
        sizes_after.append(sizes)
    return draws, sizes_after


def _branch_members(choice: SlotDraw) -> dict[tuple[int, int], Ints | None]:
    traits, stream, request = choice.slot.traits, choice.slot.stream, choice.request
    if not traits.picks and request.on is None:
        return {(stream, 0): request.rows}
    picks = choice.slot.step.pick_branches(request)
    picks = picks if request.on is None else np.where(request.on, picks, FALLBACK)
    order = picks.astype(np.int16).argsort(kind="stable")
    rows = order if request.rows is None else request.rows[order]
    ends = np.bincount(picks - FALLBACK).cumsum().tolist()
    return {
        (stream, branch): rows[start:end]
        for branch, (start, end) in enumerate(zip([0, *ends], ends, strict=False), FALLBACK)
    }


def sizes_after_draw(drawn: SlotDraw) -> Sizes:
    sizes, request = drawn.sizes, drawn.request
    for action in drawn.actions:
        if isinstance(action, Move) and action.sizes is not request.size:
            if request.rows is None:
                sizes = action.sizes
            else:
                sizes = sizes.copy()
                sizes[request.rows] = action.sizes
    return sizes


def collage_of(mosaic: SlotDraw | None, sizes: Sizes) -> Collage:
    """A mosaic's draws for all samples, which have `sizes`. Those that did not reach it show only themselves."""
    count = len(sizes)
    whole = Collage(
        np.zeros((count, PIECES), np.int64), np.zeros((count, 2)), np.zeros(count, bool), sizes, (1, 1)
    )
    if mosaic is None:
        return whole
    own, rows = mosaic.actions[0], slice(None) if mosaic.request.rows is None else mosaic.request.rows
    assert isinstance(own, Collage)
    whole.offsets[rows], whole.points[rows], whole.on[rows] = own.offsets, own.points, own.on
    return whole._replace(canvas=own.canvas)


def orientations(draws: Sequence[SlotDraw | None], count: int) -> Floats:
    """The (N, 2, 2) product of the steps that change orientation. A crop's stretching doesn't count."""
    product = np.zeros((2, 2, count))
    product[0, 0] = product[1, 1] = 1
    for drawn in draws:
        if drawn and drawn.slot.traits.changes_orientation and isinstance(move := drawn.actions[0], Move):
            compose(move.matrices, product, drawn.request.rows)
    return product.transpose(2, 0, 1)


class DrawHistory(NamedTuple):
    """A plan's `History`. Captions are made only when asked for."""

    draws: Draws
    count: int  # type: ignore[assignment]
    mislabeled: Bools | None

    def orientations(self) -> Floats:
        return orientations(self.draws, self.count)

    def caption(self, row: int) -> list[str]:
        parts = []
        for slot, request, _, _ in filter(None, self.draws):
            at = row if request.rows is None else int(request.rows.searchsorted(row))
            if request.rows is not None and request.rows[at : at + 1].tolist() != [row]:
                continue
            if request.on is None or request.on[at]:
                notes = request.rng.notes
                parts += [
                    text.format(*(v[at] if np.ndim(v) else v for v in values)) for text, values in notes
                ]
                if not notes and not registry.is_built_in(type(slot.step)):
                    parts.append(slot.name)
        return parts + ["wrong label"] * bool(self.mislabeled is not None and self.mislabeled[row])
