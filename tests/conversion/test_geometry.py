"""Transforms that move pixels, against the originals: at fixed parameters, and over many draws."""

import warnings

import albumentations as A
import numpy as np
import pytest
from timm.data import transforms as timm
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import augreg as ar
from tests.support.conversion import (
    assert_same_distribution,
    assert_same_pixels,
    converted,
    converted_outputs,
    differences,
    original_outputs,
    sample_of,
)

BILINEAR, BICUBIC = v1.InterpolationMode.BILINEAR, v1.InterpolationMode.BICUBIC
EVERYTHING = ["mask", "boxes", "keypoints"]
FIXED_AFFINE = {"scale": {"x": 0.8, "y": 1.1}, "rotate": 20, "shear": {"x": 10, "y": -5}, "p": 1}

with warnings.catch_warnings(action="ignore"):  # albumentations advises against some of its own
    FIXED = [
        *(A.Resize(31, 90, interpolation=flag) for flag in (0, 1, 2, 4, 5, 6)),
        A.Resize(20, 25, interpolation=3),
        A.Resize(20, 25, area_for_downscale="image"),
        A.Resize(60, 85, area_for_downscale="image"),
        A.LongestMaxSize(45),
        A.SmallestMaxSize(70),
        A.LongestMaxSize(max_size_hw=(30, None)),
        A.SmallestMaxSize(max_size_hw=(30, 70)),
        A.RandomScale((0.33, 0.33), p=1),
        A.HorizontalFlip(p=1),
        A.VerticalFlip(p=1),
        A.Transpose(p=1),
        *(A.Rotate((25, 25), border_mode=mode, fill=90, fill_mask=3, p=1) for mode in range(5)),
        *(A.Rotate((-70, -70), interpolation=flag, p=1) for flag in (0, 2, 3, 4)),
        *(A.Rotate((degrees, degrees), crop_border=True, p=1) for degrees in (12, 50, -100)),
        A.SafeRotate((30, 30), fill=(10, 200, 30), p=1),
        A.Affine(**FIXED_AFFINE, translate_percent={"x": 0.1, "y": -0.07}),
        A.Affine(**FIXED_AFFINE, translate_px={"x": -3, "y": 5}, fit_output=True),
        A.ShiftScaleRotate((0.1, 0.1), (0.2, 0.2), (10, 10), p=1),
        A.GridDistortion(distort_limit=(0.2, 0.2), p=1),
        A.GridDistortion(4, (0.2, 0.2), normalized=False, fill=200, p=1),
        A.OpticalDistortion((0.7, 0.7), p=1),
        A.OpticalDistortion((-0.3, -0.3), mode="fisheye", p=1),
        A.PiecewiseAffine((1e-9, 1e-9), p=1),
        A.CenterCrop(21, 33),
        A.CenterCrop(61, 33, pad_if_needed=True, pad_position="bottom_left", border_mode=4),
        A.Crop(3, 5, 40, 30),
        A.Crop(3, 5, 71, 55, pad_if_needed=True, fill=50),
        A.Pad((1, 2, 3, 4), fill=(1, 100, 200), fill_mask=2),
        A.PadIfNeeded(55, 71, border_mode=2),
        A.PadIfNeeded(None, None, 32, 20, position="top_right"),
        A.CropAndPad(px=(-3, 5, 7, -2), fill=80),
        A.CropAndPad(percent=-0.1, keep_size=False),
        A.Compose([A.LongestMaxSize(80), A.PadIfNeeded(80, 80)]),
        A.Compose([A.CenterCrop(30, 30), A.Pad(6, border_mode=4), A.Affine(translate_px=9, fill=255, p=1)]),
    ]
    RANDOM = [
        A.RandomRotate90(p=0.8),
        A.D4(),
        A.Rotate(40, p=0.7),
        A.Rotate(40, crop_border=True, p=1),
        A.SafeRotate(p=1),
        A.ShiftScaleRotate(0.2, 0.3, 30, p=1),
        A.Affine((0.5, 1.2), None, (-9, 9), (-9, 9), (-20, 20), keep_ratio=True, balanced_scale=True, p=1),
        A.Perspective((0.05, 0.15), p=1),
        A.Perspective(keep_size=False, p=1),
        A.Perspective(fit_output=True, p=1),
        A.RandomScale(0.4, p=0.7),
        A.LongestMaxSize([30, 50, 90]),
        A.RandomCrop(30, 40),
        A.RandomCrop(60, 40, pad_if_needed=True, pad_position="random"),
        A.RandomResizedCrop((28, 32), p=0.7),
        A.RandomSizedCrop((20, 60), (32, 32), 1.5),
        A.RandomCropFromBorders(0.1, 0.2, 0.05, 0.3),
        A.CropAndPad(percent=(-0.3, 0.2)),
        A.CropAndPad(px=(-4, 6), keep_size=False, sample_independently=False),
    ]
    # The originals find boxes and keypoints by painting them, which is coarse, so only masks are compared.
    BENDING = [
        A.GridDistortion(distort_limit=0.6, p=1),
        A.OpticalDistortion(1, p=1),
        A.ElasticTransform(120, 4, p=1),
    ]


def named(transforms):
    return pytest.mark.parametrize("transform", transforms, ids=lambda transform: type(transform).__name__)


@named(FIXED)
def test_albumentations_pixels_and_masks(transform):
    assert_same_pixels(transform)
    (theirs,), (ours,) = (
        run(transform, sample_of(["mask"])) for run in (original_outputs, converted_outputs)
    )
    # OpenCV resizes masks half a pixel off center.
    assert (ours["mask"] != theirs["mask"]).mean() < (0.06 if "interpolation" in vars(transform) else 0.02)


@pytest.mark.slow
@named(RANDOM)
def test_albumentations_draws(transform):
    assert_same_distribution(transform, EVERYTHING, count=150)


@pytest.mark.slow
@named(BENDING)
def test_distortions_draws(transform):
    assert_same_distribution(transform, ["mask"], count=150)


@pytest.mark.slow
@named([A.BBoxSafeRandomCrop(0.3), A.RandomSizedBBoxSafeCrop(30, 30, p=0.8), v2.RandomIoUCrop(trials=5)])
def test_box_safe_crops_draws(transform):
    assert_same_distribution(transform, ["mask", "boxes"], count=150)


def test_a_crop_on_the_mask_always_shows_some_of_it():
    mask = np.zeros((40, 60), np.uint8)
    mask[30:33, 5:9] = 1
    crop = ar.drop_in(A.Compose([A.CropNonEmptyMaskIfExists(10, 12)]), seed=0)
    results = [crop(image=mask * 200, mask=mask) for _ in range(50)]
    assert all(one["mask"].any() and np.array_equal(one["image"], one["mask"] * 200) for one in results)
    assert len({one["mask"].tobytes() for one in results}) > 20


def test_a_wrong_unit_is_caught():
    assert differences(A.Rotate(40, p=1), count=150, ours=A.Rotate(20, p=1))


def _fields(transform, count=60):
    """Each pixel's displacement, read from an image of its own coordinates, for the original and for ours."""
    ramp = np.dstack([*np.indices((60, 80))[::-1] + 100, np.ones((60, 80))]).astype(np.float32)
    theirs = original_outputs(transform, {"image": ramp}, count, "tensor")
    ours = converted(transform, "pil")(np.stack([ramp] * count)).permute(0, 2, 3, 1).numpy()
    return [
        np.where(images[..., 2:] > 0.999, images[..., :2] - ramp[..., :2], np.nan)
        for images in (np.stack([one["image"] for one in theirs]), ours)
    ]


@named(
    [
        A.ElasticTransform(60, 4, border_mode=1, p=1),
        A.ElasticTransform(
            30, 20, approximate=True, same_dxdy=True, noise_distribution="uniform", border_mode=1, p=1
        ),
        v2.ElasticTransform(40, 3),
    ]
)
def test_elastic_fields_have_the_originals_strength_and_smoothness(transform):
    if isinstance(transform, v2.Transform):
        pytest.importorskip("torchvision", minversion="0.23")  # 0.22 swaps the height and the width

    def measures(fields):
        inner, along_the_top = fields[:, 10:-10, 10:-10], fields[:, 1, 10:-10, 0]
        parts = inner, inner[:, 3:] - inner[:, :-3], inner[:, :, 3:] - inner[:, :, :-3], along_the_top
        return [np.nanstd(part) for part in parts]

    theirs, ours = map(measures, _fields(transform))
    np.testing.assert_allclose(ours, theirs, rtol=0.1)


@pytest.mark.parametrize("form", ["pil", "tensor"])
@named(
    [
        v2.Resize((20, 90)),
        v2.Resize(30, BICUBIC),
        v1.Resize(30, max_size=35, antialias=True),
        v2.Resize(None, max_size=37),
        v2.Resize((32, 128), v1.InterpolationMode.NEAREST),
        v2.Resize((32, 128), v1.InterpolationMode.NEAREST_EXACT),
        v2.RandomShortestSize(29, 33),
        v2.ScaleJitter((40, 90), (0.7, 0.7)),
        v1.CenterCrop((21, 71)),
        v2.Pad([1, 2], fill={tv_tensors.Mask: 9, "others": 100}),
        v1.Pad([1, 2, 3, 4], padding_mode="symmetric"),
        v1.RandomRotation((25, 25), fill=200),
        v2.RandomRotation((25, 25), BILINEAR, expand=True),
        v2.RandomRotation((90, 90), expand=True),
        v2.RandomRotation((-25, -25), center=(10, 20)),
        v2.RandomAffine((20, 20), None, (0.8, 0.8), (10, 10, -15, -15)),
        v1.RandomAffine((-9, -9), interpolation=BILINEAR, center=(5, 30)),
        timm.ResizeKeepRatio(40, longest=1, interpolation="bicubic"),
        timm.CenterCropOrPad((55, 31), fill=128),
    ]
)
def test_torchvision_pixels(transform, form):
    assert_same_pixels(transform, form=form)


@pytest.mark.parametrize("interpolation", [BILINEAR, BICUBIC])
def test_a_tensor_is_resized_without_antialiasing_if_asked(interpolation):
    assert_same_pixels(v2.Resize((20, 25), interpolation, antialias=False), form="tensor")


@pytest.mark.slow
@named(
    [
        v2.RandomRotation(30, fill=1),
        v2.RandomAffine(20, (0.2, 0.1), (0.7, 1.2), 15),
        v2.RandomPerspective(0.6, p=0.8),
        v2.RandomResizedCrop(24, (0.3, 1.2)),
        v2.RandomCrop((40, 80), [1, 6, 3, 0], pad_if_needed=True),
        v2.RandomResize(20, 70),
        v2.RandomShortestSize([20, 40, 60], 70),
        v2.ScaleJitter((40, 60)),
        v2.RandomZoomOut({tv_tensors.Mask: 3, "others": 100}, (1, 2), p=0.7),
        v2.Compose(
            [
                v2.Resize((32, 32)),
                v2.RandomVerticalFlip(),
                v2.RandomRotation(20),
                v2.RandomAffine(0, (0.2, 0.2)),
            ]
        ),
    ]
)
def test_torchvision_draws(transform):
    single = not isinstance(transform, v2.Compose)  # after several warps, our boxes are tighter
    assert_same_distribution(transform, EVERYTHING if single else ["mask"], count=150)


@named(
    [
        v1.RandomCrop(50, (2, 9), padding_mode="reflect"),
        timm.RandomResizedCropAndInterpolation(40, interpolation="random"),
        timm.RandomCropOrPad((60, 40)),
    ]
)
def test_older_draws(transform):
    assert_same_distribution(transform, count=150)


@named(
    [
        A.Resize(9, 9, mask_interpolation=1),
        A.CropAndPad(px=3, fill=(0, 255)),
        v1.Resize(9, v1.InterpolationMode.BOX),
    ]
)
def test_what_has_no_match_is_not_approximated(transform):
    with pytest.raises(ValueError, match=type(transform).__name__):
        ar.convert(transform, strict=True)
