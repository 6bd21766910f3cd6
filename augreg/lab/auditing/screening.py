"""The audit in brief, for a search that needs to know what it may try."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch.utils.data import Dataset

from augreg.guard import Guard
from augreg.lab import devices
from augreg.lab.auditing.examples import gather
from augreg.lab.auditing.observer import probe_observer
from augreg.lab.auditing.probe import ProbeSettings
from augreg.lab.auditing.results import Results
from augreg.lab.auditing.strengths.limits import Examiner, Limit
from augreg.lab.auditing.strengths.probe import StrengthProbe
from augreg.lab.auditing.verdicts import judge
from augreg.lab.training.choice import ModelChoice

_STEPS = 600  # for each of the two probes


class Screening(NamedTuple):
    limits: dict[str, Limit]
    guard: Guard
    findings: Results


def screen(
    dataset: Dataset[Any],
    classes: Sequence[str],
    *,
    seed: int = 0,
    device: devices.Device = "cpu",
    progress: bool = False,
) -> Screening:
    """The limits and the guard for a data set of (image, label), from shorter trainings than the audit's."""
    examples = gather(dataset, classes, unseen=False, skip_broken=False, seed=seed)
    settings = ProbeSettings(ModelChoice(device=devices.checked_device(device)), seed, progress, _STEPS)
    sizes = list(map(len, examples.members))
    results = Results(
        judge(probe_observer(examples, [], settings), examples.classes, sizes, progress), False, seed
    )
    return Screening(Examiner(StrengthProbe(examples, [], settings)).limits(), results.guard, results)
