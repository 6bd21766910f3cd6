"""Whole loaders, from files or arrays to batches, each library at its best number of workers."""

import functools
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.datasets import ImageFolder

import augreg as ar
from bench import peers
from bench.measure import best_forms, check_same_job, figure, interleaved, print_table
from bench.workloads import WORKLOADS, Workload, jpeg_folder

CORES = 2
Maker = Callable[..., DataLoader]


class Transformed(Dataset):
    def __init__(self, items: Any, transform: Callable[[Any], torch.Tensor]) -> None:
        self.items, self.transform = items, transform

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(self.items[index]), 0


def peer_loaders(work: Workload, source: Path | np.ndarray) -> dict[str, Maker]:
    compose = peers.albumentations_compose(work)
    each, together = peers.torchvision_parts(work)

    def with_albumentations(item: Any) -> torch.Tensor:
        image = cv2.imread(item, cv2.IMREAD_COLOR_RGB) if isinstance(item, str) else item
        return torch.from_numpy(compose(image=image)["image"].transpose(2, 0, 1))

    def with_torchvision(image: Any) -> torch.Tensor:
        image = each(Image.fromarray(image) if isinstance(image, np.ndarray) else image)
        return together(torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous())

    if isinstance(source, Path):
        folder = ImageFolder(source, with_torchvision)
        datasets = [folder, Transformed([path for path, _ in folder.samples], with_albumentations)]
    else:
        datasets = [Transformed(source, with_torchvision), Transformed(source, with_albumentations)]
    names = ("torchvision", "albumentations")
    return {name: functools.partial(DataLoader, data) for name, data in zip(names, datasets, strict=True)}


def _ours(work: Workload, dataset: Any) -> Maker:
    return functools.partial(ar.DataLoader, dataset, work.pipeline(), train=True)


def _epoch(loader: DataLoader) -> None:
    for _ in loader:
        pass


def _compare(name: str, makers: dict[str, Maker], batch_size: int, rounds: int) -> list[dict[str, str]]:
    loaders = {
        f"{who}/{workers}": make(
            batch_size=batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0
        )
        for who, make in makers.items()
        for workers in (0, CORES, CORES + 1)
    }
    checked = {
        who: functools.partial(
            lambda make: next(iter(make(batch_size=6 * min(batch_size, 16))))[0], makers[who]
        )
        for who in makers
    }
    check_same_job(checked, calls=1)
    jobs = {who: functools.partial(_epoch, loader) for who, loader in loaders.items()}
    for job in jobs.values():  # workers start, and caches fill
        job()
    count = len(loaders["augreg/0"].dataset)
    rates = {who: count / seconds for who, seconds in best_forms(interleaved(jobs, rounds)).items()}
    theirs = {who: rate for who, rate in rates.items() if not who.startswith("augreg")}
    return [
        {"data": name + who.removeprefix("augreg"), "augreg": figure(rate)}
        | {peer: figure(value) for peer, value in theirs.items()}
        | {"× faster peer": f"{rate / max(theirs.values()):.2f}"}
        for who, rate in rates.items()
        if who not in theirs
    ]


def run(photos: Path, rounds: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    torch.set_num_threads(CORES)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    basic, full, small = (WORKLOADS[name] for name in ("photo-basic", "photo-full", "small-basic"))
    rows = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        root = jpeg_folder(scratch / "small", photos, (500, 375), 384, distinct=32)
        for work in (basic, full):
            ours = {
                "augreg": _ours(work, ar.ImageFolder(root)),
                "augreg, cache": _ours(work, ar.ImageFolder(root, cache=scratch / "cache")),
            }
            rows += _compare(f"JPEGs, {work.name}", ours | peer_loaders(work, root), 32, rounds)
        root = jpeg_folder(scratch / "large", photos, (4000, 3000), 36, distinct=4)
        ours = {
            "augreg": _ours(basic, ar.ImageFolder(root)),
            "augreg, reduce": _ours(basic, ar.ImageFolder(root, reduce=True)),
        }
        rows += _compare("12 MP JPEGs, photo-basic", ours | peer_loaders(basic, root), 6, min(rounds, 2))
    images = np.tile(small.images(photos), (24, 1, 1, 1))
    ours = {"augreg": _ours(small, ar.ArrayDataset(images, np.zeros(len(images), int)))}
    rows += _compare("32×32 arrays, small-basic", ours | peer_loaders(small, images), 256, rounds)
    print_table(f"Through a loader, {CORES} cores: images per second, at the best number of workers", rows)
    torch.set_num_threads(1)
