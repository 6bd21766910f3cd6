"""Group: steps together or not at all, by chance, class and epoch."""

import pickle

import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

COUNT = 400
IMAGES = np.tile(np.array([[0.1, 0.2]], np.float32), (COUNT, 1, 1))[..., None]
LABELS = np.arange(COUNT) % 3
BOTH = [ar.Flip(p=1), ar.Solarize(0)]


def changed(pipeline, epoch=0):
    """Whether each sample got both steps. None may get only one."""
    out = pipeline(IMAGES, LABELS, ids=range(COUNT), epoch=epoch)[0].flatten(1).numpy()
    both = np.isclose(out, [0.8, 0.9]).all(1)
    assert (both | np.isclose(out, [0.1, 0.2]).all(1)).all()
    return both


def test_the_steps_come_together_with_their_chance():
    assert 0.22 < changed(ar.Pipeline([ar.Group(BOTH, p=0.3)], seed=0)).mean() < 0.38


@pytest.mark.parametrize("classes", [["b", "c"], [1, 2], ["b", np.int64(2)]])
def test_only_the_listed_classes_get_them(classes, tmp_path):
    pipeline = ar.Pipeline([ar.Group(BOTH, classes=classes)], classes=["a", "b", "c"])
    pipeline.save(tmp_path / "saved.yaml")
    for copy in (pipeline, ar.Pipeline.load(tmp_path / "saved.yaml"), pickle.loads(pickle.dumps(pipeline))):
        assert (changed(copy) == (LABELS > 0)).all()


def test_in_a_file_a_number_is_a_class_name(tmp_path):
    text = "version: 1\nclasses: [9, 0, 1]\nsteps:\n- Group: {steps: [{Flip: {p: 1}}, {Solarize: 0}], classes: [0]}"
    (tmp_path / "typed.yaml").write_text(text)
    assert (changed(ar.Pipeline.load(tmp_path / "typed.yaml")) == (LABELS == 1)).all()


@pytest.mark.parametrize(("epochs", "expected"), [((1, 3), [0, 1, 1, 0]), ((2, None), [0, 0, 1, 1])])
def test_only_in_their_epochs(epochs, expected):
    pipeline = ar.Pipeline([ar.Group(BOTH, epochs=epochs)])
    assert [changed(pipeline, epoch).mean() for epoch in range(4)] == expected


def test_the_guard_sees_into_a_group():
    pipeline = ar.Pipeline([ar.Group([ar.Flip(p=1)], classes=[0, 1])], guard=ar.Guard([1]))
    assert ((pipeline(IMAGES, LABELS)[0][:, 0, 0, 0] > 0.15).numpy() == (LABELS == 0)).all()


def test_samples_that_are_left_out_get_the_evaluation_crop():
    images = pixels((40, 20, 30, 3))
    pipeline = ar.Pipeline([ar.Group([ar.RandomResizedCrop(8), ar.GaussianNoise(0.1)], p=0.5)], seed=0)
    alike = torch.isclose(pipeline(images), pipeline.for_eval()(images), atol=1e-6).flatten(1).all(1)
    assert 10 < alike.sum() < 30
    assert torch.equal(pipeline.for_eval()(images), ar.Pipeline([ar.RandomResizedCrop(8)]).for_eval()(images))


def test_the_crops_of_all_branches_are_one_warp():
    branches = [
        ar.Group([ar.RandomResizedCrop(8), ar.GaussianNoise(0.1)]),
        ar.Group([ar.RandomCrop(8), ar.Erase()]),
    ]
    for step in (ar.OneOf(branches, p=0.8), ar.Group(branches[0].steps, p=0.5)):
        assert "in 1 pass" in str(ar.Pipeline([ar.Flip(), step], seed=0).plan(pixels((40, 20, 30, 3))))


def scheduled(size, epochs):
    return ar.Group([ar.RandomResizedCrop(size)], epochs=epochs)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ar.Pipeline([ar.Group(BOTH, epochs=(0, 2))])(IMAGES), "needs to know the epoch"),
        (lambda: ar.Pipeline([ar.Group(BOTH, epochs=(0, 2))]).plan(IMAGES), "needs to know the epoch"),
        (lambda: ar.Pipeline([ar.Group(BOTH, classes=[0])])(IMAGES), "Group needs labels"),
        (lambda: ar.Pipeline([ar.Group(BOTH, classes=["cat"])]), "pass classes="),
        (lambda: ar.Pipeline([ar.Group(BOTH, classes=["Cat"])], classes=["cat"]), "Did you mean 'cat'"),
        (lambda: ar.Pipeline([ar.Group(BOTH, classes=[3])], classes=3), "only 3 classes"),
        (lambda: ar.Pipeline([scheduled(8, (0, 2)), scheduled(16, (2, 4))]), "loader.pipeline"),
        (lambda: ar.Pipeline([ar.Group([ar.MixUp(), ar.Flip()])], guard=ar.Guard([0])), "Move MixUp"),
        (lambda: ar.Group(BOTH, classes="cat"), "list of names"),
        (lambda: ar.Group(BOTH, epochs=(3, 1)), "stop of epochs"),
        (lambda: ar.Group([ar.Normalize(0, 1)]), "belongs outside"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
