"""presets.yolo against ultralytics: from a data set to a float batch, on one thread."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from bench.measure import check_same_job, interleaved, print_table

import augreg as ar
from detection.peer import export, ultralytics_dataset

BATCH = 16
# Ultralytics keeps its last 128 images decoded, so a small data set would not be read from files at all.
LEAST_FILES = 800
WORKLOADS = {
    "boxes, from memory": (False, True),
    "boxes, from files": (False, False),
    "polygons to masks at stride 4, from memory": (True, True),
}


def _forever(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def jobs(coco: ar.CocoDataset, folder: Path, polygons: bool, in_memory: bool) -> dict[str, Any]:
    export(coco, folder, polygons, 1 if in_memory else -(-LEAST_FILES // len(coco)))
    options = {"batch_size": BATCH, "shuffle": True, "drop_last": True}
    dataset: Any = ar.YoloFolder(folder / "images", folder / "labels", classes=coco.classes)
    dataset = [dataset[n] for n in range(len(dataset))] if in_memory else dataset
    objects = dataclasses.replace(ar.presets.yolo().spec.targets, mask_stride=4)
    ours = _forever(ar.DataLoader(dataset, ar.presets.yolo(targets=objects, seed=0), train=True, **options))
    peer = ultralytics_dataset(folder, len(coco.classes), polygons, in_memory)
    theirs = _forever(torch.utils.data.DataLoader(peer, collate_fn=peer.collate_fn, **options))
    return {"augreg": lambda: next(ours)[0], "ultralytics": lambda: next(theirs)["img"].float().div_(255)}


def run(coco: ar.CocoDataset, scratch: Path, rounds: int = 7) -> None:
    rows = []
    for number, (name, workload) in enumerate(WORKLOADS.items()):
        own = jobs(coco, scratch / str(number), *workload)
        check_same_job(own)
        times = interleaved(own, rounds, burst=0.15)
        row = {"workload": name} | {who: f"{1e3 * seconds / BATCH:.2f}" for who, seconds in times.items()}
        rows.append(row | {"ratio": f"{times['ultralytics'] / times['augreg']:.1f}"})
    print_table(f"640×640, batches of {BATCH}, one thread: ms for each sample", rows)
