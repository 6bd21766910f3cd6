"""Test-time augmentation, and what the guard's table makes of each pose."""

import types

import numpy as np
import pytest
import torch
from torch import nn

import augreg as ar
from augreg.guard.poses import POSES
from tests.support.strategies import pixels

IMAGES = pixels((4, 6, 6, 3))
CLASSES = ["b", "d", "k", "o"]


def classifier(classes=4):
    torch.manual_seed(0)
    return nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Dropout(), nn.Linear(108, classes))


@pytest.mark.parametrize("pose", POSES)
def test_it_averages_probabilities_over_poses_of_the_evaluation_form(pose):
    model, normalize = classifier().eval(), ar.Normalize(0.5, 0.1)
    views = [ar.Pipeline([ar.Orient(name), normalize])(IMAGES) for name in ("identity", pose)]
    found = ar.tta(model, ar.Pipeline([ar.Rotate(40), normalize]), IMAGES, ["identity", pose])
    torch.testing.assert_close(found, sum(model(view).softmax(1) for view in views) / 2)


def test_it_leaves_the_model_as_it_was():
    model, pipeline = classifier(), ar.Pipeline([])
    model[0].eval()
    first = ar.tta(model, pipeline, IMAGES)
    assert [layer.training for layer in model] == [False, True, True, True] and not first.requires_grad
    torch.testing.assert_close(ar.tta(model.double(), pipeline, IMAGES[0]), first[0])


def reader(upright, mirrored):
    """A model with these probabilities for an image whose left column is bright, and for its mirror image."""
    table = torch.tensor([mirrored, upright]).log()
    return lambda images: types.SimpleNamespace(logits=table[images[:, 0, 0, 0].long()])


LEFT = np.array([[[255, 0], [255, 0]]], np.uint8)[..., None]


@pytest.mark.parametrize("relabel", [False, True])
def test_a_mirrored_d_counts_for_b(relabel):
    pipeline = ar.Pipeline([], classes=CLASSES, guard=ar.Guard({"b": {"hflip": "d"}}, relabel=relabel))
    found = ar.tta(reader([0.7, 0.1, 0.1, 0.1], [0.1, 0.5, 0.1, 0.3]), pipeline, LEFT)
    torch.testing.assert_close(found, torch.tensor([[0.6, 0.1, 0.1, 0.2]]))


@pytest.mark.parametrize("poses", [("identity", "hflip"), ("hflip",)])
def test_a_pose_in_which_a_class_has_no_meaning_takes_nothing_from_it(poses):
    pipeline = ar.Pipeline([], classes=CLASSES, guard=ar.Guard(["k"]))
    found = ar.tta(reader([0.1, 0.1, 0.6, 0.2], [0.01, 0.01, 0.01, 0.97]), pipeline, LEFT, poses)[0]
    assert found[2] == pytest.approx(0.6) and found.sum() == pytest.approx(1) and found[3] > 0.2


def test_one_logit_is_a_binary_classifiers():
    model, pipeline = classifier(1).eval(), ar.Pipeline([])
    expected = (model(pipeline(IMAGES)).sigmoid() + model(pipeline(IMAGES).flip(3)).sigmoid()) / 2
    torch.testing.assert_close(ar.tta(model, pipeline, IMAGES), expected)


@pytest.mark.parametrize(
    ("model", "poses", "cause"),
    [
        (classifier(), ["mirror"], "'mirror'"),
        (classifier(), "hflip", "must be a list"),
        (classifier(), [], "empty"),
        (classifier(5), ["hflip"], "5 logits"),
        (nn.Flatten(2), ["hflip"], r"\(N, K\) logits"),
    ],
)
def test_what_cannot_be_averaged_is_refused(model, poses, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ar.tta(model, ar.Pipeline([], classes=CLASSES, guard=ar.Guard.glyphs()), IMAGES, poses)


def test_a_segmenters_masks_are_turned_back():
    """A model that works pixel by pixel gives the same masks in every pose."""
    images = torch.rand(2, 3, 4, 6, generator=torch.Generator().manual_seed(0))
    for targets, model, expected in [
        (None, lambda x: {"out": x}, images.softmax(1)),
        (None, lambda x: x[:, :1], images[:, :1].sigmoid()),
        (ar.BinaryMasks(), lambda x: x, images.sigmoid()),
    ]:
        torch.testing.assert_close(ar.tta(model, ar.Pipeline([], targets=targets), images, POSES), expected)


def test_a_segmenters_left_and_right_trade_places_again():
    def model(images):  # class 0 wherever the image is brighter to the left, and otherwise class 1
        slope = torch.gradient(images, dim=3)[0]
        return torch.cat([-slope, slope], 1)

    ramp, pipeline = (
        torch.arange(4.0).expand(1, 1, 2, 4),
        ar.Pipeline([], targets=ar.Segmentation(swap=[(0, 1)])),
    )
    torch.testing.assert_close(ar.tta(model, pipeline, ramp), model(ramp).softmax(1))
