"""`audit(strengths=True)` on planted data, whose limits are known."""

import json

import albumentations as A
import numpy as np
import pytest

import augreg as ar
from augreg.lab import audit
from augreg.lab.auditing.strengths import evidence
from augreg.lab.auditing.strengths.evidence import Answers
from tests.support.planted import COLORS_AND_COUNTS, dots

pytestmark = pytest.mark.slow


def keep_the_left_third(image, **_):
    return np.where(np.arange(16)[:, None] < 6, image, image.min())


# The brightness, the noise and the last step are harmless. The last two steps have no native form.
ORIGINAL = [
    A.RandomResizedCrop((16, 16), (0.1, 1)),
    A.ColorJitter(0.3, 0, 0, 0.3, p=1),
    A.GaussNoise((0.01, 0.03)),
    A.Lambda(image=keep_the_left_third, p=1),
    A.FancyPCA(0.001),
]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    data = dots(900, {f"<{name}>": kind for name, kind in COLORS_AND_COUNTS.items()}, (16, 16))
    with pytest.warns(UserWarning, match="no native form"):
        pipeline = ar.convert(A.Compose(ORIGINAL))
    result = audit(data, folder, pipeline=pipeline, strengths=True, steps=500, progress=False)
    return result, json.loads((folder / "audit.json").read_text()), folder


def test_hue_is_blamed_for_colors_and_crops_for_counts(audited):
    limits = audited[1]["limits"]
    assert len(limits) == 10 and all(one["conclusive"] for one in limits.values())
    assert 0.02 <= limits["hue"]["limit"] <= 0.1 and 0.3 <= limits["crop"]["limit"] <= 0.9
    hue, crop = (
        [(one["a"].split(), one["b"].split()) for one in limits[name]["harms"]] for name in ("hue", "crop")
    )
    assert len(hue) == 4 and all(a[0] != b[0] and a[1] == b[1] for a, b in hue)
    # Crops also leave two dots or none, and which class the probe takes those for is chance.
    assert any(a[0] == b[0] and (a[1], b[1]) == ("3>", "1>") for a, b in crop)
    assert all(
        limits[name] == {"limit": None, "conclusive": True, "harms": []} for name in ("brightness", "noise")
    )


def test_the_pipelines_own_steps_are_judged_and_held(audited):
    result, written, folder = audited
    harmful = [one["step"].partition("(")[0] for one in written["steps"]["harmful"]]
    assert not result.check.passed and harmful[:2] == ["RandomResizedCrop", "ColorJitter"]
    assert len(harmful) == 3 and "Lambda" in written["steps"]["harmful"][2]["step"]
    safe = ar.Pipeline.load(folder / "safe.yaml")
    text = repr(safe.steps)
    assert text == repr(result.safe.steps) and "Lambda" not in text and "FancyPCA" in text
    limits = written["limits"]
    assert f"scale=({limits['crop']['limit']}, 1" in text and f"hue=(-{limits['hue']['limit']}," in text


def test_the_report_shows_each_harm_with_its_names_as_text(audited):
    page, harms = (audited[2] / "report.html").read_text("utf-8"), audited[1]["limits"].values()
    assert page.count('class="curve"') >= sum(len(one["harms"]) for one in harms)
    assert "real &lt;lime 1&gt;" in page and "<lime" not in page


def test_a_probe_that_learns_nothing_is_inconclusive():
    noise = ar.ArrayDataset(
        np.random.default_rng(0).integers(0, 256, (90, 8, 8), np.uint8), np.arange(90) % 3
    )
    result = audit(noise, strengths=True, steps=5, progress=False)
    assert "hue" not in result.limits and "inconclusive" in str(result)
    assert not any(one.conclusive or one.harms for one in result.limits.values())


def answers(taken, images):
    """That fraction of class 0 is taken for class 1."""
    chosen = np.r_[np.arange(images) < taken * images, np.ones(images)].astype(int)
    return Answers.of(np.eye(2)[chosen][None], np.repeat([0, 1], images))


@pytest.mark.parametrize(
    ("harmless", "ladder", "images", "found"),
    [
        (0, [0, 0.15, 0.6, 0.9], 100, [(1, True)]),
        (0, [0, 0.3, 0, 0], 100, []),  # it does not grow or last
        (0.4, [0.4, 0.45, 0.45, 0.4], 100, []),  # the probe confuses them anyway
        (0, [0, 0.25, 0.25, 0.5], 4, [(1, False)]),  # a rare class
    ],
)
def test_what_counts_as_a_harm(harmless, ladder, images, found):
    confusions = evidence.confusions(
        answers(harmless, images), [answers(one, images) for one in ladder], 0.25
    )
    assert [(one.onset, one.certain) for one in confusions] == found
