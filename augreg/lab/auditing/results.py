"""What an audit found, as swaps, as a guard and as JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

from augreg import _old_pickles
from augreg.guard import Guard
from augreg.lab.auditing.check import NEAR_POSE, PipelineCheck
from augreg.lab.auditing.evidence import Gap, Proportion
from augreg.lab.auditing.strengths.limits import Harm, Limit
from augreg.lab.auditing.strengths.own_steps import StepCheck
from augreg.lab.auditing.verdicts import ClassFindings, Finding, Verdict
from augreg.lab.auditing.views import ANGLE_STEP, OTHER_POSES, POSE_NAMES, POSE_VIEWS, ROTATIONS, View
from augreg.lab.training.models import ModelSpec


@dataclass(frozen=True)
class Swap:
    """`a` in `pose` looks like `b`. `forward` is how often it is taken for `b`, and `back` the reverse."""

    a: str
    b: str
    pose: str
    forward: Proportion = field(repr=False)
    back: Proportion = field(repr=False)
    gap: Gap = field(repr=False)

    def reversed(self) -> "Swap":
        """The same swap seen from `b`: if a in rot90 is b, then b in rot270 is a."""
        return Swap(
            self.b, self.a, POSE_NAMES[POSE_VIEWS[self.pose].inverse], self.back, self.forward, self.gap
        )


@dataclass(frozen=True, repr=False)
class Results:
    findings: list[ClassFindings]
    own_model: bool
    seed: int
    check: PipelineCheck | None = None
    network: ModelSpec | None = None  # where one was named in place of the usual probe
    limits: dict[str, Limit] | None = None
    strength_accuracy: float | None = None  # of the probe that found the limits
    step_check: StepCheck | None = None

    @property
    def conclusive(self) -> bool:
        """Whether at least half the classes could be judged. If not, an empty `swaps` means nothing."""
        judged = [found.judged for found in self.findings if found.images]
        return sum(judged) >= max(2, len(judged) / 2)

    @property
    def accuracy(self) -> float:
        """On upright held-out images, with every class counting the same."""
        recalls = [found.upright.value for found in self.findings if found.upright.total]
        return sum(recalls) / max(1, len(recalls))

    @property
    def swaps(self) -> list[Swap]:
        return self._pairs(resembling=False)

    @property
    def resemblances(self) -> list[Swap]:
        return self._pairs(resembling=True)

    @property
    def rotation_swaps(self) -> dict[str, tuple[View, str]]:
        """For each class that some rotation makes into another, the smallest such rotation and that class."""
        return {
            found.name: (view, self.findings[found.views[view].other].name)
            for found in self.findings
            for view in reversed(ROTATIONS)
            if found.views[view].verdict == Verdict.SWAPS
        }

    @property
    def guard_table(self) -> dict[str, dict[str, str]]:
        """The classes that have a swap, with their swaps and then the poses that keep their label."""
        table = {}
        for found in self.findings:
            verdicts = {view: found.views[view].verdict for view in OTHER_POSES}
            swapping = [view for view in OTHER_POSES if verdicts[view] == Verdict.SWAPS]
            # An entry implies its inverse, so both must hold.
            keeping = [v for v in OTHER_POSES if verdicts[v] == verdicts[v.inverse] == Verdict.KEEPS]
            if swapping:
                table[found.name] = {
                    **{POSE_NAMES[view]: self.findings[found.views[view].other].name for view in swapping},
                    **{POSE_NAMES[view]: found.name for view in keeping},
                }
        return table

    @property
    def guard(self) -> Guard:
        table = self.guard_table
        rotations = [abs(view.signed) for name, (view, _) in self.rotation_swaps.items() if name in table]
        return Guard(table, max(5, min([NEAR_POSE, *(rotation - ANGLE_STEP for rotation in rotations)])))

    def to_dict(self) -> dict[str, Any]:
        """The contents of audit.json, less its version."""
        return {
            "swaps": list(map(_pair, self.swaps)),
            "conclusive": self.conclusive,
            "model": "given" if self.own_model else "probe",
            "network": self.network and self.network.describe(),
            "accuracy": round(self.accuracy, 4),
            "seed": self.seed,
            "resemblances": list(map(_pair, self.resemblances)),
            "check": self.check and asdict(self.check),
            "classes": {found.name: self._class(found) for found in self.findings},
            **(
                {}
                if self.limits is None
                else {"limits": {name: _limit(one) for name, one in self.limits.items()}}
            ),
            **({"steps": _steps(self.step_check)} if self.step_check else {}),
        }

    def _pairs(self, resembling: bool) -> list[Swap]:
        pairs: dict[tuple[int, int, str], Swap] = {}
        for a, found in enumerate(self.findings):
            for view in OTHER_POSES:
                finding, pose = found.views[view], POSE_NAMES[view]
                if finding.gap and (finding.resembles if resembling else finding.verdict == Verdict.SWAPS):
                    other = self.findings[finding.other]
                    swap = Swap(
                        found.name,
                        other.name,
                        pose,
                        finding.taken,
                        other.views[view.inverse].taken,
                        finding.gap,
                    )
                    pairs.setdefault((min(a, finding.other), max(a, finding.other), pose), swap)
        order = list(POSE_VIEWS)
        return [pairs[key] for key in sorted(pairs, key=lambda key: (*key[:2], order.index(key[2])))]

    def _class(self, found: ClassFindings) -> dict[str, Any]:
        rotation = found.first_confusion
        return {
            "images": found.images,
            "judged": found.judged,
            "recognized": _proportion(found.upright),
            "confused_from": rotation
            and {"degrees": rotation.signed, "with": self.findings[found.views[rotation].other].name},
            "poses": {POSE_NAMES[view]: self._finding(found.views[view]) for view in OTHER_POSES},
        }

    def _finding(self, finding: Finding) -> dict[str, Any]:
        return {
            "verdict": finding.verdict.value,
            "recognized": _proportion(finding.recognized),
            "other": self.findings[finding.other].name if finding.taken.hits else None,
            "taken": _proportion(finding.taken),
            **_gap(finding.gap),
        }


def _proportion(proportion: Proportion) -> dict[str, Any]:
    return {
        "share": round(proportion.value, 4),
        "interval": [round(proportion.low, 4), round(proportion.high, 4)],
        "of": proportion.total,
    }


def _harm(harm: Harm) -> dict[str, Any]:
    return {"a": harm.a, "b": harm.b, "strength": harm.strength}


def _limit(limit: Limit) -> dict[str, Any]:
    return {"limit": limit.limit, "conclusive": limit.conclusive, "harms": list(map(_harm, limit.harms))}


def _steps(check: StepCheck) -> dict[str, Any]:
    harmful = [
        {
            "step": one.step,
            "safe": one.safe,
            "harms": {name: list(map(_harm, own)) for name, own in one.harms.items()},
        }
        for one in check.harmful
    ]
    return {"harmful": harmful, "untried": check.untried, "doubtful": check.doubtful}


def _gap(gap: Gap | None) -> dict[str, float | None]:
    return {name: gap and round(getattr(gap, name), 2) for name in Gap._fields}


def _pair(swap: Swap) -> dict[str, Any]:
    evidence = {"forward": _proportion(swap.forward), "back": _proportion(swap.back), **_gap(swap.gap)}
    return {"a": swap.a, "b": swap.b, "pose": swap.pose, **evidence}


__getattr__ = _old_pickles.module_getattr(__name__)
