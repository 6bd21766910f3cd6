"""Inputs that users really give, and on which a pipeline once was, or easily could be, silently wrong."""

import multiprocessing
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

IMAGES = pixels((8, 24, 30, 3))
KEYS = {"ids": range(8), "epoch": 0}
backends = pytest.mark.parametrize("backend", ["cpu", "torch"])


@pytest.mark.parametrize(
    "choice",
    [
        ar.OneOf([ar.RandomResizedCrop(16), ar.RandomCrop(16)], p=0.5),
        ar.OneOf([ar.OneOf([ar.RandomResizedCrop(16)], p=0.5), ar.RandomResizedCrop(16, p=0)]),
        ar.Group([ar.RandomResizedCrop(16), ar.GaussianNoise(0.1)], p=0.5),
    ],
)
def test_samples_left_out_of_a_choice_of_crops_get_the_evaluation_crop(choice):
    pipeline, images = ar.Pipeline([choice], seed=0), pixels((200, 24, 30, 3))
    expected = ar.Pipeline([ar.RandomResizedCrop(16)]).for_eval()(images)
    left_out = (pipeline(images) - expected).abs().amax((1, 2, 3)) < 1e-5
    assert left_out.float().mean() == pytest.approx(0.5 if choice.p < 1 else 0.75, abs=0.12)
    assert torch.equal(pipeline.for_eval()(images), expected)


@pytest.mark.parametrize("form", [np.array, torch.tensor, list])
@pytest.mark.parametrize(
    "options",
    [
        {"steps": [ar.LabelSmoothing(0.1)]},
        {"steps": [ar.MixUp(1.0)]},
        {"steps": [ar.LabelNoise(0.5)]},
        {"steps": [ar.Flip()], "guard": ar.Guard({0: {"hflip": 1}}, relabel=True)},
    ],
)
def test_a_column_of_integers_is_class_indexes(options, form):
    pipeline, labels = ar.Pipeline(classes=3, seed=0, **options), [0, 1, 2, 0, 1, 2, 0, 1]
    out, targets = pipeline(IMAGES, form([[label] for label in labels]), **KEYS)
    expected, expected_targets = pipeline(IMAGES, labels, **KEYS)
    assert torch.equal(out, expected) and torch.equal(targets.reshape(8, -1), expected_targets.reshape(8, -1))


def test_a_data_set_with_labels_of_one_element_can_be_smoothed():
    samples = [(image, np.array([n % 3])) for n, image in enumerate(IMAGES)]
    pipeline = ar.Pipeline([ar.LabelSmoothing(0.1)], classes=3)
    ((_, targets),) = ar.DataLoader(samples, pipeline, train=True, batch_size=8)
    assert targets.shape == (8, 3) and targets.argmax(1).tolist() == [0, 1, 2, 0, 1, 2, 0, 1]


@pytest.mark.parametrize("line", ["guard:", "guard:   # glyphs", "guard: \r"])
def test_a_guard_with_no_value_warns_and_names_its_line(line, tmp_path):
    (tmp_path / "p.yaml").write_text(f"version: 1\nsteps: [Flip]\n{line}\nclasses: [b, d]\n")
    with pytest.warns(UserWarning, match=r"(?s)(?=.*guard).*(line 3|:3\b)"):
        assert ar.Pipeline.load(tmp_path / "p.yaml").guard is None


def test_a_pipeline_saved_with_no_guard_loads_without_a_warning(tmp_path):
    ar.Pipeline([ar.Flip()]).save(tmp_path / "p.yaml")
    assert ar.Pipeline.load(tmp_path / "p.yaml").guard is None


@backends
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    "steps",
    [
        [ar.Scale((0.5, 0.5))],
        [ar.Shift((9, 9))],
        [ar.Scale((0.7, 0.7)), ar.Rotate((20, 20))],
        [ar.Scale((0.3, 0.3)), ar.Rotate((20, 20))],
    ],
)
def test_the_fill_is_never_nan(steps, bad, interpolation, backend):
    pipeline = ar.Pipeline(steps, fill=0.25, interpolation=interpolation, backend=backend, seed=0)
    image = np.full((24, 24), 100, np.float32)
    outside = pipeline(image) == 0.25
    image[[0, 0, -1, -1], [0, -1, 0, -1]] = bad
    assert outside.any() and (pipeline(image)[outside] == 0.25).all()


def test_a_nan_spreads_no_further_on_one_back_end_than_on_the_other():
    image = np.zeros((24, 24), np.float32)
    image[0, 0] = np.nan
    cpu, tensor = (
        ar.Pipeline([ar.Scale((0.5, 0.5))], backend=name)(image).isnan() for name in ("cpu", "torch")
    )
    assert cpu.sum() == 1 and torch.equal(cpu, tensor)


@backends
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "view", [np.s_[..., ::-1], np.s_[::-1], np.s_[:, ::-1, ::-1], np.s_[:, ::-1, :1]], ids=str
)
@pytest.mark.parametrize("count", [1, 2])
def test_negative_strides_give_what_a_copy_gives(view, count, channels, backend):
    pipeline = ar.Pipeline([ar.Rotate((10, 10))], backend=backend)
    images = pixels((count, 9, 11, channels))[view]
    assert torch.equal(pipeline(images), pipeline(np.array(images.tolist(), np.uint8)))
    assert torch.equal(pipeline(images[0]), pipeline(images)[0])


def test_statistics_in_bytes_warn_on_integer_images_only():
    step = ar.Normalize((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))
    for pipeline in (ar.Pipeline([step]), ar.Pipeline([ar.Flip(), step]).for_eval()):
        for images in (IMAGES, torch.from_numpy(IMAGES).permute(0, 3, 1, 2)):
            with pytest.warns(UserWarning, match="255"):
                ar.Pipeline(pipeline.steps)(images)
    assert ar.Pipeline([step])(IMAGES.astype(np.float32)).mean().abs() < 0.5


@backends
@pytest.mark.parametrize("channels", [2, 4, 6])
@pytest.mark.parametrize(
    "step",
    [
        *(ar.ColorJitter(brightness=0.5), ar.ColorJitter(sharpness=0.9), ar.Solarize(), ar.Posterize()),
        *(ar.AutoContrast(), ar.Equalize()),
    ],
)  # fmt: skip
def test_steps_that_treat_channels_alike_take_any_number(step, channels, backend):
    pipeline, images = ar.Pipeline([step], backend=backend, seed=0), pixels((8, 20, 20, channels)) // 2 + 50
    one_by_one = [pipeline(images[..., [channel]], **KEYS) for channel in range(channels)]
    torch.testing.assert_close(pipeline(images, **KEYS), torch.cat(one_by_one, 1))


@pytest.mark.parametrize("step", [ar.ColorJitter(saturation=0.5), ar.ColorJitter(hue=0.1), ar.Grayscale()])
def test_steps_that_need_rgb_refuse_six_channels_with_the_true_reason(step):
    with pytest.raises(ValueError, match=r"RGB.*6 channels") as caught:
        ar.Pipeline([step])(pixels((2, 8, 8, 6)))
    assert "transparen" not in str(caught.value)


def test_a_crop_that_distorts_in_training_only_warns():
    for size in [(128, 384), (384, 128)]:
        with pytest.warns(UserWarning, match="ratio"):
            ar.Pipeline([ar.RandomResizedCrop(size)])(IMAGES)
    assert ar.Pipeline([ar.RandomResizedCrop((16, 48), ratio=(2.25, 4))])(IMAGES).shape == (8, 3, 16, 48)


@pytest.mark.parametrize(
    "step", [ar.RandomResizedCrop(16), ar.RandomCrop(16), ar.CenterCrop(16), ar.Resize(16)]
)
def test_the_plan_of_an_evaluation_pipeline_prints_its_crop(step):
    lines = str(ar.Pipeline([step]).for_eval().plan(IMAGES)).splitlines()[1:]
    assert len(lines) == 8 and all("crop" in line or "resize" in line for line in lines)


@backends
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")
def test_tracing_is_refused(backend):
    pipeline = ar.Pipeline([ar.Resize(8), ar.Normalize(0.5, 0.5)], backend=backend).for_eval()
    with pytest.raises((RuntimeError, TypeError, ValueError), match=r"to_module\(\)"):
        torch.jit.trace(lambda images: pipeline(images) * 2, torch.rand(1, 3, 16, 16))


SEEN = multiprocessing.get_context("fork").Array("i", 2)  # real images, and others


@dataclass(frozen=True)
class Counting(ar.PixelStep):
    def apply(self, images):
        with SEEN.get_lock():
            for image in images:
                SEEN[int(not torch.allclose(image, torch.tensor(0.2)))] += 1
        return images


@pytest.mark.parametrize("workers", [0, 2])
def test_a_users_step_sees_real_images_only(workers):
    SEEN[:] = [0, 0]
    dataset = ar.ArrayDataset(np.full((12, 9, 9, 3), 51, np.uint8), [0] * 12)
    pipeline = ar.Pipeline([ar.Flip(), Counting(), ar.Blur()])
    options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
    assert len(list(ar.DataLoader(dataset, pipeline, train=True, batch_size=4, **options))) == 3
    assert len(pipeline(np.zeros((0, 9, 9, 3), np.uint8))) == 0
    assert SEEN[:] == [12, 0]
