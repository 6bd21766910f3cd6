"""The verdicts, the guard and the pipeline check, with a model that needs no training."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import augreg as ar
from augreg.lab import audit
from tests.support.shapes import SHAPES

pytestmark = pytest.mark.slow

NUMPY_POSES = {
    "rot90": np.rot90,
    "rot180": lambda image: np.rot90(image, 2),
    "rot270": lambda image: np.rot90(image, 3),
    "hflip": np.fliplr,
    "vflip": np.flipud,
    "transpose": np.transpose,
    "antitranspose": lambda image: np.rot90(image, 2).T,
}


def small(name, degrees=0):
    return np.asarray(Image.fromarray(SHAPES[name]).rotate(degrees).resize((24, 24), Image.Resampling.BOX))


def task(templates, counts=24):
    """Noisy copies of the templates, and a model that answers with the nearest template."""
    rng = np.random.default_rng(0)
    stack = np.stack(list(templates.values())).astype(np.float32) / 255
    labels = np.repeat(np.arange(len(stack)), counts)
    images = (stack[labels] + rng.normal(0, 0.03, stack[labels].shape)).clip(0, 1).astype(np.float32)
    flat = torch.from_numpy(stack).flatten(1)
    layer = nn.Linear(flat.shape[1], len(flat))
    layer.load_state_dict({"weight": flat, "bias": -flat.square().sum(1) / 2})
    return ar.ArrayDataset(images, labels, list(templates)), nn.Sequential(nn.Flatten(), layer)


def run(templates, counts=24, **options):
    data, model = task(templates, counts)
    return audit(data, model=model, progress=False, **options)


def swaps(result):
    return {(swap.a, swap.b, swap.pose) for swap in result.swaps}


ARROWS = {name: small(name) for name in ("left", "right", "disc")}


@pytest.mark.parametrize("pose", NUMPY_POSES)
def test_a_pose_means_the_same_in_the_audit_the_guard_and_numpy(tmp_path, pose):
    result = run({"a": small("F"), "b": NUMPY_POSES[pose](small("F")), "c": small("disc")}, out=tmp_path)
    back = {"rot90": {("b", "a", "rot270")}, "rot270": {("b", "a", "rot90")}}.get(pose, set())
    assert swaps(result) == {("a", "b", pose)} | back
    assert ar.Guard.load(tmp_path / "guard.yaml") == result.guard
    assert result.guard.to_config()["classes"]["a"] == {pose: "b"}


def test_a_pair_among_100_classes():
    coarse = np.random.default_rng(0).integers(0, 256, (99, 4, 4), np.uint8)
    templates = {f"c{at}": np.kron(image, np.ones((3, 3), np.uint8)) for at, image in enumerate(coarse)}
    result = run(templates | {"mirror": np.fliplr(templates["c7"])}, 10)
    assert swaps(result) == {("c7", "mirror", "hflip")}


@pytest.mark.parametrize(("apart", "first"), [(50, 30), (-80, -45)])
def test_confusion_starts_half_way_to_the_other_class(apart, first):
    result = run({"a": small("right"), "b": small("right", apart)})
    assert result.to_dict()["classes"]["a"]["confused_from"] == {"degrees": first, "with": "b"}


def test_a_class_of_a_few_images_gets_no_verdict():
    result = run(ARROWS, [24, 3, 24])
    left, right, _ = result.to_dict()["classes"].values()
    assert left["poses"]["hflip"]["verdict"] == right["poses"]["hflip"]["verdict"] == "too_little_data"
    assert "Not judged, with fewer than 8 images: right." in str(result)


def test_a_split_of_a_data_set_keeps_the_names():
    data, model = task(ARROWS)
    result = audit(torch.utils.data.Subset(data, range(1, len(data))), model=model, progress=False)
    assert ("left", "right", "hflip") in swaps(result)


def test_a_model_with_one_answer_is_too_weak():
    data, _ = task(ARROWS)
    result = audit(data, model=lambda images: torch.eye(3)[[0] * len(images)], progress=False)
    assert not result.conclusive


def test_the_model_is_left_as_it_was_and_its_blind_spot_is_named():
    data, model = task(ARROWS)
    model.insert(0, nn.Dropout(1))
    result = audit(data, model=model, progress=False)
    assert swaps(result) == {("left", "right", "hflip"), ("left", "right", "rot180")}
    assert all(module.training and not module._forward_pre_hooks for module in model.modules())
    assert "trained with flips" in str(result)


def test_the_model_gets_its_own_preprocessing_and_poses_are_of_the_upright_image():
    data, model = task(ARROWS)
    stored = ar.ArrayDataset(data.images.swapaxes(1, 2) * 0.5, data.labels, data.classes)
    pipeline = ar.Pipeline([ar.Orient("transpose"), ar.Normalize(0, 0.5)])
    assert ("left", "right", "hflip") in swaps(audit(stored, model=model, pipeline=pipeline, progress=False))


SWAP = {"left": {"hflip": "right"}}


@pytest.mark.parametrize(
    ("steps", "guard", "share"),
    [
        ([ar.Flip(p=0.3)], None, 0.3),
        ([ar.Flip(p=0.002)], None, 0.002),
        ([ar.Flip(), ar.Flip("vertical")], None, 0.5),
        ([ar.Rotate((60, 60))] * 3, None, 1),
        ([ar.Rotate90()], None, 0.25),
        ([ar.Flip("vertical"), ar.Rotate(10), ar.LabelNoise(0.2)], None, 0),
        ([ar.Flip()], ar.Guard(["left", "right"]), 0),
        ([ar.Flip()], ar.Guard(SWAP, relabel=True), 0),
        ([ar.Flip("vertical")], ar.Guard({"left": {"vflip": "right"}}, relabel=True), 0.5),
    ],
)
def test_the_check_counts_wrong_labels(steps, guard, share):
    check = run(ARROWS, pipeline=ar.Pipeline(steps, classes=list(ARROWS), guard=guard, seed=0)).check
    expected = {"left": share, "right": share} if share else {}
    assert {wrong.name: wrong.share for wrong in check.wrong} == pytest.approx(expected, rel=0.05, abs=1e-3)
    assert check.passed == (not share)


def test_the_check_does_not_clear_flips_that_it_cannot_see():
    step = ar.Albumentations(pytest.importorskip("albumentations").HorizontalFlip())
    assert not run(ARROWS, pipeline=ar.Pipeline([step])).check.passed
    guarded = ar.Pipeline([step], classes=list(ARROWS), guard=ar.Guard(SWAP))
    assert run(ARROWS, pipeline=guarded).check.passed


def test_class_names_stay_text_in_every_file(tmp_path):
    names = ["<script>alert(1)</script>", 'no: "猫"\n# x', "007"]
    run(dict(zip(names, ARROWS.values(), strict=True)), out=tmp_path)
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ar.Guard.load(tmp_path / "guard.yaml").to_config()["classes"][names[0]]["hflip"] == names[1]
    assert list(json.loads((tmp_path / "audit.json").read_bytes())["classes"]) == names


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": nn.Linear}, TypeError, "trained network"),
        ({"model": nn.Flatten()}, ValueError, "each of the 3 classes"),
        ({"model": nn.Flatten(), "steps": 5}, ValueError, "leave them out"),
        ({"data": np.zeros((4, 8, 8))}, TypeError, "ArrayDataset"),
        ({"data": ar.ArrayDataset(np.zeros((4, 8, 8)), [0] * 4)}, ValueError, "all the images are of"),
        ({"data": ar.ArrayDataset(np.zeros((1001, 8, 8)), range(1001))}, ValueError, "up to 1,000"),
        ({"pipeline": ar.Pipeline([], classes=["up"], guard=ar.Guard(["up"]))}, ValueError, "class 'up'"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        audit(**{"data": task(ARROWS)[0], "progress": False} | arguments)
