"""What the route asks of a pipeline's targets: class labels, one declared target, or a dict of those."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import torch

from augreg.ops.plan import Classes, Plan, Regions
from augreg.ops.stages import Sizes


class Read(NamedTuple):
    """A batch's targets, checked and in the form that their kind works on."""

    values: Any
    classes: Classes | None = None  # for the guard. The plan holds what they become, in the same order
    regions: Regions | None = None


class Follower(Protocol):
    """Targets, bound to one program."""

    needed_by: str | None  # the step that can't work without targets, if there is one

    def read(self, values: Any, sizes: Sizes, single: bool, frames: int = 1) -> Read:
        """Check the user's targets, for images of `sizes`. With `single`, `values` is one sample's."""

    def follow(self, values: Any, plan: Plan, single: bool, device: torch.device) -> Any:
        """The targets that are true after `plan`, from `Read.values`."""
