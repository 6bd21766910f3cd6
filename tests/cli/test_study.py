import html
import json
import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import augreg as ar
from augreg.cli import main
from augreg.lab import outputs
from augreg.lab.studies import findings
from augreg.lab.studies.table import text_summary
from augreg.lab.training.experiment import Experiment

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TWO_ARMS = "arms: {none: {}, shift: {steps: [Shift: 1]}}"


def save_bars(path, classes=("6", "9", "bar"), seed=0):
    """A bar on top, one at the bottom, and an upright one: a 180° rotation swaps the first two."""
    random, arrays = np.random.default_rng(seed), {}
    for split, count in (("train", 90), ("test", 240)):
        images, labels = random.integers(0, 90, (count, 8, 8), np.uint8), np.arange(count) % 3
        images[labels == 0, :2], images[labels == 1, -2:], images[labels == 2, :, 3:5] = 255, 255, 255
        arrays |= {f"x_{split}": images, f"y_{split}": labels}
    np.savez(path, classes=classes, **arrays)


class Study:
    def __init__(self, folder):
        self.data, self.config, self.out = folder / "bars.npz", folder / "study.yaml", folder / "out"
        save_bars(self.data)

    def arguments(self, text, *options):
        self.config.write_text(f"version: 1\n{text}")
        defaults = ["--config", self.config, "--out", self.out, "--steps", 20, "--jobs", 1]
        return [str(word) for word in ["study", self.data, *defaults, *options]]

    def invoke(self, text, *options):
        return CliRunner().invoke(main, self.arguments(text, *options), catch_exceptions=False)

    def __call__(self, text, *options):
        result = self.invoke(text, *options)
        assert result.exit_code == 0, result.output
        self.output = result.output
        self.page = (self.out / "report.html").read_text()
        return json.loads((self.out / "results.json").read_text())


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def spy(monkeypatch, name):
    calls, original = [], getattr(Experiment, name)
    monkeypatch.setattr(Experiment, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def test_the_demo_runs_the_default_study_on_both_networks_and_shows_what_the_guard_is_worth(study):
    options = ["demo", study.data, "--out", study.out, "--steps", 20, "--seeds", 2, "--jobs", 1]
    demo = CliRunner().invoke(main, list(map(str, options)), catch_exceptions=False).stdout
    assert re.search(r"\nlabel smoothing +CNN .*\n +MLP ", demo) and re.search(r"\nguarded +0.00%", demo)
    with Image.open(study.out / "regularizers.png") as picture:
        assert picture.getcolors(16) is None
    assert "MLP without batch norm" in (study.out / "study-mlp/report.html").read_text()
    study.out /= "study"
    results = study("", "--seeds", 2)
    assert "Resuming" in study.output
    arms = results["arms"]
    assert results["version"] == 1
    assert {"none", "weight_decay", "augment", "noise", "smoothing", "all"} < set(arms)
    assert all(len(arm["test_error"]) == 2 for arm in arms.values())
    assert min(arms["half_turn"]["confusions"][0]["rate"]) > 0.2
    assert arms["half_turn_guarded"]["confusions"][0]["rate"] == arms["none"]["test_error"] == [0, 0]
    assert arms["half_turn"]["worst_class"] in ("6", "9")
    assert arms["half_turn"]["per_class"]["bar"]["change"] == 0
    assert np.mean(arms["smoothing"]["confidence"]) < np.mean(arms["none"]["confidence"])
    assert re.search(r"weight_decay +0.00% ± 0.00 .* no clear effect", study.output)
    assert "underconfident" in study.page
    assert html.unescape(study.page).count((study.out / "best.yaml").read_text()) == 1
    assert ar.Pipeline.load(study.out / "best.yaml").classes == ("6", "9", "bar")
    assert results["winner"] == "none"  # as no arm can do better than no error at all
    assert arms["smoothing"]["effects"]["test_error"] == arms["smoothing"]["effect"]
    for name in ("weight_decay", "augment", "noise", "smoothing"):
        assert sorted(one["chosen"] for one in arms[name]["strengths"])[-2:] == [False, True]
        assert (name in arms["all"]["setting"]) == arms[name]["validation"]["helped"]
    assert all("small CNN (width 16)" in text for text in (study.output, study.page, results["network"]))
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', study.page))


def test_strengths_are_picked_on_validation_data_and_only_the_pick_is_tested(study, monkeypatch):
    tested = spy(monkeypatch, "test_record")
    arm = study("arms: {decay: {training: {weight_decay: [9, 0.001, 5]}}}", "--seeds", 2)["arms"]["decay"]
    assert [one["chosen"] for one in arm["strengths"]] == [False, True, False]
    assert min(arm["strengths"], key=lambda one: sum(one["val_error"]))["chosen"]
    assert "* decay: weight_decay 0.001" in study.output
    assert [call[0].config.training.weight_decay for call in tested] == [0.001, 0.001]
    alone = study("arms: {decay: {training: {weight_decay: 0.001}}}", "--seeds", 2, "--overwrite")
    assert alone["arms"]["decay"]["test_loss"] == pytest.approx(arm["test_loss"])


def test_a_diverged_arm_has_no_mean_and_cannot_win(study):
    results = study("model: {batch_norm: false}\narms: {wild: {training: {learning_rate: 1e9}}, calm: {}}")
    assert results["arms"]["wild"]["test_error"] == [None] * 3
    assert (results["winner"], results["arms"]["calm"]["effect"]) == ("calm", None)
    assert "diverged in 3 of 3 runs" in study.output and "diverged in 3 of 3 runs" in study.page
    lost = study(
        "model: {batch_norm: false}\narms: {wild: {training: {learning_rate: [1e9, 1e8]}}}", "--overwrite"
    )
    assert lost["winner"] is None
    assert not (study.out / "best.yaml").exists()


def test_it_warns_only_of_arms_that_differ_in_both_model_and_augmentation(study):
    arms = "none: {}, wide: {model: {width: 8}}, both: {model: {width: 8}, steps: [Flip]}"
    study(f"arms: {{{arms}}}", "--seeds", 1, "--steps", 1)
    assert re.findall(r"'(\w+)' differs from (.*?) in both", study.output) == [("none", "'both'")]


@pytest.mark.parametrize("name", ["albumentations", "every-regularizer"])
def test_the_arms_of_a_sample_study_each_train_another_model(study, name):
    text = (ROOT / f"samples/studies/{name}.yaml").read_text().replace("version: 1\n", "")
    arms = study(text, "--seeds", 1, "--steps", 3)["arms"]
    # With one check there is nothing to stop early at.
    losses = [arm["test_loss"][0] for name, arm in arms.items() if name != "early_stopping"]
    assert len(set(losses)) == len(losses) > 1


def test_a_baseline_that_learned_wrong_labels_is_not_said_to_hardly_overfit():
    results = outputs.read_json(ROOT / "tests/fixtures/v1/results.json")
    baseline = results["arms"][results["baseline"]]
    baseline["train_error"] = baseline["test_error"]
    assert "hardly overfits" in findings.warnings(results, {})[-1]
    baseline["config"]["steps"] = [ar.LabelNoise(0.2).to_config()]
    assert not findings.warnings(results, {})


def test_names_stay_text(study):
    save_bars(study.data, classes=("<script>alert(1)</script>", "$\\frac{$", "猫 {{ 7*7 }}"))
    study("arms: {'<b>x': {}, '$\\oops{$ 猫': {steps: [Flip]}}", "--seeds", 2, "--steps", 2)
    assert "<script>" not in study.page and "<b>" not in study.page
    assert "&lt;script&gt;alert(1)" in study.page and "猫 {{ 7*7 }}" in study.page


def test_it_resumes_and_takes_more_seeds_without_repeating_a_run(study, monkeypatch):
    first = study(TWO_ARMS, "--seeds", 1)
    tested = spy(monkeypatch, "test_record")
    assert study(TWO_ARMS, "--seeds", 1) == first
    assert not tested
    assert (
        study(TWO_ARMS, "--seeds", 2)["arms"]["shift"]["seconds"][0] == first["arms"]["shift"]["seconds"][0]
    )
    assert len(tested) == 2


def test_it_refuses_to_mix_results(study):
    study(TWO_ARMS, "--seeds", 1)
    before = (study.out / "results.json").read_bytes()

    def refusal(text, *options):
        result = study.invoke(text, "--seeds", 1, *options)
        assert result.exit_code == 2
        assert (study.out / "results.json").read_bytes() == before
        return result.output

    assert "different config" in refusal(TWO_ARMS.replace("1", "2"))
    assert "different config" in refusal(TWO_ARMS, "--steps", 21)
    assert "different choice of seeds" in refusal(TWO_ARMS, "--seed", 5)
    with outputs.claimed(study.out):
        assert "another run is writing" in refusal(TWO_ARMS)
    save_bars(study.data, seed=1)
    assert "different data set" in refusal(TWO_ARMS)
    (study.out / "study-runs" / "study.json").unlink()
    assert "already has results.json" in refusal(TWO_ARMS)


def test_a_mistake_in_the_last_arm_is_found_before_any_training(study, monkeypatch):
    trained = spy(monkeypatch, "fit")
    result = study.invoke("arms:\n  none:\n  guarded: {guard: [six]}")
    assert result.exit_code == 2
    assert re.search("line 4: in the arm 'guarded', .*'six'", result.output)
    assert not trained


def test_a_tiny_folder_of_mixed_images_works(study):
    study.data, random = study.data.parent / "folder", np.random.default_rng(0)
    for index, shape in enumerate([(90, 120, 3), (30, 20), (100, 100, 3), (7, 300), (64, 64, 4)]):
        (study.data / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, shape, np.uint8)).save(
            study.data / "ab"[index % 2] / f"{index}.png"
        )
    results = study("", "--seeds", 1, "--steps", 1)
    assert sum(results["images"].values()) == 5
    assert "too few seeds to say" in study.output and "test set of only 2," in study.output


def living(group):
    listing = subprocess.run(
        ["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True, check=True
    ).stdout
    return [
        line for line in map(str.split, listing.splitlines()) if line[0] == str(group) and line[1][0] != "Z"
    ]


def heed_ctrl_c():
    """A shell's background job, such as CI may be, starts with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(os.name != "posix", reason="uses process groups")
@pytest.mark.parametrize("interrupt", [True, False], ids=["Ctrl-C", "SIGKILL"])
def test_a_stopped_study_leaves_no_worker_and_resumes_to_the_same_result(study, interrupt):
    text, options = f"model: {{kind: mlp}}\n{TWO_ARMS}", ["--seeds", 2, "--steps", 100]
    endless = study.arguments(text, *options, "--jobs", 2, "--seeds", 1000)
    command = [sys.executable, "-m", "augreg", *endless]
    with subprocess.Popen(
        command, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heed_ctrl_c
    ) as process:
        wait_until(lambda: any(study.out.glob("study-runs/run-*")) or process.poll() is not None)
        assert len(living(process.pid)) >= 3
        if interrupt:
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    wait_until(lambda: not living(process.pid))
    assert process.returncode == (130 if interrupt else -signal.SIGKILL)
    assert not (study.out / "results.json").exists()
    resumed = study(text, *options)
    assert "Resuming" in study.output
    assert not list(study.out.rglob(".partial*"))
    unbroken = study(text, *options, "--overwrite")
    assert all(
        resumed["arms"][name]["test_loss"] == arm["test_loss"] for name, arm in unbroken["arms"].items()
    )


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
@pytest.mark.skipif(torch.cuda.is_available(), reason="beside a GPU, torch can't train in a fork")
def test_two_ranks_share_the_runs_and_get_the_same_results_as_one_process(study, monkeypatch):
    text = "model: {kind: mlp}\narms: {none: {}, decay: {training: {weight_decay: [0.1, 0.01]}}}"
    alone = study(text, "--seeds", 3, "--steps", 2)
    study.out, context = study.out.with_name("shared"), multiprocessing.get_context("fork")
    arguments, replies = study.arguments(text, "--seeds", 3, "--steps", 2), context.Queue()
    with socket.create_server(("127.0.0.1", 0)) as free:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}

    def as_torchrun_starts_it(rank):
        os.environ.update(group, RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
        tested = spy(monkeypatch, "test_record")
        replies.put((rank, CliRunner().invoke(main, arguments).stdout, len(tested)))

    for rank in range(2):
        context.Process(target=as_torchrun_starts_it, args=(rank,), daemon=True).start()
    (_, first, tested), (_, second, others) = sorted(replies.get(timeout=170) for _ in range(2))
    assert "The full report" in first and not second
    assert tested and others and tested + others == 6
    shared = json.loads((study.out / "results.json").read_text())
    for arm in (*alone["arms"].values(), *shared["arms"].values()):
        del arm["seconds"]
    assert shared == alone


def test_large_photos_and_no_model_are_pointed_out_first(study):
    images = np.random.default_rng(0).integers(0, 256, (8, 90, 90, 3), np.uint8)
    np.savez(study.data, x_train=images, y_train=np.arange(8) % 2)
    results = study("arms: {none: {}}", "--seeds", 1, "--steps", 1)
    assert study.output.splitlines()[0] == results["warnings"][0]
    assert "trained from scratch" in results["warnings"][0] and "--model timm:" in results["warnings"][0]
    study("arms: {none: {}}", "--seeds", 1, "--steps", 1, "--model", "cnn")
    assert "--model timm:" not in study.output


def test_results_of_the_first_release_still_open_and_have_the_same_keys(study):
    saved = outputs.read_json(ROOT / "tests/fixtures/v1/results.json")
    assert re.search(r"shift +2.75% ± 0.27 +-1.26 .* better", text_summary(saved))
    results = study(TWO_ARMS, "--seeds", 2)
    assert set(saved) <= set(results)
    assert set(saved["arms"]["shift"]) <= set(results["arms"]["shift"])
