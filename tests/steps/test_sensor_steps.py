"""The steps that imitate sensors, and erasing and padding, against closed forms and other libraries."""

import math
import random

import numpy as np
import pytest
import torch
from scipy import stats
from timm.data.random_erasing import RandomErasing
from torchvision.transforms import v2

import augreg as ar
from tests.support.strategies import pixels


def run(step, images):
    return ar.Pipeline([step], seed=0)(images)


def test_gamma_and_invert_are_torchvisions():
    images = torch.from_numpy(pixels((2, 3, 9, 11))) / 255
    expected = v2.functional.adjust_gamma(images, 2.2)
    torch.testing.assert_close(run(ar.Gamma((2.2, 2.2)), images), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(run(ar.Invert(), images), v2.functional.invert(images))


@pytest.mark.parametrize("mean", [0, 0.3, 3.9, 4.1, 12, 400])
def test_poisson_noise_has_poissons_distribution(mean):
    counts = run(ar.PoissonNoise(500), torch.full((4, 1, 256, 256), mean / 500)).flatten() * 500
    assert (counts - counts.round()).abs().max() < 1e-3
    found = np.bincount(counts.round().long()).cumsum() / len(counts)
    assert np.abs(found - stats.poisson.cdf(np.arange(len(found)), mean)).max() < 0.004


def test_speckle_grows_with_the_value():
    images = torch.tensor([0.0, 0.2, 5.0]).view(1, 3, 1, 1).expand(1, 3, 200, 200)
    out = run(ar.SpeckleNoise(0.1), images)[0].flatten(1)
    np.testing.assert_allclose(out.std(1), [0, 0.02, 0.5], rtol=0.02)
    np.testing.assert_allclose(out.mean(1), [0, 0.2, 5], rtol=0.002)


def test_channel_gain_is_one_independent_factor_for_each_of_any_channels():
    out = run(ar.ChannelGain(0.2), torch.full((2000, 13, 2, 3), 2.0)) / 2
    gains = out[..., 0, 0]
    assert torch.equal(out, gains[..., None, None].expand_as(out))
    assert stats.kstest(gains.flatten(), stats.uniform(0.8, 0.4).cdf).pvalue > 0.001
    assert (gains.T.corrcoef() - torch.eye(13)).abs().max() < 0.1
    assert run(ar.ChannelGain((2, 2), clip=True), torch.full((1, 2, 2, 2), 0.7)).max() == 1


@pytest.mark.parametrize("degrees", [0, 30, 45, 90, -60])
def test_motion_blur_spreads_a_point_along_its_line(degrees):
    point = torch.zeros(1, 1, 31, 31)
    point[..., 15, 15] = 1
    out = run(ar.MotionBlur(15, (degrees, degrees)), point)[0, 0].double()
    up, right = torch.meshgrid(15 - torch.arange(31), torch.arange(31) - 15, indexing="ij")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    along, across = right * cos + up * sin, up * cos - right * sin
    assert out.sum() == pytest.approx(1) and (out * along).sum() == pytest.approx(0, abs=1e-5)
    assert (out * along**2).sum() == pytest.approx(15**2 / 12, rel=0.05) and (out * across**2).sum() < 0.25


@pytest.mark.parametrize("count", [1, 3])
def test_random_erasing_covers_what_timms_does(count):
    random.seed(0)
    images = torch.full((1500, 1, 32, 32), 100.0)
    ours = run(ar.Erase((0.02, 1 / 3), (0.3, 1 / 0.3), "random", count=count), images)
    theirs = RandomErasing(1, mode="pixel", max_count=count, device="cpu")(images.clone())
    assert stats.ks_2samp(*((out != 100).sum((1, 2, 3)) for out in (ours, theirs))).pvalue > 0.001
    assert stats.kstest(ours[ours != 100][:20000], stats.norm.cdf).pvalue > 0.001


def test_pad_if_needed_reaches_the_places_that_torchvisions_does():
    torch.manual_seed(0)
    image = torch.arange(1.0, 19).view(1, 3, 6)
    theirs = v2.RandomCrop(7, padding=1, pad_if_needed=True)
    ours = run(ar.RandomCrop(7, padding=1, pad_if_needed=True), image.expand(200, -1, -1, -1))
    assert torch.equal(ours.unique(dim=0), torch.stack([theirs(image) for _ in range(200)]).unique(dim=0))
    with pytest.raises(ValueError, match="pad_if_needed=True"):
        run(ar.RandomCrop(7), image)
