"""Every back end against the float64 reference, on random pipelines, shapes, strides and dtypes."""

import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from PIL import Image, ImageOps

import augreg as ar
from augreg import steps as exported
from tests.support import reference
from tests.support.strategies import INTERPOLATIONS, cases, pixels

KEYS = {"ids": [4, 5, 4], "epoch": 1}
JITTER = ar.ColorJitter(0.4, 0.4, 0.4)


def check(images, laid_out=None, keys=KEYS, **arguments):
    """One run of the reference serves every back end."""
    arguments = {"seed": 0, "classes": 3} | arguments
    given = images if laid_out is None else laid_out
    inputs = {"cpu": given, "torch": given}
    if torch.cuda.is_available():
        inputs["cuda"] = [torch.from_numpy(image).permute(2, 0, 1).cuda() for image in images]
    expected = reference.run(images, **keys, **arguments)
    for name, batch in inputs.items():
        pipeline = ar.Pipeline(**arguments, backend="cpu" if name == "cpu" else "torch")
        out, _ = pipeline(batch, np.arange(len(images)) % 3, **keys)
        reference.assert_matches(out.cpu(), expected, name)


@pytest.mark.slow
@pytest.mark.timeout(600)  # with a cold cache, it compiles every routine
@settings(max_examples=300)
@given(cases())
def test_random_pipelines_match_the_reference(case):
    arguments, images, laid_out = case
    check(images, laid_out, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize(
    "steps",
    [
        [ar.RandomResizedCrop(60), ar.Flip()],
        [ar.RandomResizedCrop(60), ar.Rotate(15), JITTER, ar.GaussianNoise(0.05)],
        [ar.Rotate90(expand=False), ar.Resize((50, 70)), ar.Erase(), ar.SaltAndPepper()],
        [ar.RandomCrop((70, 90), padding=9), ar.ColorJitter(contrast=0.5), ar.ColorJitter(contrast=0.5)],
    ],
)
def test_images_of_many_tiles_match_the_reference(steps, interpolation):
    check(
        pixels((2, 101, 131, 3)),
        keys={"ids": [4, 5], "epoch": 0},
        steps=steps,
        fill=0.5,
        interpolation=interpolation,
    )


@pytest.mark.slow
@pytest.mark.parametrize("policy", [ar.TrivialAugment(), ar.RandAugment(), ar.RandAugment(3, 25, p=0.7)])
def test_every_branch_of_a_policy_matches_the_reference(policy):
    steps = [ar.RandomResizedCrop((18, 20)), ar.Flip(), policy, ar.Shift(2), ar.CutMix(p=0.3)]
    check(pixels((60, 23, 27, 3)), keys={"ids": range(60), "epoch": 0}, steps=steps, fill=0.5)


def test_a_list_of_mixed_sizes_and_dtypes_matches_the_reference():
    images = [pixels((20, 30, 3)), pixels((33, 17, 3), "uint16"), pixels((9, 9, 3), "float32")]
    check(images, steps=[ar.ColorJitter(contrast=0.5, sharpness=0.5), ar.RandomResizedCrop(12)])


def test_the_reference_knows_every_step():
    known = {*reference.geometry.STEPS, *reference.tones.STEPS}
    known |= {"Always", "Identity", "SomeOf"}
    known |= {"OneOf", "Group", "TrivialAugment", "RandAugment", "MixUp", "CutMix"}
    known |= {"AugMix", "AutoAugment"}  # tests/conversion/test_policies.py holds them to torchvision
    known |= {"Resample", "NoiseDistortion"}  # in test_chains.py
    elsewhere = {
        "Albumentations",
        "LabelNoise",
        "LabelSmoothing",
        "CropAround",
        *("BoxSafeCrop", "CopyPaste", "IoUCrop", "Mosaic", "ZoomOut"),
    }  # they need more than pixels
    assert {
        name for name in exported.__all__ if dataclasses.is_dataclass(getattr(ar, name))
    } <= known | elsewhere


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("size", [(7, 11), (40, 51)])
def test_the_reference_resizes_as_pillow_does(size, interpolation):
    image = pixels((20, 26, 1), "float32")
    values, slack = reference.run(
        [image], [0], 0, steps=[ar.Resize(size)], seed=0, interpolation=interpolation
    )
    expected = Image.fromarray(image[..., 0]).resize(size[::-1], Image.Resampling[interpolation.upper()])
    assert (np.abs(values[0, 0] - expected) <= slack[0, 0]).all()


@pytest.mark.parametrize(
    ("step", "function"),
    [
        (ar.Equalize(), ImageOps.equalize),
        (ar.Solarize(0.3), lambda image: ImageOps.solarize(image, 77)),
        (ar.Posterize(3), lambda image: ImageOps.posterize(image, 3)),
    ],
)
def test_the_reference_has_pillows_thresholds(step, function):
    image = pixels((40, 50, 3)) // 2 + 9
    values, slack = reference.run([image], [0], 0, steps=[step], seed=0)
    np.testing.assert_allclose(
        values[0].transpose(1, 2, 0) * 255, function(Image.fromarray(image)), atol=1e-9
    )
    assert slack.max() < 1e-5


@pytest.mark.parametrize("last", [JITTER, ar.Solarize(), ar.Posterize(), ar.AutoContrast(), ar.Equalize()])
def test_the_reference_allows_little(last):
    steps = [ar.RandomResizedCrop(40), ar.Rotate(30), last]
    _, slack = reference.run(pixels((3, 50, 60, 3)), **KEYS, steps=steps, seed=0)
    assert np.median(slack) < 2e-4 and (slack > 0.01).mean() < 0.002
