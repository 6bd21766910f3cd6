import numpy as np
from scipy import stats

from augreg.lab.studies.effects import paired_effect


def mistakes(random, difficulty, shift, seeds=3):
    """Each seed's model is a little better or worse, and each image has a difficulty of its own."""
    return random.random((seeds, len(difficulty))) < difficulty + shift + random.normal(0, 0.01, (seeds, 1))


def test_the_interval_covers_the_true_change_and_contains_the_paired_t_interval():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        # The arms find different images hard, which no number of seeds averages out.
        arm, baseline = (mistakes(random, random.choice([0.1, 0.8], 300), shift) for shift in (-0.05, 0))
        effect = paired_effect(arm, baseline)
        covered.append(effect["low"] < -0.05 < effect["high"])
        changes = arm.mean(1) - baseline.mean(1)
        low, high = stats.t.interval(0.95, 2, changes.mean(), changes.std(ddof=1) / 3**0.5 + 1e-12)
        assert effect["low"] < low and high < effect["high"]
    assert 0.94 < np.mean(covered) < 1


def test_with_very_many_test_images_it_is_the_paired_t_interval():
    ranks = np.arange(1_000_000) / 1_000_000
    arm, baseline = ranks < np.array([[0.1], [0.16], [0.11]]), ranks < np.array([[0.2], [0.22], [0.19]])
    effect = paired_effect(arm, baseline)
    expected = stats.ttest_rel(arm.mean(1), baseline.mean(1)).confidence_interval()
    np.testing.assert_allclose([effect["low"], effect["high"]], expected, atol=1e-5)
    assert (effect["verdict"], paired_effect(baseline, arm)["verdict"]) == ("better", "worse")


def test_little_evidence_gives_no_verdict():
    right, wrong = np.zeros((3, 2), bool), np.ones((3, 2), bool)
    assert (
        paired_effect(right, wrong)["verdict"] == paired_effect(right, right)["verdict"] == "no clear effect"
    )
    assert paired_effect(right[:1], wrong[:1]) == {
        "change": -1,
        "low": None,
        "high": None,
        "verdict": "too few seeds to say",
    }
