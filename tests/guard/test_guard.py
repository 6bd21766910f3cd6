import numpy as np
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

IMAGES = pixels((1, 9, 9, 1)).repeat(200, axis=0)
UPRIGHT = torch.from_numpy(IMAGES[0].transpose(2, 0, 1) / np.float32(255))
BOTH_FLIPS = [ar.Flip("horizontal", p=1), ar.Flip("vertical", p=1)]
MIRROR = BOTH_FLIPS[:1]


def run(steps, labels, **options):
    return ar.Pipeline(steps, seed=0, **options)(IMAGES[: len(labels)], labels)


def untouched(images):
    return [torch.equal(image, UPRIGHT) for image in images]


@pytest.mark.parametrize("steps", [BOTH_FLIPS, [ar.Rotate((60, 60))] * 3])
@pytest.mark.parametrize("guard", [ar.Guard(["6", "9"]), ar.Guard({"6": {"rot180": "9"}}), ar.Guard([6, 9])])
def test_a_composed_half_turn_is_blocked(steps, guard):
    images, labels = run(steps, [6, 9, 1], classes=10, guard=guard)
    assert untouched(images) == [True, True, False] and labels.tolist() == [6, 9, 1]
    assert torch.equal(images[2], UPRIGHT.flip(1, 2))


def test_geometry_is_composed_across_passes():
    turn = ar.Rotate((20, 20))
    pipeline = ar.Pipeline([turn, ar.ColorJitter(sharpness=0.1), ar.CenterCrop(9), turn], guard=ar.Guard([0]))
    assert "guard: blocked" in str(pipeline.plan(IMAGES[:1], [0]))


def test_turns_that_cancel_are_allowed():
    pipeline = ar.Pipeline([*BOTH_FLIPS, ar.Rotate((180, 180))], guard=ar.Guard([0]))
    assert "guard" not in str(pipeline.plan(IMAGES[:1], [0]))


@pytest.mark.parametrize(
    "guard",
    [ar.Guard.glyphs(relabel=True), ar.Guard({"b": {"hflip": "d"}, "o": {"hflip": "o"}}, relabel=True)],
)
def test_relabeling_swaps_at_once(guard):
    images, labels = run(MIRROR, [0, 1, 2], classes=["b", "d", "o"], guard=guard)
    assert labels.tolist() == [1, 0, 2]
    assert all(torch.equal(image, UPRIGHT.flip(2)) for image in images)


def test_the_inverse_of_a_quarter_turn_is_the_other_quarter_turn():
    guard = ar.Guard({"up": {"rot90": "left"}}, relabel=True)
    for degrees, expected in ((90, [1, 1]), (-90, [0, 0])):
        images, labels = run([ar.Rotate((degrees,) * 2)], [0, 1], classes=["up", "left"], guard=guard)
        assert labels.tolist() == expected and untouched(images) == [degrees < 0, degrees > 0]


def test_without_relabeling_only_a_pose_that_keeps_the_label_is_allowed():
    images, labels = run(MIRROR, [0, 1, 2, 3], classes=["b", "o", "k", "?"], guard=ar.Guard.glyphs())
    assert untouched(images) == [True, False, True, False] and labels.tolist() == [0, 1, 2, 3]


def test_a_glyph_whose_partner_is_missing_is_not_relabeled():
    images, labels = run(MIRROR, [0], classes=["b", "o"], guard=ar.Guard.glyphs(relabel=True))
    assert untouched(images) == [True] and labels.tolist() == [0]


def test_a_name_is_not_an_index():
    classes = sorted(map(str, range(12)))
    assert untouched(run(BOTH_FLIPS, [8, 6], classes=classes, guard=ar.Guard(["6"]))[0]) == [True, False]
    assert untouched(run(BOTH_FLIPS, [8, 6], classes=classes, guard=ar.Guard([6]))[0]) == [False, True]


def test_glyphs_understands_torchvisions_names():
    guard = ar.Guard.glyphs(relabel=True)
    assert run(BOTH_FLIPS, [0, 1], classes=["6 - six", "9 - nine"], guard=guard)[1].tolist() == [1, 0]


def test_a_blocked_sample_keeps_its_other_draws():
    rest = [ar.Shift(2), ar.ColorJitter(0.3), ar.GaussianNoise(0.1)]
    assert torch.equal(run([*MIRROR, *rest], [0] * 20, guard=ar.Guard([0]))[0], run(rest, [0] * 20)[0])


def test_a_guarded_class_is_still_turned():
    images, _ = run([ar.Rotate(90)], [0] * 200, guard=ar.Guard([0]))
    assert sum(untouched(images)) < 15


@pytest.mark.parametrize(("degrees", "allowed"), [(30, True), (30.1, False), (-30, True)])
@pytest.mark.parametrize("kind", [ar.Rotate, ar.Shear])
def test_max_angle_is_inclusive_and_covers_shear(kind, degrees, allowed):
    assert untouched(run([kind((degrees, degrees))], [0], guard=ar.Guard([0]))[0]) == [not allowed]


def test_stretching_and_orient_do_not_count():
    steps = [ar.Orient("transpose"), ar.Rotate((25, 25)), ar.Resize((40, 5))]
    assert torch.equal(run(steps, [0], guard=ar.Guard([0]))[0], run(steps, [0])[0])


def test_labels_are_mixed_after_the_guard():
    guard = ar.Guard({0: {"hflip": 1}}, relabel=True)
    _, targets = run([*MIRROR, ar.MixUp()], [0, 0, 0], classes=2, guard=guard)
    assert targets.tolist() == [[0, 1]] * 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ar.Pipeline([], classes=["a", "b"], guard=ar.Guard(["B"])), "'B'.*Did you mean 'b'"),
        (lambda: ar.Pipeline([], classes=3, guard=ar.Guard([3])), "only 3 classes"),
        (lambda: ar.Pipeline([], guard=ar.Guard(["6"])), "pass classes="),
        (lambda: ar.Pipeline([], classes=["cat"], guard=ar.Guard.glyphs()), "no digit or Latin letter"),
        (lambda: ar.Pipeline([], guard=["6"]), "must be an ar.Guard"),
        (lambda: ar.Pipeline([ar.MixUp(), ar.Flip()], classes=2, guard=ar.Guard([0])), "Move MixUp after"),
        (lambda: ar.Pipeline([], guard=ar.Guard([0]))(IMAGES), "needs labels"),
        (lambda: ar.Pipeline([], classes=list("aba"), guard=ar.Guard(["a"])), "0 and 2 both"),
        (lambda: ar.Guard("69"), "a list or a table"),
        (lambda: ar.Guard({"b": {"flip": "d"}}), "hflip"),
        (lambda: ar.Guard({"b": {"hflip": "d"}, "d": {"hflip": "q"}}), "contradicts"),
        (lambda: ar.Guard([0], max_angle=float("nan")), "max_angle"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_classes_in_a_file_are_always_names(tmp_path):
    path = tmp_path / "guard.yaml"
    path.write_text("version: 1\nrelabel: yes\nclasses:\n  6: {rot180: 9}\n  no: {rot180: 007}\n  null:\n")
    guard = ar.Guard.load(path)
    classes = ["9", "no", "6", "007", "null"]
    assert run(BOTH_FLIPS, range(5), classes=classes, guard=guard)[1].tolist() == [2, 3, 0, 1, 4]
    guard.save(path)
    assert ar.Guard.load(path) == guard
