"""Every back end against the float64 reference, on random pipelines, shapes, strides and dtypes."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings

import augreg as ar
from tests.support import reference
from tests.support.strategies import cases, pixels

WHO = {"labels": [0, 1, 2], "ids": [4, 5, 6], "epoch": 1}


@settings(max_examples=300)
@given(cases())
def test_random_pipelines_match_the_reference(run_on, case):
    arguments, images, laid_out = case
    out, _ = run_on(laid_out, **WHO, **arguments)
    expected = reference.run(ar.Pipeline(**arguments).plan(images, **WHO), list(images))
    np.testing.assert_allclose(out, expected, atol=1e-3)


@settings(max_examples=100)
@given(cases(smooth=False))
def test_back_ends_agree_but_for_pixels_on_a_threshold(run_on, case):
    arguments, images, laid_out = case
    out, targets = run_on(laid_out, **WHO, **arguments)
    expected, expected_targets = ar.Pipeline(**arguments)(images, **WHO)
    assert torch.equal(targets, expected_targets)
    assert ((out - expected).abs() > 0.02).float().mean() < 0.05


@pytest.mark.parametrize(
    "steps",
    [
        [ar.RandomResizedCrop(60), ar.Flip()],
        [ar.RandomResizedCrop(60), ar.Rotate(15), ar.ColorJitter(0.4, 0.4, 0.4), ar.GaussianNoise(0.05)],
        [ar.Rotate90(), ar.Resize((50, 70)), ar.Erase(), ar.SaltAndPepper()],
        [ar.RandomCrop((70, 90), padding=9), ar.ColorJitter(contrast=0.5), ar.ColorJitter(contrast=0.5)],
    ],
)
def test_images_of_many_tiles_match_the_reference(run_on, steps):
    images = pixels((3, 101, 131, 3))
    out, _ = run_on(images, **WHO, steps=steps, seed=0, fill=0.5)
    plan = ar.Pipeline(steps, seed=0, fill=0.5).plan(images, **WHO)
    np.testing.assert_allclose(out, reference.run(plan, list(images)), atol=3e-4)


def test_a_list_of_mixed_sizes_and_dtypes_matches_the_reference(run_on):
    images = [pixels((20, 30, 3)), pixels((33, 17, 3), "uint16"), pixels((9, 9, 3), "float32")]
    steps = [ar.ColorJitter(contrast=0.5, sharpness=0.5), ar.RandomResizedCrop(12)]
    out, _ = run_on(images, **WHO, steps=steps, seed=0)
    np.testing.assert_allclose(
        out, reference.run(ar.Pipeline(steps, seed=0).plan(images, **WHO), images), atol=1e-4
    )
