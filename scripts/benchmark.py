"""Time augreg against albumentations, torchvision and kornia. docs/performance.md gives the method."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import click
import cv2
import torch
from bench import batches, chart, loaders, scaling
from bench.workloads import SAMPLE_PHOTOS

import augreg
from augreg.backends.numba.vector import LANES

PARTS = ("batches", "scaling", "loaders", "gpu")
CHART = Path(__file__).parents[1] / "docs" / "images" / "benchmark.png"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (found[1] if found else platform.processor()) + (", AVX-512" if LANES == 16 else "")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=SAMPLE_PHOTOS,
    help="A folder of photos to use in place of the samples.",
)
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
def main(parts: tuple[str, ...], photos: Path, rounds: int, chart_path: Path) -> None:
    if "gpu" in parts and not torch.cuda.is_available():
        raise click.ClickException("there is no GPU to measure")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    names = ("numba", "numpy", "torch", "torchvision", "albumentations", "kornia")
    print(f"{processor()}, {os.cpu_count()} cores; Python {platform.python_version()}")
    print(
        f"augreg {augreg.__version__},",
        *(f"{name} {version(name)}," for name in names),
        f"OpenCV {cv2.__version__}",
    )
    for part in parts or PARTS:
        if part == "batches":
            chart.write(batches.on_cpu(photos, rounds), chart_path, processor())
        elif part == "scaling":
            scaling.run(photos, rounds)
        elif part == "loaders":
            loaders.run(photos, rounds)
        elif torch.cuda.is_available():
            batches.on_gpu(photos, rounds)


if __name__ == "__main__":
    main()
