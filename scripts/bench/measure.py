"""Timing that a noisy machine can't bias, and the check that all contenders do the same job."""

import statistics
import time
from collections.abc import Callable

import torch

Job = Callable[[], object]


def interleaved(jobs: dict[str, Job], rounds: int, burst: float = 0.05) -> dict[str, float]:
    """Median seconds per call. In each round every job gets a turn of at least `burst` seconds."""
    turns: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times: list[float] = []
            while sum(times) < burst:
                start = time.perf_counter()
                job()
                times.append(time.perf_counter() - start)
            turns[name].append(statistics.median(times))
    return {name: statistics.median(times) for name, times in turns.items()}


def best_forms(seconds: dict[str, float]) -> dict[str, float]:
    """Keep the fastest of the jobs named "library/form"."""
    best: dict[str, float] = {}
    for name, value in seconds.items():
        library = name.split("/")[0]
        best[library] = min(value, best.get(library, value))
    return best


def check_same_job(jobs: dict[str, Callable[[], torch.Tensor]], calls: int = 4) -> None:
    """Each output must have augreg's shape, and a like mean and spread. This also warms every job up."""
    outputs = {name: torch.cat([job() for _ in range(calls)]) for name, job in jobs.items()}
    ours = outputs["augreg"]
    for name, theirs in outputs.items():
        if (theirs.shape, theirs.dtype) != (ours.shape, torch.float32):
            raise SystemExit(
                f"{name} gave {theirs.dtype} {tuple(theirs.shape)}, and augreg {tuple(ours.shape)}"
            )
        mean, std = theirs.mean().item(), theirs.std().item()
        if abs(mean - ours.mean()) > 0.2 * ours.std() or abs(std / ours.std() - 1) > 0.15:
            raise SystemExit(
                f"{name} gave {mean:.2f} ± {std:.2f}, and augreg {ours.mean():.2f} ± {ours.std():.2f}"
            )


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([row.get(column, "–") for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"
