"""The audit's conclusions as sentences, the same in the terminal and in the report."""

from collections.abc import Iterable, Mapping, Sequence

from augreg.lab.auditing.check import PipelineCheck
from augreg.lab.auditing.results import Results, Swap
from augreg.lab.auditing.strengths.limits import Harm, Limit
from augreg.lab.auditing.strengths.own_steps import OWN, StepCheck
from augreg.lab.auditing.verdicts import FEWEST_HELD_OUT
from augreg.lab.auditing.views import POSE_NAMES

_MOST_LINES, _MOST_NAMES = 25, 8


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def by_pair(swaps: Sequence[Swap]) -> dict[tuple[str, str], list[Swap]]:
    """Every pose of each pair once, all stated in one direction."""
    pairs: dict[tuple[str, str], dict[str, Swap]] = {}
    for swap in swaps:
        if (swap.b, swap.a) in pairs:
            swap = swap.reversed()
        pairs.setdefault((swap.a, swap.b), {}).setdefault(swap.pose, swap)
    return {pair: list(poses.values()) for pair, poses in pairs.items()}


def headline(audit: Results) -> str:
    judged, pairs = sum(found.judged for found in audit.findings), len(by_pair(audit.swaps))
    if pairs:
        subject = counted(pairs, "pair of classes turns", "pairs of classes turn")
        return f"{subject} into each other when flipped or rotated."
    if not audit.conclusive:
        return f"Inconclusive: the {_model(audit)} is too weak to judge this data."
    which = f"the {judged:,} classes" + ("" if judged == len(audit.findings) else " that could be judged")
    return f"No swaps found among {which}."


def basis(audit: Results) -> str:
    held = sum(found.upright.total for found in audit.findings)
    return (
        f"The {_model(audit)} recognizes {audit.accuracy:.0%} of {held:,} held-out upright images "
        f"in {len(audit.findings):,} classes."
    ) + (f" It is {audit.network.describe()}." if audit.network else "")


def cautions(audit: Results) -> list[str]:
    lines = []
    left = [found for found in audit.findings if not found.judged]
    if not audit.conclusive:
        lines.append(
            f"The {_model(audit)} is too weak to judge {len(left):,} of the {len(audit.findings):,} classes, "
            "so swaps may have been missed. Don't rely on this guard."
        )
    if few := [found.name for found in left if found.upright.total < FEWEST_HELD_OUT]:
        needed = FEWEST_HELD_OUT * (1 if audit.own_model else 3)
        lines.append(f"Not judged, with fewer than {needed} images: {listed(few)}.")
    if hard := [found.name for found in left if found.upright.total >= FEWEST_HELD_OUT]:
        fix = "" if audit.own_model else " More --steps may help, or your own model in augreg.lab.audit."
        lines.append(f"Not judged, as they are not recognized well enough even upright: {listed(hard)}.{fix}")
    if between := [
        f"{name} into {other} at {view.signed:+d}°"
        for name, (view, other) in audit.rotation_swaps.items()
        if view not in POSE_NAMES and name not in audit.guard_table
    ]:
        lines.append(
            f"A rotation between the poses makes {listed(between)}. If you rotate that far, guard them too."
        )
    if audit.network and audit.network.pretrained:
        lines.append("Most models are pretrained with flips, which can hide the swaps under a mirror image.")
    if audit.own_model:
        lines.append(
            "A model that was trained with flips or large rotations can't reveal the swaps under them."
        )
    return lines


def limits_headline(limits: Mapping[str, Limit]) -> str:
    if harmful := [name for name, limit in limits.items() if limit.harms]:
        return f"Labels change under: {', '.join(harmful)}."
    if not any(limit.conclusive for limit in limits.values()):
        return "Strengths are inconclusive: the probe is too weak to judge this data. More images or --steps may help."
    return "No change of color, crop, erasing, blur or noise was found to make one class into another."


def limit_verdict(name: str, limit: Limit) -> str:
    if limit.limit is None:
        if limit.conclusive:
            return "no harm found"
        doubts = listed([f"{a} → {b}" for a, b in limit.doubts])
        return "inconclusive" + f": too few images to judge {doubts}" * bool(doubts)
    if limit.limit == (name == "crop"):
        advice = "don't use it"
    else:
        advice = (
            f"keep at least {limit.limit:g} of the area" if name == "crop" else f"safe up to {limit.limit:g}"
        )
    return advice + " (the probe is weak, so other harms may be missing)" * (not limit.conclusive)


def harmed_pairs(harms: Iterable[Harm]) -> str:
    return listed([f"{harm.a} → {harm.b}" for harm in harms])


def step_lines(check: StepCheck) -> list[str]:
    lines = []
    for one in check.harmful:
        causes = (harmed_pairs(harms) + f" (by {name})" * (name != OWN) for name, harms in one.harms.items())
        lines.append(
            f"{one.step} makes {'; '.join(causes)}. " + (f"Use {one.safe}." if one.safe else "Leave it out.")
        )
    lines += [f"{step} may harm classes that have too few images to tell." for step in check.doubtful]
    return lines + [
        f"{step} could not run on the probe's images, so it was not judged." for step in check.untried
    ]


def check_headline(check: PipelineCheck, steps: StepCheck | None) -> str:
    if steps and steps.harmful:
        return f"The pipeline has {counted(len(steps.harmful), 'step that changes', 'steps that change')} labels."
    if check.wrong:
        classes = counted(len({wrong.name for wrong in check.wrong}), "class", "classes")
        return f"The pipeline would give wrong labels in {classes}."
    if not check.passed:
        return "The pipeline can't be cleared."
    return "The pipeline gives no wrong label that this audit can see."


def wrong_lines(check: PipelineCheck) -> list[str]:
    return [
        f"{wrong.name}: {100 * wrong.share:.3g}% of its samples look like {wrong.looks_like} "
        f"and are labeled {wrong.labeled}"
        for wrong in check.wrong
    ]


def check_notes(check: PipelineCheck) -> list[str]:
    lines = []
    if check.opaque:
        lines.append(
            f"An Albumentations step may flip or rotate {listed(check.opaque)}, which have swaps. Guard them."
        )
    if check.unjudged:
        lines.append(f"It flips or rotates classes that could not be judged: {listed(check.unjudged)}.")
    if check.unrecognized:
        fractions = sorted(check.unrecognized.items(), key=lambda item: -item[1])
        names = listed([f"{name} ({100 * fraction:.3g}%)" for name, fraction in fractions])
        lines.append(f"It puts some samples where they are not recognized, which may waste them: {names}.")
    return lines


def summary(audit: Results) -> str:
    pairs = {f"{a} ↔ {b}": swaps for (a, b), swaps in by_pair(audit.swaps).items()}
    width = min(40, max(map(len, pairs), default=0))
    rows = [
        f"{pair:{width}}  "
        + ", ".join(f"{swap.pose} ({(swap.forward + swap.back).value:.0%})" for swap in swaps)
        for pair, swaps in pairs.items()
    ]
    lines = [headline(audit), *_indented(rows)]
    if alike := by_pair(audit.resemblances).keys() - by_pair(audit.swaps).keys():
        lines.append(f"{counted(len(alike), 'pair only looks', 'pairs only look')} alike. See the report.")
    lines += [basis(audit), *cautions(audit)]
    if audit.limits is not None:
        rows = [
            f"{name:10}  {limit_verdict(name, limit)}" + f": {harmed_pairs(limit.harms)}" * bool(limit.harms)
            for name, limit in audit.limits.items()
        ]
        lines += ["", limits_headline(audit.limits), *_indented(rows)]
    if audit.check:
        lines += [
            "",
            check_headline(audit.check, audit.step_check),
            *_indented(wrong_lines(audit.check) + (step_lines(audit.step_check) if audit.step_check else [])),
            *check_notes(audit.check),
        ]
    return "\n".join(lines)


def _indented(rows: list[str]) -> list[str]:
    more = [f"and {len(rows) - _MOST_LINES:,} more"] if len(rows) > _MOST_LINES else []
    return [f"  {row}" for row in rows[:_MOST_LINES] + more]


def _model(audit: Results) -> str:
    return "model" if audit.own_model else "probe"
