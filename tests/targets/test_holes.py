"""Holes that fill masks and hide objects. The image's black pixels say where the holes are."""

import albumentations as A
import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.conversion import assert_same_distribution

WHITE = np.full((6, 24, 32, 1), 255, np.uint8)
HOLES = ar.Holes((1, 3), (6, 14), (6, 20), p=0.8, mask_value=0, hides_objects=True)
ORDERS = [
    [ar.Flip(), HOLES],
    [ar.OneOf([HOLES, ar.Identity()], (3, 1)), ar.Flip("vertical"), HOLES, ar.RandomCrop((20, 22))],
]


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("steps", ORDERS)
@pytest.mark.parametrize("kind", [ar.Segmentation(), ar.BinaryMasks()])
def test_masks_are_filled_where_the_image_is(kind, steps, backend):
    given = np.ones((6, 24, 32), np.uint8)
    images, masks = ar.Pipeline(steps, seed=0, targets=kind, backend=backend)(WHITE, given)
    assert 0.3 < images.mean() < 0.95 and given.all()
    assert torch.equal(masks.reshape(images.shape).float(), images)


def test_masks_of_clips_and_of_several_sizes():
    clips = ar.Pipeline([HOLES], seed=0, clips=True, targets=ar.Segmentation())
    images, masks = clips(WHITE.reshape(2, 3, 24, 32, 1), np.ones((2, 3, 24, 32), np.uint8))
    assert images.min() == 0 and torch.equal(masks.float(), images[:, :, 0])

    given = [WHITE[0], WHITE[0, :20], WHITE[0]]
    listed = ar.Pipeline([HOLES], seed=0, batching="list", targets=ar.Segmentation())
    for image, mask in zip(*listed(given, [one[..., 0] // 255 for one in given]), strict=True):
        assert torch.equal(mask.float(), image[0])


def test_by_default_the_targets_stay():
    pipeline = ar.Pipeline([ar.Holes(1, None, None)], targets={"m": ar.Segmentation(), "k": ar.Keypoints()})
    image, targets = pipeline(WHITE[0], {"m": np.ones((24, 32), np.uint8), "k": [[3, 4]]})
    assert image.max() == 0 and targets["m"].all() and targets["k"].tolist() == [[3, 4, 2]]


@pytest.mark.parametrize("steps", ORDERS)
def test_covered_keypoints_are_hidden(steps):
    points = np.indices((32, 24)).reshape(2, -1).T + 0.5
    images, moved = ar.Pipeline(steps, seed=0, targets=ar.Keypoints(swap=[]))(WHITE, [points] * 6)
    for image, own in zip(images, moved, strict=True):
        x, y = own[own[:, 2] > 0, :2].long().T
        assert image[0, y, x].all() and len(x) == image.sum()


@pytest.mark.parametrize("steps", [*ORDERS, [ar.Mosaic((24, 32)), HOLES, ar.Flip()]])
def test_a_box_shrinks_to_what_is_left_of_it(steps):
    image = np.zeros((24, 32, 1), np.uint8)
    image[8:16, 10:20] = 255
    kind, given = ar.Objects("xyxy", fit="corners"), {"boxes": [[10, 8, 20, 16]], "labels": [0]}
    images, targets = ar.Pipeline(steps, seed=0, targets=kind)([image] * 24, [given] * 24)
    assert len({float(one.sum()) for one in images}) > 5
    for result, target in zip(images, targets, strict=True):
        (y, x), boxes = result[0].numpy().round().nonzero(), target["boxes"].numpy()
        assert bool(len(x)) == bool(len(boxes))
        if len(x):
            hull = [*boxes[:, :2].min(0), *boxes[:, 2:].max(0)]
            assert hull == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=0.51)


@pytest.mark.parametrize(("mask_value", "left"), [(None, 24 * 32), (0, 24 * 22)])
def test_the_masks_of_objects_are_cut_only_with_a_mask_value(mask_value, left):
    step = ar.Holes(1, None, 10, mask_value=mask_value, hides_objects=True)
    given = {"boxes": [[0, 0, 32, 24]], "labels": [0], "masks": np.ones((1, 24, 32), np.uint8)}
    assert ar.Pipeline([step], targets=ar.Objects("xyxy"))(WHITE[0], given)[1]["masks"].sum() == left
    strict = ar.Pipeline([step], targets=ar.Objects("xyxy", min_visibility=0.7))
    assert not len(strict(WHITE[0], given)[1]["boxes"])


def test_holes_that_change_targets_must_follow_mixing():
    with pytest.raises(ValueError, match="Move it after CutMix"):
        ar.Pipeline([HOLES, ar.CutMix()], targets=ar.Segmentation())


@pytest.mark.parametrize(
    "transform",
    [
        A.CoarseDropout((2, 4), (10, 30), (10, 30), fill_mask=0, p=0.9),
        A.Erasing((0.2, 0.4), (0.8, 1.5), p=1),
    ],
)
def test_the_targets_fare_as_in_albumentations(transform):
    assert_same_distribution(transform, ("mask", "boxes", "keypoints"), size=(32, 40), count=120)


@pytest.mark.parametrize("mask", [np.ones((24, 32), np.uint8), np.ones((24, 32, 2), np.float32)])
def test_drop_in_fills_masks_and_drops_covered_keypoints(mask):
    holes = A.CoarseDropout((2, 2), (6, 9), (6, 9), fill_mask=0, p=1)
    original = A.Compose([holes, A.HorizontalFlip(p=1)], keypoint_params=A.KeypointParams("xy"))
    points = np.indices((32, 24)).reshape(2, -1).T
    result = ar.drop_in(original)(image=WHITE[0], mask=mask, keypoints=points)
    left = result["image"][..., 0] > 0
    assert not left.all() and mask.all() and len(result["keypoints"]) == left.sum()
    assert (np.atleast_3d(result["mask"]) == left[..., None]).all()
