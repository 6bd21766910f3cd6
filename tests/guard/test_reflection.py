"""A reflected border shows a mirror image, which must never take a guarded subject's place."""

import numpy as np
import pytest
import torch
from torch import nn

import augreg as ar
from augreg.lab import audit

CLASSES = ["b", "d", "o"]
GUARD = ar.Guard({"b": {"hflip": "d"}})
B = np.zeros((32, 32), np.uint8)
B[4:28, 9:12] = B[15:28, 9:23] = 255
B[18:25, 12:20] = 0
RING = 255 * (np.abs(np.hypot(*np.indices((32, 32)) - 15.5) - 8) < 2).astype(np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 1), np.uint8)


def run(steps, images, labels, **options):
    pipeline = ar.Pipeline(
        steps, **{"classes": CLASSES, "guard": GUARD, "border": "reflect", "seed": 0} | options
    )
    return pipeline(images, labels, ids=range(len(images)), epoch=0)


def looks_like_d(images):
    """Whether a whole d stands anywhere in each image."""
    d = torch.from_numpy(B[2:30, 7:25][:, ::-1].copy()).double()[None, None] / 127.5 - 1
    return nn.functional.conv2d(images.double() * 2 - 1, d).amax((1, 2, 3)) > 0.98 * d.numel()


@pytest.mark.parametrize(
    ("step", "count"),
    [(ar.Shift((31, 31), y=0), 4), (ar.TrivialAugment(), 400), (ar.RandomCrop(32, (32, 0)), 40)],
)
def test_a_guarded_b_never_becomes_a_d(step, count):
    images, labels = np.broadcast_to(B[..., None], (count, 32, 32, 1)), [0] * count
    assert looks_like_d(run([step], images, labels, guard=None)[0]).any()
    out, targets = run([step], images, labels)
    assert not looks_like_d(out).any() and targets.tolist() == labels


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize(
    ("step", "border"),
    [
        (ar.Shift((20, 20), y=0), "edge"),
        (ar.Shift((-12, -12)), "edge"),
        (ar.Scale((0.5, 0.6)), "edge"),
        (ar.Shift((12, 12), y=0), "reflect"),
        (ar.Scale((0.8, 0.9)), "reflect"),
        (ar.Rotate(25), "reflect"),
    ],
)
def test_over_half_reflection_a_guarded_sample_keeps_its_draws_and_gets_the_edge(step, border, backend):
    steps, labels = [step, ar.GaussianNoise(0.1)], [0, 1, 2] * 2
    out, _ = run(steps, NOISE, labels, backend=backend)
    for row, label in enumerate(labels):
        expected, _ = run(steps, NOISE, labels, guard=None, border="reflect" if label == 2 else border)
        torch.testing.assert_close(out[row], expected[row], atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "border", "guard", "wrong"),
    [
        ([ar.Shift((31, 31), y=0)], "reflect", None, True),
        ([ar.Shift((12, 12), y=0), ar.Blur(), ar.Shift((19, 19), y=0)], "reflect", None, True),
        ([ar.Shift((31, 31), y=0)], "reflect", GUARD, False),
        ([ar.Shift((31, 31), y=0)], "edge", None, False),
        ([ar.Shift(6)], "reflect", None, False),
    ],
)
def test_the_audit_sees_reflection_as_the_guard_does(steps, border, guard, wrong):
    templates = np.stack([B, B[:, ::-1], RING]).astype(np.float32) / 255
    labels = np.arange(3).repeat(16)
    images = (templates[labels] + np.random.default_rng(0).normal(0, 0.03, (48, 32, 32))).clip(0, 1)
    flat, nearest = torch.from_numpy(templates).flatten(1), nn.Linear(32 * 32, 3)
    nearest.load_state_dict({"weight": flat, "bias": -flat.square().sum(1) / 2})
    check = audit(
        ar.ArrayDataset(images.astype(np.float32), labels, CLASSES),
        model=nn.Sequential(nn.Flatten(), nearest),
        pipeline=ar.Pipeline(steps, classes=CLASSES, guard=guard, border=border, seed=0),
        progress=False,
    ).check
    assert check.passed != wrong
    assert {(one.name, one.looks_like) for one in check.wrong} == (
        {("b", "d"), ("d", "b")} if wrong else set()
    )
