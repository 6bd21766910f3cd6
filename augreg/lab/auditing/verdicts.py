"""From a model's answers to a verdict for each class and view."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

import numpy as np

from augreg.lab.auditing.evidence import Gap, Proportion, Sample, gap
from augreg.lab.auditing.observer import Observer
from augreg.lab.auditing.views import POSE_NAMES, ROTATIONS, UPRIGHT, VIEWS, View
from augreg.lab.progress import progress_bar

FEWEST_HELD_OUT = 8
# At these separations, one line sorts the posed images from the real ones with 10% and 5% of mistakes.
# A user's model gets the wider one, as it may never have learned to overlook a change of slant or place.
_PROBE_SEPARATION, _OWN_MODEL_SEPARATION = 2.56, 3.3
CLEAR_SEPARATION, _RIVAL_MARGIN = 2.0, 1.5
MOST_DISTANCE = 1.5
_KEPT, _SURELY_KEPT = 0.8, 0.6  # of the fraction that is recognized upright
_CONFUSED = 0.2  # the rise, over upright, in the fraction that is taken for one other class
_IMAGES_PER_ROTATION = 24


class Verdict(StrEnum):
    SWAPS = "swaps"
    KEEPS = "keeps"
    UNRECOGNIZED = "unrecognized"
    UNKNOWN = "too_little_data"


@dataclass(frozen=True)
class Finding:
    """One class in one view. `other` is the wrong answer given most, and `taken` how often it is."""

    verdict: Verdict
    recognized: Proportion
    other: int
    taken: Proportion
    gap: Gap | None = None  # to the real images of the class that it is mostly taken for, where measured
    resembles: bool = False  # the two classes are taken for each other, but the features tell them apart


@dataclass(frozen=True)
class ClassFindings:
    name: str
    images: int
    judged: bool
    views: dict[View, Finding]
    first_confusion: View | None  # the smallest rotation at which it is often taken for one other class

    @property
    def upright(self) -> Proportion:
        return self.views[UPRIGHT].recognized

    @property
    def why_not_judged(self) -> str:
        return "too few images" if self.upright.total < FEWEST_HELD_OUT else "not recognized upright"


def can_be_judged(answers: np.ndarray) -> list[bool]:
    """For each class, from how many of its unchanged images (a row) are taken for each class (a column)."""
    strays = (answers.sum(0) - answers.diagonal()) / np.maximum(answers.sum() - answers.sum(1), 1)
    # A model that gives one answer to everything has not recognized that class.
    return [
        own.total >= FEWEST_HELD_OUT
        and own.value > 0.5
        and own.low > Proportion(round(stray * own.total), own.total).high
        for label, stray in enumerate(strays)
        for own in [Proportion(int(answers[label, label]), int(answers[label].sum()))]
    ]


class _Judge:
    def __init__(self, observer: Observer, answers: list[dict[View, np.ndarray]]) -> None:
        self.answers = answers
        self.observer = observer
        self.most_separation = most_separation(own_model=not observer.layers)
        self.real = cache(self._real)
        self.gap = cache(self._gap)
        self.judged = can_be_judged(np.stack([views[UPRIGHT] for views in answers]))

    def pose(self, label: int) -> None:
        """Collect the answers in the other views. A class that can't be judged is not shown in them."""
        for view in VIEWS:
            if view != UPRIGHT:
                most = 0 if not self.judged[label] else None if view in POSE_NAMES else _IMAGES_PER_ROTATION
                self.answers[label][view] = self.observer.answers(label, view, most)

    def proportion(self, label: int, view: View, answer: int) -> Proportion:
        counts = self.answers[label][view]
        return Proportion(int(counts[answer]), int(counts.sum()))

    def _real(self, label: int, cut: bool) -> Sample:
        return self.observer.sample(label, UPRIGHT, cut)

    def _gap(self, label: int, view: View, other: int) -> Gap:
        return gap(self.observer.sample(label, view), self.real(other, view.degrees % 180 == 90))

    def finding(self, a: int, view: View) -> Finding:
        counts = self.answers[a][view].copy()
        counts[a] = -1
        b = int(counts.argmax())
        found = Finding(Verdict.UNKNOWN, self.proportion(a, view, a), b, self.proportion(a, view, b))
        if view == UPRIGHT or not self.judged[a] or (found.taken.value > 0.5 and not self.judged[b]):
            return found
        if self.mutual(a, view, b):
            both = self.gap(a, view, b).averaged(self.gap(b, view.inverse, a))
            swaps = self.alike(both) and not (self.rivaled(a, view, b) or self.rivaled(b, view.inverse, a))
            verdict = Verdict.SWAPS if swaps else Verdict.UNRECOGNIZED
            return replace(found, verdict=verdict, gap=both, resembles=not swaps)
        usual = self.proportion(a, UPRIGHT, a).value
        if found.recognized.high < _KEPT * usual:
            return replace(found, verdict=Verdict.UNRECOGNIZED)
        if (
            view in POSE_NAMES
            and found.recognized.value >= _KEPT * usual
            and found.recognized.low >= _SURELY_KEPT * usual
        ):
            # A classifier has to answer something, and among few classes it often answers right.
            own = self.gap(a, view, a)
            return replace(found, verdict=Verdict.KEEPS if self.alike(own) else Verdict.UNRECOGNIZED, gap=own)
        return found

    def alike(self, measured: Gap) -> bool:
        return measured.distance <= MOST_DISTANCE and measured.separation <= self.most_separation

    def mutual(self, a: int, view: View, b: int) -> bool:
        """Whether each is mostly taken for the other, and clearly more often than when upright."""
        there, back = self.proportion(a, view, b), self.proportion(b, view.inverse, a)
        return (
            min(there.value, back.value, (there + back).low) > 0.5
            and there.low > self.proportion(a, UPRIGHT, b).high
            and back.low > self.proportion(b, UPRIGHT, a).high
        )

    def rivaled(self, a: int, view: View, b: int) -> bool:
        """Whether posed `a` clearly differs from `b`, and another class in that pose comes about as near.

        A pose makes only one class into `b`. If `b` is the only triangle that stands on its tip, then every
        other triangle is taken for it when upside down, and that says nothing of any one of them.
        """
        own = self.gap(a, view, b).separation
        return own > CLEAR_SEPARATION and any(
            self.gap(rival, view, b).separation < _RIVAL_MARGIN * own
            for rival in range(len(self.answers))
            if rival not in (a, b) and self.judged[rival] and self.proportion(rival, view, b).value > 0.5
        )

    def first_confusion(self, label: int) -> View | None:
        for view in ROTATIONS if self.judged[label] else ():
            found = self.finding(label, view)
            usual = self.proportion(label, UPRIGHT, found.other)
            if found.taken.value >= usual.value + _CONFUSED and found.taken.low > usual.high:
                return view
        return None


def most_separation(own_model: bool) -> float:
    return _OWN_MODEL_SEPARATION if own_model else _PROBE_SEPARATION


def judge(observer: Observer, names: list[str], sizes: list[int], progress: bool) -> list[ClassFindings]:
    labels = range(len(names))
    with observer.watching():
        court = _Judge(observer, [{UPRIGHT: observer.answers(label, UPRIGHT)} for label in labels])
        with progress_bar("Posing", len(names), "class", progress, leave=False) as bar:
            for label in labels:
                court.pose(label)
                bar.update()
        findings = []
        with progress_bar("Comparing", len(names), "class", progress, leave=False) as bar:
            for label, name, size in zip(labels, names, sizes, strict=True):
                views = {view: court.finding(label, view) for view in VIEWS}
                rotation = court.first_confusion(label)
                findings.append(ClassFindings(name, size, court.judged[label], views, rotation))
                bar.update()
    return findings
