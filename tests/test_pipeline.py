"""The pipeline's forms of input and output, and its refusals."""

import gc

import numpy as np
import pytest
import torch
from PIL import Image

import augreg as ar
from augreg.core import limits
from tests.support.strategies import pixels

IMAGES = pixels((4, 12, 10, 3))
TENSORS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
NOTHING = ar.Pipeline([])


@pytest.mark.parametrize(
    "images", [IMAGES, TENSORS, list(IMAGES), list(TENSORS), list(map(Image.fromarray, IMAGES))]
)
def test_every_form_gives_channels_first_floats(images):
    assert torch.equal(NOTHING(images), TENSORS / 255) and torch.equal(NOTHING(images[0]), TENSORS[0] / 255)


def test_class_indexes_come_back_as_int64():
    assert NOTHING(IMAGES, np.arange(4, dtype=np.uint8))[1].dtype == torch.int64
    assert NOTHING(IMAGES[0], 3)[1].shape == ()


def test_an_empty_batch_has_the_shape_of_a_full_one():
    images, targets = ar.Pipeline([ar.RandomCrop(5), ar.LabelSmoothing(0.1)], classes=7)(IMAGES[:0], [])
    assert (images.shape, targets.shape) == ((0, 3, 5, 5), (0, 7))


def test_an_output_never_shares_memory_with_the_input():
    images = torch.zeros(2, 1, 4, 4)
    NOTHING(images).add_(1)
    assert not images.any()


def test_large_outputs_are_reused_only_once_nothing_holds_them():
    def filled(value):
        return NOTHING(np.full((3, 500, 500, 3), value, np.float32))

    views = [filled(1)[1, 2], filled(2).numpy()[:1], filled(3).detach().flatten()]
    gc.collect()
    assert len({filled(value).data_ptr() for value in range(4, 10)}) <= 2
    assert [(view.min(), view.max()) for view in views] == [(1, 1), (2, 2), (3, 3)]


def test_consecutive_steps_fuse_into_one_pass():
    steps = [ar.RandomCrop(8), ar.Flip(), ar.Rotate((5, 5)), ar.ColorJitter(0.3, 0.3), ar.Normalize(0, 1)]
    text = str(ar.Pipeline(steps, classes=list("abcd")).plan(IMAGES, range(4)))
    assert text.startswith("Plan for a batch of 4, in 1 pass\n") and text.count("rotate +5°") == 4


def test_the_repr_rebuilds_it():
    pipeline = ar.Pipeline(
        [ar.OneOf([ar.Flip(), ar.Shift(x=2)])], classes=2, guard=ar.Guard.glyphs(), border="edge"
    )
    rebuilt = eval(repr(pipeline), {name: getattr(ar, name) for name in ar.__all__})
    assert repr(rebuilt) == repr(pipeline) and rebuilt.steps == pipeline.steps


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((8, 28, 28), np.uint8), r"add a channel axis: images\[\.\.\., None\]"),
        (torch.zeros(8, 28, 28), r"images\[:, None\].*add a batch axis"),
        (torch.zeros(2, 28, 28, 3), "channels-first"),
        (np.zeros((2, 3, 28, 28)), "channels-last"),
        (np.zeros((4, 4), np.int64), "not int64"),
        (np.zeros(4), r"shape \(4,\)"),
        (np.zeros((0, 4)), "no pixels"),
        ("cat.jpg", "read_image"),
        ([], "empty"),
        ([IMAGES[0], IMAGES[0, 1:]], "different sizes.*Add a crop"),
        ([IMAGES[0], IMAGES[0, ..., 0]], "different numbers of channels"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "past the limit"),
        (np.broadcast_to(np.uint8(0), (10_000, 1000, 1000, 3)), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_images_are_named(images, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NOTHING(images)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ar.Pipeline([ar.ColorJitter(0.1)])(IMAGES.astype(float)), "divide by 255"),
        (lambda: ar.Pipeline([ar.ColorJitter(0.1)])(IMAGES / 128 - 1), "normalized already"),
        (lambda: ar.Pipeline([ar.ColorJitter(saturation=0.1)])(pixels((5, 5, 4))), "gray or RGB"),
        (lambda: ar.Pipeline([ar.Normalize((0, 0), 1)])(IMAGES), "has 2 values"),
        (lambda: ar.Pipeline([ar.RandomCrop(11)])(IMAGES), "larger than a 12×10"),
        (lambda: ar.Pipeline([ar.Resize(16_000), ar.CenterCrop(17_000)]), "past the limit"),
        (lambda: ar.Pipeline([ar.Resize(16_000)])(IMAGES), "past the limit"),
        (lambda: NOTHING(IMAGES, [0, 1]), "4 images and 2 labels"),
        (lambda: NOTHING(IMAGES, ids=[0], epoch=0), "each of the 4 images"),
        (lambda: ar.Pipeline([ar.Normalize(0, 1), ar.ColorJitter(0.1)]), "can't follow Normalize"),
        (lambda: ar.Pipeline([ar.Flip(), ar.Orient("rot90")]), "first step"),
        (lambda: ar.Pipeline([ar.Flip]), "Call it"),
        (lambda: ar.Pipeline(ar.Flip()), "must be a list"),
        (lambda: ar.Pipeline([ar.Flip()] * (limits.MAX_STEPS + 1)), "past the limit"),
        (lambda: ar.Pipeline([], classes=10**9), "classes must be between"),
        (lambda: ar.Pipeline([], border="reflct"), "Did you mean 'reflect'"),
        (lambda: ar.Pipeline([], fill=float("nan")), "fill must be"),
        (lambda: ar.Scale(1.1), r"the pair \(1.1, 1.1\)"),
        (lambda: ar.Rotate(degres=3), "degres"),
        (lambda: ar.ColorJitter(sharpness=(-1, 1)), "sharpness"),
    ],
)
def test_other_mistakes_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
