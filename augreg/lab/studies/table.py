"""A study's main table, for the terminal and the report."""

from __future__ import annotations

import textwrap
from statistics import stdev

from augreg.lab.studies.findings import mean, verdict
from augreg.lab.training.experiment import Record


def headings(results: Record) -> list[str]:
    pairs = results["arms"][results["baseline"]]["confusions"]
    confusions = ["{}/{} confused".format(*pair["classes"]) for pair in pairs]
    return ["arm", "test error", "change", "95% interval", *confusions, "time", "verdict"]


def row(results: Record, name: str) -> list[str]:
    arm = results["arms"][name]
    error, effect, seconds = mean(arm["test_error"]), arm["effect"] or {}, mean(arm["seconds"])
    spread = (
        f" ± {100 * stdev(arm['test_error']):.2f}" if error is not None and len(results["seeds"]) > 1 else ""
    )
    rates = [mean(pair["rate"]) for pair in arm["confusions"]]
    return [
        name,
        "" if error is None else f"{error:.2%}{spread}",
        f"{100 * effect['change']:+.2f}" if effect else "",
        "" if effect.get("low") is None else f"{100 * effect['low']:+.2f} to {100 * effect['high']:+.2f}",
        *("" if rate is None else f"{rate:.1%}" for rate in rates),
        "" if seconds is None else f"{seconds:.1f} s",
        verdict(results, name),
    ]


def text_summary(results: Record) -> str:
    rows = [headings(results), *(row(results, name) for name in results["arms"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, middle, widths[1:]), last])
        for first, *middle, last in rows
    ]
    count = len(results["seeds"])
    legend = f"Mean ± standard deviation over {count} seeds." if count > 1 else "One seed."
    sentences = [*results["conclusion"], *(f"Warning: {warning}" for warning in results["warnings"])]
    wrapped = [textwrap.fill(sentence, 100, subsequent_indent="  ") for sentence in sentences]
    return "\n".join(
        [*lines, f"{legend} Changes are in percentage points.", *_strengths(results), "", *wrapped]
    )


def _strengths(results: Record) -> list[str]:
    lines = []
    for name, arm in results["arms"].items():
        for one in arm["strengths"]:
            error = mean(one["val_error"])
            shown = "diverged" if error is None else f"{error:.2%}"
            lines.append(f"{shown:>9} {'*' if one['chosen'] else ' '} {name}: {one['setting']}")
    return [
        "",
        "Validation error of each strength (* was picked, and alone met the test set):",
        *lines,
    ] * bool(lines)
