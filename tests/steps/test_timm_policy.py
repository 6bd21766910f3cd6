"""`RandAugment.from_timm` and the "deit" recipe, against timm itself."""

import collections
import math
import pickle
import random
import re

import numpy as np
import pytest
import timm
import torch
from timm.data import auto_augment
from torch import nn

import augreg as ar
from tests.support.photos import photo

DRAWS = 4000
SIDE = 100

# Each of timm's functions: the start of our caption, and its argument in the caption's units.
CAPTIONS = {
    "auto_contrast": ("autocontrast", None),
    "equalize": ("equalize", None),
    "invert": ("invert", None),
    "rotate": ("rotate", lambda degrees: degrees),
    "shear_x": ("shear", lambda slope: math.degrees(math.atan(slope))),
    "shear_y": ("shear", lambda slope: math.degrees(math.atan(slope))),
    "translate_x_rel": ("shift", lambda fraction: fraction * SIDE),
    "translate_y_rel": ("shift", lambda fraction: fraction * SIDE),
    "posterize": ("bits", lambda bits: min(max(bits, 0), 8)),
    "solarize": ("solarize", lambda threshold: threshold / 255),
    "solarize_add": ("solarize-add", lambda amount: amount / 255),
    "color": ("saturation", lambda factor: factor),
    "desaturate": ("saturation", lambda factor: 1 - factor),
    "contrast": ("contrast", lambda factor: factor),
    "brightness": ("brightness", lambda factor: factor),
    "sharpness": ("sharpness", lambda factor: factor),
    "gaussian_blur": ("blur", lambda sigma: sigma),
}
ROUNDING = {"rotate": 1, "shear": 1, "shift": 1, "blur": 0.1, "bits": 0.4}


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)


def timms_draws(policy):
    drawn = collections.defaultdict(list)
    for op in policy.ops:
        name, convert = CAPTIONS[op.aug_fn.__name__]
        op.aug_fn = lambda _, *given, name=name, convert=convert, **__: drawn[name].append(
            convert(*given) if convert else 0
        )
    for _ in range(DRAWS):
        policy(None)
    return drawn


def plan_of(pipeline, count=DRAWS):
    images = np.zeros((count, SIDE, SIDE, 3), np.uint8)
    return pipeline.plan(images, np.arange(count) % 2, ids=range(count), epoch=0)


def our_draws(plan):
    drawn = collections.defaultdict(list)
    for part in (part for index in range(len(plan)) for part in plan.caption(index)):
        name = re.search("[a-z][a-z-]+", part)[0]
        drawn[name].append(sum(map(float, re.findall(r"[+-]?\d+\.?\d*", part))))
    return drawn


def assert_alike(ours, theirs):
    for name, values in theirs.items():
        assert abs(len(ours[name]) - len(values)) < 4 * math.sqrt(2 * len(values)) + 1, name
        if len(values) > 200:
            # Strengths lie on both sides of "no change", so compare their distance from it, and then the sides.
            center = 1 if name in ("saturation", "contrast", "brightness", "sharpness") else 0
            a, b = np.subtract(ours[name], center), np.subtract(values, center)
            tolerance = ROUNDING.get(name, 0.01) / 2 + 4 * abs(b).std() * math.sqrt(2 / len(b))
            assert abs(abs(a).mean() - abs(b).mean()) <= tolerance, name
            assert abs(abs(a).std() - abs(b).std()) <= tolerance, name
            assert abs(np.mean(a < 0) - np.mean(b < 0)) < 0.15, name


def test_deit_runs_each_operation_as_often_and_as_strongly_as_timm():
    model = nn.Identity()
    model.pretrained_cfg = {"input_size": (3, SIDE, SIDE)}
    ours = our_draws(plan_of(ar.presets.for_model(model, "deit", classes=2, seed=0)))
    transform = timm.data.create_transform(SIDE, is_training=True, auto_augment="rand-m9-mstd0.5-inc1")
    theirs = timms_draws(transform.transforms[2])
    assert_alike(ours, theirs)
    assert set(ours) - set(theirs) == {"crop", "hflip", "erase", "mixup", "cutmix"}
    for name, chance in {"hflip": 0.5, "erase": 0.25, "mixup": 0.5, "cutmix": 0.5}.items():
        assert len(ours[name]) / DRAWS == pytest.approx(chance, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    ["rand-m6-n3-mstd2", "rand-m14-mmax15-mstd101-inc1-p0.9", "rand-m7-t3a", "rand-m5-n4-tweights-p1"],
)
def test_every_key_means_what_it_means_in_timm(config):
    ours = our_draws(plan_of(ar.Pipeline([ar.RandAugment.from_timm(config)], seed=0)))
    theirs = timms_draws(auto_augment.rand_augment_transform(config, {}))
    assert set(ours) == set(theirs)
    assert_alike(ours, theirs)


def test_a_weighted_set_is_picked_without_replacement():
    plan = plan_of(ar.Pipeline([ar.RandAugment.from_timm("rand-t3aw-n3-p1")], seed=0), 300)
    assert max(" ".join(plan.caption(index)).count("blur") for index in range(300)) == 1


@pytest.mark.parametrize("config", ["rand-m7-n1-p1-inc1", "rand-m3-n1-p1", "rand-m6-n1-p1-t3a"])
def test_each_operation_gives_timms_pixels(config):
    image = photo(60, 80)
    options = {"img_mean": (51, 102, 153), "interpolation": 2}
    policy = auto_augment.rand_augment_transform(config, options)
    theirs = {np.asarray(op(image)).tobytes() for op in policy.ops for _ in range(12)}
    theirs = torch.tensor(np.array([np.frombuffer(data, np.uint8) for data in theirs]))
    pipeline = ar.Pipeline([ar.RandAugment.from_timm(config)], fill=(0.2, 0.4, 0.6), seed=0)
    ours = (pipeline([image] * 250).permute(0, 2, 3, 1).flatten(1) * 255).unique(dim=0)
    distances = torch.cdist(ours, theirs.float(), p=1) / ours.shape[1]
    assert distances.min(0).values.max() < 1 and distances.min(1).values.max() < 1


def test_its_moves_uncover_the_fill_and_not_what_a_crop_cut_away():
    steps = [ar.RandomResizedCrop(16, scale=(0.05, 0.05)), ar.RandAugment.from_timm("rand-n1-p1")]
    pipeline, images = ar.Pipeline(steps, fill=0.5, seed=0), np.zeros((100, 99, 99, 1), np.uint8)
    out, plan = pipeline(images, ids=range(100), epoch=0), pipeline.plan(images, ids=range(100), epoch=0)
    moved = [bool(re.match("rotate|shear|shift", plan.caption(index)[1])) for index in range(100)]
    assert (out == 0.5).flatten(1).any(1).tolist() == moved and any(moved)


def test_the_guard_judges_its_rotations():
    steps = [ar.RandAugment.from_timm("rand-m9-mstd0.5-inc1-p1")]
    plan = plan_of(ar.Pipeline(steps, guard=ar.Guard([0], max_angle=20), seed=0), 600)
    degrees = np.degrees(np.abs(np.arctan2(plan.matrices[:, 1, 0], plan.matrices[:, 0, 0])))
    assert degrees[0::2].max() <= 20.001 < degrees[1::2].max()


def test_it_is_saved_as_its_config(tmp_path):
    pipeline = ar.Pipeline([ar.RandAugment.from_timm("rand-m9-mstd0.5-inc1", p=0.9)])
    pipeline.save(path := tmp_path / "pipeline.yaml")
    assert ar.Pipeline.load(path).spec == pickle.loads(pickle.dumps(pipeline)).spec == pipeline.spec
    path.write_text("version: 1\nsteps:\n  - TimmRandAugment: rand-m5\n")
    assert ar.Pipeline.load(path).steps == (ar.RandAugment.from_timm("rand-m5"),)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("augmix-m5", "'augmix'"),
        ("", "only timm's 'rand'"),
        ("rand-m9-std0.5", "'std0.5'"),
        ("rand-m", "'m' is not a key and its value"),
        ("rand-m9-", "'' is not"),
        ("rand-m9.5", "m must"),
        ("rand-m9-m5", "m is given twice"),
        ("rand-p2", "p must"),
        ("rand-n999", "n must"),
        ("rand-tweight", "weights"),
        (9, "must be a string"),
    ],
)
def test_a_wrong_config_is_refused_with_its_cause(config, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ar.RandAugment.from_timm(config)
