"""The one owner of a loader's epoch, and of its place in that epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from torch.utils.data import IterableDataset

from augreg.core.checks import integer
from augreg.data.loading.listening import Listener

Result = TypeVar("Result")

MAX_EPOCH = 2**62


class Place(NamedTuple):
    epoch: int = 0
    batch: int = 0


@dataclass
class Position:
    """Each iteration is the next epoch, unless someone has set another."""

    reached: Place  # just after the last batch that was yielded
    upcoming: Place  # where the next iteration starts
    explicit: bool = False  # whether `upcoming` was asked for, and not just counted to

    def set_epoch(self, epoch: int) -> None:
        """Setting the epoch of a restored place keeps that place."""
        self.seek(self.upcoming if epoch == self.upcoming.epoch else Place(epoch))

    def seek(self, place: Place) -> None:
        self.reached, self.upcoming, self.explicit = place, place, True

    def begin(self) -> Place:
        self.reached, self.upcoming, self.explicit = self.upcoming, Place(self.upcoming.epoch + 1), False
        return self.reached

    def finish(self, epoch: int) -> None:
        self.reached = max(Place(epoch + 1), self.upcoming)


class Epochs:
    """Keeps a position in step with the samplers, or the iterable data set, that have a `set_epoch` of their own.

    They are given outermost first. A call on any of them moves the position, and the first is told each epoch.
    """

    def __init__(self, subjects: Iterable[object] = ()) -> None:
        self._position = Position(Place(), Place())
        self.listen_to(subjects)
        if epoch := next((one.last_epoch for one in self.listeners if one.last_epoch), None):
            self._position.set_epoch(max(epoch, 0))

    def listen_to(self, subjects: Iterable[object]) -> None:
        self.listeners = [Listener(one) for one in subjects if callable(getattr(one, "set_epoch", None))]

    @property
    def position(self) -> Position:
        for listener in reversed(self.listeners):
            if (epoch := listener.new_epoch()) is not None:
                self._position.set_epoch(epoch)
        return self._position

    def set_epoch(self, epoch: int) -> None:
        self.position.set_epoch(integer("epoch", epoch, 0, MAX_EPOCH))

    def begin(self) -> Place:
        explicit, place = self.position.explicit, self._position.begin()
        for subject in [listener.subject for listener in self.listeners[:1]]:
            # A sampler that hides its epoch may have been set before the loader was built. That must stand.
            if explicit or place.epoch or hasattr(subject, "epoch") or isinstance(subject, IterableDataset):
                self.ignoring_epochs(subject.set_epoch, place.epoch)
        return place

    def ignoring_epochs(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Call `function`, and ignore the epochs that it sets: some samplers count them for themselves."""
        _ = self.position  # what was set before still counts
        result = function(*arguments)
        for listener in self.listeners:
            listener.ignore()
        return result
