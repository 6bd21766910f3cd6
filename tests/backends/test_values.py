"""The steps that change values, against the float64 reference on every back end, and their own promises."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch

import augreg as ar
from augreg.ops.stages import Effect
from tests.support import reference
from tests.support.photos import photo
from tests.support.strategies import pixels

STEPS = [
    ar.BrightnessContrast(0.4, 0.5, avoid_clipping=True),
    ar.BrightnessContrast(0.4, 0.5, relative=True),
    ar.BrightnessContrast(0.4, 0.5, relative=True, avoid_clipping=True),
    ar.ColorJitter(0.4, 0.4, 0.4, 0.2, 0.5, shuffle=True, darken=1.5),
    ar.HSVJitter(0.5, 0.4, 0.3, darken=0.3),
    ar.HSVJitter(0.1, 0.7, 0.4, "gain"),
    ar.RGBShift(0.3, 0.1, (0.1, 0.2)),
    ar.ToneCurve(0.3, per_channel=True),
    ar.CLAHE((1, 8), (3, 2)),
    *(ar.Equalize(method=method) for method in ("opencv", "luma", "without_white")),
    ar.ChannelShuffle(),
    ar.ChannelDropout((1, 2), 0.5),
    ar.ChannelMix(),
    ar.Channels(1),
    ar.Channels(3),
    ar.Blur((0.3, 3), size=(0, 6)),
    ar.Blur(size=3, height=7),
    ar.BoxBlur((1, 9)),
    *(ar.MedianBlur(size) for size in (3, 5, (7, 15))),
    ar.MotionBlur((3, 9), (-360, 0), whole_pixels=True, direction=1, shift=True),
    ar.Defocus((6, 10), (0.3, 1)),
    ar.Sharpen(),
    ar.Emboss(),
    ar.UnsharpMask((0.5, 2), (3, 7)),
    ar.Downscale((0.1, 0.9), "nearest", "bilinear"),
    ar.Downscale((0.1, 0.9), "bilinear", "nearest"),
    ar.JPEG((5, 60)),
    ar.JPEG((60, 100), bgr=True),
    ar.GaussianNoise(0.01, True, mean=0.01, per_channel=False, truncate=True),
    ar.UniformNoise(0.2, per_channel=False),
    ar.UniformNoise(0.5, multiply=True, clip=True),
    ar.ISONoise((0.3, 1), 20),
    ar.SaltAndPepper(0.3, salt=(0, 1), per_channel=True),
    ar.Holes((0, 6), (2, 30), (0.1, 0.6), 0.5),
    ar.Holes(3, None, 5, "noise"),
    ar.Holes(4, value="color"),
    ar.GridHoles(0.6, (3, 4)),
    ar.GridHoles(cell=(5, 9), offset=(1, 3)),
    ar.Shadow((1, 3), (0.2, 0.8), region=(0, 0, 1, 1)),
    ar.Fog((0.6, 1)),
    ar.Rain(blur=4, length=9),
    ar.Snow(),
    ar.SunFlare(40, color=(1, 0.9, 0.1)),
]


def check(images, steps):
    keys = {"ids": range(len(images)), "epoch": 0}
    expected = reference.run(images, **keys, steps=steps, seed=0)
    for backend in ("cpu", "torch"):
        reference.assert_matches(
            ar.Pipeline(steps, seed=0, backend=backend)(images, **keys), expected, backend
        )


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_a_step_matches_the_reference(step):
    """The photo takes two tiles, and the others are narrower than a vector or a filter."""
    check(np.array([photo(21, 67)] * 2), [step])
    for shape in ((3, 6, 5, 1), (1, 1, 1, 3)):
        check(pixels(shape), [step])


@pytest.mark.slow
@pytest.mark.parametrize("step", [step for step in STEPS if not step.traits.needs_rgb][::3], ids=repr)
def test_other_numbers_of_channels_match_the_reference(step):
    check(pixels((2, 9, 18, 5)), [step])


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_the_back_ends_agree_on_clips_of_which_only_some_are_chosen(step):
    steps = [step if step.traits.unconditional else ar.OneOf([step, ar.Identity()], (3, 1))]
    clips = pixels((4, 2, 9, 20, 3))
    ours, theirs = (ar.Pipeline(steps, seed=1, clips=True, backend=name)(clips) for name in ("cpu", "torch"))
    assert ((ours - theirs).abs() > 1e-4).float().mean() < 0.01  # a value on a threshold can fall either way


def test_a_value_for_each_channel():
    for step in (ar.Erase(value=(0.1, 0.2, 0.3), count=2), ar.Holes(value=(0.1, 0.2, 0.3))):
        check(pixels((3, 20, 20, 3)), [step])
        with pytest.raises(ValueError, match="has 3 values"):
            ar.Pipeline([step])(pixels((8, 8, 4)))


def test_every_order_of_a_shuffled_jitter_is_equally_likely():
    plan = ar.Pipeline([ar.ColorJitter(0.1, 0.1, 0.1, 0.1, shuffle=True)], seed=0).plan(
        pixels((2400, 1, 1, 3))
    )
    effects = [stage for stage in plan.stages if isinstance(stage, Effect)]
    orders = Counter(tuple(one.operation.name for one in effects if one.on[row]) for row in range(2400))
    assert set(orders) == set(itertools.permutations(["brightness", "contrast", "saturation", "hue"]))
    assert 60 < min(orders.values()) <= max(orders.values()) < 140


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_later_steps_get_the_new_number_of_channels(backend, interpolation):
    options = {"seed": 0, "backend": backend, "interpolation": interpolation}
    images, later = [pixels((12, 20, 3)), pixels((15, 9, 3))], [ar.Resize((16, 24)), ar.GaussianNoise(0.1)]
    gray = ar.Pipeline([ar.Grayscale(), *later], **options)(images)[:, :1]
    pipeline = ar.Pipeline([ar.Channels(1), *later], **options)
    torch.testing.assert_close(pipeline(images), gray)
    assert pipeline(pixels((0, 9, 9, 3))).shape == (0, 1, 16, 24)

    plain = [image[..., :1] for image in images]
    later.append(ar.Normalize((0.1, 0.2, 0.3), 0.5))
    expected = ar.Pipeline(later, **options)([image.repeat(3, 2) for image in plain])
    torch.testing.assert_close(ar.Pipeline([ar.Channels(3), *later], **options)(plain), expected)


def test_a_step_that_needs_other_channels_is_refused_at_once():
    with pytest.raises(ValueError, match=r"Normalize has 3 values.*follows Channels\(1\)"):
        ar.Pipeline([ar.Channels(1), ar.Normalize((0, 0, 0), 1)])
