"""Batches that are planned together get what each would get alone."""

import pickle

import numpy as np
import pytest
import torch

import augreg as ar
from augreg.core.keys import SampleKeys
from tests.support.strategies import pixels

BATCH_SIZES = [5, 1, 2, 7, 3, 2, 2]
IMAGES = pixels((sum(BATCH_SIZES), 14, 14, 3))
LABELS, IDS = np.arange(len(IMAGES)) % 3, np.arange(len(IMAGES))[::-1]
STEPS = [
    [ar.RandomResizedCrop(10), ar.RandAugment(), ar.Elastic(p=0.5), ar.Normalize((0.1, 0.2, 0.3), 0.5)],
    [ar.Flip(), ar.Shift(9), ar.OneOf([ar.MixUp(), ar.CutMix(), ar.Blur()]), ar.LabelNoise(0.3)],
    [ar.MixUp(p=0.4), ar.CutMix(p=0.4), ar.MixUp(p=0.4), ar.RandomCrop(9), ar.LabelSmoothing(0.1)],
    [ar.Group([ar.Rotate(90), ar.GaussianNoise(0.1)], classes=[0, 1], epochs=(0, 9), p=0.7)],
]


@pytest.mark.parametrize("steps", STEPS)
def test_a_slice_is_the_plan_of_its_batch(steps):
    guard = ar.Guard({0: {"hflip": 1}}, relabel=True)
    pipeline = ar.Pipeline(steps, classes=3, guard=guard, border="reflect", seed=0)
    route = pipeline.route
    sizes = route.as_batch(IMAGES).sizes
    keys = SampleKeys.given(IDS, 2, len(IDS))
    whole = route.plan(sizes, route.read_targets(LABELS, sizes).classes, keys, BATCH_SIZES)
    for stop, count in zip(np.cumsum(BATCH_SIZES).tolist(), BATCH_SIZES, strict=True):
        rows = slice(stop - count, stop)
        alone = pipeline(IMAGES[rows], LABELS[rows], IDS[rows], 2)
        lines = str(pipeline.plan(IMAGES[rows], LABELS[rows], IDS[rows], 2)).splitlines()
        assert str(whole[rows]).splitlines()[1:] == lines[1:]
        for plan in (whole[rows], pickle.loads(pickle.dumps(whole[rows]))):
            images, targets = route.finish(
                route.prepare(route.as_batch(IMAGES[rows]), LABELS[rows], None, plan)
            )
            assert torch.equal(images, alone[0]) and torch.equal(targets, alone[1])


def test_calls_that_are_planned_ahead_draw_what_one_batch_would():
    steps, counts = STEPS[0], [3] * 20 + [1, 2, 2, 3, 3, 1, 1, 1]
    images = pixels((sum(counts), 14, 14, 3))
    in_pieces = ar.Pipeline(steps, seed=0)
    pieces = [in_pieces(piece) for piece in np.split(images, np.cumsum(counts)[:-1])]
    assert torch.equal(torch.cat(pieces), ar.Pipeline(steps, seed=0)(images))


def test_single_images_of_a_few_sizes_are_planned_ahead_and_draw_what_one_batch_would(monkeypatch):
    steps = [ar.RandomResizedCrop(10), ar.RandAugment()]
    images = [pixels((14 + n, 20 - n, 3)) for n in np.random.default_rng(0).integers(0, 4, 120)]
    expected, pipeline, planned = ar.Pipeline(steps, seed=0)(images), ar.Pipeline(steps, seed=0), []
    plan = pipeline.route.program.plan
    monkeypatch.setattr(pipeline.route.program, "plan", lambda samples: planned.append(1) or plan(samples))
    assert torch.equal(torch.stack([pipeline(image) for image in images]), expected)
    assert len(planned) <= 4 * 3


def test_matrices_take_source_coordinates_to_output_coordinates():
    plan = ar.Pipeline([ar.Flip(p=1), ar.Blur(), ar.Letterbox(320)]).plan(
        np.zeros((1, 480, 640, 1), np.uint8)
    )
    np.testing.assert_allclose(plan.matrices @ [200, 100, 1], [[220, 90, 1]])
