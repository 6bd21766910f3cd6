"""Transforms that change the values of pixels, against their originals."""

import albumentations as A
import numpy as np
import pytest
import torch
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

import augreg as ar
from tests.support.conversion import (
    assert_same_distribution,
    assert_same_pixels,
    converted_outputs,
    differences,
    original_outputs,
    sample_of,
)


def fixed(*values):
    return [(value, value) for value in values]


def name(transform):
    return type(transform).__name__


FIXED = [
    A.RandomBrightnessContrast(*fixed(0.11, 0.13), p=1),
    A.RandomBrightnessContrast(*fixed(-0.2, 0.3), brightness_by_max=False, p=1),
    A.RandomBrightnessContrast(*fixed(0.2, 0.3), ensure_safe_range=True, p=1),
    A.HueSaturationValue(*fixed(12.6, 25.7, -15.3), p=1),
    A.HueSaturationValue(*fixed(-7.3, -20.6, 18.9), p=1),
    A.ColorJitter(*fixed(0.91, 0.87, 0.8, 0), p=1),
    A.ColorJitter(*fixed(1, 1, 1, -0.033), p=1),
    A.RandomGamma(*fixed(80), p=1),
    A.CLAHE(*fixed(2), p=1),
    A.CLAHE(*fixed(4), (5, 3), p=1),
    A.Equalize(p=1),
    A.Equalize(by_channels=False, p=1),
    A.AutoContrast(p=1),
    A.Solarize(*fixed(0.3), p=1),
    A.Posterize(3, p=1),
    A.InvertImg(p=1),
    A.ToSepia(p=1),
    *(A.ToGray(count, method, p=1) for count in (1, 3) for method in ("weighted_average", "average", "max")),
    A.RGBShift(*fixed(10.5, -7.5, 3), p=1),
    A.MultiplicativeNoise(*fixed(1.07), p=1),
    A.Blur(*fixed(5), p=1),
    A.MedianBlur(*fixed(5), p=1),
    A.GaussianBlur(*fixed(3, 2.0), p=1),
    A.GaussianBlur(*fixed(0, 1.1), p=1),
    A.MotionBlur((9, 9), False, *fixed(200, -0.7), p=1),
    A.Defocus(*fixed(4, 0.4), p=1),
    A.Sharpen(*fixed(0.3, 0.7), p=1),
    A.Emboss(*fixed(0.3, 0.5), p=1),
    A.UnsharpMask(*fixed(5, 0, 0.9), p=1),
    A.Downscale(*fixed(0.6), p=1),
    A.Downscale(*fixed(0.37), {"upscale": 1, "downscale": 1}, p=1),
    *(A.ImageCompression("jpeg", (quality, quality), p=1) for quality in (10, 90)),
    A.RandomSnow(1.5, *fixed(0.2), p=1),
    A.GridDropout(0.4, False, holes_number_xy=(4, 8), shift_xy=(1, 2), fill=(9, 99, 199), p=1),
]
FIXED_IN_TORCHVISION = [
    transform
    for library in (v1, v2)
    for transform in (
        library.ColorJitter(*fixed(0.91, 0.87, 0.8)),
        library.ColorJitter(hue=(-0.033, -0.033)),
        library.Grayscale(),
        library.Grayscale(3),
        library.RandomGrayscale(1),
        library.RandomAdjustSharpness(2, 1),
        library.RandomAutocontrast(1),
        library.RandomEqualize(1),
        library.RandomInvert(1),
        library.RandomSolarize(100, 1),
        library.RandomPosterize(3, 1),
        library.GaussianBlur((5, 9), 2.0),
    )
] + [v2.JPEG(50)]

RANDOM = [
    A.RandomBrightnessContrast(p=0.8),
    A.HueSaturationValue(p=1),
    A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1),
    A.RandomGamma(p=1),
    A.RandomToneCurve(0.2, per_channel=True, p=1),
    A.CLAHE(tile_grid_size=(2, 2), p=1),
    A.ChannelShuffle(p=1),
    A.ChannelDropout((1, 2), 99, p=1),
    A.RGBShift(p=1),
    A.Blur(p=1),
    A.GaussianBlur(5, p=1),
    A.MotionBlur(p=1),
    A.UnsharpMask(sigma_limit=0.9, alpha=(0.5, 1), p=1),
    A.ImageCompression(quality_range=(5, 40), p=1),
    A.GaussNoise(p=1),
    A.GaussNoise((0.002, 0.01), (-0.02, 0.03), per_channel=False, p=1),
    A.AdditiveNoise("uniform", "shared", p=1),
    A.MultiplicativeNoise((0.7, 1.2), per_channel=True, p=1),
    A.MultiplicativeNoise((0.7, 1.2), elementwise=True, p=1),
    A.ISONoise(p=1),
    A.SaltAndPepper(salt_vs_pepper=(0.6, 1), p=1),
    A.PixelDropout(0.1, p=1),
    A.CoarseDropout((1, 5), (4, 20), (2, 9), "random", p=1),
    A.CoarseDropout(fill="random_uniform", p=1),
    A.Erasing(p=1),
    A.XYMasking((1, 3), 2, (2, 9), 6, p=1),
    A.GridDropout(unit_size_range=(5, 20), p=1),
    A.RandomShadow(p=1),
    A.RandomFog(fog_coef_range=(0.7, 1), p=1),
    A.RandomRain(p=1),
    A.RandomSunFlare(src_radius=60, p=1),
    v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v2.RandomPhotometricDistort(),
    v2.RandomChannelPermutation(),
    v1.GaussianBlur(3),
]
RANDOM_ON_TENSORS = [
    v2.GaussianNoise(0.02, 0.01),
    v1.RandomErasing(0.9, value=(9, 99, 199)),
    v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.RandomErasing(value="random")]),
    v2.Compose(
        [v2.ToDtype(torch.float32, scale=True), RandomErasing(0.8, mode="pixel", max_count=3, device="cpu")]
    ),
]


@pytest.mark.parametrize("transform", FIXED, ids=name)
def test_fixed_arguments_give_albumentations_pixels(transform):
    assert_same_pixels(
        transform, {"GridDropout": (48, 64), "CLAHE": (150, 203)}.get(name(transform), (75, 101))
    )


@pytest.mark.parametrize("form", ["pil", "tensor"])
@pytest.mark.parametrize("transform", FIXED_IN_TORCHVISION, ids=name)
def test_fixed_arguments_give_torchvisions_pixels(transform, form):
    assert_same_pixels(transform, form=form)


@pytest.mark.parametrize("transform", [A.ToRGB(), v2.RGB(), v1.Grayscale(3), A.CLAHE((3, 3), p=1)], ids=name)
def test_gray_images(transform):
    sample = {"image": sample_of()["image"][..., 1].copy()}
    (theirs,), (ours,) = original_outputs(transform, sample), converted_outputs(transform, sample)
    assert ours["image"].shape == theirs["image"].shape
    assert np.abs(ours["image"] - theirs["image"]).max() < 1.6 / 255


@pytest.mark.slow
@pytest.mark.parametrize("transform", RANDOM, ids=name)
def test_the_distribution_is_the_originals(transform):
    assert_same_distribution(transform, size=(32, 40), count=120)


@pytest.mark.slow
@pytest.mark.parametrize("transform", RANDOM_ON_TENSORS, ids=name)
def test_the_distribution_on_tensors_is_the_originals(transform):
    if name(transform) == "GaussianNoise":
        pytest.importorskip("torchvision", minversion="0.23")  # 0.22 takes no 8-bit images
    assert_same_distribution(transform, size=(32, 40), count=120, form="tensor")


@pytest.mark.parametrize(
    ("transform", "wrong"),
    [
        (A.HueSaturationValue(0, 0, 20, p=1), A.HueSaturationValue(0, 0, 100, p=1)),
        (A.GaussianBlur((3, 3), p=1), A.GaussianBlur(p=1)),
        (A.GaussNoise((0.01, 0.03), p=1), A.GaussNoise((0.02, 0.06), p=1)),
    ],
    ids=name,
)
def test_a_wrong_strength_would_show(transform, wrong):
    assert differences(transform, size=(32, 40), count=120, ours=wrong)


@pytest.mark.parametrize(
    "transform",
    [
        A.ImageCompression("webp"),
        A.Sharpen(method="gaussian"),
        A.GaussNoise(noise_scale_factor=0.5),
        A.CoarseDropout(fill="inpaint_ns"),
        A.ToGray(1, p=0.5),
        A.Equalize("pil"),
        A.MedianBlur((17, 17)),
        A.Compose([A.Normalize(), A.GaussianBlur()]),
    ],
    ids=name,
)
def test_arguments_with_no_counterpart_are_not_approximated(transform):
    with pytest.raises(ValueError, match="no native form"):
        ar.convert(transform, strict=True)
