"""The figures of a study's report, as data URIs."""

from __future__ import annotations

import numpy as np

from augreg.lab.report import COLORS, figure_uri, new_figure, plot_style
from augreg.lab.studies.effects import BETTER, WORSE
from augreg.lab.studies.findings import mean, verdict
from augreg.lab.training.experiment import Record

_VERDICT_COLORS = {BETTER: COLORS["good"], WORSE: COLORS["bad"]}


@plot_style()
def effects_plot(results: Record) -> str | None:
    arms, baseline = results["arms"], results["arms"][results["baseline"]]
    if not any(arm["effect"] for arm in arms.values()):
        return None
    names = [name for name in arms if name != results["baseline"]]
    figure = new_figure(5, 0.8 + 0.3 * len(names))
    axes = figure.subplots()
    axes.axvline(0, c=COLORS["ink"], lw=1)
    for place, name in enumerate(names):
        effect = arms[name]["effect"]
        if effect is None:
            axes.text(0, place, f" {verdict(results, name)}", va="center", c=COLORS["bad"], in_layout=False)
            continue
        color = _VERDICT_COLORS.get(effect["verdict"], COLORS["neutral"])
        if effect["low"] is not None:
            axes.plot(
                [100 * effect["low"], 100 * effect["high"]],
                [place, place],
                c=color,
                lw=7,
                alpha=0.25,
                solid_capstyle="butt",
            )
        by_seed = 100 * np.subtract(arms[name]["test_error"], baseline["test_error"])
        axes.plot(by_seed, np.full(len(by_seed), place), "|", c=color, ms=7)
        axes.plot(100 * effect["change"], place, "o", c=color, ms=5)
    axes.set_yticks(range(len(names)), map(_short, names))
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel="change in test error, points (left is better)")
    return figure_uri(figure)


@plot_style()
def curve_plots(results: Record) -> dict[str, str]:
    """For each arm, every seed's curves, over the baseline's in gray. All share their scales."""
    arms = results["arms"]
    validated = bool(results["images"]["val"])
    keys = ["val_error", "train_loss"] if validated else ["train_loss"]
    titles, factors = {"val_error": "validation error, %", "train_loss": "training loss"}, {"val_error": 100}
    sound = [
        c for arm in arms.values() for c, lost in zip(arm["curves"], arm["diverged"], strict=True) if not lost
    ]
    # The first checks would squeeze the rest against the axis.
    tops = {key: max((check[key] for c in sound for check in c[len(c) // 4 :]), default=1) for key in keys}
    plots = {}
    for name, arm in arms.items():
        figure = new_figure(3.4, 0.3 + 1.35 * len(keys))
        figure.set_layout_engine(None)  # fixed margins take half the time
        margins = {"left": 0.17, "right": 0.96, "top": 0.91, "bottom": 0.3 / len(keys), "hspace": 0.35}
        panels = figure.subplots(len(keys), 1, sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
        for axes, key in zip(panels, keys, strict=True):
            factor = factors.get(key, 1)
            for shown, color in ((arms[results["baseline"]], "#c5cad3"), (arm, COLORS["accent"])):
                for curve in shown["curves"]:
                    steps, values = (
                        [check["step"] for check in curve],
                        [factor * check[key] for check in curve],
                    )
                    axes.plot(steps, values, c=color, lw=1.1, marker="." if len(curve) == 1 else "")
            axes.set_title(titles[key], fontsize=9)
            axes.set_ylim(0, 1.1 * factor * tops[key] or 1)
        panels[-1].set_xlabel("step", labelpad=1)
        plots[name] = figure_uri(figure)
    return plots


@plot_style()
def strength_plot(strengths: list[Record]) -> str:
    figure = new_figure(5, 0.8 + 0.28 * len(strengths))
    axes = figure.subplots()
    means = [mean(one["val_error"]) for one in strengths]
    axes.plot(100 * np.array(means, float), range(len(means)), "-", c="#c5cad3")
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
