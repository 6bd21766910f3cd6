import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import augreg as ar
from augreg.lab import Training, study

pytestmark = pytest.mark.slow


def blobs(count, seed, gap=1.0):
    """Three overlapping classes of 4×4 images, in which only the first row tells them apart."""
    labels = torch.arange(count) % 3
    images = torch.randn(count, 1, 4, 4, generator=torch.Generator().manual_seed(seed))
    images[torch.arange(count), 0, 0, labels] += gap
    return TensorDataset(images / 8 + 0.5, labels)


DATA = {"train": blobs(45, 0), "val": blobs(45, 1), "test": blobs(90, 2)}


def linear(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, classes))


def run(data=DATA, out=None, **options):
    defaults = {
        "model": linear,
        "seeds": 2,
        "steps": 4,
        "progress": False,
        "training": {"learning_rate": 0.1},
    }
    return study(data, out, **defaults | options)


def test_any_model_and_every_form_of_arm(tmp_path):
    normalize = ar.Normalize(0.5, 0.125)
    arms = {
        "none": {},
        "steps": [ar.LabelSmoothing(0.1)],
        "file": {"training": {"weight_decay": [0.1, 1]}},
        "whole": ar.Pipeline([ar.Flip(), ar.Normalize(0.5, 0.25)]),
        "copy": None,
    }
    results = run(out=tmp_path, pipeline=ar.Pipeline([normalize]), arms=arms)
    assert results == json.loads((tmp_path / "results.json").read_text())
    assert results["network"] == "your own model (Sequential, 51 parameters)"
    assert (results["seeds"], results["comparisons"]) == ([0, 1], 3 * 3)
    names = {
        name: [next(iter(step)) for step in arm["config"]["steps"]] for name, arm in results["arms"].items()
    }
    assert names["steps"] == ["LabelSmoothing", "Normalize"] and names["whole"] == ["Flip", "Normalize"]
    assert "model:" not in (tmp_path / "best.yaml").read_text()
    for name, arm in list(results["arms"].items())[1:]:
        for measure, effect in arm["effects"].items():
            change = np.mean(arm[measure]) - np.mean(results["arms"]["none"][measure])
            assert effect["low"] < effect["change"] == pytest.approx(change, abs=1e-6), name
    with pytest.raises(FileExistsError, match="different config"):
        run(
            out=tmp_path, pipeline=ar.Pipeline([normalize]), arms=arms, model=lambda: nn.Sequential(linear(3))
        )


def test_no_choice_depends_on_the_test_labels():
    def choices(test):
        results = run(DATA | {"test": test}, training=None, steps=2)
        assert "picked the learning rate" in results["notes"][0]
        return results["winner"], {name: arm["config"] for name, arm in results["arms"].items()}

    images, labels = DATA["test"].tensors
    winner, configs = choices(DATA["test"])
    assert list(configs) == ["none", "weight_decay", "augment", "noise", "smoothing", "all"]
    assert choices(TensorDataset(images, (labels + 1) % 3)) == (winner, configs)


def test_the_run_grows_only_while_the_baseline_has_not_begun_to_overfit(monkeypatch):
    monkeypatch.setattr("augreg.lab.studies.setup.SHORT_RUN", 8)
    monkeypatch.setattr("augreg.lab.studies.setup._EPOCHS", 0)

    def length(train, rate):
        data = {"train": train, "val": blobs(300, 1, gap=2), "test": DATA["test"]}
        options = {
            "pipeline": ar.Pipeline([ar.Normalize(0.5, 0.125)]),
            "training": Training(learning_rate=rate),
        }
        results = run(data, arms=["none"], steps=None, seeds=1, folds=1, **options)
        return results["arms"]["none"]["config"]["training"]["steps"]

    assert length(blobs(600, 0, gap=2), rate=0.01) == 32
    assert length(blobs(12, 0, gap=2), rate=0.3) == 8


def test_a_few_hundred_images_of_any_type_are_each_tested_once():
    random = np.random.default_rng(0)
    samples = [(Image.fromarray(random.integers(0, 256, (4, 4), np.uint8)), at % 2) for at in range(103)]
    results = run(samples, arms={"none": {}, "decay": {"training": {"weight_decay": [0.1, 1]}}}, steps=1)
    assert (results["folds"], results["test_images_per_class"]) == (5, [52, 51])
    assert results["comparisons"] == 2 * 3  # each strength counts, as the pick has seen the test images
    assert all(
        103 * error == pytest.approx(round(103 * error)) for error in results["arms"]["none"]["test_error"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": linear(3)}, "lambda: MyNet"),
        ({"model": lambda same=linear(3): same}, "the same weights each time"),  # noqa: B008
        ({"pipeline": ar.Pipeline([], targets=ar.Segmentation())}, "can't have targets"),
        ({"pipeline": ar.Pipeline([], batching="pad")}, "needs images of one size"),
        ({"model": lambda: linear(5)}, "a score for each of the 3 classes"),
        ({"model": lambda: nn.Linear(7, 3)}, "can't take images of shape 1×4×4"),
        ({"model": lambda: linear(3), "jobs": 2}, "can't be pickled"),
        ({"arms": ["noize"]}, "Did you mean 'noise'"),
        ({"data": {"train": DATA["train"], "valid": DATA["val"]}}, "Did you mean 'val'"),
        ({"data": np.zeros((4, 4, 4))}, "ar.ArrayDataset"),
        ({"seeds": 0}, "seeds must be between 1"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(**options)
