"""The whole audit, with its own probe, on data in which the swaps are known."""

import numpy as np
import pytest
from PIL import Image

import augreg as ar
from augreg.lab import audit
from tests.support import shapes

pytestmark = pytest.mark.slow

ARROWS = {
    ("right", "left", "hflip"),
    ("right", "left", "rot180"),
    ("right", "up", "rot90"),
    ("up", "right", "rot270"),
    ("right", "up", "antitranspose"),
    ("up", "left", "rot90"),
    ("left", "up", "rot270"),
    ("up", "left", "transpose"),
}


def unordered(swaps):
    return sorted(
        (a, b, pose) if pose in ("rot90", "rot270") else (*sorted((a, b)), pose) for a, b, pose in swaps
    )


def found(swaps):
    return unordered((swap.a, swap.b, swap.pose) for swap in swaps)


def drawn(counts, **options):
    return ar.ArrayDataset(*shapes.arrays(counts, **options))


def test_exactly_the_planted_pairs_among_larger_classes_and_look_alikes():
    small = {"right": 300, "left": 30, "hook": 30, "mirrored hook": 30}
    others = dict.fromkeys(["left pin", "F", "mirrored E", "tall ellipse", "wide box", "disc", "plus"], 300)
    result = audit(drawn(small | others, size=(24, 24)), steps=450, progress=False)
    planted = [("right", "left", "hflip"), ("right", "left", "rot180"), ("hook", "mirrored hook", "hflip")]
    assert found(result.swaps) == unordered(planted)
    assert {("F", "mirrored E", "hflip"), ("tall ellipse", "wide box", "rot90")} <= set(
        found(result.resemblances)
    )
    assert result.guard_table["left"] == {"rot180": "right", "hflip": "right", "vflip": "left"}
    verdicts = {
        name: {pose: finding["verdict"] for pose, finding in entry["poses"].items()}
        for name, entry in result.to_dict()["classes"].items()
    }
    assert set(verdicts["disc"].values()) == set(verdicts["plus"].values()) == {"keeps"}
    assert set(verdicts["F"].values()) == {"unrecognized"}


def test_two_classes_that_are_always_taken_for_each_other_need_not_swap():
    result = audit(drawn({"tall ellipse": 100, "wide box": 100}), progress=False)
    assert (result.swaps, result.conclusive) == ([], True)
    assert {swap.forward.value for swap in result.resemblances} == {1}
    assert str(result).startswith("No swaps found")


def test_gray_images_that_are_not_square():
    data = drawn(dict.fromkeys(["right", "up", "left"], 75), size=(20, 32), channels=1)
    assert found(audit(data, steps=200, progress=False).swaps) == unordered(ARROWS)


def test_a_folder_of_tall_and_wide_jpegs_of_many_sizes(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("right", "up", "left"):
        (tmp_path / name).mkdir()
        for index in range(60):
            size = rng.integers(70, 130), rng.integers(130, 220)
            pixels = shapes.picture(name, rng, size[::-1] if name == "up" else size)
            Image.fromarray(pixels).save(tmp_path / name / f"{index}.jpg")
    assert found(audit(tmp_path, steps=150, progress=False).swaps) == unordered(ARROWS)


def test_6_and_9_in_real_handwriting():
    swaps = found(audit(steps=500, progress=False).swaps)
    assert ("6", "9", "rot180") in swaps
    assert {swap[:2] for swap in swaps} <= {("6", "9"), ("2", "5")}


@pytest.mark.parametrize("classes", [2, 12])
def test_a_probe_that_learned_nothing_does_not_report_no_swaps(tmp_path, classes):
    noise = np.random.default_rng(0).integers(0, 256, (90 * classes, 8, 8), np.uint8)
    data = ar.ArrayDataset(noise, np.arange(len(noise)) % classes)
    result = audit(data, tmp_path, pipeline=ar.Pipeline([ar.Flip()]), steps=20, progress=False)
    assert not (result.conclusive or result.swaps or result.check.passed)
    for text in (str(result), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "too weak" in text
        assert "No swaps" not in text
    assert "INCONCLUSIVE" in (tmp_path / "guard.yaml").read_text(encoding="utf-8")


def test_classes_of_one_image_or_none_are_reported_as_too_small(tmp_path):
    data = ar.ArrayDataset(np.zeros((3, 1, 5), np.uint16), [0, 2, 2], ["a", "b", "c"])
    result = audit(data, tmp_path, pipeline=ar.Pipeline([ar.Flip()]), steps=2, progress=False)
    assert not result.conclusive
    assert "fewer than 24 images: a, b, c" in str(result)


def test_the_seed_decides_the_result():
    data = drawn({"hook": 30, "F": 30}, size=(16, 16))
    a, b, c = (audit(data, steps=20, seed=seed, progress=False).to_dict()["classes"] for seed in (1, 1, 2))
    assert a == b != c
