"""The order of a study: settle the baseline, pick each arm's strength, combine what helped, and test."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from augreg.lab.studies import default_arms, selection
from augreg.lab.studies.default_arms import BASELINE, COMBINED
from augreg.lab.studies.design import Candidate
from augreg.lab.studies.findings import overfits
from augreg.lab.studies.runs import Runs
from augreg.lab.studies.selection import BY_SCALED_LOSS, Outcome, pick
from augreg.lab.studies.setup import Setup
from augreg.lab.studies.timing import Speed, Timing
from augreg.lab.training.defaults import baseline
from augreg.lab.training.features import FeatureRequest
from augreg.lab.training.records import RunRecord
from augreg.lab.training.run_config import RunConfig

_MOST_DOUBLINGS = 2


@dataclass(frozen=True)
class Arm:
    """A study file's strengths are tried with every seed. Those that are `screened`, with the first alone."""

    candidates: list[Candidate]
    screened: bool = False


@dataclass
class Procedure:
    """`notes` gains a sentence for each choice that is not an arm's strength."""

    setup: Setup
    runs: Runs
    notes: list[str] = field(default_factory=list)

    def conduct(self) -> dict[str, Outcome]:
        design = self.setup.design
        if not design.open_ended:
            return self.run({name: Arm(candidates) for name, candidates in design.arms.items()})
        plain, folds = self.settled(baseline(design.configs[0])), self.setup.folds
        known = default_arms.regularizers(plain, self.setup.look, self.setup.photos)
        known = {name: one for name, one in known.items() if self.setup.wants(name)}
        arms = {BASELINE: Arm([Candidate(plain)])}
        for name, one in known.items():
            candidates = one.candidates(plain)
            middle = (len(candidates) - 1) // 2
            arms[name] = Arm(
                candidates if folds.validated else candidates[middle : middle + 1], screened=True
            )
        outcomes = self.run(arms)

        evidence = selection.weigh(outcomes, BASELINE, folds)
        helped = [name for name in known if evidence[name].helped or not folds.validated]
        picks = {name: dict(outcomes[name].candidates[outcomes[name].chosen].setting) for name in helped}
        best = helped[pick([outcomes[name].runs for name in helped], BY_SCALED_LOSS)] if helped else None
        together = default_arms.combinations(
            plain, known, {n: picks[n][known[n].setting] for n in helped}, best
        )
        later = {COMBINED: Arm(together if folds.validated else together[-1:], screened=True)}
        if self.setup.six_and_nine:
            later |= {
                name: Arm(one)
                for name, one in default_arms.guard_arms(plain, self.setup.six_and_nine).items()
            }
        later = {name: arm for name, arm in later.items() if self.setup.wants(name)}
        if design.configs != [baseline(design.configs[0])]:
            later |= {
                name: Arm([_on_budget_of(plain, one) for one in arm]) for name, arm in design.arms.items()
            }
        return outcomes | self.run(later, "Combining")

    def estimated_seconds(self) -> float:
        """For one worker, from the speed of a few steps or of a few images' features."""
        setup, bench = self.setup, self.setup.bench
        configs, seeds = setup.design.configs, len(setup.seeds)
        trainings = len(configs) * seeds
        if setup.design.open_ended:
            plain = baseline(configs[0])
            known = default_arms.regularizers(plain, setup.look, setup.photos)
            arms = [
                [one.config for one in arm.candidates(plain)]
                for name, arm in known.items()
                if setup.wants(name)
            ]
            configs = list(dict.fromkeys([plain, *configs, *itertools.chain(*arms)]))
            trainings = len(configs) + len(setup.rates) + (len(arms) + 2) * (seeds - 1)
        ((_, (timed, _)),) = self.runs.perform({"timing": Timing(configs[0], 1)})
        speed, images = Speed(**timed), setup.folds.whole.counts()
        held_out = 6 * images["val"] + 2 * images["test"] + 2 * images["train"]
        each = configs[0].training.length * speed.step + held_out * speed.scoring
        plain_sets = len({FeatureRequest.plain(run) for run in configs})
        augmented_sets = len({bench.feed(run).request for run in configs} - {None})
        trained_on = images["train"] + images["val"] * (len(setup.folds) > 1)
        features = (
            plain_sets * (sum(images.values()) + images["test"]) + augmented_sets * bench.views * trained_on
        )
        return trainings * len(setup.folds) * each + features * speed.features

    def settled(self, plain: RunConfig) -> RunConfig:
        """The baseline, with the learning rate and the length that the first seed's validation data picks."""
        seeds, rates = self.setup.seeds, self.setup.rates
        if not self.setup.folds.validated:
            return plain
        if len(rates) > 1:
            options = [plain.with_training(learning_rate=rate) for rate in rates]
            self.runs.complete("Choosing the learning rate", tried=[(one, seeds[:1]) for one in options])
            plain = options[pick([self.runs.of(one, seeds[:1]) for one in options], BY_SCALED_LOSS)]
            tried = ", ".join(f"{rate:g}" for rate in sorted(rates))
            self.notes.append(
                f"Validation data picked the learning rate {plain.training.peak_rate:g} from {tried}."
            )
        first = plain.training.length
        for _ in range(_MOST_DOUBLINGS if self.setup.open_length else 0):
            # The length usually stays, so the second seed's run beside the first is rarely wasted.
            self.runs.complete(
                "Checking the length", tried=[(plain, seeds[: 1 + (plain.training.length == first)])]
            )
            (run,) = self.runs.of(plain, seeds[:1])
            if run["diverged"] or overfits(run["train_error"], run["val_error"] or 0):
                break
            longer = plain.with_training(steps=2 * plain.training.length)
            self.runs.complete("Trying a longer run", tried=[(longer, seeds[:1])])
            if pick([[run], self.runs.of(longer, seeds[:1])], BY_SCALED_LOSS) == 0:
                break
            plain = longer
        if plain.training.length != first:
            self.notes.append(
                f"The baseline had not begun to overfit in {first:,} steps, and did better on validation data "
                f"in {plain.training.length:,}, so every arm trains that long."
            )
        return plain

    def run(self, arms: Mapping[str, Arm], title: str = "Training") -> dict[str, Outcome]:
        seeds = self.setup.seeds
        trial_seeds = {name: seeds[:1] if arm.screened else seeds for name, arm in arms.items()}
        several = {name: arm for name, arm in arms.items() if len(arm.candidates) > 1}
        self.runs.complete(
            title,
            tried=[
                (one.config, trial_seeds[name]) for name, arm in several.items() for one in arm.candidates
            ],
            tested=[(arm.candidates[0].config, seeds) for name, arm in arms.items() if name not in several],
        )

        def trials(name: str) -> list[list[RunRecord]]:
            return [self.runs.of(one.config, trial_seeds[name]) for one in arms[name].candidates]

        def picks() -> dict[str, int]:
            return {
                name: (selection.screen if arm.screened else pick)(trials(name)) for name, arm in arms.items()
            }

        chosen: dict[str, int] = {}
        while chosen != (latest := picks()):  # a pick that overflows on a test image gives way to the next
            chosen = latest
            picked = [(arms[name].candidates[index].config, seeds) for name, index in chosen.items()]
            self.runs.complete("Testing the picks", tested=picked)
        return {
            name: Outcome(
                arms[name].candidates, trials(name), at, self.runs.of(arms[name].candidates[at].config, seeds)
            )
            for name, at in chosen.items()
        }


def _on_budget_of(plain: RunConfig, own: Candidate) -> Candidate:
    """A config's own arm trains as long and as fast as the others, unless it tries other values."""
    varied = {name for name, _ in own.setting}
    settled = {"steps": plain.training.steps, "learning_rate": plain.training.learning_rate}
    return replace(
        own, config=own.config.with_training(**{k: v for k, v in settled.items() if k not in varied})
    )
