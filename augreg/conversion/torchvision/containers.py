"""torchvision's ways to combine transforms."""

from __future__ import annotations

from typing import Any

from augreg.conversion.context import Context
from augreg.conversion.rules import rule
from augreg.steps import OneOf, SomeOf
from augreg.steps.base import Step


@rule("tv.Compose", "tv.RandomApply", becomes="Group")
def compose(t: Any, at: Context) -> list[Step]:
    return at.sequence(t.transforms)


@rule("nn.Sequential", becomes="Group")
def sequential(t: Any, at: Context) -> list[Step]:
    return at.sequence(t)


@rule("tv.Identity", "nn.Identity", becomes="Identity")
def identity(t: Any, at: Context) -> list[Step]:
    return []


@rule("tv.RandomChoice", becomes="OneOf", own_p=True)
def random_choice(t: Any, at: Context) -> Step:
    """`p` is `weights`."""
    weights = tuple(t.p) if t.p is not None and len(set(t.p)) > 1 else None
    return OneOf(tuple(at.alternatives(t.transforms)), weights)


@rule("tv.RandomOrder", becomes="SomeOf")
def random_order(t: Any, at: Context) -> Step:
    """`shuffle=True`."""
    return SomeOf(tuple(at.alternatives(t.transforms)), shuffle=True)
