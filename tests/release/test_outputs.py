"""The files that each release's commands read and wrote are still read."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

import augreg as ar
from augreg import lab
from augreg.lab.studies.design import given_design
from augreg.lab.training.choice import ModelChoice
from tests.release import outputs
from tests.release.cases import exact_pictures
from tests.release.stored import FIRST, RELEASES, SECOND


@pytest.fixture(autouse=True, params=RELEASES, ids=str)
def release(request, tmp_path, monkeypatch):
    request.param.unpack("outputs", tmp_path)
    monkeypatch.chdir(tmp_path)
    return request.param


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_pipeline_guard_and_study_files_load():
    for path in [*Path("configs").iterdir(), "run/config.yaml", "study/best.yaml"]:
        assert ar.Pipeline.load(path, classes=["6", "9"]).steps
    assert ar.Guard.load("guard.yaml") == ar.Guard({"6": {"rot180": "9"}, "b": {}}, 20, relabel=True)
    assert ar.Guard.load("audit/guard.yaml") == ar.Guard([])
    for path in Path("studies").iterdir():
        assert len(given_design(path, None, None, ModelChoice(None, None, torch.device("cpu"))).arms) > 1


def test_a_checkpoint_has_the_error_that_was_reported():
    saved, arrays = lab.load_checkpoint("run/checkpoint.pt"), outputs.bars()
    predicted = saved.model(saved.pipeline(arrays["x_test"][..., None])).argmax(1).numpy()
    reported = json.loads(Path("run/metrics.json").read_text())
    assert saved.classes == ["6", "9"]
    assert (predicted != arrays["y_test"]).mean() == pytest.approx(reported["test_error"])


@pytest.mark.parametrize("release", [SECOND], indirect=True, ids=str)
def test_a_study_resumes_with_no_run_repeated():
    def runs():
        return {path: data for path, data in contents("study").items() if path.name.startswith("run-")}

    before, old = runs(), json.loads(Path("study/results.json").read_text())
    result = outputs.command(*outputs.STUDY)
    assert result.exit_code == 0 and "Resuming: 8 runs" in result.output, result.output
    assert runs() == before
    assert json.loads(Path("study/results.json").read_text())["winner"] == old["winner"]


@pytest.mark.parametrize("release", [FIRST], indirect=True, ids=str)
def test_a_study_of_the_first_release_is_named_and_kept():
    before = contents("study")
    result = outputs.command(*outputs.STUDY)
    assert result.exit_code != 0 and "the first release of augreg" in result.output
    assert contents("study") == before


def test_a_cache_gives_true_pixels(release):
    name = hashlib.blake2b(os.fsencode(Path("photos").absolute()), digest_size=8).hexdigest()
    for path in list(Path("cache").iterdir()):  # its files are named after the data's folder
        path.rename(path.with_name(name + path.name[len(name) :]))
    if release is not FIRST:  # which had no checksums, so its images are decoded again
        for path in Path("photos/a").iterdir():
            path.write_bytes(b"only the cache has the pixels")
    with outputs.stamps_by_name():
        images = [image for image, _ in ar.ImageFolder("photos", cache="cache")]
    assert np.array_equal(images, exact_pictures(2, 5, 7))
