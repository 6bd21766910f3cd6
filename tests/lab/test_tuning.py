"""`augreg tune`: its files, its use of the test set, resuming, and its parts against known answers."""

import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

import augreg as ar
from augreg import lab
from augreg.cli import main
from augreg.lab.studies.jobs import Bench
from augreg.lab.training import experiment
from augreg.lab.training.defaults import Appearance
from augreg.lab.training.muon import orthogonalized
from augreg.lab.tuning import allowed, plan, search, space
from augreg.lab.tuning.effects_model import EffectsModel, Trial
from augreg.lab.tuning.recipes import Recipe

pytestmark = pytest.mark.slow


def bars(count, seed):
    """A bar across or down, anywhere in the image."""
    random, images = np.random.default_rng(seed), np.zeros((count, 10, 10), np.uint8)
    for image, label in zip(images, np.arange(count) % 2, strict=True):
        (image.T if label else image)[random.integers(1, 9), 2:8] = 255
    return images, np.arange(count) % 2


@pytest.fixture
def data(tmp_path, monkeypatch):
    """With a search that ends long before its time, so that no test depends on the machine's speed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(search, "_MOST_TRIALS", 8)
    monkeypatch.setattr(plan, "ENOUGH_VALIDATED", 10)
    monkeypatch.setattr(search, "_TIMING_SECONDS", 0.01)
    guard = ar.Guard({"across": {"rot90": "<down>"}}).to_config()
    found = {"guard": guard, "limits": {"erase": 0.02}, "recognized": {}}
    monkeypatch.setattr(allowed.Audit, "perform", lambda *_: found)
    (x, y), (test_x, test_y) = bars(100, 0), bars(40, 1)
    noise = np.random.default_rng(0).integers(0, 60, (140, 10, 10), np.uint8)
    test = {"x_test": test_x | noise[100:], "y_test": test_y}
    np.savez("bars.npz", x_train=x | noise[:100], y_train=y, **test, classes=["across", "<down>"])
    return "bars.npz"


def tune(*more):
    arguments = ["tune", "bars.npz", "--out", "out", "--steps", "6", "--seeds", "2", "--jobs", "1", *more]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.slow
def test_it_writes_a_config_that_repeats_its_result_and_resumes(data, tmp_path, monkeypatch):
    tested, test_record = [], experiment.Experiment.test_record
    monkeypatch.setattr(
        experiment.Experiment, "test_record", lambda *a: tested.append(a[0].config) or test_record(*a)
    )
    assert tune().exit_code == 0
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert {name: len(errors) for name, errors in results["test_error"].items()} == dict.fromkeys(
        plan.ARMS, 2
    )
    assert len(tested) == 2 * len(set(tested)) <= 6  # only the final runs
    assert len({(repr(one["model"]), one["training"]["steps"]) for one in results["configs"].values()}) == 1
    assert results["configs"]["none"]["steps"] == [] and results["audit"]["guarded"] == ["across", "<down>"]
    assert ar.Pipeline.load("out/best.yaml").classes == ("across", "<down>")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;down&gt;" in page and "<down>" not in page

    CliRunner().invoke(main, ["train", data, "--config", "out/best.yaml", "--seed", "1", "--out", "run"])
    assert (
        json.loads((tmp_path / "run/metrics.json").read_text())["test_error"]
        == results["test_error"]["best"][1]
    )

    for path in [*tmp_path.glob("out/study-runs/run-*-1.json"), tmp_path / "out/results.json"]:
        path.unlink()
    jobs, call = [], Bench.__call__
    monkeypatch.setattr(Bench, "__call__", lambda bench, job: jobs.append(job.seed) or call(bench, job))
    assert "Resuming" in tune().output and set(jobs) == {1}
    assert json.loads((tmp_path / "out/results.json").read_text())["test_error"] == results["test_error"]
    assert "different config" in tune("--minutes", "5").output


@pytest.mark.slow
def test_it_takes_a_users_model_and_says_when_nothing_beat_the_baselines(data):
    class Blind(nn.Linear):
        def forward(self, images):
            return super().forward(torch.ones(len(images), 1))

    results = lab.tune(data, model=lambda classes: Blind(1, classes), steps=2, seeds=2, progress=False)
    assert results["conclusion"][0].startswith("Nothing") and "model" not in results["configs"]["best"]


@pytest.mark.parametrize("minutes", ["0", "-1", "nan"])
def test_a_time_that_is_none_is_refused(data, minutes):
    result = tune("--minutes", minutes)
    assert result.exit_code == 2 and "minutes" in result.output


def test_no_level_exceeds_the_audits_limits():
    limits = {"hue": 0.02, "crop": 0.8, "erase": 0.1, "grayscale": 0, "brightness": 0.1}
    look, found = Appearance(64, 64, 0.2, None, channels=3), allowed.Allowed(None, limits, {"vflip": 0.3})
    for factors in (space.for_small_images(look, found, False, False), space.for_photos(look, found)):
        strongest = space.recipe_at(factors, tuple(len(one.levels) - 1 for one in factors))
        assert (strongest.hue, strongest.erase, strongest.grayscale, strongest.light) == (0.02, 0.1, 0, 0.1)
        assert strongest.crop >= 0.8 and not strongest.vflip and not strongest.trivial_augment


def test_the_effects_model_finds_planted_effects_under_noise():
    truth, random = np.array([[0.2, 0.1, 0], [0, 0.1, 0.2], [0.1, 0, 0.1]]), np.random.default_rng(0)
    factors, trials = [space.Factor("", "", (Recipe(),) * 3, 1, 0.05)] * 3, []
    for seed in range(6):
        luck = random.normal()
        for point in EffectsModel(factors, trials).draws(8, seed):
            trials.append(Trial(point, seed, truth[range(3), point].sum() + luck + random.normal(0, 0.03)))
    assert EffectsModel(factors, trials).best() == (2, 0, 1)


@pytest.mark.parametrize("shape", [(8, 72), (30, 6)])
def test_muon_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalized(matrix) @ right.T
    torch.testing.assert_close(values, values.diagonal().diag(), atol=1e-3, rtol=0)
    assert 0.6 < values.diagonal().min() <= values.diagonal().max() < 1.3
