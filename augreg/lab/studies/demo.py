"""`augreg demo`: the default study on both networks, summed up in one table and one picture."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from augreg.io.files import atomic_write
from augreg.io.images.marks import MARK
from augreg.lab import outputs
from augreg.lab.report import COLORS, new_figure, plot_style
from augreg.lab.studies import plots, table
from augreg.lab.studies.default_arms import BASELINE, COMBINED, GUARD_ARMS
from augreg.lab.studies.design import read_design
from augreg.lab.studies.effects import BETTER, MEASURES, WORSE
from augreg.lab.studies.findings import effect_on, interval, mean
from augreg.lab.studies.launching import start_workers
from augreg.lab.studies.results import Measure, StudyResults
from augreg.lab.studies.runner import conduct
from augreg.lab.studies.setup import set_up
from augreg.lab.studies.store import Store
from augreg.lab.training.choice import ModelChoice
from augreg.lab.training.inputs import open_splits

PICTURE = "regularizers.png"
FOLDERS = {"CNN": "study", "MLP": "study-mlp"}

_ARMS = {
    "weight_decay": "weight decay",
    "augment": "augmentation",
    "noise": "input noise",
    "smoothing": "label smoothing",
    COMBINED: "what helped, together",
}


def run_demo(
    data: Path | None,
    out: Path,
    *,
    seed: int,
    seeds: int,
    steps: int | None,
    jobs: int | None,
    overwrite: bool,
    format: str | None = None,
) -> str:
    """Write both studies and the picture, and return the summary."""
    with ExitStack() as stack:
        stack.enter_context(outputs.claimed(out))
        if not overwrite:
            outputs.refuse_existing(out, [PICTURE])
        opened, seed_list, setups = (
            open_splits(data, None, format=format),
            list(range(seed, seed + seeds)),
            {},
        )
        for network, only in (("CNN", None), ("MLP", list(_ARMS))):
            chosen = ModelChoice(network.lower())
            setups[network] = set_up(
                read_design({}, chosen), opened, chosen, seed_list, steps=steps, only=only
            )
        # The two have the same data, so one set of workers serves both.
        workers, studies = stack.enter_context(start_workers(setups["CNN"].bench, jobs)), {}
        for network, setup in setups.items():
            with outputs.claimed(out / FOLDERS[network]):
                if not overwrite:
                    Store(out / FOLDERS[network]).refuse_foreign_results()
                studies[network] = conduct(setup, opened, out / FOLDERS[network], workers, overwrite, True)
            opened = replace(opened, description="")
        draw_picture(studies, out / PICTURE)
    return summary(studies)


def summary(studies: Mapping[str, StudyResults]) -> str:
    rows = [["regularizer", "network", "strength", *MEASURES.values(), "ECE"]]
    for name, label in {BASELINE: "none", **_ARMS}.items():
        for at, (network, results) in enumerate(studies.items()):
            arm, ece = results["arms"][name], mean(results["arms"][name]["ece"])
            strength = "" if name == COMBINED else ", ".join(map(str, arm["setting"].values()))
            cells = [_cell(results, name, measure) for measure in MEASURES]
            rows.append([label * (at == 0), network, strength, *cells, "" if ece is None else f"{ece:.1%}"])
    cnn = studies["CNN"]
    legend = (
        f"Means of {len(cnn['seeds'])} seeds on {sum(cnn['test_images_per_class']):,} test images. 'better' and "
        "'worse' are clear at 95%, allowing for the number of comparisons; the rest is no clear effect. "
        "Validation data picked each strength. ECE is the calibration error."
    )
    networks = [f"{network}: {results['network']}." for network, results in studies.items()]
    lines = [*table.aligned(rows, left=range(6)), "", table.wrapped(legend), *networks, *_guard_section(cnn)]
    return "\n".join(lines)


def _cell(results: StudyResults, name: str, measure: Measure) -> str:
    arm = results["arms"][name]
    value, relative = mean(arm[measure]), _relative(results, name, measure)
    if relative is None:
        return "diverged" if value is None else table.shown(measure, value)
    word = _verdict(results, name, measure)
    return f"{table.shown(measure, value)} {relative[0]:+4.0f}%" + f" {word}" * (word in (BETTER, WORSE))


def _verdict(results: StudyResults, name: str, measure: Measure) -> str:
    return effect["verdict"] if (effect := effect_on(results["arms"][name], measure)) else ""


def _relative(results: StudyResults, name: str, measure: Measure) -> tuple[float, float, float] | None:
    """The change and the ends of its interval, in percent of the baseline's value."""
    effect, before = effect_on(results["arms"][name], measure), mean(results["arms"][BASELINE][measure])
    if not effect or not before:
        return None
    change, (low, high) = effect["change"], interval(effect)
    return 100 * change / before, 100 * low / before, 100 * high / before


def _guard_section(results: StudyResults) -> list[str]:
    if GUARD_ARMS[0] not in results["arms"]:
        return []
    rows = [["", "6 and 9 confused", "test error"]]
    for name, label in zip((BASELINE, *GUARD_ARMS), ("no rotation", "unguarded", "guarded"), strict=True):
        arm = results["arms"][name]
        rates = (mean(arm["confusions"][0]["rate"]), mean(arm["test_error"]))
        rows.append([label, *(table.shown("test_error", rate) for rate in rates)])
    title = "The guard: half of the CNN's training images are rotated by 180°, which makes a 6 into a 9."
    return ["", title, *table.aligned(rows, left=(0,))]


@plot_style()
def draw_picture(studies: Mapping[str, StudyResults], path: Path) -> None:
    """A row for each regularizer: its effect on each measure, then each network's curves."""
    figure, columns = new_figure(11.5, 6.2), len(MEASURES) + len(studies)
    figure.set_layout_engine(None)
    frame = {"top": 0.84, "bottom": 0.115, "hspace": 0.16}
    effects = figure.subplots(
        len(_ARMS), len(MEASURES), gridspec_kw={"left": 0.155, "right": 0.665, "wspace": 0.07, **frame}
    )
    curves = figure.subplots(
        len(_ARMS),
        columns - len(MEASURES),
        gridspec_kw={"left": 0.715, "right": 0.99, "wspace": 0.24, **frame},
    )
    for at, (name, label) in enumerate(_ARMS.items()):
        last = at == len(_ARMS) - 1
        for axes, (measure, title) in zip(effects[at], MEASURES.items(), strict=True):
            _draw_effects(axes, studies, name, measure)
            axes.set_title(f"test {title}" * (at == 0), loc="center")
            axes.tick_params(labelleft=measure == "test_error", labelbottom=last, length=0, labelsize=9)
        effects[at, 0].set_ylabel(
            label.replace(" ", "\n", 1 + (name == COMBINED)).replace("what\n", "what "),
            rotation=0,
            ha="right",
            va="center",
            weight="bold",
        )
        for axes, (network, results) in zip(curves[at], studies.items(), strict=True):
            arms = results["arms"]
            plots.draw_gap(axes, arms[BASELINE], "loss", plots.GRAY)
            plots.draw_gap(axes, arms[name], "loss", COLORS["accent"])
            axes.set_ylim(0, plots.curve_top([arms[BASELINE], arms[name]], "loss"))
            axes.set_title(f"{network} loss by step" * (at == 0), loc="center")
            axes.locator_params(nbins=3)
            axes.tick_params(labelbottom=last, length=0, labelsize=8)
    cnn = studies["CNN"]
    heading = f"What each regularizer does, on {cnn['images']['train']:,} training images"
    figure.text(0.01, 0.955, heading, size=14, weight="bold")
    figure.text(
        0.41,
        0.9,
        f"Change against no regularizer: mean of {len(cnn['seeds'])} seeds, and 95% interval",
        ha="center",
    )
    figure.text(0.85, 0.9, "Overfitting is the shaded gap", ha="center")
    verdicts = {
        "clearly better": COLORS["good"],
        "clearly worse": COLORS["bad"],
        "no clear effect": COLORS["neutral"],
    }
    dots = [Line2D([], [], c=color, marker="o", ls="", label=label) for label, color in verdicts.items()]
    figure.legend(handles=dots, loc="lower center", bbox_to_anchor=(0.41, 0.01), ncols=3)
    lines = [
        Line2D([], [], c=COLORS["ink"], label="validation"),
        Line2D([], [], c=COLORS["ink"], ls="--", label="training"),
        Line2D([], [], c=COLORS["accent"], lw=5, label="with it"),
        Line2D([], [], c=plots.GRAY, lw=5, label="without"),
    ]
    figure.legend(handles=lines, loc="lower center", bbox_to_anchor=(0.85, -0.005), ncols=2, fontsize=9)
    with atomic_write(path) as partial:
        figure.savefig(partial, dpi=120, metadata={"Software": MARK})


def _draw_effects(axes: Axes, studies: Mapping[str, StudyResults], name: str, measure: Measure) -> None:
    """A change past the axis is drawn at its end, as an arrowhead."""
    left, right = -100, 100
    axes.axvline(0, c=COLORS["ink"], lw=0.8)
    for place, results in enumerate(studies.values()):
        if (relative := _relative(results, name, measure)) is None:
            continue
        change, low, high = relative
        color = plots.VERDICT_COLORS.get(_verdict(results, name, measure), COLORS["neutral"])
        axes.plot([low, high], [place, place], c=color, lw=7, alpha=0.28, solid_capstyle="butt")
        at = min(change, right - 6)
        axes.plot(at, place, "o" if at == change else ">", c=color, ms=5.5)
        text = f"{change:+.0f}%".replace("-", "−")
        axes.text(
            min(at, right - 22),
            place - 0.2,
            text,
            c=color,
            size=9,
            ha="center",
            va="bottom",
            weight="bold",
            bbox={"fc": "white", "lw": 0, "pad": 0.3},
        )
    axes.set(xlim=(left, right), ylim=(len(studies) - 0.65, -0.65))
    axes.set_yticks(range(len(studies)), list(studies))
    axes.set_xticks([-50, 0, 50])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:+.0f}%".replace("-", "−") if x else "0"))
    axes.grid(axis="y", visible=False)
    axes.spines["left"].set_visible(False)
