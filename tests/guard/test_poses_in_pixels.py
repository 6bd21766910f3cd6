"""No guarded sample ends in a forbidden pose, judged from the output's pixels alone."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import augreg as ar

SIDE, COUNT = 65, 48
CLASSES = ["free", "upright", "b", "d", "o"]
TABLE = {"upright": {}, "b": {"hflip": "d"}, "o": {"hflip": "o", "rot180": "o"}}
# Where the right and down axes of the source may point, for each label given and label returned.
UPRIGHT, MIRRORED, HALF_TURN = np.eye(2), np.diag([-1.0, 1.0]), -np.eye(2)
ALLOWED = {
    (1, 1): [UPRIGHT],
    (2, 2): [UPRIGHT],
    (3, 3): [UPRIGHT],
    (2, 3): [MIRRORED],
    (3, 2): [MIRRORED],
    (4, 4): [UPRIGHT, MIRRORED, HALF_TURN],
}

simple = st.one_of(
    st.builds(ar.Rotate, st.sampled_from([20, 45, 180, (60, 60)]), p=st.sampled_from([1, 0.5])),
    st.builds(ar.Flip, st.sampled_from(["horizontal", "vertical"]), st.sampled_from([1, 0.5])),
    st.builds(ar.Shear, st.just(35), axis=st.sampled_from(["horizontal", "vertical"])),
    st.sampled_from(
        [ar.Rotate90(), ar.Shift(2), ar.Scale(0.1), ar.Tilt(30), ar.CenterCrop(SIDE), ar.Blur(0.4)]
    ),
)
steps = st.lists(
    st.one_of(simple, simple, st.builds(ar.OneOf, st.lists(simple, min_size=1, max_size=3))), max_size=5
)


def axes_seen(steps, labels, **options):
    """The marker's two channels hold each pixel's own x and y, so their slopes show the map."""
    y, x = np.indices((SIDE, SIDE), np.float32)
    markers = np.broadcast_to(np.stack([x, y], 2), (len(labels), SIDE, SIDE, 2))
    out, targets = ar.Pipeline(steps, classes=CLASSES, **options)(markers, labels)
    out, mid = out.numpy(), SIDE // 2
    slopes = [
        out[..., mid, mid + 1] - out[..., mid, mid - 1],
        out[..., mid + 1, mid] - out[..., mid - 1, mid],
    ]
    forward = np.linalg.inv(np.stack(slopes, 2))
    return forward / np.linalg.norm(forward, axis=1, keepdims=True), targets.tolist()


def degrees_off(axes, pose):
    return np.degrees(np.arccos((axes * pose).sum(0).clip(-1, 1))).max()


@settings(max_examples=150)
@given(steps, st.sampled_from([10, 30, 40]), st.booleans(), st.integers(0, 99))
def test_guarded_samples_land_near_a_pose_in_which_their_label_is_true(steps, max_angle, relabel, seed):
    labels = [1, 2, 3, 4] * (COUNT // 4)
    seen, targets = axes_seen(steps, labels, guard=ar.Guard(TABLE, max_angle, relabel), seed=seed)
    assert relabel or targets == labels
    for axes, label, target in zip(seen, labels, targets, strict=True):
        assert min(degrees_off(axes, pose) for pose in ALLOWED[label, target]) < max_angle + 3


def test_the_marker_shows_the_turns_of_a_free_class():
    seen, _ = axes_seen([ar.Rotate((100, 100))], [0], guard=ar.Guard(TABLE))
    assert abs(degrees_off(seen[0], UPRIGHT) - 100) < 0.1
