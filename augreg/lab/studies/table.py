"""A study's main table, for the terminal and the report."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Sequence
from statistics import stdev

from augreg.lab.studies.effects import BETTER, WORSE
from augreg.lab.studies.findings import effect_on, known, mean, verdict
from augreg.lab.studies.results import Effect, Measure, StudyResults

HEADINGS = ("arm", "test error", "change", "95% interval", "verdict", "loss", "under noise", "ECE")


def shown(measure: Measure, value: float | None) -> str:
    return "" if value is None else f"{value:.3f}" if measure == "test_loss" else f"{value:.2%}"


def change(measure: Measure, effect: Effect | None) -> tuple[str, str]:
    """The change and its interval, in points for an error."""
    factor, digits = (1, 3) if measure == "test_loss" else (100, 2)
    values = (effect["change"], effect["low"], effect["high"]) if effect else (None,) * 3
    middle, low, high = ("" if value is None else f"{factor * value:+.{digits}f}" for value in values)
    return middle, low and f"{low} to {high}"


def row(results: StudyResults, name: str) -> list[str]:
    arm = results["arms"][name]
    error, ece = mean(arm["test_error"]), mean(arm["ece"])
    several = error is not None and len(results["seeds"]) > 1
    spread = f" ± {100 * stdev(known(arm['test_error'])):.2f}" if several else ""
    others = []
    for measure in ("test_loss", "noisy_error"):
        word = effect["verdict"] if (effect := effect_on(arm, measure)) else None
        others.append(shown(measure, mean(arm[measure])) + f" {word}" * (word in (BETTER, WORSE)))
    return [
        name,
        shown("test_error", error) + spread,
        *change("test_error", arm["effect"]),
        verdict(results, name),
        *others,
        "" if ece is None else f"{ece:.1%}",
    ]


def aligned(rows: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    """Lines of columns, which are flush right but for those in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if at in left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ).rstrip()
        for cells in rows
    ]


def wrapped(sentence: str) -> str:
    return textwrap.fill(sentence, 100, subsequent_indent="  ", break_on_hyphens=False)


def text_summary(results: StudyResults) -> str:
    lines = aligned([HEADINGS, *(row(results, name) for name in results["arms"])], left=(0, 4, 5, 6))
    count = len(results["seeds"])
    seeds = f"Mean ± standard deviation over {count} seeds." if count > 1 else "One seed."
    legend = f"{seeds} Changes are in percentage points. ECE is the calibration error."
    sentences = [*results["conclusion"], *(f"Warning: {warning}" for warning in results["warnings"])]
    return "\n".join([*_strengths(results), *lines, legend, "", *map(wrapped, sentences)])


def _strengths(results: StudyResults) -> list[str]:
    lines = []
    for name, arm in results["arms"].items():
        for one in arm["strengths"]:
            error, loss = mean(one["val_error"]), mean(one.get("val_scaled_loss", [None]))
            scores = f"{'diverged' if error is None else f'{error:.2%}':>9} {shown('test_loss', loss):>6}"
            lines.append(f"{scores} {'*' if one['chosen'] else ' '} {name}: {one['setting']}")
    title = "Validation error and scaled loss of each strength. Only the one marked * is tested."
    return [title, *lines, ""] * bool(lines)
