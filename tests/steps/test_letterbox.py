"""Letterbox against Pillow's resize and paste."""

import numpy as np
import pytest
from PIL import Image

import augreg as ar
from tests.support.strategies import pixels


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("border", ["constant", "reflect"])
@pytest.mark.parametrize(
    ("source", "size", "fitted"),
    [
        ((48, 64), (32, 32), (24, 32)),
        ((9, 5), (40, 44), (40, 22)),
        ((31, 77), (21, 20), (8, 20)),
        ((20, 30), (25, 30), (20, 30)),
    ],
)
def test_the_image_is_resized_and_centered_on_exact_fill(source, size, fitted, border, backend):
    image = pixels((*source, 3))
    out = ar.Pipeline([ar.Letterbox(size)], fill=0.25, border=border, backend=backend)(image)
    out = out.permute(1, 2, 0).numpy()
    top, left = (np.subtract(size, fitted) // 2).tolist()
    window = np.s_[top : top + fitted[0], left : left + fitted[1]]
    expected = np.asarray(Image.fromarray(image).resize(fitted[::-1], Image.Resampling.BILINEAR))
    np.testing.assert_allclose(out[window], expected / 255, atol=1.5 / 255)
    out[window] = 0.25
    np.testing.assert_allclose(out, 0.25, atol=1e-6)


def test_the_bars_never_show_what_a_crop_has_cut_away():
    out = ar.Pipeline([ar.RandomCrop((10, 20)), ar.Letterbox(20)])(np.ones((8, 40, 40, 1), np.float32))
    assert (out[..., 5:15, :] == 1).all() and out.sum() == 8 * 10 * 20


def test_a_flip_before_it_costs_no_pass():
    assert "in 1 pass" in str(ar.Pipeline([ar.Flip(), ar.Letterbox(8)]).plan(pixels((2, 5, 9, 3))))
