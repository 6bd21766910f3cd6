"""The strongest setting of each change that keeps the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
from torch import nn

from augreg.lab.auditing.evidence import Proportion
from augreg.lab.auditing.strengths import evidence
from augreg.lab.auditing.strengths.changes import Change, Level
from augreg.lab.auditing.strengths.evidence import Answers, Confusion
from augreg.lab.auditing.strengths.probe import StrengthProbe
from augreg.lab.auditing.verdicts import FEWEST_HELD_OUT, can_be_judged
from augreg.lab.progress import progress_bar
from augreg.steps import Identity

_FIRST_LOOK = 30  # images of each class
_HARMLESS_DRAWS = 3
_MOST_PICTURED, _PICTURES = 30, 4  # harms of one change, and pictures in a row
_ENOUGH_RECOGNIZED = 0.8  # of the classes that have enough images


class Pictures(NamedTuple):
    """(N, H, W, C) bytes, as the probe saw them."""

    a: np.ndarray
    changed: np.ndarray
    b: np.ndarray


@dataclass(frozen=True)
class Harm:
    """From `strength` on, class `a` is taken for `b`. Up to `safe` it is not.

    `curve` says how often, at each strength from the harmless change on, and `caption` names the strength at the
    index `shown`, where the harm is plain.
    """

    a: str
    b: str
    strength: float
    safe: float = field(repr=False)
    curve: list[tuple[float, Proportion]] = field(repr=False)
    shown: int = field(repr=False)
    caption: str = field(repr=False)
    pictures: Pictures | None = field(repr=False, compare=False)


@dataclass(frozen=True)
class Limit:
    """`harms` has the mildest first. `doubts` are pairs that may be harmed, with too few images to tell."""

    conclusive: bool
    harms: list[Harm]
    doubts: list[tuple[str, str]] = field(repr=False)
    tried: float = field(repr=False)  # the strongest setting

    @property
    def limit(self) -> float | None:
        """The strongest safe setting, or None if no harm was found."""
        return self.harms[0].safe if self.harms else None


class _Found(NamedTuple):
    confusion: Confusion
    ladder: list[Level]
    answers: list[Answers]


class Examiner:
    """Shows changed images to a trained probe."""

    def __init__(self, probe: StrengthProbe) -> None:
        self.probe, labels = probe, probe.labels
        self.rows = np.arange(len(labels))
        self.few = np.flatnonzero(self.rows - np.searchsorted(labels, labels) < _FIRST_LOOK)
        self.harmless = probe.answers(probe.model, None, Identity(), self.rows, _HARMLESS_DRAWS)
        self.harmless_few = probe.answers(probe.model, None, Identity(), self.few, 1)
        self.judged = can_be_judged(self.harmless.counts)
        large, judged = int(np.sum(np.bincount(labels) >= FEWEST_HELD_OUT)), sum(self.judged)
        present = sum(len(rows) > 0 for rows in probe.data.training)
        self.conclusive = judged >= max(2, present / 2, _ENOUGH_RECOGNIZED * large)

    @property
    def accuracy(self) -> float:
        """After the harmless change, with every class counting the same."""
        return float(self.harmless.taken.diagonal()[np.unique(self.probe.labels)].mean())

    def limits(self) -> dict[str, Limit]:
        changes, limits = self.probe.changes, {}
        with progress_bar(
            "Trying strengths", len(changes), "step", self.probe.settings.progress, leave=False
        ) as bar:
            for change in changes:
                (limits[change.name],) = self.limits_together([change])
                bar.update()
        return limits

    def limits_together(self, changes: Sequence[Change]) -> list[Limit]:
        """A quick look clears most changes. The others must also fool a probe that has specialized in them."""
        suspect = list(map(self._is_suspect, changes))
        model = self.probe.specialist(list(compress(changes, suspect))) if any(suspect) else None
        return [
            self._limit(change, model)
            if model and closely
            else Limit(self.conclusive, [], [], change.strongest)
            for change, closely in zip(changes, suspect, strict=True)
        ]

    def _is_suspect(self, change: Change) -> bool:
        probe, levels = self.probe, (level for ladder in change.ladders for level in reversed(ladder))
        looks = (probe.answers(probe.model, change, level.step, self.few, 1) for level in levels)
        return any(evidence.is_suspect(self.harmless_few, look, change.least_harm) for look in looks)

    def _limit(self, change: Change, model: nn.Module) -> Limit:
        probe, names, found = self.probe, self.probe.classes, []
        harmless = probe.answers(model, None, Identity(), self.rows, _HARMLESS_DRAWS)
        for ladder in change.ladders:
            answers = [probe.answers(model, change, level.step, self.rows, change.draws) for level in ladder]
            found += [
                _Found(one, ladder, answers)
                for one in evidence.confusions(harmless, answers, change.least_harm)
            ]
        harms: dict[tuple[int, int], Harm] = {}
        for one in sorted(found, key=lambda one: (one.confusion.onset, one.confusion.shown)):
            pair = one.confusion[:2]
            if one.confusion.certain and self.judged[pair[0]] and pair not in harms:
                harms[pair] = self._harm(change, one, harmless, pictured=len(harms) < _MOST_PICTURED)
        doubts = sorted({one.confusion[:2] for one in found} - harms.keys())
        conclusive = self.conclusive and bool(harms or not doubts)
        return Limit(
            conclusive, list(harms.values()), [(names[a], names[b]) for a, b in doubts], change.strongest
        )

    def _harm(self, change: Change, found: _Found, harmless: Answers, pictured: bool) -> Harm:
        a, b, onset, shown, _ = found.confusion
        strengths = [change.neutral, *(level.strength for level in found.ladder)]
        curve = list(
            zip(strengths, (one.proportion(a, b) for one in (harmless, *found.answers)), strict=True)
        )
        probe, level, pictures = self.probe, found.ladder[shown], None
        if pictured:
            fooled = (found.answers[shown].chosen[0] == b).astype(int) + (harmless.chosen[0] == a)
            own = np.flatnonzero(probe.labels == a)
            rows = own[np.argsort(-fooled[own], kind="stable")[:_PICTURES]]
            changed = probe.render(change, level.step, rows).clamp(0, 1).mul(255).round().byte()
            real = probe.data.dataset.images[probe.data.training[b][:_PICTURES]]
            pictures = Pictures(probe.images[rows], changed.permute(0, 2, 3, 1).numpy(), real)
        names = probe.classes
        return Harm(
            names[a],
            names[b],
            strengths[onset + 1],
            strengths[onset],
            curve,
            shown + 1,
            level.caption,
            pictures,
        )
