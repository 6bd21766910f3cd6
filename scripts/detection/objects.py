"""The number, sizes and places of the objects after each preset, and after its origin.

torchvision's recipes are its v2 transforms, in the order of its detection references. It has no counterpart of
their FixedSizeCrop or of DETR's crop, so those two are written here, from their descriptions.
"""

import importlib.util
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from bench.measure import print_table
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import augreg as ar
from detection.peer import export, ultralytics_dataset

Picture = tuple[tuple[int, int], np.ndarray]  # its height and width, and its xyxy boxes
Sample = tuple[tuple[int, int], np.ndarray]
SHORTER_SIDES = range(480, 801, 32)


def _cropped(sample: dict[str, Any], *window: int) -> dict[str, Any]:
    return sample | {"image": F.crop(sample["image"], *window), "boxes": F.crop(sample["boxes"], *window)}


def _fixed_size_crop(sample: dict[str, Any]) -> dict[str, Any]:
    place = random.random()
    return _cropped(
        sample, *(int(max(side - 1024, 0) * place) for side in sample["image"].shape[1:]), 1024, 1024
    )


def _random_size_crop(sample: dict[str, Any]) -> dict[str, Any]:
    whole = sample["image"].shape[1:]
    sides = [random.randint(384, min(side, 600)) for side in whole]
    return _cropped(sample, *(random.randint(0, a - b) for a, b in zip(whole, sides, strict=True)), *sides)


def origins() -> dict[str, v2.Compose]:
    """The pixels don't count here, so they are resized in the cheapest way."""
    flip, nearest = v2.RandomHorizontalFlip(), {"interpolation": v2.InterpolationMode.NEAREST}
    sizes = v2.RandomShortestSize(SHORTER_SIDES, 1333, **nearest)
    cropped = v2.Compose([v2.RandomShortestSize((400, 500, 600), **nearest), _random_size_crop])
    steps = {
        "hflip": [flip],
        "multiscale": [flip, sizes],
        "lsj": [v2.ScaleJitter((1024, 1024), **nearest), _fixed_size_crop, flip],
        "ssd": [v2.RandomZoomOut(), v2.RandomIoUCrop(), flip],
        "detr": [flip, v2.RandomApply([cropped]), sizes],
    }
    return {name: v2.Compose([*own, v2.SanitizeBoundingBoxes()]) for name, own in steps.items()}


def through_torchvision(transform: v2.Compose, samples: list[Sample]) -> Iterator[Picture]:
    for size, boxes in samples:
        given = {
            "image": tv_tensors.Image(torch.zeros(1, *size, dtype=torch.uint8)),
            "labels": torch.zeros(len(boxes)),
        }
        result = transform(
            given | {"boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size)}
        )
        yield result["image"].shape[1:], result["boxes"].numpy()


def through_augreg(pipeline: ar.Pipeline, samples: list[Sample]) -> Iterator[Picture]:
    """Only the plan and the targets are needed, so no pixel is touched."""
    route = pipeline.route
    for start in range(0, len(samples), 16):
        own = samples[start : start + 16]
        images = route.as_batch([np.broadcast_to(np.uint8(0), (*size, 3)) for size, _ in own])
        prepared = route.prepare(
            images, [{"boxes": boxes, "labels": [0] * len(boxes)} for _, boxes in own], None
        )
        results = route.target.follow(prepared.targets, prepared.plan, False, torch.device("cpu"))
        yield from zip(prepared.plan.sizes.tolist(), (one["boxes"].numpy() for one in results), strict=True)


def through_ultralytics(coco: ar.CocoDataset, folder: Path, count: int) -> Iterator[Picture]:
    peer = ultralytics_dataset(export(coco, folder, False), len(coco.classes), False, cache=True)
    for n in range(count):
        centers, sides = np.hsplit(peer[n % len(peer)]["bboxes"].numpy() * 640, 2)
        yield (640, 640), np.hstack([centers - sides / 2, centers + sides / 2])


def summary(pictures: Iterator[Picture]) -> dict[str, str]:
    sizes, boxes = zip(*pictures, strict=True)
    counts, joined = np.array(list(map(len, boxes))), np.concatenate(boxes)
    centers = (joined[:, :2] + joined[:, 2:]) / 2 / np.repeat(sizes, counts, axis=0)[:, ::-1]
    sides = np.quantile(np.sqrt((joined[:, 2:] - joined[:, :2]).prod(1)), (0.1, 0.5, 0.9))
    return {
        "image": "×".join(f"{side:.0f}" for side in np.mean(sizes, 0)),
        "objects": f"{counts.mean():.2f} ± {counts.std() / np.sqrt(len(counts)):.2f}",
        "√area: 10%, 50%, 90%": ", ".join(f"{side:.0f}" for side in sides),
        "center: x, y": ", ".join(
            f"{m:.2f} ± {s:.2f}" for m, s in zip(centers.mean(0), centers.std(0), strict=True)
        ),
    }


def run(coco: ar.CocoDataset, scratch: Path, count: int = 3000) -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    samples, rows = [], []
    for image, target in map(coco.__getitem__, range(len(coco))):
        boxes = target["boxes"][target["iscrowd"] == 0]
        samples.append((image.shape[:2], np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])))
    samples = [samples[n % len(samples)] for n in range(count)]
    random.shuffle(samples)
    pairs = {
        name: (ar.presets.detection(name, seed=0), through_torchvision(origin, samples))
        for name, origin in origins().items()
    }
    if importlib.util.find_spec("ultralytics"):
        objects = ar.Objects("xyxy", min_visibility=0.1, fit="corners")
        pairs["yolo"] = ar.presets.yolo(seed=0, targets=objects), through_ultralytics(coco, scratch, count)
    for name, (ours, theirs) in pairs.items():
        rows.append({"recipe": name, "by": "augreg"} | summary(through_augreg(ours, samples)))
        rows.append({"recipe": "", "by": "its origin"} | summary(theirs))
    print_table(
        f"{count:,} draws of each recipe. Counts have their standard errors, and centers their spreads", rows
    )
