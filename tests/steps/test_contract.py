"""What every step promises. A new step is enrolled by being exported."""

import dataclasses
import json
import pickle
from pathlib import Path

import albumentations as A
import numpy as np
import pytest
import torch

import augreg as ar
from augreg import steps
from tests.support.strategies import pixels

# Only steps with required arguments need an entry.
ARGUMENTS = {
    "Albumentations": [A.Compose([A.Affine(rotate=(-20, 20), p=1), A.RandomGamma(p=1)])],
    "Always": [[ar.Solarize()]],
    "Affine": [20, 0.2, 0.1, 10],
    "BoxSafeCrop": [12],
    "CenterCrop": [12],
    "Crop": [(2, 3, 14, 16)],
    "CropAndPad": [0.2],
    "OpticalDistortion": [0.5],
    "Pad": [2],
    "ColorJitter": [0.3, 0.3, 0.3, 0.1, 0.3],
    "CropAround": [12],
    "GaussianNoise": [0.1],
    "Group": [[ar.Rotate(20), ar.Solarize()], 0.7],
    "LabelNoise": [0.5],
    "LabelSmoothing": [0.1],
    "HSVJitter": [0.1, 0.3, 0.2],
    "Letterbox": [(12, 16)],
    "Mask": ["time", 6],
    "Mosaic": [(12, 16)],
    "Normalize": [0.5, 0.25],
    "OneOf": [[ar.Rotate(20), ar.Solarize()]],
    "Orient": ["transpose"],
    "RandomCrop": [12, 2],
    "RandomResize": [(0.6, 1.5)],
    "RandomResizedCrop": [12],
    "Resample": [[ar.Rotate(20), ar.Shift(4)]],
    "Resize": [12],
    "Rotate": [20],
    "Scale": [0.2],
    "Shear": [20],
    "Shift": [3],
    "SomeOf": [[ar.Rotate(20), ar.Solarize(), ar.Gamma()], 2],
    "Tilt": [30],
}
KINDS = [kind for name in steps.__all__ if dataclasses.is_dataclass(kind := getattr(ar, name))]
KINDS.remove(ar.Identity)  # it is the one step that does nothing
PREPROCESSING = {
    "Always",
    "CenterCrop",
    "Channels",
    "Crop",
    "Pad",
    "CropAround",
    "Letterbox",
    "Normalize",
    "Orient",
    "Resize",
}
CROPS = {"BoxSafeCrop", "Mosaic", "RandomCrop", "RandomResizedCrop"}
IMAGES, LABELS = pixels((6, 18, 18, 3)) // 2 + 20, [0, 1, 2, 0, 1, 2]
POINTS = 2 + 14 * pixels((6, 4, 2), "float32")
SHAPES = [
    {"boxes": [[n, 2, 9 + n, 14]], "labels": [n], "polygons": [[n, 2, 9 + n, 2, n, 14]]} for n in range(6)
]
GOLDEN = Path(__file__).with_name("golden.json")


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def step(request):
    return request.param(*ARGUMENTS.get(request.param.__name__, ()))


def name_of(step):
    return type(step).__name__


def build(step, **options):
    """A pipeline of `step` and the least that it needs."""
    after = [ar.CenterCrop(18)] if name_of(step) in ("RandomResize", "IoUCrop", "ZoomOut") else []
    if name_of(step) in ("BoxSafeCrop", "CopyPaste", "IoUCrop"):
        options = {"targets": ar.Objects("xyxy")} | options | {"guard": None}
    if name_of(step) == "CropAround":
        options = {"targets": ar.Keypoints(swap=[])} | options | {"guard": None}
    return ar.Pipeline([step, *after], **{"classes": 3, "seed": 0} | options)


def targets_of(pipeline):
    return {ar.Keypoints: POINTS, ar.Objects: SHAPES}.get(type(pipeline.spec.targets), LABELS)


def run(pipeline, epoch=0, rows=range(6)):
    """The images, and a tensor of the targets. Objects stand for their samples' labels."""
    given = targets_of(pipeline)
    images, targets = pipeline(IMAGES[rows], [given[row] for row in rows], ids=rows, epoch=epoch)
    return images, torch.tensor(LABELS)[rows] if given is SHAPES else targets


def untouched():
    return run(ar.Pipeline([]))


def same(a, b):
    return all(torch.equal(x, y) for x, y in zip(a, b, strict=True))


def test_it_is_public_frozen_and_documented(step):
    name = name_of(step)
    assert name in ar.__all__ and not type(step).__doc__.startswith(f"{name}(")
    assert f"`{name}(" in (Path(__file__).parents[2] / "docs" / "steps.md").read_text("utf-8")
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.p = 0
    with pytest.raises(TypeError, match=r"ar\.Pipeline"):
        step(IMAGES[0])


def test_it_does_something_repeatably_and_keeps_its_input(step):
    result = run(build(step))
    assert result[0].dtype == torch.float32 and result[0].isfinite().all()
    assert same(result, run(build(step))) and not same(result, untouched())
    np.testing.assert_array_equal(IMAGES, pixels((6, 18, 18, 3)) // 2 + 20)


def test_it_survives_a_file_and_a_pickle(step, tmp_path):
    pipeline = build(step, seed=None, guard=ar.Guard([1]))
    pipeline.save(tmp_path / "saved.yaml")
    for copy in (ar.Pipeline.load(tmp_path / "saved.yaml"), pickle.loads(pickle.dumps(pipeline))):
        assert same(run(copy), run(pipeline))


def test_evaluation_keeps_only_preprocessing(step):
    result = run(build(step).for_eval())
    assert same(result, run(build(step, seed=1).for_eval(), epoch=1))
    if name_of(step) in CROPS:
        assert result[0].shape == run(build(step))[0].shape and (
            step.traits.needs_regions or result[1].tolist() == LABELS
        )
    else:
        assert same(result, run(build(step)) if name_of(step) in PREPROCESSING else untouched())


def test_with_no_chance_it_acts_as_in_evaluation(step):
    if not hasattr(step, "p"):
        pytest.skip("it acts on every sample")
    never = build(dataclasses.replace(step, p=0))
    assert torch.equal(run(never)[0], run(never.for_eval())[0])


def test_a_sample_does_not_depend_on_its_batch(step):
    if isinstance(step, ar.MixUp | ar.CutMix | ar.Mosaic | ar.CopyPaste):
        pytest.skip("it mixes with the batch")
    pipeline, rows = build(step), [4, 1]
    assert same([part[rows] for part in run(pipeline)], run(pipeline, rows=rows))


def test_the_back_ends_agree(step):
    if isinstance(step, ar.Albumentations):
        pytest.skip("it runs on the CPU only")
    (ours, targets), (theirs, their_targets) = run(build(step)), run(build(step, backend="torch"))
    assert torch.equal(targets, their_targets)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_a_plan_says_what_it_drew(step):
    if isinstance(step, ar.Normalize | ar.LabelSmoothing):
        pytest.skip("it draws nothing and moves nothing")
    plan = build(step).plan(IMAGES, targets_of(build(step)), ids=range(6), epoch=0)
    assert str(plan).count("unchanged") < 6


@pytest.mark.parametrize("wrong", [float("nan"), float("inf"), 1e30, (1, float("nan")), "many", [[1]], {}])
def test_absurd_arguments_are_refused_by_name(step, wrong):
    for name in {field.name for field in dataclasses.fields(step)} - {"classes"}:  # anything is a name
        with pytest.raises((ValueError, TypeError), match=f"{type(step).__name__}: .*({name}|step)"):
            dataclasses.replace(step, **{name: wrong})


def fingerprint(step):
    images, targets = run(build(step))
    weights = np.cos(np.arange(images[0].numel()))
    return [*(images.flatten(1).numpy() @ weights), *targets.reshape(6, -1)[:, 0].tolist()]


def test_a_seed_means_what_it_meant(step):
    """Users' results depend on these draws. `python -m tests.steps.test_contract` records a new step's."""
    if isinstance(step, ar.Albumentations):
        pytest.skip("its draws may change with its own version")
    np.testing.assert_allclose(fingerprint(step), json.loads(GOLDEN.read_text())[name_of(step)], atol=0.02)


if __name__ == "__main__":  # adds the steps that golden.json lacks
    made = {
        kind.__name__: kind(*ARGUMENTS.get(kind.__name__, ()))
        for kind in KINDS
        if kind is not ar.Albumentations
    }
    rows = {name: np.round(fingerprint(one), 3).tolist() for name, one in made.items()} | json.loads(
        GOLDEN.read_text()
    )
    GOLDEN.write_text("{\n" + ",\n".join(f'  "{name}": {row}' for name, row in rows.items()) + "\n}\n")
