import numpy as np

import augreg as ar
from augreg.lab.studies import default_arms, selection
from augreg.lab.studies.design import Candidate
from augreg.lab.studies.folds import make_folds
from augreg.lab.training.defaults import Appearance
from augreg.lab.training.run_config import RunConfig
from augreg.lab.training.splits import Splits

LABELS = np.arange(400) % 4
IMAGES = ar.ArrayDataset(np.zeros((400, 1, 1), np.uint8), LABELS)
FOLDS = make_folds(Splits(IMAGES, IMAGES, IMAGES, list("abcd")), 1)


def outcome(answers, *steps):
    runs = []
    for row in answers:
        losses = 0.1 + 2.0 * (row != LABELS)
        scores = {"val_error": (row != LABELS).mean(), "val_loss": losses.mean(), "val_scaled_losses": losses}
        scores["val_scaled_loss"] = scores["val_loss"]
        runs.append({"diverged": False, "val_predictions": row, **scores})
    return selection.Outcome([Candidate(RunConfig().with_steps(steps))], [runs], 0, runs)


def guesses(random, error):
    return np.where(random.random((3, 400)) < error, (LABELS + random.integers(1, 4, (3, 400))) % 4, LABELS)


def winner(outcomes):
    return selection.winner(outcomes, "none", selection.weigh(outcomes, "none", FOLDS))


def test_the_baseline_wins_among_equal_arms_and_loses_to_a_better_one():
    random = np.random.default_rng(0)
    studies = [{name: outcome(guesses(random, 0.3)) for name in ("none", *"abcde")} for _ in range(40)]
    assert np.mean([winner(arms) == "none" for arms in studies]) >= 0.85
    assert {winner(arms | {"good": outcome(guesses(random, 0.15))}) for arms in studies} == {"good"}


def test_the_middle_strength_gives_way_only_to_one_that_is_a_standard_error_better():
    def screened(*mistakes):
        wrong = [np.roll(np.arange(400) < count, 100 * at) for at, count in enumerate(mistakes)]
        return selection.screen([outcome([(LABELS + row) % 4]).runs for row in wrong])

    assert [screened(48, 50, 90), screened(30, 50, 90), screened(60, 50, 30), screened(48, 50)] == [
        1,
        0,
        2,
        0,
    ]


def test_a_flip_that_helps_overall_is_not_recommended_if_a_pair_of_classes_suffers():
    random = np.random.default_rng(0)
    plain, helpful = guesses(random, 0.3), guesses(random, 0.02)
    swapping = np.where(
        (np.arange(400) < 100) & (LABELS % 2 == 1), 4 - LABELS, helpful
    )  # b for d, and d for b
    assert winner({"none": outcome(plain), "flip": outcome(helpful, ar.Flip())}) == "flip"
    assert winner({"none": outcome(plain), "shift": outcome(swapping, ar.Shift(1))}) == "shift"
    for step in (ar.Flip(), ar.OneOf([ar.Flip(), ar.Shift(1)])):
        arms = {"none": outcome(plain), "flip": outcome(swapping, step)}
        assert selection.weigh(arms, "none", FOLDS)["flip"] == selection.Evidence(False, False, (1, 3))
        assert winner(arms) == "none"


def test_all_tries_its_parts_together_and_with_all_but_the_best_reduced():
    plain = RunConfig().with_training(steps=256)
    known = default_arms.regularizers(plain, Appearance(28, 28, 0.3, 0.0), photos=False)
    assert known["weight_decay"].strengths == (0.003, 0.03, 0.09)
    full, reduced = default_arms.combinations(plain, known, {"weight_decay": 0.03, "noise": 0.4}, "noise")
    assert full.config == plain.with_steps([ar.GaussianNoise(0.4)]).with_training(weight_decay=0.03)
    assert reduced.config == full.config.with_training(weight_decay=0.009)
    assert [one.config for one in default_arms.combinations(plain, known, {}, None)] == [plain]


def test_rotations_by_180_degrees_are_tried_only_where_there_are_a_6_and_a_9():
    assert default_arms.six_and_nine(["6", "96", "cat"]) is None
    assert default_arms.six_and_nine(["9 - nine", "6 - six"]) == ("6 - six", "9 - nine")
