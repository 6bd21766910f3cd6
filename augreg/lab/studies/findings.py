"""What a study's numbers mean, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from statistics import fmean

from augreg.lab.studies.effects import BETTER, ONE_SEED, UNCLEAR, WORSE
from augreg.lab.training.experiment import Record
from augreg.lab.training.recipe import Recipe

_FEW_TEST_IMAGES = 200
_ENOUGH_SEEDS = 6  # below this, the t quantile alone widens an interval by over a third
_RUINED = 0.05  # a rise in one class's error that is worth a sentence


def mean(values: list[float | None]) -> float | None:
    """None if any is: the mean of the runs that did not diverge would flatter an arm."""
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def verdict(results: Record, name: str) -> str:
    arm = results["arms"][name]
    if any(arm["diverged"]):
        return f"diverged in {sum(arm['diverged'])} of {len(arm['diverged'])} runs"
    if name == results["baseline"]:
        return "baseline"
    return arm["effect"]["verdict"] if arm["effect"] else "the baseline diverged"


def conclusion(results: Record) -> list[str]:
    arms, baseline = results["arms"], results["baseline"]
    sentences = [_headline(results)]
    for kind, opening in (
        (BETTER, f"Clearly better than {baseline!r}"),
        (WORSE, "Clearly worse"),
        (UNCLEAR, "No clear effect"),
    ):
        if names := [name for name in arms if verdict(results, name) == kind]:
            few = kind == UNCLEAR and len(results["seeds"]) < _ENOUGH_SEEDS
            sentences.append(f"{opening}: {_listed(names)}." + " More --seeds may show one." * few)
    if (winner := results["winner"]) is not None:
        picks = (one["setting"] for one in arms[winner]["strengths"] if one["chosen"])
        sentences += [f"For {winner!r}, the validation data picked {setting}." for setting in picks]
    return [*sentences, *_harmed_classes(results), *_confusions(results)]


def _headline(results: Record) -> str:
    arms, baseline, winner = results["arms"], results["baseline"], results["winner"]
    if winner is None:
        return "Every arm diverged, so there is nothing to compare. Lower learning_rate, or set max_norm."
    error, effect = mean(arms[winner]["test_error"]), arms[winner]["effect"]
    best = f"{winner!r} did best on the {'validation' if results['images']['val'] else 'test'} data"
    if len(arms) == 1:
        return f"{winner!r} has a test error of {error:.2%}."
    if effect is None:
        aside = "The baseline " if winner == baseline else f"The baseline {baseline!r} diverged. "
        return f"{aside}{best}, with a test error of {error:.2%}."
    before = mean(arms[baseline]["test_error"])
    if effect["verdict"] == BETTER:
        gain, least, most = (-100 * effect[key] for key in ("change", "high", "low"))
        return (
            f"{best}, and it cut the test error from {before:.2%} to {error:.2%}: by {gain:.2f} points "
            f"(95% interval {least:.2f} to {most:.2f})."
        )
    pairs = list(zip(arms[winner]["test_error"], arms[baseline]["test_error"], strict=True))
    wins = sum(own < other for own, other in pairs)
    ending = {
        UNCLEAR: f"It won {wins} of {len(pairs)} seeds, but the interval includes zero: no clear effect.",
        WORSE: "On the test set it is clearly worse.",
        ONE_SEED: "One seed can't tell an effect from luck: run 3 or more.",
    }[effect["verdict"]]
    return f"{best}, with a test error of {error:.2%} against {before:.2%} for {baseline!r}. {ending}"


def _harmed_classes(results: Record) -> Iterator[str]:
    for name, arm in results["arms"].items():
        harmed = {
            label: row
            for label, row in arm["per_class"].items()
            if row.get("verdict") == WORSE and row["change"] >= _RUINED
        }
        if harmed and arm["effect"]["verdict"] != WORSE:
            label = max(harmed, key=lambda label: harmed[label]["change"])
            after, change = harmed[label]["error"], harmed[label]["change"]
            before = after - change
            yield f"{name!r} hurts the class {label!r}: its error rose from {before:.1%} to {after:.1%}."


def _confusions(results: Record) -> Iterator[str]:
    arms, baseline = results["arms"], results["baseline"]
    for index, pair in enumerate(arms[baseline]["confusions"]):
        rates = {name: mean(arm["confusions"][index]["rate"]) for name, arm in arms.items()}
        known = {name: rate for name, rate in rates.items() if rate is not None}
        if known:
            guarded = [name for name in known if "guard" in arms[name]["config"]]
            shown = dict.fromkeys([max(known, key=known.__getitem__), *guarded[:3], baseline])
            parts = ", ".join(f"{known[name]:.1%} with {name!r}" for name in shown if name in known)
            yield "Images of {!r} and {!r} taken for each other: {}.".format(*pair["classes"], parts)


def warnings(results: Record, recipes: dict[str, Recipe]) -> list[str]:
    found = [
        f"{name!r} {verdict(results, name)}, so it has no mean and is compared with nothing."
        for name, arm in results["arms"].items()
        if any(arm["diverged"])
    ]
    found += _unfair_pairs(recipes)
    images, baseline = results["images"], results["arms"][results["baseline"]]
    if images["test"] < _FEW_TEST_IMAGES:
        found.append(f"With a test set of only {images['test']}, just a very large effect can be clear.")
    if not images["val"]:
        found.append("There are no validation images, so the test set chose the winner, and flatters it.")
    seen, unseen = mean(baseline["train_error"]), mean(baseline["test_error"])
    # A model that has learned wrong labels by heart has a high error on the true ones.
    if seen is not None and unseen and seen > 0.6 * unseen and not _has_step(baseline, "LabelNoise"):
        found.append(
            f"The baseline hardly overfits: its error is {seen:.1%} on training images and {unseen:.1%} on "
            "test images. Regularizers may help more in a longer run: raise --steps."
        )
    return found


def _unfair_pairs(recipes: dict[str, Recipe]) -> Iterator[str]:
    traits = [(name, recipe.model.architecture, recipe.pipeline.steps) for name, recipe in recipes.items()]
    for at, (first, model, steps) in enumerate(traits):
        unfair = [
            name for name, other, its_steps in traits[at + 1 :] if other != model and its_steps != steps
        ]
        if unfair:
            yield (
                f"{first!r} differs from {_listed(unfair)} in both model and augmentation, so that "
                "comparison is unfair to one of the models. Compare models under the same steps."
            )


def calibration(results: Record) -> list[str]:
    """What label smoothing did to confidence."""
    arms, baseline = results["arms"], results["baseline"]
    before = mean(arms[baseline]["ece"])
    sentences = []
    for name, arm in arms.items():
        ece, confidence, error = (mean(arm[key]) for key in ("ece", "confidence", "test_error"))
        smooths = _has_step(arm, "LabelSmoothing")
        if smooths and name != baseline and None not in (before, ece) and confidence and error is not None:
            side = "under" if confidence < 1 - error else "over"
            sentences.append(
                f"{name!r} smooths its labels. It is {confidence:.0%} sure on average and right "
                f"{1 - error:.0%} of the time, so it is {side}confident. Its ECE is "
                f"{ece:.1%}, against {before:.1%} for {baseline!r}."
            )
    return sentences


def _has_step(arm: Record, name: str) -> bool:
    return any(name in step for step in arm["config"]["steps"])


def _listed(names: Iterable[str]) -> str:
    *most, last = map(repr, names)
    return f"{', '.join(most)} and {last}" if most else last
