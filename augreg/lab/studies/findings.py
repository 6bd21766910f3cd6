"""What a study's numbers mean, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean

from augreg.lab.studies.effects import BETTER, MEASURES, ONE_SEED, UNCLEAR, WORSE
from augreg.lab.studies.results import ArmResults, Effect, Measure, StudyResults
from augreg.lab.training.run_config import RunConfig

_FEW_TEST_IMAGES = 200
_OVERFIT = 0.6  # a training error below this fraction of the held-out error
_RUINED = 0.05  # a rise in one class's error that is worth a sentence


def known(values: list[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def mean(values: list[float | None]) -> float | None:
    """None if any is: the mean of the runs that did not diverge would flatter an arm."""
    return None if None in values else fmean(known(values))


def interval(effect: Effect) -> tuple[float, float]:
    """With one seed, both ends are the change itself."""
    low, high = effect["low"], effect["high"]
    return (effect["change"], effect["change"]) if low is None or high is None else (low, high)


def overfits(train_error: float, held_out_error: float) -> bool:
    return train_error <= _OVERFIT * held_out_error


def effect_on(arm: ArmResults, measure: Measure) -> Effect | None:
    """Results of the first release have an effect on the error alone."""
    return arm["effect"] if measure == "test_error" else (arm.get("effects") or {}).get(measure)


def verdict(results: StudyResults, name: str) -> str:
    arm = results["arms"][name]
    if any(arm["diverged"]):
        return f"diverged in {sum(arm['diverged'])} of {len(arm['diverged'])} runs"
    if name == results["baseline"]:
        return "baseline"
    return arm["effect"]["verdict"] if arm["effect"] else "the baseline diverged"


def conclusion(results: StudyResults) -> list[str]:
    parts = (_networks, _verdicts, _choices, _harmed_classes, confusions)
    return [_headline(results), *(sentence for part in parts for sentence in part(results))]


def _networks(results: StudyResults) -> Iterator[str]:
    arms: dict[str, list[str]] = {}
    for name, arm in results["arms"].items():
        arms.setdefault(arm["network"], []).append(name)
    named = [network + f" ({_listed(names)})" * (len(arms) > 1) for network, names in arms.items()]
    yield f"These verdicts are about {'; '.join(named)}."
    if results["views"]:
        yield (
            f"The head saw {results['views']} fixed augmented views of each image. Fine-tuning every layer "
            "(--finetune all) can gain more from augmentation, and needs its own learning rate and weight decay."
        )


def _verdicts(results: StudyResults) -> Iterator[str]:
    """Arms with the same verdicts share a sentence. Gains come first, then harms."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, arm in results["arms"].items():
        if arm["effects"] and verdict(results, name) != ONE_SEED:
            groups.setdefault(tuple(one["verdict"] for one in arm["effects"].values()), []).append(name)
    for verdicts, names in sorted(
        groups.items(), key=lambda group: (BETTER not in group[0], WORSE not in group[0])
    ):
        claims = [
            f"clearly {kind} on {_joined(measures)}"
            for kind in (BETTER, WORSE)
            if (
                measures := [
                    word for word, one in zip(MEASURES.values(), verdicts, strict=True) if one == kind
                ]
            )
        ]
        if claims:
            yield f"{_listed(names)} {'is' if len(names) == 1 else 'are'} {', but '.join(claims)}."
        else:
            yield f"No clear effect on any measure: {_listed(names)}."


def _choices(results: StudyResults) -> Iterator[str]:
    arms, winner = results["arms"], results["winner"]
    if combined := results["default_arms"] and results["images"]["val"] and arms.get("all"):
        parts = _listed(combined["setting"]) if combined["setting"] else None
        yield f"'all' combines {parts}." if parts else "'all' had nothing to combine, so it is the baseline."
    for one in arms[winner]["strengths"] if winner else ():
        if one["chosen"]:
            yield f"For {winner!r}, the validation data picked {one['setting']}."
    for name, arm in arms.items():
        if pair := arm["validation"]["harmed_pair"]:
            yield (
                f"{name!r} is not recommended: it flips images, and it confused {pair[0]!r} and {pair[1]!r} "
                "more often on the validation data. 'augreg audit' can tell whether a flip swaps them."
            )


def _headline(results: StudyResults) -> str:
    arms, baseline, winner = results["arms"], results["baseline"], results["winner"]
    if winner is None:
        return "Every arm diverged, so there is nothing to compare. Lower learning_rate, or set max_norm."
    error, effect = mean(arms[winner]["test_error"]), arms[winner]["effect"]
    best = f"{winner!r} did best on the validation data"
    if len(arms) == 1:
        return f"{winner!r} has a test error of {error:.2%}."
    if winner == baseline:
        return (
            f"The validation data clearly favors no other arm, so the baseline {baseline!r} stays the winner, "
            f"with a test error of {error:.2%}."
        )
    if effect is None:
        return f"The baseline {baseline!r} diverged. {best}, with a test error of {error:.2%}."
    before = mean(arms[baseline]["test_error"])
    if effect["verdict"] == BETTER:
        gain, least, most = (-100 * value for value in (effect["change"], *interval(effect)[::-1]))
        return (
            f"{best}, and it cut the test error from {before:.2%} to {error:.2%}: by {gain:.2f} points "
            f"(95% interval {least:.2f} to {most:.2f})."
        )
    pairs = list(zip(known(arms[winner]["test_error"]), known(arms[baseline]["test_error"]), strict=True))
    wins = sum(own < other for own, other in pairs)
    errors = f"a test error of {error:.2%}, against {before:.2%} for {baseline!r}"
    return {
        UNCLEAR: f"There is no clear effect on the error. {winner!r} is the best guess, with {errors}. It won {wins} "
        f"of {len(pairs)} seeds, but the difference could be chance.",
        WORSE: f"Keep {baseline!r}. The validation data picked {winner!r}, but it is clearly worse, with {errors}.",
        ONE_SEED: f"{winner!r} is the best guess, with {errors}. "
        "One seed can't tell an effect from luck: run 3 or more.",
    }[effect["verdict"]]


def _harmed_classes(results: StudyResults) -> Iterator[str]:
    for name, arm in results["arms"].items():
        harmed = {
            label: row
            for label, row in arm["per_class"].items()
            if row.get("verdict") == WORSE and row["change"] >= _RUINED
        }
        if harmed and verdict(results, name) != WORSE:
            label = max(harmed, key=lambda label: harmed[label]["change"])
            after, change = harmed[label]["error"], harmed[label]["change"]
            before = after - change
            yield f"{name!r} hurts the class {label!r}: its error rose from {before:.1%} to {after:.1%}."


def confusions(results: StudyResults) -> Iterator[str]:
    arms, baseline = results["arms"], results["baseline"]
    for index, pair in enumerate(arms[baseline]["confusions"]):
        rates = {name: mean(arm["confusions"][index]["rate"]) for name, arm in arms.items()}
        if found := {name: rate for name, rate in rates.items() if rate is not None}:
            guarded = [name for name in found if "guard" in arms[name]["config"]]
            shown = dict.fromkeys([max(found, key=found.__getitem__), *guarded[:3], baseline])
            parts = ", ".join(f"{found[name]:.1%} with {name!r}" for name in shown if name in found)
            yield "Images of {!r} and {!r} taken for each other: {}.".format(*pair["classes"], parts)


def warnings(results: StudyResults, configs: Mapping[str, RunConfig]) -> list[str]:
    found = [
        f"{name!r} {verdict(results, name)}, so it has no mean and is compared with nothing."
        for name, arm in results["arms"].items()
        if any(arm["diverged"])
    ]
    found += _unfair_pairs(configs)
    images, baseline = results["images"], results["arms"][results["baseline"]]
    if (tested := sum(results["test_images_per_class"])) < _FEW_TEST_IMAGES:
        found.append(f"With a test set of only {tested}, just a very large effect can be clear.")
    if not images["val"]:
        found.append("There are no validation images, so no strength and no arm could be chosen.")
    seen, unseen = mean(baseline["train_error"]), mean(baseline["test_error"])
    # A model that has learned wrong labels by heart has a high error on the true ones.
    if seen is not None and unseen and not overfits(seen, unseen) and not _has_step(baseline, "LabelNoise"):
        found.append(
            f"The baseline hardly overfits: its error is {seen:.1%} on training images and {unseen:.1%} on "
            "test images. Regularizers may help more in a longer run: raise --steps."
        )
    return found


def _unfair_pairs(configs: Mapping[str, RunConfig]) -> Iterator[str]:
    traits = [(name, run.model.unregularized(), run.pipeline.steps) for name, run in configs.items()]
    for at, (first, model, steps) in enumerate(traits):
        unfair = [
            name for name, other, its_steps in traits[at + 1 :] if other != model and its_steps != steps
        ]
        if unfair:
            yield (
                f"{first!r} differs from {_listed(unfair)} in both model and augmentation, so that "
                "comparison is unfair to one of the models. Compare models under the same steps."
            )


def calibration(results: StudyResults) -> list[str]:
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


def _has_step(arm: ArmResults, name: str) -> bool:
    return any(name in step for step in arm["config"]["steps"])


def _listed(names: Iterable[str]) -> str:
    return _joined(map(repr, names))


def _joined(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last
