"""torchvision's and timm's policies, against the libraries."""

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import v2

import augreg as ar
from augreg.steps import torchvision_policy
from tests.support.conversion import (
    as_floats,
    assert_same_distribution,
    assert_same_pixels,
    converted,
    scene,
)

NAMES = {"ShearX": "shear_x", "ShearY": "shear_y", "TranslateX": "shift_x", "TranslateY": "shift_y"}
IMAGE = scene((30, 40))["image"]


@pytest.mark.parametrize("name", v2.AutoAugment._AUGMENTATION_SPACE)
def test_each_operation_gives_torchvisions_pixels_for_one_of_its_signs(name):
    policy, (strengths, signed) = v2.AutoAugment(), v2.AutoAugment._AUGMENTATION_SPACE[name]
    strength = 0 if (all_ten := strengths(10, 30, 40)) is None else float(all_ten[7])
    apply, image = policy._apply_image_or_video_transform, Image.fromarray(IMAGE)
    expected = [
        as_floats(apply(image, name, one, policy.interpolation, policy._fill))
        for one in (strength, -strength)[: 1 + signed]
    ]
    step = torchvision_policy.operation(NAMES.get(name, name.lower()), [7 / 9], torchvision_policy.Ranges())
    images = ar.Pipeline([step], interpolation="nearest", seed=0)([IMAGE] * 12)
    errors = np.array([[np.abs(as_floats(image) - one).mean() * 255 for one in expected] for image in images])
    assert errors.min(1).max() < 1 and len(set(errors.argmin(1))) == len(expected)


@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
def test_the_tables_are_torchvisions(policy):
    for index in range(2):
        layer = torchvision_policy.LearnedLayer(policy.value, index)
        ours = [
            (*layer.operations[branch], chance)
            for branch, chance in zip(layer.branches, layer.chances, strict=True)
        ]
        theirs = [pair[index] for pair in v2.AutoAugment(policy)._policies]
        assert ours == [
            (NAMES.get(name, name.lower()), strength or 0, chance) for name, chance, strength in theirs
        ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        v2.Compose([v2.RandomCrop((20, 26)), v2.RandAugment(2, 20)]),
        v1.TrivialAugmentWide(interpolation=v1.InterpolationMode.BILINEAR, fill=128),
        v2.AutoAugment(v2.AutoAugmentPolicy.SVHN),
        v1.AugMix(8, 2, alpha=0.5),
        timm.data.create_transform(24, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.5),
        timm.data.rand_augment_transform("rand-m7-n3-t3aw", {"img_mean": (10, 200, 30), "interpolation": 2}),
    ],
    ids=["RandAugment", "TrivialAugment", "AutoAugment", "AugMix", "timm", "timm weighted"],
)
def test_policies_have_the_originals_distribution(transform):
    # A step of 8 bits is four times as large after Normalize.
    forgiven = (
        {"mean": 0.02, "spread": 0.02, "cell": 0.04, "chroma": 0.01} if "Normalize" in repr(transform) else {}
    )
    assert_same_distribution(transform, size=(30, 40), forgiven=forgiven | {"detail": 0.1})


def test_augmix_is_the_weighted_sum_of_its_chains():
    """With one chain of one operation, the output lies on the line from the image to that operation's result."""
    pipeline = ar.Pipeline([ar.AugMix(10, 1, 1), ar.CenterCrop(20)], seed=0)
    images = [IMAGE, IMAGE[:25]] * 20
    plan, out = pipeline.plan(images, ids=range(40), epoch=0), pipeline(images, ids=range(40), epoch=0)
    rows = [n for n in range(40) if plan.caption(n)[0] in ("equalize", "autocontrast")]
    for n in rows:
        step = ar.Equalize() if plan.caption(n)[0] == "equalize" else ar.AutoContrast()
        plain, changed = (ar.Pipeline([*steps, ar.CenterCrop(20)])(images[n]) for steps in ([], [step]))
        weight = float(plan.caption(n)[1].split()[1][:-1]) / 100
        torch.testing.assert_close(out[n], plain.lerp(changed, weight), atol=0.005, rtol=0)
    assert len(rows) > 2


def test_guarded_classes_skip_augmix_and_no_mask_can_follow_it():
    out, _ = ar.Pipeline([ar.AugMix(10, depth=3)], guard=ar.Guard([0]), seed=0)([IMAGE] * 2, [0, 1])
    assert [torch.equal(image, ar.Pipeline([])(IMAGE)) for image in out] == [True, False]
    with pytest.raises(ValueError, match="AugMix may move pixels"):
        ar.Pipeline([ar.AugMix()], targets=ar.Segmentation())


def test_a_step_beside_augmix_in_a_choice_is_not_lost_in_one_of_its_chains():
    pipeline = ar.Pipeline(
        [ar.OneOf([ar.AugMix(), ar.Group([ar.Invert(), ar.Invert(), ar.Invert()])])], seed=0
    )
    plan, out = (
        pipeline.plan([IMAGE] * 16, ids=range(16), epoch=0),
        pipeline([IMAGE] * 16, ids=range(16), epoch=0),
    )
    inverted = out[[plan.caption(n)[0] == "invert" for n in range(16)]]
    torch.testing.assert_close(inverted, ar.Pipeline([ar.Invert()])([IMAGE] * len(inverted)))


def test_ready_made_preprocessing():
    assert_same_pixels(models.ResNet18_Weights.DEFAULT.transforms(crop_size=20, resize_size=24), levels=4)
    assert_same_pixels(timm.data.create_transform(20, interpolation="bicubic", normalize=False))


def test_mixing_takes_its_classes_along():
    pipeline = converted(v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(alpha=0.5, num_classes=3)]))
    assert pipeline.steps == (ar.OneOf([ar.MixUp(1.0), ar.CutMix(0.5)]),)
    assert pipeline([IMAGE] * 2, [0, 2])[1].shape == (2, 3)
