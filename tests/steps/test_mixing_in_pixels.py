"""A soft target is the fraction of the delivered pixels that each class gave, wherever the mixing stands."""

import numpy as np
import pytest
import torch
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import augreg as ar
from tests.support.strategies import BORDERS, nested

SIDE, CLASSES = 32, 4
LABELS = np.arange(16) % CLASSES
# Each class paints a channel of its own, so a channel's sum counts that class's pixels.
PAINTED = np.broadcast_to(np.eye(CLASSES, dtype=np.float32)[LABELS, None, None], (16, SIDE, SIDE, CLASSES))

mixers = st.sampled_from([ar.MixUp(1.0), ar.CutMix(), ar.CutMix(), ar.CutMix(p=0.5)])
filling = st.sampled_from(
    [
        ar.Flip(),
        ar.Rotate90(expand=False),
        ar.RandomResizedCrop(SIDE),
        ar.Scale((1, 3)),
        ar.Erase(p=0),
        ar.Resize(SIDE),
    ]
)
uncovering = st.sampled_from(
    [
        *(ar.Shift(12), ar.Shift(40, p=0.5), ar.Rotate(180), ar.Scale((0.4, 1)), ar.Shear(40), ar.Tilt(50)),
        *(ar.Elastic(100, 6), ar.RandomCrop(SIDE, padding=10), ar.CenterCrop(SIDE)),
    ]
)  # fmt: skip


def run(steps, images=PAINTED, labels=LABELS, **options):
    pipeline = ar.Pipeline(steps, **{"classes": CLASSES, "seed": 0} | options)
    return pipeline(images, labels, ids=range(len(images)), epoch=0)


def assert_targets_are_delivered(out, targets, tolerance=0.02):
    painted = out.sum((2, 3))
    shown = painted.sum(1) > 0.1 * out[0, 0].numel()  # the fill belongs to no class
    torch.testing.assert_close(targets.sum(1), torch.ones(len(out)))
    torch.testing.assert_close(
        targets[shown], (painted / painted.sum(1, keepdim=True))[shown], atol=tolerance, rtol=0
    )


@st.composite
def pipelines(draw):
    """Under a constant border, nothing is uncovered until the last mixing: a class's fill counts as its image."""
    border = draw(BORDERS)
    anything = st.one_of(filling, uncovering)
    early = st.one_of(mixers, filling if border == "constant" else anything)
    before = draw(st.lists(nested(early), max_size=2))
    return [*before, draw(mixers), *draw(st.lists(nested(anything), max_size=3))], border


@pytest.mark.slow
@settings(max_examples=150)
@given(pipelines(), st.integers(0, 99))
@example(([ar.CutMix(), ar.RandomResizedCrop(16)], "constant"), 0)
@example(([ar.CutMix(), ar.CutMix()], "constant"), 0)
@example(([ar.CutMix(), ar.Shift(12), ar.MixUp(1.0), ar.Rotate(40), ar.CutMix()], "reflect"), 0)
@example(([ar.OneOf([ar.CutMix(), ar.RandomResizedCrop(SIDE)]), ar.Shift(12)], "edge"), 0)
def test_targets_are_the_fractions_delivered(pipeline, seed):
    steps, border = pipeline
    assert_targets_are_delivered(*run(steps, border=border, seed=seed))


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_a_crop_after_cutmix_on_black_and_white(backend):
    labels = np.arange(64) % 2
    images = np.broadcast_to(255 * labels.astype(np.uint8)[:, None, None, None], (64, SIDE, SIDE, 3))
    out, targets = run([ar.CutMix(), ar.RandomResizedCrop(16)], images, labels, classes=2, backend=backend)
    assert ((targets > 0.1) & (targets < 0.9)).any()
    torch.testing.assert_close(targets[:, 1], out.mean((1, 2, 3)), atol=0.01, rtol=0)


@pytest.mark.parametrize("policy", [ar.TrivialAugment(), ar.RandAugment(2, 20)])
def test_a_policy_after_cutmix_moves_the_target_with_the_box(policy):
    """Tone curves would hide the paint, so only samples whose colors come through are judged."""
    labels = np.arange(256) % 2
    paint = np.array([[0.9993, 0.3, 0.6], [0.3, 0.9993, 0.6]], np.float32)
    images = np.broadcast_to(paint[labels, None, None], (256, SIDE, SIDE, 3))
    out, targets = run([ar.CutMix(), policy], images, labels, classes=2, border="edge")
    kept = ((out[:, 0] + out[:, 1] - 1.2993).abs() + (out[:, 2] - 0.6).abs()).amax((1, 2)) < 1e-4
    assert kept.sum() > 30
    delivered = (out[:, 1].mean((1, 2)) - 0.3) / 0.6993
    torch.testing.assert_close(targets[kept, 1], delivered[kept], atol=0.02, rtol=0)


# A b has its even columns white and a d its odd ones, so each is the other's mirror image in every pixel.
STRIPES = (np.arange(SIDE) % 2 == np.arange(2)[:, None]).astype(np.float32)
orienting = st.sampled_from([ar.Flip(p=1), ar.Flip(), ar.Erase(p=0), ar.Scale((1, 1))])


def assert_relabeled_targets_are_delivered(steps, seed=0, count=32):
    labels = np.arange(count) % 2
    images = np.broadcast_to(STRIPES[labels, None, :, None], (count, SIDE, SIDE, 1))
    guard = ar.Guard({"b": {"hflip": "d"}}, relabel=True)
    out, targets = run(steps, images, labels, classes=["b", "d"], guard=guard, seed=seed)
    torch.testing.assert_close(targets[:, 1], (out - torch.from_numpy(STRIPES[0])).abs().mean((1, 2, 3)))
    return out, targets


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(nested(st.one_of(orienting, orienting, mixers)), max_size=2), mixers, st.integers(0, 99))
def test_mixing_and_relabeling_agree_with_the_pixels(steps, mixer, seed):
    try:
        assert_relabeled_targets_are_delivered([*steps, mixer], seed)
    except ValueError as error:
        assert "the mixed-in image" in str(error)  # a flip after mixing is refused
        assume(False)


@pytest.mark.parametrize(
    "siblings",
    [
        [ar.Flip(p=1), ar.Erase(p=0)],
        [ar.Flip(p=1), ar.OneOf([ar.Erase(p=0)])],
        [ar.OneOf([ar.Flip(p=1), ar.CutMix()]), ar.Flip(p=1)],
        [ar.Group([ar.Flip(p=1), ar.CutMix()]), ar.OneOf([ar.Flip(p=1)])],
    ],
)
def test_a_branch_does_not_depend_on_its_siblings(siblings):
    assert_relabeled_targets_are_delivered([ar.OneOf([ar.MixUp(1.0), *siblings])], count=256)


def test_nesting_a_branch_changes_nothing():
    flat, deep = (
        assert_relabeled_targets_are_delivered([ar.OneOf([ar.MixUp(1.0), ar.Flip(p=1), last])], count=256)
        for last in (ar.Erase(p=0), ar.OneOf([ar.Erase(p=0)]))
    )
    torch.testing.assert_close(flat, deep)


@pytest.mark.parametrize("order", [1, -1])
def test_mixing_or_a_policy_works_with_a_guard(order):
    steps = [ar.OneOf([ar.MixUp(), ar.TrivialAugment()][::order])]
    _, targets = run(steps, PAINTED[..., :3], guard=ar.Guard([0, 1]))
    assert (targets.amax(1) < 1).any() and (targets.amax(1) == 1).any()
