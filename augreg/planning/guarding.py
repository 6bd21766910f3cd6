"""Enforce the guard: redraw the orientations that it forbids, and relabel where it allows that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from augreg.core.rng import Floats, Ints, derive
from augreg.guard.rules import FORBIDDEN, Rules
from augreg.ops.plan import Classes, GuardOutcome, Samples
from augreg.ops.stages import Bools, External
from augreg.planning.draws import Draw, Draws, draw, orientations

REDRAWS = 8


class Enforced(NamedTuple):
    draws: Draws
    classes: Classes  # those that are true after the draws
    outcomes: Ints
    guarded: Bools  # the samples that show a guarded class


def enforce(rules: Rules, draws: Draws, samples: Samples) -> Enforced:
    """A sample passes only if every class that it shows does."""
    assert samples.classes is not None
    count, (indexes, class_rows) = len(samples.keys), samples.classes
    listed = np.flatnonzero(rules.guarded(indexes))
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

    judged = rules.judge(labels, orientations(draws, count)[rows])
    failed = np.zeros(count, bool)
    failed[rows[judged == FORBIDDEN]] = True
    if len(blocked := np.flatnonzero(failed)):
        # All redraws are made at once, and each sample takes its first that passes.
        tries = blocked.repeat(REDRAWS)
        tried = Samples(derive(samples.keys[tries], np.arange(len(tries)) % REDRAWS), samples.sizes[tries])
        redrawn = [_again(drawn, tried, tries, None) for drawn in orienting.values()]
        retried = np.flatnonzero(failed[rows])
        owners = blocked.searchsorted(rows[retried])
        results = _judge_tries(rules, labels[retried], orientations(redrawn, len(tries)), owners)
        passed = np.logical_and.reduceat(results != FORBIDDEN, owners.searchsorted(np.arange(len(blocked))))
        first, lucky = passed.argmax(1), passed.any(1)
        judged[retried] = np.where(
            lucky[owners], results[np.arange(len(owners)), first[owners]], labels[retried]
        )

        keys, allowed = samples.keys.copy(), np.ones(count, bool)
        keys[blocked], allowed[blocked] = tried.keys[np.arange(len(blocked)) * REDRAWS + first], lucky
        for at, drawn in orienting.items():
            draws[at] = _again(drawn, samples._replace(keys=keys), None, None if lucky.all() else allowed)
        outcomes[blocked] = np.where(lucky, GuardOutcome.REDRAWN, GuardOutcome.BLOCKED)
    outcomes[rows[judged != labels]] = GuardOutcome.RELABELED
    indexes = indexes.copy()
    indexes[listed] = judged
    return Enforced(draws, Classes(indexes, class_rows), outcomes, guarded)


def _judge_tries(rules: Rules, labels: Ints, tries: Floats, owners: Ints) -> Ints:
    """(labels, REDRAWS): each label's result in each try of the sample that shows it."""
    own = tries.reshape(-1, REDRAWS, 2, 2)[owners].reshape(-1, 2, 2)
    return rules.judge(labels.repeat(REDRAWS), own).reshape(-1, REDRAWS)


def _again(drawn: Draw, samples: Samples, origins: Ints | None, allowed: Bools | None) -> Draw | None:
    """The same slot with other keys. Samples keep their branch. `origins` are their rows in the first draw."""
    reached = allowed
    if drawn.request.rows is not None:
        reached = np.zeros(len(drawn.sizes), bool)
        reached[drawn.request.rows] = True if allowed is None else allowed[drawn.request.rows]
        reached = reached if origins is None else reached[origins]
    sizes = drawn.sizes if origins is None else drawn.sizes[origins]
    rows = None if reached is None else np.flatnonzero(reached)
    return draw(drawn.slot, samples, sizes, rows, drawn.request.class_names)


def _told_who_is_guarded(drawn: Draw | None, guarded: Bools) -> Draw | None:
    if drawn and drawn.actions and isinstance(external := drawn.actions[0], External):
        return drawn._replace(actions=[external._replace(guarded=drawn.request.select(guarded))])
    return drawn
