"""A pipeline's own evaluation steps, its options in files, and float targets for mixing."""

import pickle

import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

IMAGES = pixels((6, 20, 24, 3))
NORMALIZE = ar.Normalize(0.5, 0.25)


def test_eval_steps_replace_the_evaluation_forms():
    preprocessing = [ar.Resize(18), ar.CenterCrop(16), NORMALIZE]
    pipeline = ar.Pipeline([ar.RandomResizedCrop(8), ar.Flip(), NORMALIZE], eval_steps=preprocessing)
    assert pipeline(IMAGES).shape == (6, 3, 8, 8)
    for evaluation in (pipeline.for_eval(), pipeline.for_eval().for_eval()):
        assert torch.equal(evaluation(IMAGES), ar.Pipeline(preprocessing)(IMAGES))


@pytest.mark.parametrize(
    ("steps", "eval_steps", "message"),
    [
        ([NORMALIZE], [], "lacks Normalize"),
        ([NORMALIZE], [ar.Normalize(0, 1)], "lacks Normalize"),
        ([ar.Orient("rot90")], [ar.Resize(8)], "lacks Orient"),
        ([], [ar.Flip()], "Flip is not"),
        ([], [ar.RandomCrop(8)], "RandomCrop is not"),
    ],
)
def test_eval_steps_that_would_mislead_are_refused(steps, eval_steps, message):
    with pytest.raises(ValueError, match=message):
        ar.Pipeline(steps, eval_steps=eval_steps)


def test_every_option_survives_a_file_a_pickle_and_the_repr(tmp_path):
    pipeline = ar.Pipeline(
        [ar.Rotate(9)],
        fill=(-1, 0.5, 7),
        interpolation="bicubic",
        eval_steps=[ar.Letterbox(8)],
        dtype=torch.bfloat16,
        channels_last=True,
        clips=True,
    )
    pipeline.save(tmp_path / "saved.yaml")
    names = {name: getattr(ar, name) for name in ("Pipeline", "Rotate", "Letterbox")}
    copies = (
        ar.Pipeline.load(tmp_path / "saved.yaml"),
        pickle.loads(pickle.dumps(pipeline)),
        eval(repr(pipeline), names),
    )
    assert all(copy.spec == pipeline.spec for copy in copies)


@pytest.mark.parametrize("columns", [1, 4])
@pytest.mark.parametrize("form", [np.asarray, torch.from_numpy, list, lambda a: list(torch.from_numpy(a))])
@pytest.mark.parametrize("step", [ar.MixUp(1.0), ar.CutMix()])
def test_float_targets_are_mixed_like_the_pixels(step, form, columns):
    targets = np.random.default_rng(0).random((6, columns), np.float32)
    images = np.broadcast_to(targets[:, None, None], (6, 9, 9, columns)).copy()
    out, mixed = ar.Pipeline([step], seed=0)(images, form(targets))
    torch.testing.assert_close(mixed, out.mean((2, 3)))
    assert not np.allclose(mixed, targets) and (images[:, 0, 0] == targets).all()


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, [0] * 6, "MixUp needs to know the classes"),
        ({"classes": 2}, np.zeros(6), r"\(N, K\) floats"),
        ({"classes": 2}, np.zeros((6, 2), int), r"\(N, K\) floats"),
        ({"guard": ar.Guard([0])}, np.zeros((6, 2)), "the guard needs labels that are integer"),
        ({}, np.zeros((5, 2)), "6 images and 5 labels"),
    ],
)
def test_targets_that_cannot_be_mixed_are_named(options, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ar.Pipeline([ar.MixUp()], **options)(IMAGES, labels)
