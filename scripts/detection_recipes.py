"""Compare the detection presets with their origins, on a COCO data set. docs/targets.md has the results.

`speed` and the "yolo" row of `objects` need ultralytics, which is no dependency of augreg. It runs offline, with its
telemetry off. `detr` downloads facebook/detr-resnet-50.
"""

import pkgutil
import tempfile
from pathlib import Path

import click
import cv2
import torch

import augreg as ar


@click.command(help=__doc__)
@click.argument("part", type=click.Choice(["speed", "objects", "detr"]))
@click.argument("images", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("annotations", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--count", type=click.IntRange(1), help="Rounds of timing, draws of each recipe, or images for DETR."
)
def main(part: str, images: Path, annotations: Path, count: int | None) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        run = pkgutil.resolve_name(f"detection.{part}:run")
        run(ar.CocoDataset(images, annotations), Path(scratch), *[count] * bool(count))


if __name__ == "__main__":
    main()
