import numpy as np
import pytest
from scipy import stats

from augreg.lab.studies.effects import compare, paired_effect, seed_variances

SEEDS = 3


def simulated(random, rates, spread, images=300, loss=False):
    """Tables whose true means are `rates`. Arms partly agree on which images are hard, and seeds vary."""
    common, tables = random.random(images), {}
    for arm, rate in enumerate(rates):
        ease = np.where(random.random(images) < 0.8, common, random.random(images))
        draws = np.where(random.random((SEEDS, images)) < 0.8, ease, random.random((SEEDS, images)))
        level = rate * (1 + spread * random.normal(size=(SEEDS, 1)))
        tables[arm] = level * np.log(draws) ** 2 / 2 if loss else draws < level
    return tables


@pytest.mark.parametrize(
    ("rates", "spread", "loss"),
    [([0.1, 0.4, 0.05, 0.1], 0.1, False), ([0.3, 0.2], 0.2, False), ([0.5, 0.3, 0.5, 0.8], 0.05, True)],
    ids=["errors", "two arms", "losses"],
)
def test_the_intervals_together_cover_the_true_changes(rates, spread, loss):
    random, arms, covered = np.random.default_rng(0), range(1, len(rates)), []
    for _ in range(300):
        effects = compare(simulated(random, rates, spread, loss=loss), 0, arms, len(arms))
        covered.append(
            all(effects[arm]["low"] < rates[arm] - rates[0] < effects[arm]["high"] for arm in arms)
        )
    assert 0.95 <= np.mean(covered) < 1


@pytest.mark.slow
def test_a_study_of_identical_arms_rarely_finds_anything():
    def finds(comparisons):
        random, found = np.random.default_rng(0), []
        for _ in range(100):
            measures = [simulated(random, [0.3] * 6, 0.15, loss=loss) for loss in (False, True, False)]
            effects = [
                one for tables in measures for one in compare(tables, 0, range(1, 6), comparisons).values()
            ]
            found.append(any(one["verdict"] != "no clear effect" for one in effects))
        return np.mean(found)

    assert finds(comparisons=15) <= 0.05 < 0.15 < finds(comparisons=1)


def test_pooling_finds_more_true_effects():
    random, found = np.random.default_rng(0), []
    for _ in range(40):
        tables = simulated(random, [0.3, 0.2, 0.3, 0.3, 0.3, 0.3], 0.04, images=1000)
        found.append([compare(tables, 0, pool, 15)[1]["verdict"] == "better" for pool in (range(1, 6), ())])
    pooled, alone = np.mean(found, 0)
    assert pooled > 0.5 and pooled > 3 * alone


def test_an_unstable_arm_borrows_no_variance_and_a_copy_adds_no_degrees_of_freedom():
    tables = simulated(np.random.default_rng(0), [0.3] * 5, 0.02, images=3000)
    tables[4] = np.arange(3000) < np.array([[100], [900], [2000]])
    tables["copy"] = tables[1]
    pooled = seed_variances(tables, 0, [1, 2, 3, 4, "copy"])
    assert 4 not in pooled
    assert pooled[1].degrees_of_freedom == 4 * (SEEDS - 1)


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
