"""Chances and choices: how often each combination of transforms runs."""

import albumentations as A
from torchvision import transforms as v1
from torchvision.transforms import v2

from tests.support.conversion import assert_same_distribution


def test_normalize():
    assert_same_distribution(
        A.Compose([A.Normalize(), A.ToTensorV2()]), ["mask", "boxes", "keypoints"], count=5
    )
    assert_same_distribution(v1.Compose([v1.ToTensor(), v1.Normalize([0.5], [0.2])]), count=5)
    assert_same_distribution(v2.Identity(), ["mask", "boxes", "keypoints"], count=5)
