"""What a search may try, by a brief audit of the training images."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from augreg.guard import Guard
from augreg.lab.auditing.screening import screen
from augreg.lab.auditing.views import POSE_VIEWS
from augreg.lab.studies.jobs import Bench, Task
from augreg.lab.training.splits import sample

_AUDITED_PER_CLASS, _FEWEST_AUDITED = 40, 1000


@dataclass(frozen=True)
class Allowed:
    """What an audit found. `limits` has only the steps that harm.

    `recognized` is, by pose, the fraction of the images that the probe still recognizes. It is empty if the
    probe was too weak to say.
    """

    guard: Guard | None = None
    limits: dict[str, float] = field(default_factory=dict)
    recognized: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> Allowed:
        guard = record["guard"] and Guard(record["guard"]["classes"], record["guard"]["max_angle"])
        return cls(guard, record["limits"], record["recognized"])


@dataclass(frozen=True)
class Audit(Task):
    """Its record is for `Allowed.read`. It sees training images only."""

    seed: int
    deadline: float | None

    def perform(self, bench: Bench) -> Mapping[str, object]:
        splits = bench.folds.splits(0)
        images = sample(splits.train, max(_FEWEST_AUDITED, _AUDITED_PER_CLASS * len(splits.classes)))
        found = screen(images, splits.classes, seed=self.seed, device=bench.device, progress=False)
        judged = [one for one in found.findings.findings if one.judged]
        return {
            "guard": found.guard.to_config() if found.findings.guard_table else None,
            "limits": {name: one.limit for name, one in found.limits.items() if one.limit is not None},
            "recognized": {
                pose: fmean(one.views[POSE_VIEWS[pose]].recognized.value for one in judged)
                / fmean(one.upright.value for one in judged)
                for pose in ("hflip", "vflip", "rot90")
                if len(judged) > 1
            },
        }
