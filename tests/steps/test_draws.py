"""Random steps draw what torchvision's do, and users can add their own."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

import augreg as ar
from tests.support.strategies import pixels

COUNT = 600


def alike(ours, theirs):
    return (
        min(stats.ks_2samp(a.round(3), b.round(3)).pvalue for a, b in zip(ours, theirs, strict=True)) > 1e-3
    )


def both(step, transform, image):
    torch.manual_seed(0)
    theirs = torch.stack([transform(image) for _ in range(COUNT)])
    return ar.Pipeline([step], seed=0)(image.expand(COUNT, -1, -1, -1)), theirs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "transform"),
    [
        (ar.RandomCrop(20, padding=(1, 4)), v2.RandomCrop(20, padding=(1, 4))),
        (ar.RandomResizedCrop(16), v2.RandomResizedCrop(16)),
        (ar.RandomResizedCrop(16, (0.9, 1)), v2.RandomResizedCrop(16, (0.9, 1))),
        (ar.Erase(p=0.5), v2.RandomErasing()),
    ],
)
def test_boxes_are_torchvisions(step, transform):
    ramps = torch.from_numpy(np.indices((40, 70), np.float32) + 1)
    summaries = [
        [*out.mean((2, 3)).T.numpy().round(0), *out.std((2, 3)).T.numpy().round(0)]
        for out in both(step, transform, ramps)
    ]
    assert alike(*summaries)


@pytest.mark.parametrize(
    ("step", "kind"), [(ar.TrivialAugment(), v2.TrivialAugmentWide), (ar.RandAugment(), v2.RandAugment)]
)
def test_policies_change_images_as_much_as_torchvisions(step, kind):
    y, x = np.indices((32, 32))
    image = torch.from_numpy(np.stack([40 + 5 * x, 60 + 4 * y, 30 + 3 * (x + y)]).astype(np.uint8))
    ours, theirs = both(step, kind(interpolation=v2.InterpolationMode.BILINEAR), image)
    changes = [(out - image / 255).abs().mean((1, 2, 3)) for out in (ours, theirs / 255)]
    torch.testing.assert_close(
        *(c.quantile(torch.tensor([0.25, 0.5, 0.75, 0.9])) for c in changes), atol=0.04, rtol=0
    )


def test_one_of_follows_its_weights():
    step = ar.OneOf([ar.ColorJitter((f, f)) for f in (0.25, 0.5, 0.75)], weights=[3, 0, 1], p=0.8)
    out = ar.Pipeline([step], seed=0)(np.ones((4000, 1, 1, 1), np.float32)).flatten()
    np.testing.assert_allclose((4 * out).long().bincount() / 4000, [0, 0.6, 0, 0.2, 0.2], atol=0.02)


@pytest.mark.parametrize("name", ["digits", "cifar", "imagenet"])
def test_presets_take_a_pipelines_options(name):
    pipeline = getattr(ar.presets, name)(classes=10, seed=4, guard=ar.Guard.glyphs())
    shape = {"digits": (1, 32, 32), "cifar": (3, 32, 32), "imagenet": (3, 224, 224)}[name]
    images = pixels((2, 32, 32, shape[0]))
    assert (
        pipeline.seed == 4
        and pipeline(images, [6, 9])[0].shape[1:] == pipeline.for_eval()(images).shape[1:] == shape
    )


@dataclass(frozen=True)
class Transpose(ar.GeometricStep):
    p: float = 1.0

    def draw(self, rng, size):
        return [[0, 1], [1, 0]]


@dataclass(frozen=True)
class Power(ar.PixelStep):
    low: float
    high: float
    p: float = 1.0

    def draw(self, rng, size):
        return rng.uniform(self.low, self.high)

    def apply(self, images, power):
        return images**power


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_users_steps_are_guarded_keyed_saved_and_off_in_evaluation(backend, tmp_path):
    images = torch.from_numpy(pixels((2, 1, 5, 5), "float32"))
    pipeline = ar.Pipeline([Transpose(), Power(2, 2)], classes=2, guard=ar.Guard([0]), backend=backend)
    out, _ = pipeline(images, [0, 1])
    torch.testing.assert_close(out, torch.stack([images[0], images[1].mT]) ** 2)
    assert torch.equal(pipeline.for_eval()(images), images)
    pipeline.save(tmp_path / "own.yaml")
    assert ar.Pipeline.load(tmp_path / "own.yaml").steps == pipeline.steps
