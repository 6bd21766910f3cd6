"""Chains of warps and displacement fields: images and masks against the reference, and targets against the images."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import augreg as ar
from tests.support.reference import chain

SIZE = (45, 62)
# Each pixel holds its own column and row, and a 1 that tells it from the fill.
RAMP = np.dstack([*np.indices(SIZE)[::-1], np.ones(SIZE)]).astype(np.float32)
NUMBERED = np.arange(np.prod(SIZE)).reshape(SIZE)
DISTORTIONS = [ar.GridDistortion(0.4, p=0.8), ar.OpticalDistortion(0.6), ar.MeshDistortion(0.03, 3, 4)]
STEPS = [
    *DISTORTIONS,
    ar.Affine(30, 0.3, 0.1, 10, p=0.7, scale_y=0.2, shear_y=10),
    ar.Perspective(0.5, p=0.7),
    ar.Rotate(60, expand=True),
    ar.Rotate(60, p=0.6),
    ar.Rotate90(expand=True),
    ar.Flip("diagonal"),
    ar.Flip(),
    ar.Shift(9),
    ar.Elastic(60, 8),
    ar.Pad((3, 0, 5, 2), multiple=7, anchor="random"),
    ar.Crop((4, -3, 50, 41)),
    ar.CropAndPad(0.2),
    ar.CropAndPad(0.2, keep_size=False),
    ar.Resize((41, 50)),
    ar.RandomCrop(40, pad_if_needed=True),
]


@pytest.mark.parametrize("border", ["constant", "sharp", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("case", range(8))
def test_random_chains_match_the_reference(case, border):
    random = np.random.default_rng([case, len(border), ord(border[1])])
    steps = [STEPS[n] for n in random.permutation(len(STEPS))[: 1 + case % 4]]
    whole = ar.Resample(steps, border=border, antialias=False)
    expected = [chain.places(steps, SIZE, border, n) for n in range(3)]
    for backend in ("cpu", "torch"):
        pipeline = ar.Pipeline([whole], seed=0, backend=backend, batching="list", targets=ar.Segmentation(-1))
        images, masks = pipeline([RAMP] * 3, [NUMBERED] * 3, ids=range(3), epoch=0)
        for image, mask, (places, empty, blends) in zip(images, masks, expected, strict=True):
            image, mask, shown = image.permute(1, 2, 0).numpy(), mask.numpy(), ~empty & ~blends
            places = places.clip(0, np.array(SIZE[::-1]) - 1)
            assert image[empty & ~blends].max(initial=0) < 1e-3 and (mask[empty & ~blends] == -1).all()
            assert np.abs(image[..., :2] - places)[shown].max() < 0.05 and shown.mean() > 0.2
            assert np.abs(np.dstack(divmod(mask, SIZE[1])[::-1]) - places)[shown].max() < 0.55


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_a_lattice_is_linear_between_its_nodes(backend):
    pipeline = ar.Pipeline([ar.NoiseDistortion(60, 6)], backend=backend, border="edge", seed=0)
    (lattice,), cells = pipeline.plan(RAMP).warps[0].lattices, np.indices(SIZE, float)
    cells *= ((np.array(lattice.shape[:2]) - 1) / (np.array(SIZE) - 1))[:, None, None]
    offsets = np.dstack(
        [ndimage.map_coordinates(lattice[..., axis], cells, order=1, mode="nearest") for axis in (0, 1)]
    )
    expected = (RAMP[..., :2] + offsets).clip(0, np.array(SIZE[::-1]) - 1)
    np.testing.assert_allclose(pipeline(RAMP)[:2].permute(1, 2, 0), expected, atol=1e-3)
    assert np.abs(offsets).max() > 2


@pytest.mark.parametrize(
    "step", [*DISTORTIONS, ar.NoiseDistortion(60, 6)], ids=lambda step: type(step).__name__
)
def test_points_and_boxes_follow_a_field(step):
    steps = [ar.Rotate(20), step, ar.Resample([ar.Affine(10, 0.1)], border="constant")]
    points, box = np.array([[20.0, 15.0], [31.5, 22.2], [44.0, 30.0]]), np.array([[18.0, 12.0, 45.0, 33.0]])
    paint = np.zeros(SIZE, np.uint8)
    paint[12:33, 18:45] = 1
    declared = {
        "points": ar.Keypoints(origin="center"),
        "box": ar.Objects("xyxy", fit="corners"),
        "paint": ar.Segmentation(fill=0),
    }
    pipeline, keys = ar.Pipeline(steps, seed=1, targets=declared), {"ids": range(4), "epoch": 0}
    given = [{"points": points, "box": {"boxes": box, "labels": [0]}, "paint": paint}] * 4
    images, moved = pipeline([RAMP] * 4, given, **keys)
    for image, found, objects, painted in zip(images, *moved.values(), strict=True):
        shown = [ndimage.map_coordinates(plane, found[:, :2].T.flip(0), order=1) for plane in image[:2]]
        np.testing.assert_allclose(np.transpose(shown), points, atol=0.3)
        y, x = np.nonzero(painted.numpy())
        np.testing.assert_allclose(
            objects["boxes"][0], [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.7
        )
    back = pipeline.plan([RAMP] * 4, given, **keys).to_source({"points": moved["points"]})["points"]
    np.testing.assert_allclose(back[..., :2], [points] * 4, atol=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 2)])
def test_tiny_images_go_through_every_step(size):
    for step in [
        *STEPS,
        ar.NoiseDistortion(border="edge"),
        ar.Perspective(0.3, mode="whole"),
        ar.Affine(80, canvas="crop"),
    ]:
        pipeline = ar.Pipeline([ar.Resample([step], border="edge")], seed=0, batching="list")
        for image in pipeline(np.ones((3, *size, 1), np.float32)):
            torch.testing.assert_close(image, torch.ones_like(image))


def test_a_device_loader_uploads_all_that_a_chain_reads():
    images = np.random.default_rng(0).integers(0, 256, (4, 140, 150, 3), np.uint8)
    for last in (ar.GridDistortion(), ar.Flip()):
        crop = ar.Resample(
            [ar.Shift(60), ar.RandomResizedCrop(32)][isinstance(last, ar.Flip) :],
            border="wrap",
            interpolation="lanczos",
        )
        loaders = (
            ar.DataLoader(
                ar.ArrayDataset(images, [0] * 4),
                ar.Pipeline([crop, last], seed=0),
                train=True,
                batch_size=4,
                device=device,
            )
            for device in (None, "cpu")
        )
        (plain, _), (uploaded, _) = (next(iter(loader)) for loader in loaders)
        torch.testing.assert_close(plain, uploaded, atol=1e-4, rtol=0)
