import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import augreg as ar
from augreg.cli import main
from augreg.data.datasets.sources import load_data
from augreg.lab import load_checkpoint
from augreg.lab.training import experiment
from tests.support.manual import blocks

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def invoke(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)], catch_exceptions=False)


def write_config(folder, text):
    (folder / "given.yaml").write_text(f"version: 1\n{text}")
    return folder / "given.yaml"


def error_on_digits(saved):
    test = load_data(None).test
    with torch.no_grad():
        return (saved.model(saved.pipeline(test.images)).argmax(1).numpy() != test.labels).mean()


@pytest.fixture
def colors(tmp_path):
    random = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green"]):
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(6):
            pixels = random.integers(0, 100, (10 + index, 20 - index, 3), np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(tmp_path / "data" / name / f"{index}.png")
    return tmp_path / "data"


def test_a_final_model_trains_on_all_the_images(colors, tmp_path):
    result = invoke(colors, "--out", tmp_path / "final", "--steps", 8, "--all-images")
    metrics = json.loads((tmp_path / "final" / "metrics.json").read_text())
    assert metrics["images"] == {"train": 12, "val": 0, "test": 0} and metrics["test_error"] is None
    assert "held out" not in result.output and "Warning" not in result.output
    assert load_checkpoint(tmp_path / "final" / "checkpoint.pt").classes == ["green", "red"]
    assert "Leave one out" in invoke(colors, "--out", tmp_path, "--all-images", "--train-size", 4).output


def test_the_checkpoint_has_the_reported_error(tmp_path):
    result = invoke("--out", tmp_path, "--steps", 40, "--train-size", 300)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert f"test {metrics['test_error']:.2%}" in result.output
    assert metrics["images"] == {"train": 300, "val": 1000, "test": 5000}
    assert metrics["test_error"] < 0.3
    assert error_on_digits(load_checkpoint(tmp_path / "checkpoint.pt")) == pytest.approx(
        metrics["test_error"], abs=1e-3
    )
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["version"] == 1
    with Image.open(tmp_path / "curves.png") as curves:
        assert curves.getcolors(16) is None


def test_a_folder_of_mixed_sizes_trains_predicts_and_repeats_from_its_saved_config(colors, tmp_path):
    assert invoke(colors, "--out", tmp_path / "first", "--steps", 30, "--seed", 7).exit_code == 0
    assert (
        invoke(colors, "--out", tmp_path / "again", "--config", tmp_path / "first/config.yaml").exit_code == 0
    )
    first, again = (load_checkpoint(tmp_path / name / "checkpoint.pt") for name in ("first", "again"))
    torch.testing.assert_close(first.model.state_dict(), again.model.state_dict(), rtol=0, atol=0)
    images = [ar.read_image(colors / name / "0.png", first.mode) for name in ("red", "green")]
    assert [first.classes[label] for label in first.model(first.pipeline(images)).argmax(1)] == [
        "red",
        "green",
    ]


def test_it_says_what_the_data_is_and_an_output_folder_inside_it_is_never_a_class(colors):
    for options in ([], ["--overwrite", "--model", "mlp"]):
        result = invoke(colors, "--out", colors / "run", "--steps", 1, *options)
        assert result.stdout.startswith("2 classes: green and red\ntrain: 12 images (6 per class)")
        assert load_checkpoint(colors / "run/checkpoint.pt").classes == ["green", "red"]
    assert "MLP without batch norm" in result.stdout


def test_it_warns_first_of_classes_that_the_carved_test_set_lacks(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (603, 4, 4), np.uint8)
    np.savez(tmp_path / "d.npz", x_train=images, y_train=[0] * 600 + [1, 2, 2])
    output = invoke(tmp_path / "d.npz", "--out", tmp_path / "out", "--steps", 1).output
    assert output.startswith("Warning: 2 of the 3 classes are missing from the test set ('1' and '2')")


def test_nothing_is_trained_when_the_results_have_nowhere_to_go(colors, tmp_path, monkeypatch):
    out = tmp_path / "out"
    assert invoke(colors, "--out", out, "--steps", 1).exit_code == 0
    assert invoke(colors, "--out", out, "--steps", 2, "--overwrite").exit_code == 0
    monkeypatch.setattr(experiment.Experiment, "fit", None)
    assert "--overwrite" in invoke(colors, "--out", out).output
    assert "can't write to" in invoke(colors, "--out", out / "metrics.json" / "below").output
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "Free some space" in invoke(colors, "--out", out, "--overwrite").output
    assert json.loads((out / "metrics.json").read_text())["curve"][-1]["step"] == 2


def test_broken_files_are_all_listed_before_training_or_else_skipped(colors, tmp_path):
    (colors / "red/empty.png").touch()
    (colors / "green/0.png").write_bytes((colors / "green/0.png").read_bytes()[:200])
    refused = invoke(colors, "--out", tmp_path / "out", "--steps", 1)
    assert refused.exit_code == 2 and "Training" not in refused.output
    assert all(word in refused.output for word in ("empty.png", "0.png", "--skip-broken"))
    assert invoke(colors, "--out", tmp_path / "out", "--steps", 1, "--skip-broken").exit_code == 0
    assert sum(json.loads((tmp_path / "out/metrics.json").read_text())["images"].values()) == 11


def test_an_interrupted_run_keeps_the_earlier_results_and_leaves_nothing_else(colors, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = tmp_path / "out"
    invoke(colors, "--out", out, "--steps", 1)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert sorted(before) == ["checkpoint.pt", "config.yaml", "curves.png", "metrics.json"]
    (out / ".partial-of-a-killed-run.pt").touch()
    monkeypatch.setattr(experiment.Experiment, "test_record", interrupt)
    assert invoke(colors, "--out", out, "--steps", 2, "--overwrite").exit_code == 130
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_a_diverged_run_fails_and_leaves_no_checkpoint(colors, tmp_path):
    config = write_config(tmp_path, "model: {batch_norm: false}\ntraining: {learning_rate: 1e9, steps: 20}")
    result = invoke(colors, "--out", tmp_path, "--config", config)
    assert result.exit_code == 1 and "diverged" in result.output
    assert json.loads((tmp_path / "metrics.json").read_text())["test_error"] is None
    assert not (tmp_path / "checkpoint.pt").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arms: {}", "line 2: a training config has no key 'arms'"),
        ("steps: 100", "line 2: steps is the list of augmentations"),
        ("training:\n  patience: 1.5", "line 3: patience must be a whole number"),
        ("steps: [Resize: 8]", "crop"),
        ("training: {batch_size: 1}", "Raise batch_size"),
    ],
)
def test_a_mistake_is_one_line(colors, tmp_path, text, message):
    result = invoke(colors, "--out", tmp_path / "out", "--config", write_config(tmp_path, text))
    assert result.exit_code == 2 and message in result.output
    assert len(result.output.splitlines()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_under_torchrun_train_the_same_model_as_one(tmp_path):
    text = (
        "steps: [Shift: 2, GaussianNoise: 0.1]\nmodel: {kind: mlp, batch_norm: false}\n"
        "training: {steps: 40, patience: 2, refit: restart}"
    )
    arguments = ["--config", str(write_config(tmp_path, text)), "--out"]
    assert invoke(*arguments, tmp_path / "one").exit_code == 0
    loopback = "--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
    launch = f"-m torch.distributed.run --nproc-per-node=2 {loopback} -m augreg train"
    done = subprocess.run(
        [sys.executable, *launch.split(), *arguments, tmp_path / "two"],
        cwd=ROOT,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1
    one, two = (load_checkpoint(tmp_path / name / "checkpoint.pt").model for name in ("one", "two"))
    torch.testing.assert_close(one.state_dict(), two.state_dict(), atol=1e-4, rtol=0)


def test_the_guide_shows_how_to_predict(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "samples/letters", tmp_path / "samples/letters")
    monkeypatch.chdir(tmp_path)
    assert invoke("samples/letters", "--out", "final", "--steps", 60).exit_code == 0
    (snippet,) = blocks(ROOT / "docs/guide.md", "py")
    exec(snippet.replace('clothing/hat/00.jpg"', 'letters/b/00.png", mode="L"'), {"ar": ar})
    assert capsys.readouterr().out == "b\n"


def test_a_checkpoint_of_the_first_release_still_predicts():
    saved = load_checkpoint(ROOT / "tests/fixtures/v1/checkpoint.pt")
    assert error_on_digits(saved) == pytest.approx(0.0222, abs=5e-4)  # as reported when it was written


@pytest.mark.parametrize(
    ("contents", "message"),
    [({"version": 2}, "Upgrade"), ({"version": 1}, "damaged"), (torch.nn.Linear(1, 1), "not a checkpoint")],
)
def test_other_files_are_refused(tmp_path, contents, message):
    torch.save(contents, tmp_path / "other.pt")
    with pytest.raises(ValueError, match=message):
        load_checkpoint(tmp_path / "other.pt")
