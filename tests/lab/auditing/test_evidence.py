"""The statistics and the rule on rivals, on Gaussian features whose true separation is known."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from augreg.lab.auditing import Audit
from augreg.lab.auditing.evidence import Proportion, Sample, gap
from augreg.lab.auditing.verdicts import Verdict, judge
from augreg.lab.auditing.views import POSE_NAMES, POSE_VIEWS

VFLIP = POSE_VIEWS["vflip"]


def gaussian(shift, seed):
    rows = torch.randn(500, 20, generator=torch.Generator().manual_seed(seed))
    rows[:, 0] += shift
    return Sample(rows, rows, torch.arange(len(rows)) % 2 == 0)


@pytest.mark.parametrize(("hits", "total"), [(0, 8), (3, 10), (97, 100), (40, 40)])
def test_intervals_are_wilsons(hits, total):
    proportion, expected = Proportion(hits, total), binomtest(hits, total).proportion_ci(method="wilson")
    assert (proportion.low, proportion.high) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("shift", [0, 2, 6])
def test_the_gap_between_two_gaussians(shift):
    posed, real = gaussian(shift, 0), gaussian(0, 1)
    distance, separation = gap(posed, real)
    a, b = posed.features[:, 0].numpy(), real.features[:, 0].numpy()  # the axis along which they differ
    assert distance == pytest.approx((1 + shift**2 / 20) ** 0.5, rel=0.03)
    assert separation == pytest.approx((a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / 2), abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "rival", "swaps"), [(2.5, 3, False), (2.5, 6, True), (1, 1, True), (4, 9, False)]
)
def test_a_rival_vetoes_only_a_borderline_swap(own, rival, swaps):
    def answers(label, view, most=None):
        return 50 * np.eye(3, dtype=int)[[1, 0, 1][label] if view == VFLIP else label]

    def sample(label, view, cut=False):
        return gaussian([own, own, rival][label], 0) if view == VFLIP else gaussian(0, 1)

    observer = SimpleNamespace(answers=answers, sample=sample, watching=nullcontext, layers=())
    a, b, _ = judge(observer, list("abc"), [50] * 3, progress=False)
    assert (a.views[VFLIP].verdict == Verdict.SWAPS) == (b.views[VFLIP].verdict == Verdict.SWAPS) == swaps


@pytest.mark.parametrize("names", [("38", "39"), ("39", "38")])
@pytest.mark.parametrize("rotation", ["rot90", "rot270"])
def test_the_summary_lists_every_pose_of_a_swap(names, rotation):
    view = POSE_VIEWS[rotation]
    swapping = {(0, view), (1, view.inverse), (0, POSE_VIEWS["hflip"]), (1, POSE_VIEWS["hflip"])}

    def answers(label, view, most=None):
        return 50 * np.eye(2, dtype=int)[1 - label if (label, view) in swapping else label]

    def sample(label, view, cut=False):
        return gaussian(0, view.degrees + view.mirrored)

    observer = SimpleNamespace(answers=answers, sample=sample, watching=nullcontext, layers=())
    result = Audit(judge(observer, list(names), [50] * 2, progress=False), own_model=True, seed=0)
    (line,) = [line for line in str(result).splitlines() if "↔" in line]
    a, _, b, *poses = [word for word in line.split() if "%" not in word]
    assert sorted(poses) == ["hflip", rotation if a == names[0] else POSE_NAMES[view.inverse]]
    assert all(result.guard_table[a][pose] == b for pose in poses)
