"""The figures of a study's report, as data URIs, and the parts that the demo's picture shares."""

from __future__ import annotations

from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from augreg.lab.report import COLORS, figure_uri, new_figure, plot_style
from augreg.lab.studies.effects import BETTER, WORSE
from augreg.lab.studies.findings import effect_on, interval, known, mean, verdict
from augreg.lab.studies.results import ArmResults, Measure, Strength, StudyResults

VERDICT_COLORS = {BETTER: COLORS["good"], WORSE: COLORS["bad"]}
GRAY = "#aab1bd"

# The keys of a check on training and on validation images, and the factor that they are shown with.
_CURVES = {"error, %": ("train_error", "val_error", 100), "loss": ("clean_loss", "val_loss", 1)}


@plot_style()
def effects_plot(results: StudyResults, measure: Measure) -> str | None:
    arms, baseline = results["arms"], results["arms"][results["baseline"]]
    if not any(arm["effect"] for arm in arms.values()):
        return None
    names = [name for name in arms if name != results["baseline"]]
    factor, unit = (1, "") if measure == "test_loss" else (100, " in points")
    figure = new_figure(3.8, 0.7 + 0.27 * len(names))
    axes = figure.subplots()
    axes.axvline(0, c=COLORS["ink"], lw=1)
    for place, name in enumerate(names):
        effect = effect_on(arms[name], measure)
        if effect is None:
            axes.text(0, place, f" {verdict(results, name)}", va="center", c=COLORS["bad"], in_layout=False)
            continue
        color = VERDICT_COLORS.get(effect["verdict"], COLORS["neutral"])
        if effect["low"] is not None:
            ends = [factor * end for end in interval(effect)]
            axes.plot(ends, [place, place], c=color, lw=7, alpha=0.25, solid_capstyle="butt")
        by_seed = factor * np.subtract(known(arms[name][measure]), known(baseline[measure]))
        axes.plot(by_seed, np.full(len(by_seed), place), "|", c=color, ms=7)
        axes.plot(factor * effect["change"], place, "o", c=color, ms=5)
    axes.set_yticks(range(len(names)), map(_short, names))
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"change{unit} (left is better)")
    return figure_uri(figure)


def mean_curve(arm: ArmResults, key: str) -> tuple[list[int], list[float]]:
    """The steps of the checks, and the mean at each over the seeds that got that far."""
    values: dict[int, list[float]] = {}
    for check in (check for curve in arm["curves"] for check in curve):
        if isinstance(value := check.get(key), int | float):
            values.setdefault(check["step"], []).append(value)
    return sorted(values), [fmean(values[step]) for step in sorted(values)]


def draw_gap(axes: Axes, arm: ArmResults, title: str, color: str) -> None:
    """The training curve dashed, the validation curve solid, and the overfitting between them shaded."""
    train_key, val_key, factor = _CURVES[title]
    (steps, train), (val_steps, val) = mean_curve(arm, train_key), mean_curve(arm, val_key)
    low, high, marker = factor * np.array(train), factor * np.array(val), "." if len(steps) == 1 else ""
    axes.plot(steps, low, c=color, lw=1.2, ls="--", marker=marker)
    axes.plot(val_steps, high, c=color, lw=1.6, marker=marker)
    if steps == val_steps:
        axes.fill_between(steps, low, high, color=color, alpha=0.16, lw=0)


def curve_top(arms: list[ArmResults], title: str) -> float:
    """A limit that leaves out the first checks, which would squeeze the rest against the axis."""
    *keys, factor = _CURVES[title]
    curves = [mean_curve(arm, str(key))[1] for arm in arms if not any(arm["diverged"]) for key in keys]
    return (
        1.15 * float(factor) * max((v for curve in curves for v in curve[len(curve) // 3 :]), default=0) or 1
    )


@plot_style()
def curve_plots(results: StudyResults) -> dict[str, str]:
    """For each arm, its curves over the baseline's in gray. All share their scales."""
    arms, plots = results["arms"], {}
    tops = {title: curve_top(list(arms.values()), title) for title in _CURVES}
    for name, arm in arms.items():
        figure = new_figure(3.4, 3)
        figure.set_layout_engine(None)  # fixed margins take half the time
        margins = {"left": 0.17, "right": 0.96, "top": 0.91, "bottom": 0.15, "hspace": 0.35}
        panels = figure.subplots(len(tops), 1, sharex=True, gridspec_kw=margins)
        for axes, (title, top) in zip(panels, tops.items(), strict=True):
            draw_gap(axes, arms[results["baseline"]], title, GRAY)
            if name != results["baseline"]:
                draw_gap(axes, arm, title, COLORS["accent"])
            axes.set_title(title, fontsize=9, y=1)
            axes.set_ylim(0, top)
            axes.locator_params(nbins=4)
        panels[-1].set_xlabel("step", labelpad=1)
        plots[name] = figure_uri(figure)
    return plots


@plot_style()
def strength_plot(strengths: list[Strength]) -> str:
    figure = new_figure(5, 0.8 + 0.28 * len(strengths))
    axes = figure.subplots()
    means = [mean(one["val_error"]) for one in strengths]
    axes.plot(100 * np.array(means, float), range(len(means)), "-", c=GRAY)
    for place, (one, middle) in enumerate(zip(strengths, means, strict=True)):
        if middle is None:
            axes.text(
                0.02, place, "diverged", va="center", c=COLORS["bad"], transform=axes.get_yaxis_transform()
            )
            continue
        color = COLORS["good" if one["chosen"] else "neutral"]
        axes.plot(100 * np.array(one["val_error"]), np.full(len(one["val_error"]), place), "|", c=color, ms=7)
        axes.plot(100 * middle, place, "o", c=color, ms=5)
    axes.set_yticks(range(len(strengths)), [_short(", ".join(map(str, one["values"]))) for one in strengths])
    axes.set(ylim=(len(strengths) - 0.5, -0.5), xlabel="validation error, %")
    return figure_uri(figure)


def _short(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= 22 else f"{printable[:12]}…{printable[-9:]}"
