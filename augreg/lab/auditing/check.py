"""Which wrong labels a pipeline would give, by the audit's findings."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from augreg.guard import poses
from augreg.lab.auditing.verdicts import ClassFindings, Verdict
from augreg.lab.auditing.views import ANGLE_STEP, POSE_VIEWS, View
from augreg.pipeline import Pipeline
from augreg.planning.reflection import mirrorings
from augreg.steps import LabelNoise

NEAR_POSE = 30  # degrees within which a sample counts as being in a pose, as for a guard by default
_DRAWS, _DRAWS_AT_RISK = 1_000, 20_000  # per class; the second sees a chance of 1 in 5,000 nearly always


@dataclass(frozen=True)
class WrongLabel:
    """`share` of the samples of class `name` come out looking like `looks_like`, with the label `labeled`."""

    name: str
    looks_like: str
    labeled: str
    share: float


@dataclass(frozen=True)
class PipelineCheck:
    wrong: list[WrongLabel]
    unrecognized: dict[
        str, float
    ]  # the fraction of each class that lands in a pose where it is not recognized
    unjudged: list[str]  # classes that are flipped or rotated, and that the audit can't speak for
    opaque: list[str]  # classes with a swap that an Albumentations step may flip or rotate outside the plan
    passed: bool


def check_pipeline(
    pipeline: Pipeline, findings: list[ClassFindings], size: np.ndarray, conclusive: bool
) -> PipelineCheck:
    """Draw plans for each class, for images of `size`. No pixel is touched."""
    names = [found.name for found in findings]
    # Label noise is wrong on purpose.
    steps = tuple(step for step in pipeline.steps if not isinstance(step, LabelNoise))
    pipeline = Pipeline.from_spec(replace(pipeline.spec, steps=steps))
    hidden_rotations = bool(pipeline.route.program.first(lambda t: t.is_external and t.changes_orientation))
    rules = pipeline.guard and pipeline.guard.bind(names)
    wrong, unrecognized, unjudged, opaque = [], {}, [], []
    for label, found in enumerate(findings):
        at_risk = any(finding.verdict == Verdict.SWAPS for finding in found.views.values())
        draws = _DRAWS_AT_RISK if at_risk else _DRAWS
        mistakes: Counter[tuple[int, int]] = Counter()
        lost = moved = 0
        for (pose, angle, given), count in _outcomes(pipeline, size, label, draws).items():
            seen = [found.views[view] for view in (angle, pose) if view is not None]
            verdicts = [finding.verdict for finding in seen]
            moved += pose != POSE_VIEWS["identity"]
            if Verdict.SWAPS in verdicts:
                mistakes[seen[verdicts.index(Verdict.SWAPS)].other, given] += count
            elif Verdict.KEEPS in verdicts:
                mistakes[label, given] += count
            elif verdicts[:1] == [Verdict.UNRECOGNIZED] and given == label:
                lost += count
        wrong += [
            WrongLabel(found.name, names[true], names[given], count / draws)
            for (true, given), count in mistakes.most_common()
            if true != given
        ]
        unseen = hidden_rotations and not (rules and rules.guarded(np.array([label]))[0])
        if lost:
            unrecognized[found.name] = lost / draws
        if not found.judged and found.images and (moved or unseen):
            unjudged.append(found.name)
        if at_risk and unseen:
            opaque.append(found.name)
    return PipelineCheck(
        wrong, unrecognized, unjudged, opaque, not (wrong or opaque or (unjudged and not conclusive))
    )


def _outcomes(
    pipeline: Pipeline, size: np.ndarray, label: int, draws: int
) -> Counter[tuple[View | None, View | None, int]]:
    """How often a sample lands near each pose and each measured rotation, and with which label."""
    outcomes: Counter[tuple[View | None, View | None, int]] = Counter()
    views = list(map(POSE_VIEWS.get, poses.POSES))
    step = max(1, min(_DRAWS, 2**28 // int(size.prod())))  # a plan is held to the limit on a batch's size
    for start in range(0, draws, step):
        ids = np.arange(start, min(start + step, draws))
        labels = np.full(len(ids), label)
        blanks = np.broadcast_to(np.uint8(0), (len(ids), *size, 1))
        plan = pipeline.plan(blanks, labels, ids=ids, epoch=label)
        matrices = mirrorings(plan) @ plan.orientations
        nearest, off = poses.nearest(matrices)
        radians = np.arctan2(matrices[:, 0, 1] - matrices[:, 1, 0], matrices[:, 0, 0] + matrices[:, 1, 1])
        degrees = np.rint(np.degrees(radians) / ANGLE_STEP).astype(int) * ANGLE_STEP % 360
        degrees[np.linalg.det(matrices) < 0] = -1
        given = labels if plan.labels is None else plan.labels
        rows = np.stack([np.where(off <= NEAR_POSE + 1e-3, nearest, -1), degrees, given], 1)
        for (pose, angle, final), count in zip(
            *(a.tolist() for a in np.unique(rows, axis=0, return_counts=True)), strict=True
        ):
            outcomes[None if pose < 0 else views[pose], None if angle < 0 else View(False, angle), final] += (
                count
            )
    return outcomes
