"""albumentations' ways to combine transforms."""

from __future__ import annotations

from typing import Any

from augreg.conversion.context import Context
from augreg.conversion.rules import rule
from augreg.steps import OneOf, SomeOf
from augreg.steps.base import Step


@rule("A.Compose", "A.ReplayCompose", "A.Sequential", becomes="Group")
def compose(t: Any, at: Context) -> list[Step]:
    return at.sequence(t.transforms)


@rule("A.NoOp", becomes="Identity")
def no_op(t: Any, at: Context) -> list[Step]:
    return []


@rule("A.OneOf", becomes="OneOf")
def one_of(t: Any, at: Context) -> list[Step]:
    """A child's `p` is its weight, and a picked child always runs."""
    steps, weights = at.alternatives(t.transforms, forced=True), [child.p for child in t.transforms]
    return (
        [OneOf(tuple(steps), tuple(weights) if len(set(weights)) > 1 else None)] if len(steps) > 1 else steps
    )


@rule("A.OneOrOther", becomes="OneOf", own_p=True)
def one_or_other(t: Any, at: Context) -> Step:
    steps = at.alternatives([t.transforms[0], t.transforms[-1]], forced=True)
    return OneOf(tuple(steps), (t.p, 1 - t.p))


@rule("A.SomeOf", "A.RandomOrder", becomes="SomeOf", own_p=True)
def some_of(t: Any, at: Context) -> list[Step]:
    """`n` is 1 by default. `RandomOrder` is `shuffle=True`."""
    if not (t.n and t.transforms and t.p):
        return []
    step = SomeOf(tuple(at.alternatives(t.transforms)), t.n, t.replace, type(t).__name__ == "RandomOrder")
    return at.with_chance([step], t.p, "A.SomeOf")  # its own `p` holds even as the pick of a OneOf
