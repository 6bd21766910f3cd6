"""The chart that the README shows."""

from pathlib import Path

from matplotlib.figure import Figure

from augreg.io.files import atomic_write
from bench.measure import figure

_COLORS = {"augreg": "#1565c0", "OpenCV loop": "#90a4ae"}


def write(times: dict[str, dict[str, float]], path: Path, hardware: str) -> None:
    chart = Figure(figsize=(10, 4.2), layout="constrained")
    for axes, (name, row) in zip(chart.subplots(2, 3).flat, times.items(), strict=True):
        rates = dict(sorted((who, 1e6 / time) for who, time in row.items() if who != "floor"))
        names = sorted(rates, key=rates.get)
        bars = axes.barh(
            names, [rates[who] for who in names], color=[_COLORS.get(who, "#cfd8dc") for who in names]
        )
        axes.bar_label(bars, [figure(rates[who]) for who in names], padding=3, fontsize=9)
        axes.set(xticks=[], xlim=(0, 1.3 * max(rates.values())), ylim=(len(names) - 5.5, len(names) - 0.5))
        axes.set_title(name, loc="left", fontsize=11, fontweight="bold")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    chart.suptitle(f"Images per second on one thread ({hardware})", fontsize=12)
    with atomic_write(path) as partial:
        chart.savefig(partial, dpi=100)
