"""Known right answers for pixels, from NumPy, Pillow and torchvision, on every back end."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage, stats
from torchvision.transforms.v2 import functional as tv

import augreg as ar
from tests.support.strategies import LAYOUTS, pixels


@pytest.fixture
def apply(run_on):
    """One image in and out, channels-last."""
    return lambda image, *steps, **options: (
        run_on(image, steps=steps, seed=0, **options).permute(1, 2, 0).numpy()
    )


def unit(image):
    return np.atleast_3d(np.asarray(image)).astype(np.float32) / np.float32(255)


def chw(image):
    return torch.from_numpy(unit(image)).permute(2, 0, 1)


def smooth(height, width):
    blurred = ndimage.gaussian_filter(pixels((height, width, 3), "float64"), (2, 2, 0))
    return (255 * (blurred - blurred.min()) / np.ptp(blurred)).astype(np.uint8)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("size", "step", "expected"),
    [
        ((17, 17), ar.Rotate((90, 90)), np.rot90),
        ((16, 16), ar.Rotate((-90, -90)), lambda x: np.rot90(x, -1)),
        ((17, 11), ar.Rotate((180, 180)), lambda x: np.rot90(x, 2)),
        ((17, 11), ar.Flip(p=1), lambda x: x[:, ::-1]),
        ((17, 12), ar.Flip("vertical", p=1), lambda x: x[::-1]),
        ((17, 12), ar.Orient("transpose"), lambda x: x.swapaxes(0, 1)),
        ((17, 12), ar.Orient("rot90"), np.rot90),
        ((17, 12), ar.Orient("antitranspose"), lambda x: x[::-1, ::-1].swapaxes(0, 1)),
        ((17, 11), ar.Shift(x=(2, 2), y=(-3, -3)), lambda x: np.pad(x, ((0, 3), (2, 0), (0, 0)))[3:, :-2]),
        ((20, 10), ar.Shift(fraction=(0.2, 0.2)), lambda x: np.pad(x, ((4, 0), (2, 0), (0, 0)))[:-4, :-2]),
    ],
)
def test_whole_pixel_moves_copy_exactly(apply, size, step, expected, channels):
    image = pixels((*size, channels))
    np.testing.assert_array_equal(apply(image, step), unit(expected(image)))


def test_quarter_turns_of_an_oblong_copy_pixels_too(run_on):
    image = pixels((6, 9, 1), "float32")
    out = run_on(np.stack([image] * 16), steps=[ar.Rotate90(expand=False)], seed=0)
    assert len(out.unique(dim=0)) == 4
    assert np.isin(out, [0, *image.ravel()]).all()


@pytest.mark.parametrize("border", ["constant", "reflect", "edge"])
def test_borders_are_numpys(apply, border):
    image = pixels((5, 7, 3))
    options = {"constant_values": 51} if border == "constant" else {}
    expected = np.pad(image, ((11, 11), (9, 9), (0, 0)), border, **options)
    np.testing.assert_allclose(
        apply(image, ar.CenterCrop((27, 25)), border=border, fill=0.2), unit(expected), atol=1e-7
    )


@pytest.mark.parametrize("border", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize(("width", "padding"), [(96, 0), (117, 0), (117, 3), (101, 21)])
def test_rows_of_many_vectors_are_copied_exactly(apply, border, flips, width, padding):
    image = pixels((13, width, 3))
    options = {"constant_values": 255} if border == "constant" else {}
    expected = np.pad(image, ((2, 2), (padding, padding), (0, 0)), border, **options)
    out = apply(image, ar.CenterCrop(expected.shape[:2]), ar.Flip(p=float(flips)), border=border, fill=1)
    np.testing.assert_array_equal(out, unit(expected[:, ::-1] if flips else expected))


@pytest.mark.parametrize("size", [(4, 5), (7, 8), (11, 12), (12, 3), (15, 16)])
def test_center_crop_is_torchvisions(apply, size):
    image = pixels((10, 11, 3))
    np.testing.assert_array_equal(
        apply(image, ar.CenterCrop(size)), tv.center_crop(chw(image), size).permute(1, 2, 0)
    )


@pytest.mark.parametrize("border", ["constant", "reflect"])
@pytest.mark.parametrize("size", [(20, 31), (47, 20), (100, 150), (7, 90), (1, 1), 23])
def test_resize_is_pillows_edges_included(apply, size, border):
    image = pixels((47, 61, 3))
    expected = tv.resize(Image.fromarray(image), size)
    np.testing.assert_allclose(
        apply(image, ar.Resize(size), border=border, fill=1), unit(expected), atol=1.1 / 255
    )


def test_a_transposed_resize_is_pillows_too(apply):
    image = pixels((47, 61, 3))
    expected = Image.fromarray(image.swapaxes(0, 1)).resize((30, 40), Image.BILINEAR)
    np.testing.assert_allclose(
        apply(image, ar.Orient("transpose"), ar.Resize((40, 30))), unit(expected), atol=1.1 / 255
    )


def test_random_resized_crop_in_evaluation_is_the_central_window():
    image = pixels((60, 100, 3))
    out = ar.Pipeline([ar.RandomResizedCrop((20, 30), ratio=(1, 2), eval_fraction=0.8)]).for_eval()(image)
    expected = Image.fromarray(image).resize((30, 20), Image.BILINEAR, box=(14, 6, 86, 54))
    np.testing.assert_allclose(out, chw(expected), atol=1.1 / 255)


def test_rotation_is_pillows(apply):
    image = pixels((40, 50, 3))
    expected = Image.fromarray(image).rotate(20, Image.BILINEAR)
    inside = np.asarray(Image.new("L", (50, 40), 255).rotate(20, Image.BILINEAR)) == 255
    np.testing.assert_allclose(
        apply(image, ar.Rotate((20, 20)))[inside], unit(expected)[inside], atol=1.01 / 255
    )


@pytest.mark.parametrize(
    ("step", "scale", "shear"),
    [
        (ar.Shear((15, 15)), 1, [15, 0]),
        (ar.Shear((15, 15), axis="vertical"), 1, [0, 15]),
        (ar.Scale((1.3, 1.3)), 1.3, [0, 0]),
    ],
)
def test_shear_and_scale_are_torchvisions(apply, step, scale, shear):
    image = pixels((30, 40, 3))
    expected = tv.affine(chw(image), 0, [0, 0], scale, shear, tv.InterpolationMode.BILINEAR).permute(1, 2, 0)
    np.testing.assert_allclose(apply(image, step)[7:-7, 7:-7], expected[7:-7, 7:-7], atol=1e-4)


def test_tilt_is_a_pinhole_view_of_a_turned_page(apply):
    image, angle = smooth(40, 60), np.radians(30)
    corners = np.array([[-30, -20], [30, -20], [30, 20], [-30, 20]], float)
    seen = corners * [np.cos(angle), 1] * (120 / (120 + corners[:, :1] * np.sin(angle)))
    center = np.array([30, 20])
    expected = tv.perspective(chw(image), (corners + center).tolist(), (seen + center).tolist()).permute(
        1, 2, 0
    )
    out = apply(image, ar.Tilt((30, 30), axis="vertical"))
    np.testing.assert_allclose(out[5:-5, 10:-10], expected[5:-5, 10:-10], atol=1e-3)


def test_elastic_has_the_strength_and_smoothness_of_blurred_noise(run_on):
    ramps = np.broadcast_to(np.indices((64, 64), np.float32).transpose(1, 2, 0), (200, 64, 64, 2))
    moved = (run_on(ramps, steps=[ar.Elastic(34, 4)], seed=0).numpy() - ramps.transpose(0, 3, 1, 2))[
        ..., 8:-8, 8:-8
    ]
    classic = 34 * ndimage.gaussian_filter(
        np.random.default_rng(0).uniform(-1, 1, (1000, 1000)), 4, mode="wrap"
    )
    assert moved.std() == pytest.approx(classic.std(), rel=0.05)
    assert np.diff(moved).std() == pytest.approx(np.diff(classic).std(), rel=0.05)


def test_elastic_keeps_its_place_in_the_order(apply):
    image = smooth(30, 30)
    bent = apply(image, ar.Elastic(), border="edge")
    both = apply(image, ar.Elastic(), ar.Rotate((90, 90)), ar.Shift(x=(3, 3)), border="edge")
    np.testing.assert_allclose(both[:, 3:], np.rot90(bent)[:, :-3], atol=1e-4)


def test_a_warp_reaches_past_a_crop_but_not_past_a_center_crop(apply):
    white = np.full((60, 60, 1), 255, np.uint8)
    assert apply(white, ar.RandomCrop(20, p=0), ar.Rotate((45, 45))).min() > 0.999
    assert apply(white, ar.CenterCrop(20), ar.Rotate((45, 45)))[0, 0] == 0


@pytest.mark.parametrize("angle", [0, 10, 45, 90])
def test_a_checkerboard_shrinks_to_flat_gray(apply, angle):
    board = (np.indices((128, 128)).sum(0) % 2 * 255).astype(np.uint8)
    out = apply(board, ar.Rotate((angle, angle)), ar.Resize(32), border="reflect")
    np.testing.assert_allclose(out, 0.5, atol=0.01)


@pytest.mark.parametrize("factor", [0, 0.6, 1.7])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
        ("sharpness", ImageEnhance.Sharpness),
    ],
)
def test_jitter_is_pillows(apply, name, enhancer, mode, factor):
    image = Image.fromarray(pixels((19, 23, 3))).convert(mode)
    out = apply(image, ar.ColorJitter(**{name: (factor, factor)}))
    np.testing.assert_allclose(out, unit(enhancer(image).enhance(factor)), atol=1.6 / 255)


@pytest.mark.parametrize(
    ("step", "oracle"),
    [
        (ar.ColorJitter(hue=(0.2, 0.2)), lambda x: tv.adjust_hue(x, 0.2)),
        (ar.ColorJitter(hue=(-0.45, -0.45)), lambda x: tv.adjust_hue(x, -0.45)),
        (ar.Grayscale(), lambda x: tv.rgb_to_grayscale(x, 3)),
        (ar.Blur(1.3), lambda x: tv.gaussian_blur(x, 9, 1.3)),
        (ar.AutoContrast(), tv.autocontrast),
        (ar.Normalize((0.1, 0.2, 0.3), (0.5, 1, 2)), lambda x: tv.normalize(x, (0.1, 0.2, 0.3), (0.5, 1, 2))),
    ],
)
def test_tones_are_torchvisions(apply, step, oracle):
    image = pixels((19, 23, 3)) // 2 + 30
    np.testing.assert_allclose(apply(image, step), oracle(chw(image)).permute(1, 2, 0), atol=2e-4)


@pytest.mark.parametrize("size", [(5, 5), (41, 37)])
@pytest.mark.parametrize(
    ("step", "oracle"),
    [
        (ar.Equalize(), ImageOps.equalize),
        (ar.Posterize(3), lambda image: ImageOps.posterize(image, 3)),
        (ar.Solarize(100 / 255), lambda image: ImageOps.solarize(image, 100)),
    ],
)
def test_levels_are_pillows(apply, step, oracle, size):
    image = Image.fromarray(smooth(*size))
    np.testing.assert_allclose(apply(image, step), unit(oracle(image)), atol=1e-6)


def test_values_from_the_table_of_known_answers(apply):
    assert 255 * apply(np.full((2, 2), 100, np.uint8), ar.ColorJitter((1.5, 1.5))) == pytest.approx(150)
    red = np.full((2, 2, 3), (255, 0, 0), np.uint8)
    assert (np.rint(255 * apply(red, ar.ColorJitter(saturation=(0, 0)))) == 76).all()
    dot = np.pad(np.uint8([[130]]), 2)
    assert [round(255 * apply(dot, ar.ColorJitter(sharpness=(f, f)))[2, 2, 0]) for f in (0, 1, 2)] == [
        50,
        130,
        210,
    ]
    gray = pixels((6, 6))
    np.testing.assert_array_equal(apply(gray, ar.ColorJitter(saturation=0.9, hue=0.5)), unit(gray))
    np.testing.assert_array_equal(apply(gray * 0 + 9, ar.AutoContrast()), unit(gray * 0 + 9))


@pytest.mark.slow
@pytest.mark.parametrize("gray", [np.uint8(128), np.uint16(128 * 257), np.float32(128 / 255)])
def test_noise_is_gaussian_out_to_four_sigma(apply, gray):
    z = (apply(np.full((1000, 1000, 3), gray), ar.GaussianNoise(0.1)).astype(float) - 128 / 255) / 0.1
    assert abs(z.mean()) < 0.002
    assert z.std() == pytest.approx(1, abs=0.002)
    for sigmas in (0.5, 1, 2, 3, 4):
        expected = z.size * stats.norm.sf(sigmas)
        for tail in (z > sigmas, z < -sigmas):
            assert abs(tail.sum() - expected) < 4 * expected**0.5
    for a, b in ((z[1:], z[:-1]), (z[:, 1:], z[:, :-1]), (z[..., 0], z[..., 1])):
        assert abs((a * b).mean()) < 0.004


def test_noise_differs_between_samples_at_every_offset(run_on):
    a, b = (
        run_on(np.zeros((2, 1, 4096, 1), np.float32), steps=[ar.GaussianNoise(1)], seed=0).flatten(1).numpy()
    )
    assert np.abs(np.correlate(a, b, "full")).max() / 4096 < 0.08


def test_noise_never_wraps_around(apply):
    for value in (0, 255):
        image = np.full((30, 30), value, np.uint8)
        assert np.abs(apply(image, ar.GaussianNoise(0.05)) - value / 255).max() < 0.3
        clipped = apply(image, ar.GaussianNoise(0.05, clip=True))
        assert clipped.min() >= 0
        assert clipped.max() <= 1


def test_salt_and_pepper_hits_whole_pixels_at_its_rate(apply):
    out = apply(np.full((300, 300, 3), 0.5, np.float32), ar.SaltAndPepper(0.1))
    assert (out == out[..., :1]).all()
    assert [(out == 0).mean(), (out == 1).mean()] == pytest.approx([0.05, 0.05], abs=0.004)


def test_spectrograms_pass_unclamped(run_on):
    decibels = pixels((4, 20, 50, 7), "float32") * 100 - 80
    steps = [ar.Shift(x=(0, 0)), ar.Mask("time", (5, 5), value=-99), ar.Mask("frequency", (3, 3), value=-99)]
    out = run_on(decibels, steps=steps, seed=0).permute(0, 2, 3, 1).numpy()
    masked = out == -99
    assert masked.all((1, 3)).sum(1).tolist() == [5] * 4
    assert masked.all((2, 3)).sum(1).tolist() == [3] * 4
    np.testing.assert_array_equal(out[~masked], decibels[~masked])


def test_a_copy_does_not_spread_infinities(apply):
    image = pixels((9, 9, 1), "float32")
    image[4, 2] = -np.inf
    np.testing.assert_array_equal(apply(image, ar.Flip(p=1)), image[:, ::-1])


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "geometry", [ar.Rotate(30), ar.RandomResizedCrop(9), ar.Flip(), ar.Scale((0.3, 0.4))]
)
@pytest.mark.parametrize("width", [5, 11, 21])
def test_layout_changes_no_byte_and_the_input_is_kept(run_on, layout, geometry, width):
    images = pixels((3, 13, width, 3))
    steps = [geometry, ar.ColorJitter(0.3, 0.3, sharpness=0.3), ar.GaussianNoise(0.1)]
    assert torch.equal(
        run_on(LAYOUTS[layout](images), steps=steps, seed=0), run_on(images.copy(), steps=steps, seed=0)
    )
    np.testing.assert_array_equal(images, pixels((3, 13, width, 3)))


def test_a_gray_image_needs_no_channel_axis(apply):
    image = pixels((9, 11))
    np.testing.assert_array_equal(apply(image, ar.Rotate(30)), apply(image[..., None], ar.Rotate(30)))


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (500, 1)])
def test_degenerate_images_keep_their_color(apply, size):
    image = np.full((*size, 3), 51, np.uint8)
    for step in (ar.Rotate(40), ar.RandomResizedCrop(8), ar.Flip(p=1), ar.Blur(), ar.Elastic()):
        np.testing.assert_allclose(apply(image, step, border="edge"), 0.2, atol=1e-6)
