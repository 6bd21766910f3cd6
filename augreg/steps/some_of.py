"""A step that gives each sample several of its steps, in the written order or in a random one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from augreg.core.checks import flag, integer
from augreg.core.rng import Ints, Stream
from augreg.steps.base import DrawRequest, Step, Traits
from augreg.steps.choices import Part, conditional_steps

_MOST_PICKS = 32


@dataclass(frozen=True)
class SomeOf(Step):
    """Pick `n` of `steps` for each sample, all with the same chance. A picked step's own `p` still applies.

    Args:
        steps: The steps to pick from.
        n: How many to pick. By default all, which with `shuffle` gives a random order.
        replace: Whether a step can be picked more than once.
        shuffle: Whether they run in a random order, and not in the written one.
        p: The chance that a sample gets any.

    Examples:
        >>> step = ar.SomeOf([ar.Rotate(15), ar.Blur(), ar.Gamma()], n=2)
        >>> ar.Pipeline([step])(np.zeros((8, 8, 3), np.uint8)).shape
        torch.Size([3, 8, 8])
    """

    steps: tuple[Step, ...]
    n: int | None = None
    replace: bool = False
    shuffle: bool = False
    p: float = 1.0

    def checked(self) -> dict[str, Any]:
        steps, replace = conditional_steps(self.steps), flag("replace", self.replace)
        return {
            "steps": steps,
            "n": None if self.n is None else integer("n", self.n, 1, _MOST_PICKS if replace else len(steps)),
            "replace": replace,
            "shuffle": flag("shuffle", self.shuffle),
        }

    @property
    def traits(self) -> Traits:
        # In the written order and with no repeats, each step is simply in or out, and so appears in the plan once.
        turns = (self.n or len(self.steps)) if self.shuffle or self.replace else len(self.steps)
        return Traits(branches=(tuple(Turn(self, index) for index in range(turns)),))

    def picks(self, rng: Stream) -> Ints:
        """(n, samples): the steps of each sample, in the order that they run in."""
        n = self.n or len(self.steps)
        if self.replace:
            picks = rng.block(n, 0, len(self.steps)).astype(np.int64)
        else:
            picks = rng.block(len(self.steps)).argsort(0)[:n]
        return picks if self.shuffle else np.sort(picks, axis=0)


class Turn(Part):
    """One place in the order of a SomeOf."""

    def __init__(self, owner: SomeOf, index: int) -> None:
        self.owner, self.index = owner, index
        self.takes_any = owner.shuffle or owner.replace

    @property
    def traits(self) -> Traits:
        steps = self.owner.steps if self.takes_any else (self.owner.steps[self.index],)
        return Traits(branches=tuple((step,) for step in steps), picks=True)

    def pick_branches(self, request: DrawRequest) -> Ints:
        picks = self.owner.picks(request.rng)
        return picks[self.index] if self.takes_any else np.where((picks == self.index).any(0), 0, -1)
