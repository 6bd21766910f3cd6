"""Chances and choices: how often each combination of transforms runs, and in which order."""

from collections import Counter

import albumentations as A
import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency
from torchvision import transforms as v1
from torchvision.transforms import v2

import augreg as ar
from tests.support import reference
from tests.support.conversion import converted_outputs, differences, original_outputs
from tests.support.strategies import pixels

# No two orders of these give the same result.
CORNERS = {"image": np.array([[10, 40], [90, 200]], np.uint8)[..., None].repeat(3, axis=2)}


def flips(library=A, p=(0.5, 0.5)):
    if library is A:
        return [A.HorizontalFlip(p=p[0]), A.VerticalFlip(p=p[1])]
    return [library.RandomHorizontalFlip(p[0]), library.RandomVerticalFlip(p[1])]


def tones(library):
    return [library.RandomInvert(1), library.RandomSolarize(100, 1), library.RandomPosterize(2, 0.7)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        A.OneOf(flips(p=(0.1, 0.4))),
        A.OneOf([A.NoOp(p=0.5), A.Sequential(flips(), p=0.2), A.SomeOf(flips(), 2, p=0.5)], p=0.9),
        A.OneOrOther(*flips(p=(0.2, 0.1)), p=0.3),
        A.Compose([A.Sequential(flips(p=(1, 0.3))), A.Compose([A.InvertImg(p=1)], p=0.2)]),
        A.SomeOf([*flips(p=(1, 0.6)), A.Transpose(p=1), A.NoOp()], 2, p=0.8),
        A.SomeOf([A.HorizontalFlip(p=1), A.Transpose(p=1)], 3, replace=True),
        A.RandomOrder([*flips(p=(1, 0.6)), A.Transpose(p=1)], 2),
        A.Compose([A.Crop(0, 0, 1, 2, p=0.3), A.OneOf([A.Crop(0, 0, 1, 1), A.Resize(3, 3, 0)], p=0.6)]),
        v1.RandomApply([*flips(v1), v1.CenterCrop(1)], 0.4),
        v1.RandomChoice(tones(v1), p=[1, 2, 4]),
        v2.RandomChoice([v2.Identity(), v2.Compose(flips(v2))]),
        v2.RandomOrder(tones(v2)),
        torch.nn.Sequential(*flips(v1, p=(0.2, 0.9)), torch.nn.Identity()),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_each_outcome_is_as_frequent_as_in_the_original(transform):
    theirs, ours = (
        Counter(
            (one["image"].shape, np.rint(one["image"] * 255).tobytes())
            for one in outputs(transform, CORNERS, 600)
        )
        for outputs in (original_outputs, converted_outputs)
    )
    assert set(theirs) == set(ours) and len(ours) > 1
    assert chi2_contingency([[side[key] for key in ours] for side in (theirs, ours)]).pvalue > 1e-3


@pytest.mark.parametrize("options", [{"n": 2}, {"shuffle": True}, {"n": 3, "replace": True, "p": 0.8}])
def test_some_of_matches_the_reference(options):
    steps = [ar.SomeOf([ar.Rotate(30), ar.Gamma(0.5, p=0.7), ar.ColorJitter(contrast=0.5)], **options)]
    images = pixels((12, 9, 11, 3))
    out = ar.Pipeline(steps, seed=3)(images, ids=range(12), epoch=0)
    reference.assert_matches(out, reference.run(images, range(12), 0, steps=steps, seed=3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "wrong_unit"),
    [
        (A.GaussianBlur((9, 9), (1, 1.5), p=1), A.GaussianBlur((9, 9), (1.6, 2.4), p=1)),
        (A.Rotate(20, p=1), A.Rotate(20, fill_mask=255, p=1)),
        (A.RandomBrightnessContrast(0.2, 0, p=1), A.RandomBrightnessContrast(0.2, 0, False, p=1)),
        (v2.ColorJitter(hue=0.1), v2.ColorJitter(hue=0.2)),
        (A.HorizontalFlip(p=0.5), A.HorizontalFlip(p=0.9)),
    ],
)
def test_the_two_sample_test_catches_a_planted_mistake(original, wrong_unit):
    assert not differences(original, ["mask"], size=(24, 32))
    assert differences(original, ["mask"], size=(24, 32), ours=wrong_unit)
