"""Time augreg against albumentations, torchvision and kornia, or against another revision of itself.

With --against, NAMES are workloads or patterns such as 'loader-*'. Otherwise they are parts of the
comparison with other libraries. --list shows either kind. docs/performance.md gives the method.
"""

import json
import os
import pkgutil
import platform
import re
from importlib.metadata import version
from pathlib import Path

import click
import torch
from bench import SAMPLE_PHOTOS, revisions

# Each is called with the folder of photos and the number of rounds, and prints its own tables.
PARTS = {
    "batches": "bench.batches:on_cpu",
    "targets": "bench.targets:run",
    "scaling": "bench.scaling:run",
    "loaders": "bench.loaders:run",
    "recipes": "bench.recipes:run",
    "cpu-training": "bench.cpu_training:run",
    "conversion": "bench.conversion:run",
    "fidelity": "bench.conversion:fidelity",
    "gpu": "bench.batches:on_gpu",
    "training": "bench.training:run",
}
NEED_A_GPU = {"gpu", "training"}
NEED_PIPELINES = {"conversion", "fidelity"}
CHART = Path(__file__).parents[1] / "docs" / "images" / "benchmark.png"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    found = re.search(r"model name\s*: (.*)", text)
    return (found[1] if found else platform.processor()) + (", AVX-512" if " avx512f " in text else "")


def compare_libraries(
    parts: tuple[str, ...], photos: Path, rounds: int, chart_path: Path, entries: dict
) -> None:
    # Imported late: with --against, this process must not choose which augreg its children get.
    import cv2
    from bench import chart

    import augreg

    if unknown := set(parts) - set(PARTS):
        raise click.UsageError(f"there is no part {min(unknown)!r}. The parts are {', '.join(PARTS)}")
    impossible = set() if torch.cuda.is_available() else NEED_A_GPU
    if impossible & set(parts):
        raise click.ClickException("there is no GPU to measure")
    cv2.setNumThreads(1)
    names = ("numba", "numpy", "torch", "torchvision", "albumentations", "kornia")
    print(
        f"augreg {augreg.__version__},",
        *(f"{name} {version(name)}," for name in names),
        f"OpenCV {cv2.__version__}",
    )
    for part in parts or [part for part in PARTS if part not in impossible]:
        torch.set_num_threads(1)
        times = pkgutil.resolve_name(PARTS[part])(photos, rounds, *[entries] * (part in NEED_PIPELINES))
        if part == "batches":
            chart.write(times, chart_path, processor())


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option(
    "--against", metavar="REV", help="A git revision, or a folder with a checkout, to compare with."
)
@click.option("--list", "only_list", is_flag=True, help="Print the possible NAMES.")
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=SAMPLE_PHOTOS,
    help="A folder of photos to use in place of the samples.",
)
@click.option(
    "--pipelines",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=SAMPLE_PHOTOS.parent / "pipelines.json",
    help="A file of other libraries' pipelines to convert. scripts/bench/pipelines.py gives its form.",
)
@click.option("--only", metavar="N,N", help="Only the pipelines at these places in that file, from 0.")
@click.option(
    "--rounds", type=click.IntRange(1), default=5, show_default=True, help="Turns for each contender."
)
@click.option(
    "--chart",
    "chart_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=CHART,
    help="Where to write the chart.",
)
def main(
    names: tuple[str, ...],
    against: str | None,
    only_list: bool,
    photos: Path,
    pipelines: Path,
    only: str | None,
    rounds: int,
    chart_path: Path,
) -> None:
    if only_list:
        print(*(pkgutil.resolve_name("bench.own_jobs:JOBS") if against else PARTS), sep="\n")
        return
    print(f"{processor()}, {os.cpu_count()} cores; Python {platform.python_version()}", flush=True)
    if against:
        revisions.compare(against, names, photos, rounds)
    else:
        entries = dict(enumerate(json.loads(pipelines.read_text("utf-8"))))
        entries = {int(place): entries[int(place)] for place in only.split(",")} if only else entries
        compare_libraries(names, photos, rounds, chart_path, entries)


if __name__ == "__main__":
    main()
