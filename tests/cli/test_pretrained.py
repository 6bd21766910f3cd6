"""The commands with a timm model, which here is tiny and has no published weights."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from PIL import Image

import augreg as ar
from augreg.cli import main
from augreg.lab import audit, load_checkpoint
from augreg.lab.studies import jobs
from augreg.lab.training import features, pretrained
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.features import FeatureFeed, FeatureSet, Views
from augreg.lab.training.inputs import open_splits

pytestmark = pytest.mark.slow

timm = pytest.importorskip("timm")
MODEL = "timm:test_resnet"
SMALL = {
    "input_size": (3, 32, 32),
    "mean": (0.4, 0.5, 0.6),
    "std": (0.3, 0.2, 0.1),
    "interpolation": "bicubic",
}


@pytest.fixture(autouse=True)
def without_weights(monkeypatch):
    create = timm.create_model

    def create_model(name, pretrained=False, **options):
        torch.manual_seed(0)
        return create(name, pretrained_cfg_overlay=SMALL, zero_init_last=False, **options)

    monkeypatch.setattr(timm, "create_model", create_model)
    yield
    pretrained.original.cache_clear()
    features._backbone.cache_clear()


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green"]):
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(10):
            pixels = random.integers(0, 100, (40 + index, 60 - index, 3), np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(tmp_path / "data" / name / f"{index}.png")
    return tmp_path / "data"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_study_of_the_head_computes_features_once_and_its_configs_fine_tune_the_model(
    photos, tmp_path, monkeypatch
):
    seen, extract = [], features.extract

    def counted(requests, split, indexes, first_id, *rest):
        seen.extend((repr(request), first_id + index) for request in requests for index in indexes)
        return extract(requests, split, indexes, first_id, *rest)

    monkeypatch.setattr(
        jobs, "features", SimpleNamespace(**vars(features) | {"extract": counted})
    )  # not the timing's
    command = ["study", photos, "--model", MODEL, "--out", tmp_path, "--steps", 2, "--jobs", 1, "--seeds"]
    output = invoke(*command, 2).output
    results = json.loads((tmp_path / "results.json").read_text())
    assert (
        " ".join(results["arms"])
        == "none weight_decay resized_crop flip color trivial_augment mixing smoothing all"
    )
    assert all("only the head trained" in text for text in (output, (tmp_path / "report.html").read_text()))
    assert len(seen) == len(set(seen)) and len({request for request, _ in seen}) <= 2 + 5 + 1

    model = timm.create_model("test_resnet", num_classes=2)
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    dataset, best = ar.ImageFolder(photos), ar.Pipeline.load(tmp_path / "best.yaml")
    for name, arm in results["arms"].items():
        (tmp_path / "arm.yaml").write_text(json.dumps({"version": 1, **arm["config"]}))
        pipeline = (
            best if name == results["winner"] else ar.Pipeline.load(tmp_path / "arm.yaml", dataset.classes)
        )
        images, targets = next(iter(ar.DataLoader(dataset, pipeline, train=True, batch_size=4)))
        assert images.shape == (4, 3, 32, 32) and F.cross_entropy(model(images), targets).isfinite()
        difference = pipeline.for_eval()(dataset[0][0]) - theirs(Image.fromarray(dataset[0][0]))
        assert difference.abs().mean() < 0.02, name


@pytest.mark.parametrize("finetune", ["head", "all"])
def test_a_checkpoint_takes_images_and_has_the_reported_error(photos, tmp_path, finetune):
    options = ["--model", MODEL, "--finetune", finetune, "--steps", 10]
    assert invoke("train", photos, "--out", tmp_path, *options).exit_code == 0
    saved, metrics = (
        load_checkpoint(tmp_path / "checkpoint.pt"),
        json.loads((tmp_path / "metrics.json").read_text()),
    )
    test = open_splits(photos, None).splits.test
    logits = saved.model(saved.pipeline([image for image, _ in test]))
    assert F.cross_entropy(logits, torch.tensor(test.labels)).item() == pytest.approx(
        metrics["test_loss"], abs=1e-4
    )
    original = timm.create_model("test_resnet").conv1[0].weight
    assert torch.equal(next(saved.model.parameters()), original) == (finetune == "head")


def test_a_head_trains_on_views_as_often_as_their_step_runs_with_smoothing_on_top():
    run = ModelChoice(MODEL).read({}, [ar.Flip(p=0.25), ar.LabelSmoothing(0.1)])
    feed, labels = FeatureFeed.of(run, classes=2, views=2), np.arange(1000) % 2
    assert ar.Flip(p=1) in feed.request.spec.steps
    views = np.float32([1, 2])[:, None, None].repeat(1000, 1)
    dataset = FeatureSet(Views(0 * views[:1], labels[None]), Views(views, np.tile(labels, (2, 1))))
    inputs, targets = next(feed.batches(dataset, 1000, 0, torch.device("cpu")))
    np.testing.assert_allclose(inputs.long().ravel().bincount() / 1000, [0.75, 0.125, 0.125], atol=0.04)
    assert targets.amax(1).tolist() == pytest.approx([0.9] * 1000)


@pytest.mark.parametrize("model", ["cnn", "mlp", MODEL])
def test_the_audit_trains_the_named_model_on_gray_images(model):
    images = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
    result = audit(ar.ArrayDataset(images, np.arange(12) % 2), model=model, steps=2, progress=False)
    assert model.removeprefix("timm:") in result.to_dict()["network"].lower()
    assert result.to_dict()["network"] in str(result)


def offline(*_, **__):
    raise ConnectionError("no route to the hub\nand many more lines")


@pytest.mark.parametrize(
    ("name", "fault", "advice"),
    [
        ("test_resnet", lambda patch: patch.setitem(sys.modules, "timm", None), "pip install timm"),
        ("resnet81", lambda patch: None, "no pretrained model 'resnet81'"),
        (
            "resnet18.a1_in1k",
            lambda patch: patch.setattr(timm, "create_model", offline),
            "Check the connection",
        ),
    ],
)
def test_a_model_that_cannot_be_had_is_one_line(tmp_path, monkeypatch, name, fault, advice):
    fault(monkeypatch)
    result = invoke("study", "--model", f"timm:{name}", "--out", tmp_path / "out")
    (line,) = result.output.splitlines()
    assert result.exit_code == 2 and advice in line
