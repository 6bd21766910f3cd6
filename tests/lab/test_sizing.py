import numpy as np
import pytest
from PIL import Image

import augreg as ar
from augreg.lab.training import defaults, experiment, sizing
from augreg.lab.training.inputs import open_splits
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import Splits


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for index, size in enumerate([(800, 600), (400, 300), (640, 480), (300, 400)] * 2):
        (root / "ab"[index % 2]).mkdir(exist_ok=True)
        smooth = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize(size, Image.BICUBIC)
        smooth.save(root / "ab"[index % 2] / f"{index}.jpg", quality=95)
    return open_splits(root, None).splits


def test_photos_are_shrunk_once_by_a_resize_that_the_config_keeps(photos):
    splits, (run,) = sizing.prepare(photos, [RunConfig().with_steps([ar.Rotate(5)])])
    assert run.pipeline.steps == (ar.Resize((42, 55)), ar.Rotate(5))
    assert "42×55" in splits.notes[-1]
    for held, path in zip(splits.train.images, photos.train.paths, strict=True):
        with Image.open(path) as image:
            assert np.abs(held - np.asarray(image.resize((55, 42), Image.BILINEAR), float)).mean() < 1.5


@pytest.mark.parametrize("memory", [0, 2**30], ids=["from disk", "in memory"])
def test_an_arm_that_crops_gets_the_whole_photo_and_sets_the_size_of_the_others(photos, monkeypatch, memory):
    monkeypatch.setattr(sizing, "MEMORY_BYTES", memory)
    splits, configs = sizing.prepare(
        photos, [RunConfig(), RunConfig().with_steps([ar.RandomResizedCrop(24)])]
    )
    assert [run.pipeline.steps[0] for run in configs] == [ar.Resize((24, 24)), ar.RandomResizedCrop(24)]
    assert isinstance(splits.train, ar.ImageFolder) == (not memory)
    assert np.array_equal(splits.train[1][0], photos.train[1][0])
    experiment.dry_run(configs[1], splits)
    assert sizing.input_shape(splits, defaults.baseline(configs[1])) == (3, 24, 24)


def arrays(images):
    dataset = ar.ArrayDataset(images, np.arange(len(images)) % 2)
    return Splits(dataset, None, dataset, ["a", "b"])


def test_small_images_of_one_size_stay_as_they_are():
    splits = arrays(np.zeros((4, 64, 64), np.uint8))
    assert sizing.prepare(splits, [RunConfig()]) == (splits, [RunConfig()])


def test_default_augmentation_follows_the_size_and_background_of_the_images():
    def default(images):
        return defaults.for_one_run(RunConfig(), defaults.Appearance.of(arrays(images), RunConfig())).pipeline

    texture = np.random.default_rng(0).integers(0, 256, (8, 28, 56), np.uint8)
    ink = np.full_like(texture, 255)
    ink[:, 10:20, 10:20] = 0
    assert (default(ink).border, default(ink).fill) == ("constant", 1)
    assert default(texture).border == "reflect"
    assert default(texture).steps[:4] == (
        ar.Shift(x=4, y=2),
        ar.Rotate(6),
        ar.Scale(0.1),
        ar.GaussianNoise(0.1),
    )
    assert default(texture // 10).steps[3] == ar.GaussianNoise(0.01)


def test_an_orient_that_swaps_the_axes_is_resized_to_the_upright_shape():
    _, (run,) = sizing.prepare(
        arrays(np.zeros((4, 168, 28), np.uint8)), [RunConfig().with_steps([ar.Orient("transpose")])]
    )
    assert run.pipeline.steps == (ar.Orient("transpose"), ar.Resize((20, 118)))
