"""From a probe's answers along a ladder of strengths to the pairs of classes that are harmed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from augreg.lab.auditing.evidence import Proportion

# Each is a rise over the harmless change, in the fraction of a class's images that one other class takes.
ONSET, _SWEEPING = 0.1, 0.5
# These are fractions of the least rise that is a harm. The second is for the other class's mean probability,
# which stays low where the probe only guesses.
_SUSPECT, _BELIEF = 0.6, 0.8
_LOST_BELIEF = 0.5  # a fall of the true class's mean probability, for when several others share the gain
_CERTAIN = 3  # standard errors
_LEAST_VARIANCE = 0.05  # a few images that happen to agree prove little


class Answers(NamedTuple):
    """What a probe makes of the held-out images after one change. In the matrices, a row is a true class."""

    labels: np.ndarray
    chosen: np.ndarray  # (draws, images)
    taken: np.ndarray  # the fraction of the draws that are taken for each class
    belief: np.ndarray  # the mean probability that each class is given

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "Answers":
        """From probabilities of the shape (draws, images, classes)."""
        classes, chosen = probabilities.shape[2], probabilities.argmax(2)
        taken, belief = np.zeros((2, classes, classes), np.float32)
        np.add.at(taken, (labels, chosen), 1 / len(chosen))
        np.add.at(belief, labels, probabilities.mean(0))
        images = np.bincount(labels, minlength=classes).clip(min=1).astype(np.float32)[:, None]
        return cls(labels, chosen, taken / images, belief / images)

    @property
    def counts(self) -> np.ndarray:
        """How many images of each class are taken for each class, in the first draw."""
        counts = np.zeros(self.taken.shape, np.int64)
        np.add.at(counts, (self.labels, self.chosen[0]), 1)
        return counts

    def per_image(self, a: int, b: int) -> np.ndarray:
        """For each image of `a`, the fraction of its draws that are taken for `b`."""
        return (self.chosen[:, self.labels == a] == b).mean(0)

    def proportion(self, a: int, b: int) -> Proportion:
        """Out of the images and not the draws, since the draws of one image are not independent."""
        fractions = self.per_image(a, b)
        return Proportion(round(fractions.sum()), len(fractions))


class Confusion(NamedTuple):
    """Class `a` is taken for `b` from the ladder's level `onset` on, and plainly so at the level `shown`."""

    a: int
    b: int
    onset: int
    shown: int
    certain: bool  # if not, there are too few images to rule out chance


def is_suspect(harmless: Answers, changed: Answers, least: float) -> bool:
    """Whether a change deserves a closer look."""
    return bool((_rise(harmless, changed) >= _SUSPECT * least).any())


def confusions(harmless: Answers, ladder: Sequence[Answers], least: float) -> list[Confusion]:
    found = list(_confusions(harmless, ladder, least))
    onsets = {(one.a, one.b): one.onset for one in found if one.certain}
    # Once a crop has made three dots into two, a probe may guess that two were three. That is no second harm.
    return [one for one in found if onsets.get((one.b, one.a), one.onset) >= one.onset]


def _confusions(harmless: Answers, ladder: Sequence[Answers], least: float) -> Iterator[Confusion]:
    rises = np.stack([_rise(harmless, level) for level in ladder])
    beliefs = np.stack([level.belief - harmless.belief for level in ladder])
    convinced = (beliefs >= _BELIEF * least) | (beliefs.diagonal(0, 1, 2)[..., None] <= -_LOST_BELIEF)
    harmed = (rises >= least) & convinced
    for a, b in np.argwhere(harmed.any(0)).tolist():
        rise, errors = rises[:, a, b], [_standard_errors(harmless, level, a, b) for level in ladder]
        # A harm builds up or lasts. One level that stands out from both of its neighbors is chance.
        raised = np.r_[False, rise >= ONSET, True]
        levels = np.flatnonzero(harmed[:, a, b] & (raised[:-2] | raised[2:] | (rise >= _SWEEPING))).tolist()
        certain = [at for at in levels if errors[at] >= _CERTAIN]
        if levels := certain or levels:
            onset = int(np.flatnonzero(~raised[: levels[0] + 1])[-1])
            shown = next(at for at in levels if rise[at] >= 0.8 * rise[levels].max())
            yield Confusion(a, b, onset, shown, bool(certain))


def _rise(harmless: Answers, changed: Answers) -> np.ndarray:
    """No more than the true class loses: a wrong answer that gives way to another wrong one is no harm."""
    rise = changed.taken - harmless.taken
    return np.minimum(rise, -rise.diagonal()[:, None]) + 1e-6


def _standard_errors(harmless: Answers, changed: Answers, a: int, b: int) -> float:
    """The rise, in standard errors of the differences that the change makes to each image."""
    differences = changed.per_image(a, b) - harmless.per_image(a, b)
    return float(differences.mean() / np.sqrt((differences.var() + _LEAST_VARIANCE) / len(differences)))
