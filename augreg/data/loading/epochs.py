"""The one owner of a loader's epoch, and of its position in that epoch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import get_worker_info

from augreg.core.checks import integer
from augreg.data.loading.watch import shown_epoch, watch

MAX_EPOCH = 2**62


class Epochs:
    """Each iteration is the next epoch, unless someone has named another.

    `followers` are the objects with a `set_epoch` of their own, outermost first: a batch sampler, a sampler or an
    iterable data set. A call on one of them counts as a call on this, and the first is told each epoch as it begins.
    """

    def __init__(self, followers: Iterable[Any] = (), workers: int = 0) -> None:
        self._next = (0, 0)  # the next iteration's epoch and first batch
        self._position = (0, 0)
        self.running = -1  # the epoch that began last
        self.exhausted = False  # whether its sampler has run out
        self.named = False  # whether the next epoch was asked for, and not just counted to
        # Accelerate counts from 0 again after it restores a state. The offset carries its count on from there.
        self._told, self._offset, self._restoring = 0, 0, False
        self._restored = torch.full((max(workers, 1),), -1, device="cpu")  # a slot for each worker
        self._workers = workers
        self._share()
        self.follow(followers)
        for follower, calls in reversed(self._watched):
            epoch = calls.epoch if shown_epoch(follower) is None else shown_epoch(follower)
            if epoch is not None and epoch > 0:
                self._move(epoch)

    def follow(self, followers: Iterable[Any]) -> None:
        self._watched = [(one, watch(one)) for one in followers if callable(getattr(one, "set_epoch", None))]
        self._heard = [calls.count for _, calls in self._watched]

    @property
    def followed(self) -> bool:
        return bool(self._watched)

    def set_epoch(self, epoch: int) -> None:
        self.listen()
        self._move(integer("epoch", epoch, 0, MAX_EPOCH))

    def seek(self, epoch: int, batch: int) -> None:
        self.listen()
        self._next = self._position = (epoch, batch)
        self.named, self._offset = True, 0

    def upcoming(self) -> tuple[int, int]:
        """The next iteration's epoch and first batch."""
        self.listen()
        return self._next

    def position(self) -> tuple[int, int]:
        """The epoch, and how many of its batches have been yielded."""
        self.listen()
        return self._position

    def begin(self) -> tuple[int, int]:
        """Start an iteration: its epoch and first batch."""
        self.listen()
        if (restored := max(self._restored.tolist())) >= 0:
            self._restored.fill_(-1)
            self._next, self.named, self._restoring = (restored, 0), True, True
        epoch, _ = self._position = self._next
        if self._restoring:
            self._offset = epoch - self._told
        # A sampler that hides its epoch may have been set before the loader was built. That must stand.
        if self._watched and (self.named or epoch or hasattr(self._watched[0][0], "epoch")):
            self._tell(epoch)
        self._next, self.running, self.exhausted, self.named = (epoch + 1, 0), epoch, False, False
        return self._position

    def reach(self, epoch: int, batch: int) -> None:
        self.listen()
        self._position = (epoch, batch)

    def finish(self, epoch: int) -> None:
        self.listen()
        self._position = max((epoch + 1, 0), self._next)

    def restore(self, epoch: int) -> None:
        """Make the next iteration `epoch`, from any process: torchdata restores a data set in its workers."""
        worker = get_worker_info()
        self._restored[0 if worker is None else worker.id % len(self._restored)] = epoch

    def listen(self) -> None:
        """Take up what the followers have been told."""
        told = None
        for n, (follower, calls) in enumerate(self._watched):
            if (shown := shown_epoch(follower)) != calls.attribute:
                calls.count, calls.epoch, calls.attribute = calls.count + 1, shown, shown
            if calls.count != self._heard[n]:
                self._heard[n], told = calls.count, calls.epoch if told is None else told
        if told is not None:
            self._move(told)

    def ignore(self) -> None:
        """Pass over what the followers have been told since `listen`: some count epochs for themselves."""
        for (follower, calls), heard in zip(self._watched, self._heard, strict=True):
            calls.count, calls.attribute = heard, shown_epoch(follower)

    def _tell(self, epoch: int) -> None:
        self._watched[0][0].set_epoch(epoch)
        self.ignore()

    def _move(self, told: int) -> None:
        epoch = told + self._offset
        if epoch != self._next[0]:  # or a restored place in that epoch would be lost
            self._next = (epoch, 0)
        self._position, self._told, self.named, self._restoring = self._next, told, True, False

    def _share(self) -> None:
        if self._workers:
            self._restored.share_memory_()

    def detached(self) -> Epochs:
        """What a spawned worker needs. It has no samplers, which need not be picklable."""
        copy = object.__new__(Epochs)
        vars(copy).update(vars(self), _watched=[], _heard=[])
        return copy

    def __getstate__(self) -> dict[str, Any]:
        self.listen()
        return vars(self) | {"_watched": [follower for follower, _ in self._watched]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.follow(state["_watched"])
        self._share()


class EpochSampler:
    """Stands for a sampler that has no `set_epoch`, in the place where trainers look for one."""

    def __init__(self, sampler: Any, epochs: Epochs) -> None:
        vars(self).update(_sampler=sampler, set_epoch=epochs.set_epoch)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return type(self._sampler)  # trainers ask whether it is a RandomSampler

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sampler, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._sampler, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._sampler.__reduce_ex__(protocol)

    def __iter__(self) -> Any:
        return iter(self._sampler)

    def __len__(self) -> int:
        return len(self._sampler)
