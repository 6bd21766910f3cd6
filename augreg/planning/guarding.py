"""Enforce the guard: redraw the orientations that it forbids, and relabel where it allows that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from augreg.core.rng import Ints, derive
from augreg.guard.rules import FORBIDDEN, Rules
from augreg.ops.blending import blend
from augreg.ops.plan import Classes, GuardOutcome, Samples
from augreg.ops.stages import Bools, Effect, External
from augreg.planning.draws import Draws, SlotDraw, draw, orientations
from augreg.steps.base import Move

REDRAWS = 8  # a power of two


class Enforced(NamedTuple):
    draws: Draws
    classes: Classes  # those that are true after the draws
    outcomes: Ints
    guarded: Bools  # the samples that show a guarded class


def enforce(rules: Rules, draws: Draws, samples: Samples) -> Enforced:
    """A sample passes only if every class that it shows does."""
    assert samples.classes is not None
    count, (indexes, class_rows) = len(samples.keys), samples.classes
    listed = rules.guarded(indexes).nonzero()[0]
    rows, labels = listed if class_rows is None else class_rows[listed], indexes[listed]
    guarded, outcomes = np.zeros(count, bool), np.zeros(count, np.int64)
    guarded[rows] = True
    draws = [_told_who_is_guarded(drawn, guarded) for drawn in draws]
    orienting = {
        at: drawn
        for at, drawn in enumerate(draws)
        if drawn and drawn.slot.traits.changes_orientation and drawn.slot.traits.moves_pixels
    }
    if not orienting or not len(rows):
        return Enforced(draws, samples.classes, outcomes, guarded)

    first, judged = rules.first_allowed(labels, rows, orientations(draws, count))
    failed = first == FORBIDDEN
    if len(blocked := failed.nonzero()[0]):
        # All redraws are made at once, and each sample takes its first that passes.
        tries = blocked.repeat(REDRAWS)
        attempts = np.arange(len(tries)) & (REDRAWS - 1)
        tried = Samples(derive(samples.keys[tries], attempts), samples.sizes.take(tries, 0))
        redrawn = orientations(
            [_again(drawn, tried, tries, None) for drawn in orienting.values()], len(tries)
        )
        retried = failed[rows]
        first, judged[retried] = rules.first_allowed(
            labels[retried], blocked.searchsorted(rows[retried]), redrawn, REDRAWS
        )

        lucky, keys = first != FORBIDDEN, samples.keys.copy()
        keys[blocked], failed[blocked] = tried.keys[np.arange(0, len(tries), REDRAWS) + first * lucky], ~lucky
        final, allowed = samples._replace(keys=keys), None if lucky.all() else ~failed
        for at, drawn in orienting.items():
            draws[at] = _again(drawn, final, None, allowed)
        outcomes[blocked] = np.where(lucky, GuardOutcome.REDRAWN, GuardOutcome.BLOCKED)
    outcomes[rows[judged != labels]] = GuardOutcome.RELABELED
    indexes = indexes.copy()
    indexes[listed] = judged
    return Enforced(draws, Classes(indexes, class_rows), outcomes, guarded)


def judges_sizes(draws: Draws) -> bool:
    """Whether a redraw may change the size that later steps get."""
    return any(
        isinstance(move, Move) and move.sizes is not drawn.request.size
        for drawn in draws
        if drawn and drawn.slot.traits.changes_orientation
        for move in drawn.actions
    )


def _again(drawn: SlotDraw, samples: Samples, origins: Ints | None, allowed: Bools | None) -> SlotDraw | None:
    """The same slot with other keys. Samples keep their branch. `origins` are their rows in the first draw."""
    reached = allowed
    if drawn.request.rows is not None:
        reached = np.zeros(len(drawn.sizes), bool)
        reached[drawn.request.rows] = True if allowed is None else allowed[drawn.request.rows]
        reached = reached if origins is None else reached[origins]
    sizes = drawn.sizes if origins is None else drawn.sizes.take(origins, 0)
    rows = None if reached is None else reached.nonzero()[0]
    return draw(drawn.slot, samples, sizes, rows, drawn.request.class_names)


def _told_who_is_guarded(drawn: SlotDraw | None, guarded: Bools) -> SlotDraw | None:
    """Guarded samples skip what the guard can't judge."""
    if not drawn or not drawn.actions:
        return drawn
    action = drawn.actions[0]
    if isinstance(action, External):
        return drawn._replace(actions=[action._replace(guarded=drawn.request.select(guarded))])
    if isinstance(action, Effect) and action.operation is blend:
        weight = action.parameters["weight"] * ~drawn.request.select(guarded)
        return drawn._replace(actions=[action._replace(parameters={"weight": weight})])
    return drawn
