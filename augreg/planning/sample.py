"""Draw every slot's parameters, and let the guard redraw the orientations that it forbids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from augreg.core.rng import Ints, Keys, Stream, derive
from augreg.guard.rules import FORBIDDEN, Rules
from augreg.ops.plan import Bools, Foreign, Matrices, Sizes, Verdict, orientation
from augreg.planning.slots import Slot
from augreg.steps.base import Action, GeometricStep, Move, Request
from augreg.steps.choices import OneOf, Policy

REDRAWS = 8
_CHOOSERS = (OneOf, Policy)


class Draw(NamedTuple):
    slot: Slot
    request: Request
    actions: list[Action]

    @property
    def turn(self) -> Matrices | None:
        """The matrices of a step that the guard judges. Crops and resizes only stretch, which doesn't count."""
        step = self.slot.step
        return self.actions[0].matrices if step.turns and isinstance(step, GeometricStep) else None  # type: ignore[union-attr]


def _draw(slot: Slot, keys: Keys, size: Sizes, chosen: Bools | None) -> Draw:
    on, chance = chosen, getattr(slot.step, "p", 1.0)
    if chance < 1:
        on = Stream(keys, slot.stream).block(1)[0] < chance
        on = on if chosen is None else on & chosen
    request = Request(Stream(keys, slot.stream, first=1), size, chosen, on)
    return Draw(slot, request, slot.step.act(request))


def sample(
    slots: Sequence[Slot], keys: Keys, size: Sizes, foreign_sizes: Sequence[Sizes] | None
) -> list[Draw]:
    """`foreign_sizes` are what the foreign steps have given so far; None assumes that they keep the size.

    Past the first foreign step that has yet to run, only what the guard needs is drawn.
    """
    draws = []
    picks: dict[int, Ints] = {}
    pending, blind = list(foreign_sizes or ()), False
    for slot in slots:
        step = slot.step
        if blind and not (step.turns or isinstance(step, _CHOOSERS)):
            continue
        draw = _draw(slot, keys, size, slot.gate and picks[slot.gate[0]] == slot.gate[1])
        draws.append(draw)
        if isinstance(step, _CHOOSERS):
            picks[slot.stream] = np.where(draw.request.mask, step.pick(draw.request.rng), -1)
        for action in draw.actions:
            if isinstance(action, Move):
                size = action.sizes
            elif isinstance(action, Foreign) and foreign_sizes is not None:
                blind = not pending
                size = size if blind else pending.pop(0)
                draw.actions[0] = action._replace(sizes=size)
    return draws


def enforce(rules: Rules, draws: list[Draw], keys: Keys, labels: Ints) -> tuple[list[Draw], Ints, Ints]:
    """The draws made safe, the labels that are then true, and each sample's verdict."""
    guarded = rules.guarded(labels)
    draws = [
        draw._replace(actions=[draw.actions[0]._replace(guarded=guarded)])
        if draw.actions and isinstance(draw.actions[0], Foreign)
        else draw
        for draw in draws
    ]
    turning = {index: draw for index, draw in enumerate(draws) if draw.turn is not None}
    verdicts, judged = np.zeros(len(labels), np.int64), labels.copy()
    rows = np.flatnonzero(guarded)
    if not turning or not len(rows):
        return draws, labels, verdicts
    judged[rows] = rules.judge(labels[rows], _orientation(list(turning.values()))[rows])

    blocked = np.flatnonzero(judged == FORBIDDEN)
    if len(blocked):
        # All redraws are made at once, and each sample takes its first that passes.
        rows = blocked.repeat(REDRAWS)
        tried = derive(keys[rows], np.arange(len(rows)) % REDRAWS)
        redrawn = [
            _draw(slot, tried, request.size[rows], None if request.chosen is None else request.chosen[rows])
            for slot, request, _ in turning.values()
        ]
        outcomes = rules.judge(labels[rows], _orientation(redrawn))
        first = (outcomes != FORBIDDEN).reshape(-1, REDRAWS).argmax(1) + np.arange(len(blocked)) * REDRAWS
        keys = keys.copy()
        keys[blocked], judged[blocked] = tried[first], outcomes[first]
        allowed = judged != FORBIDDEN
        for index, (slot, request, _) in turning.items():
            chosen = allowed if request.chosen is None else allowed & request.chosen
            draws[index] = _draw(slot, keys, request.size, chosen)
        verdicts[blocked] = np.where(allowed[blocked], Verdict.REDRAWN, Verdict.BLOCKED)
        judged = np.where(allowed, judged, labels)
    verdicts[judged != labels] = Verdict.RELABELED
    return draws, judged, verdicts


def turns(draws: Sequence[Draw]) -> tuple[Matrices, ...]:
    return tuple(turn for draw in draws if (turn := draw.turn) is not None)


def _orientation(draws: Sequence[Draw]) -> Matrices:
    return orientation(turns(draws), len(draws[0].request.size))
