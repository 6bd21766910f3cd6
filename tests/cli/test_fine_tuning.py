"""What someone needs to know who trains a classifier on a few photos."""

import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, recall_score

import augreg as ar
from augreg import lab
from augreg.cli import main
from augreg.lab.training.features import FeatureFeed, FeatureSet, Views
from tests.support.exports import write

pytestmark = pytest.mark.slow


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = {"train/common": 20, "train/rare": 4, "test/common": 22, "test/rare": 3}
    return write(
        tmp_path / "data", {f"{name}/{n}.png": None for name, count in sizes.items() for n in range(count)}
    )


def test_train_gives_an_interval_recalls_confusions_and_warnings(data):
    output = run("train", data, "--steps", 8, "--out", "run").output
    metrics = json.loads((data.parent / "run/metrics.json").read_text())
    saved = lab.load_checkpoint("run/checkpoint.pt")
    test = ar.ImageFolder(data / "test")
    chosen = saved.model(saved.pipeline([image for image, _ in test])).argmax(1).numpy()
    wrong = chosen != test.labels
    assert metrics["test_interval"] == pytest.approx(
        binomtest(wrong.sum(), 25).proportion_ci(method="wilson"), abs=1e-3
    )
    assert metrics["balanced_error"] == pytest.approx(1 - balanced_accuracy_score(test.labels, chosen))
    recalls = [one["recall"] for one in metrics["per_class"].values()]
    assert recalls == pytest.approx(recall_score(test.labels, chosen, average=None))
    files = [file for one in metrics["confusions"] for file in one["files"]]
    assert files and set(files) <= set(np.array(test.paths)[wrong]) and files[0] in output
    assert "95% interval" in output and "'rare' has only 3" in output and "balance_classes" in output


@pytest.mark.parametrize(("balance", "share"), [(False, 0.1), (True, 0.5)])
def test_balancing_shows_each_class_equally_often(balance, share):
    labels, seen = (np.arange(40) < 4).astype(int), []
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1, 2))
    model.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    data = ar.ArrayDataset(labels.reshape(-1, 1, 1).astype(np.float32), labels)
    lab.train(lambda: model, data, training=lab.Training(steps=45, batch_size=8, balance_classes=balance))
    assert torch.cat(seen).mean() == pytest.approx(share)


def test_features_are_balanced_too():
    labels = np.array([[0, 1, 1, 1]])
    features = FeatureFeed(None, 0, (), 2).balanced(FeatureSet(Views(labels[..., None], labels)))
    assert features.labels.tolist() == features.plain.features.ravel().tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("seed", [2**62 - 1, -5])
def test_any_pipelines_seed_can_be_given_back(data, seed):
    ar.Pipeline([ar.Flip()], seed=seed).save("pipeline.yaml")
    for out, more in (("first", []), ("again", ["--seed", seed])):
        assert (
            run("train", data, "--config", "pipeline.yaml", "--steps", 2, "--out", out, *more).exit_code == 0
        )
    first, again = (
        json.loads((data.parent / out / "metrics.json").read_text()) for out in ("first", "again")
    )
    assert first["seed"] == seed and first["test_loss"] == again["test_loss"]
    assert lab.study(data, arms=["none"], seed=seed, seeds=1, steps=1, progress=False)["seeds"] == [seed]
    assert run("preview", data, "--seed", seed, "--out", "grid.png").exit_code == 0


@pytest.mark.parametrize(("name", "hint"), [("facebook/dinov2-small", None), ("resnet18", "timm:resnet18")])
def test_only_a_model_that_exists_is_suggested(data, name, hint):
    output = run("train", data, "--model", name, "--out", "run").output
    assert (f"Did you mean '{hint}'" in output) if hint else ("Did you mean" not in output)
