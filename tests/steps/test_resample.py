"""A step's own border, fill and interpolation, against NumPy, OpenCV and Pillow."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import augreg as ar
from tests.support.photos import photo
from tests.support.strategies import pixels

IMAGE, MASK = np.array(photo(40, 52)), pixels((40, 52)) % 5 + 1
BACKENDS = pytest.mark.parametrize("backend", ["cpu", "torch"])
OPENCV_BORDERS = {"constant": 0, "edge": 1, "symmetric": 2, "wrap": 3, "reflect": 4}


def run(steps, backend="cpu", **options):
    pipeline = ar.Pipeline(steps, backend=backend, targets=ar.Segmentation(), seed=0, **options)
    image, mask = pipeline(IMAGE, MASK)
    return image.permute(1, 2, 0).numpy() * 255, mask.numpy()


def rotated(image, degrees, flags, border=0, fill=0):
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), None, flags, border, (fill,) * 3)


@BACKENDS
@pytest.mark.parametrize("border", OPENCV_BORDERS)
def test_a_shift_shows_numpys_padding(border, backend):
    step = ar.Resample([ar.Shift(x=(60, 60), y=(-7, -7))], border=border, mask_fill=0)
    image, mask = run([step], backend)
    np.testing.assert_array_equal(mask, np.pad(MASK, ((0, 7), (60, 0)), border)[7:, :52])
    np.testing.assert_allclose(image, np.pad(IMAGE, ((0, 7), (60, 0), (0, 0)), border)[7:, :52], atol=1e-3)


@BACKENDS
@pytest.mark.parametrize("border", OPENCV_BORDERS)
def test_a_rotation_is_opencvs(border, backend):
    image, mask = run([ar.Resample([ar.Rotate((33, 33))], border=border, fill=0.4, mask_fill=9)], backend)
    assert np.abs(image - rotated(IMAGE, 33, cv2.INTER_LINEAR, OPENCV_BORDERS[border], 102)).mean() < 0.6
    assert (mask != rotated(MASK, 33, cv2.INTER_NEAREST, OPENCV_BORDERS[border], 9)).mean() < 0.002


@BACKENDS
@pytest.mark.parametrize("size", [(17, 23), (61, 90)])
@pytest.mark.parametrize("interpolation", ["nearest-floor", "bilinear", "bicubic", "area", "lanczos"])
def test_a_resize_without_antialiasing_is_opencvs(interpolation, size, backend):
    flag = ["nearest-floor", "bilinear", "bicubic", "area", "lanczos"].index(interpolation)
    image, _ = run([ar.Resample([ar.Resize(size)], interpolation=interpolation, antialias=False)], backend)
    assert np.abs(image - cv2.resize(IMAGE, size[::-1], interpolation=flag)).mean() < 0.6


@BACKENDS
def test_lanczos_with_antialiasing_is_pillows(backend):
    image, _ = run([ar.Resample([ar.Resize((17, 23))], interpolation="lanczos")], backend)
    assert np.abs(image - Image.fromarray(IMAGE).resize((23, 17), Image.Resampling.LANCZOS)).mean() < 0.4


@BACKENDS
def test_what_a_step_cuts_away_stays_away_in_one_pass(backend):
    steps = [ar.Resample([ar.CenterCrop(30), ar.Rotate((40, 40)), ar.Rotate((-40, -40))], border="constant")]
    image, mask = run(steps, backend)
    kept = rotated(rotated(np.ones((30, 30), np.float32), 40, cv2.INTER_LINEAR), -40, cv2.INTER_LINEAR)
    whole, empty = kept > 0.999, kept == 0
    # The rotations cancel, so one interpolation leaves the pixels as they were.
    np.testing.assert_allclose(image[whole], IMAGE[5:35, 11:41][whole], atol=0.01)
    np.testing.assert_array_equal(mask[whole], MASK[5:35, 11:41][whole])
    assert empty.sum() > 50 and not image[empty].any() and (mask[empty] == 255).all()
    assert "in 1 pass" in str(ar.Pipeline(steps).plan(IMAGE))


@BACKENDS
def test_each_step_has_its_own_fills(backend):
    right = ar.Resample([ar.Shift(x=(3, 3))], fill=(1, 0, 0), mask_fill=7)
    image, mask = run(
        [right, ar.Flip(p=1), ar.Resample([ar.Shift(y=(2, 2))], fill=0.2), ar.Shift(x=(1, 1))], backend
    )
    assert mask[[0, 9, 9], [9, -1, 0]].tolist() == [255, 7, 255]
    np.testing.assert_allclose(image[[0, 9, 9], [9, -1, 0]], [[51] * 3, [255, 0, 0], [0] * 3], atol=1e-3)


def test_each_sample_gets_the_best_interpolation_of_its_own_steps():
    choices = [ar.Resample([ar.Resize((50, 70))], interpolation=name) for name in ("nearest", "bicubic")]
    out = ar.Pipeline([ar.OneOf(choices)], seed=0)([IMAGE] * 12)
    alone = [ar.Pipeline([step])(IMAGE) for step in choices]
    matches = [[torch.allclose(image, one, atol=1e-5) for one in alone] for image in out]
    assert set(map(tuple, matches)) == {(True, False), (False, True)}


def test_a_steps_reflection_runs_with_boxes_and_warns():
    with pytest.warns(UserWarning, match="mirror images of the objects"):
        ar.Pipeline([ar.Resample([ar.Rotate(10)], border="reflect")], targets=ar.Objects("xyxy"))


def test_a_fill_must_suit_the_channels():
    with pytest.raises(ValueError, match="Resample's fill has 2 values"):
        ar.Pipeline([ar.Resample([ar.Rotate(10)], fill=(0, 1))])(IMAGE)
