"""No guarded sample ends in a forbidden pose, judged from the output's pixels alone."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import augreg as ar
from tests.support.strategies import BORDERS, nested

SIDE = 32
CLASSES = ["free", "upright", "b", "d", "o"]
LABELS = [1, 2, 3, 4] * 6
TABLE = {"upright": {}, "b": {"hflip": "d"}, "o": {"hflip": "o", "rot180": "o"}}
# Where the right and down axes of the source may point, for each label given and label returned.
UPRIGHT, MIRRORED, ROTATED = np.eye(2), np.diag([-1.0, 1.0]), -np.eye(2)
ALLOWED = {
    (1, 1): [UPRIGHT],
    (2, 2): [UPRIGHT],
    (3, 3): [UPRIGHT],
    (2, 3): [MIRRORED],
    (3, 2): [MIRRORED],
    (4, 4): [UPRIGHT, MIRRORED, ROTATED],
}
TOP = 0.9993  # of the markers; no 8-bit level

chances = st.sampled_from([1, 0.5])
axes = st.sampled_from(["horizontal", "vertical"])
orienting = st.one_of(
    st.builds(ar.Rotate, st.sampled_from([20, 45, 180, (60, 60)]), p=chances),
    st.builds(ar.Flip, axes, chances),
    st.builds(ar.Shear, st.just(35), axis=axes),
    st.sampled_from([ar.Rotate90(expand=False), ar.Tilt(30), ar.TrivialAugment(), ar.RandAugment(2, 25)]),
    st.sampled_from(
        [ar.RandAugment.from_timm("rand-m9-mstd0.5-inc1"), ar.RandAugment.from_timm("rand-m10-p1")]
    ),
)
placing = st.sampled_from(
    [
        *(ar.Shift(2), ar.Shift(14), ar.Shift(40), ar.Shift((31, 31), y=0), ar.Shift(fraction=0.7, x=0)),
        *(ar.Scale(0.1), ar.Scale((0.3, 0.9)), ar.Scale((1.5, 4)), ar.CenterCrop(SIDE)),
        ar.RandomCrop(SIDE, padding=24),
        *(ar.RandomResizedCrop(SIDE, ratio=(1, 1)), ar.Blur(0.4), ar.ColorJitter(0.1)),
    ]
)  # fmt: skip
pipelines = st.lists(nested(st.one_of(orienting, placing)), max_size=4)


def axes_seen(steps, labels, **options):
    """Where the source's axes point at each output pixel, (N, 2, 2, H, W), and the labels returned.

    The same draws act on a ramp along x and a ramp along y. The source's x axis is the direction in which the
    second ramp stays level and the first rises, whatever rising tone curve comes between. Pixels that show no
    smooth ramp are NaN, and so are samples that were solarized or posterized, which flat images give away.
    """

    def run(image, fill):
        batch = np.broadcast_to(image.astype(np.float32)[..., None], (len(labels), SIDE, SIDE, 1))
        pipeline = ar.Pipeline(steps, classes=CLASSES, fill=fill, **options)
        out, targets = pipeline(batch, labels, ids=range(len(labels)), epoch=0)
        return out[:, 0].double().numpy(), targets.tolist()

    def slopes(out):
        middle = out[:, 1:-1, 1:-1]
        before = np.stack([middle - out[:, 1:-1, :-2], middle - out[:, :-2, 1:-1]], 1)
        after = np.stack([out[:, 1:-1, 2:] - middle, out[:, 2:, 1:-1] - middle], 1)
        length, bend = (
            np.linalg.norm(one, axis=1, keepdims=True) for one in (before + after, before - after)
        )
        return (before + after) / np.where((length > 1e-3) & (bend < 0.05 * length), length, np.nan)

    down, across = TOP * (0.25 + 0.75 * np.indices((SIDE, SIDE)) / (SIDE - 1))
    (of_x, targets), (of_y, _), (flat, _) = run(across, 0), run(down, 0), run(np.full_like(down, TOP), TOP)
    (xx, xy), (yx, yy) = slopes(of_x).swapaxes(0, 1), slopes(of_y).swapaxes(0, 1)
    sine = xx * yy - xy * yx
    seen = np.array([[yy, -xy], [-yx, xx]]) * np.where(np.abs(sine) > 0.05, np.sign(sine), np.nan)
    levels = flat.min((1, 2)) * 255
    quantized = (np.abs(levels - levels.round()) < 1e-3) & ("Augment" in repr(steps))
    inverted = (run(np.full_like(down, TOP - 0.02), TOP - 0.02)[0] > flat + 1e-4).any((1, 2))
    seen[:, :, (levels < 80) | quantized | inverted] = np.nan
    return np.moveaxis(seen, 2, 0), targets


def degrees_off(seen, pose):
    return np.degrees(np.arccos((seen * pose[..., None, None]).sum(0).clip(-1, 1))).max(0)


def forbidden_and_visible(steps, max_angle=30, guard=True, relabel=False, **options):
    """For each sample, the fraction of the output that shows the source in a forbidden pose, and in any."""
    guard = ar.Guard(TABLE, max_angle, relabel) if guard else None
    seen, targets = axes_seen(steps, LABELS, guard=guard, **options)
    assert relabel or targets == LABELS
    # The guard measures a perspective at its center, and further out the axes converge.
    slack = 3 + 12 * repr(steps).count("Tilt")
    off = np.array(
        [
            np.min([degrees_off(one, pose) for pose in ALLOWED[label, target]], axis=0)
            for one, label, target in zip(seen, LABELS, targets, strict=True)
        ]
    )
    return (off > max_angle + slack).mean((1, 2)), np.isfinite(off).mean((1, 2))


@pytest.mark.slow
@settings(max_examples=120)
@given(pipelines, BORDERS, st.sampled_from([10, 30, 40]), st.booleans(), st.integers(0, 99))
@example([ar.Shift((31, 31), y=0)], "reflect", 30, False, 0)
@example([ar.Shift((12, 12), y=0), ar.Blur(0.4), ar.Shift((12, 12), y=0)], "reflect", 30, False, 0)
@example([ar.Shift((12, 12), y=0), ar.CenterCrop(SIDE), ar.Shift((12, 12), y=0)], "reflect", 30, True, 0)
@example(
    [ar.Shift((8, 8), y=0), ar.Blur(0.4), ar.RandomResizedCrop(SIDE, ratio=(1, 1))], "reflect", 30, False, 0
)
@example([ar.TrivialAugment(), ar.TrivialAugment()], "reflect", 30, False, 1)
def test_guarded_samples_land_near_a_pose_in_which_their_label_is_true(
    steps, border, max_angle, relabel, seed
):
    forbidden, visible = forbidden_and_visible(steps, max_angle, relabel=relabel, border=border, seed=seed)
    # A reflection may frame the subject, but may not take its place.
    assert (forbidden <= (0.55 if border == "reflect" else 0.02 + 0.25 * visible)).all()


@pytest.mark.parametrize(
    ("steps", "border"),
    [
        ([ar.Flip(p=1), ar.Scale((2, 2))], "constant"),
        ([ar.Rotate((40, 40)), ar.ColorJitter(0.1)], "edge"),
        ([ar.Shift((31, 31), y=0)], "reflect"),
        ([ar.TrivialAugment(), ar.TrivialAugment()], "constant"),
    ],
)
def test_the_markers_show_wrong_poses_where_there_is_no_guard(steps, border):
    forbidden, _ = forbidden_and_visible(steps, guard=False, border=border, seed=0)
    assert forbidden.max() > 0.6


def test_a_free_class_is_rotated_and_the_markers_measure_it():
    seen, _ = axes_seen([ar.Rotate((100, 100))], [0], guard=ar.Guard(TABLE), seed=0)
    assert abs(np.nanmedian(degrees_off(seen[0], UPRIGHT)) - 100) < 0.1
