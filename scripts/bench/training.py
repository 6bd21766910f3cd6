"""Whether the loader keeps a GPU fed: a ResNet-18 training run, and small images that live on the device.

`python -m bench.training`, from scripts/, runs it on the CPU at a tiny size. That shows only that it works.
"""

import functools
import os
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torchvision.models import resnet18

import augreg as ar
from bench import SAMPLE_PHOTOS
from bench.loaders import peer_loaders
from bench.measure import Job, check_same_job, figure, interleaved, print_table
from bench.workloads import WORKLOADS, jpeg_folder


class Scale(NamedTuple):
    device: str
    batch_size: int
    steps: int  # in an epoch of photos
    workers: int
    small_images: int


FULL = Scale("cuda", 256, 100, max(1, (os.cpu_count() or 1) - 2), 51_200)
TINY = Scale("cpu", 2, 1, 1, 256)


class Training:
    def __init__(self, device: str, model: torch.nn.Module) -> None:
        self.device = device
        self.model = model.to(device, memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01, momentum=0.9)

    def epoch(self, batches: Iterable[Any]) -> None:
        for images, labels in batches:
            images = images.to(self.device, non_blocking=True).contiguous(memory_format=torch.channels_last)
            with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
                loss = F.cross_entropy(self.model(images), labels.to(self.device, non_blocking=True))
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        _wait(self.device)


def _wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def _rates(jobs: dict[str, Job], count: int, rounds: int) -> dict[str, float]:
    for job in jobs.values():  # workers start, kernels compile and caches fill
        job()
    return {name: count / seconds for name, seconds in interleaved(jobs, rounds).items()}


def print_rates(title: str, rates: dict[str, float], peers: Iterable[str]) -> None:
    rows = [
        {
            "loader": name,
            "images/s": figure(rate),
            "× faster peer": f"{rate / max(rates[peer] for peer in peers):.2f}",
            "of the model alone": f"{rate / rates['the model alone']:.0%}",
        }
        for name, rate in rates.items()
    ]
    print_table(title, rows)


def train_on_photos(photos: Path, rounds: int, scale: Scale, scratch: Path) -> None:
    work, count = WORKLOADS["photo-basic"], scale.batch_size * scale.steps
    root = jpeg_folder(scratch / "photos", photos, (500, 375), count, distinct=256)
    common = {"batch_size": scale.batch_size, "shuffle": True, "num_workers": scale.workers}
    processes = common | {"persistent_workers": True, "pin_memory": scale.device == "cuda"}
    peers = {name: make(**processes) for name, make in peer_loaders(work, root).items()}

    def on_device(**options: Any) -> ar.DataLoader:
        dataset = ar.ImageFolder(root, **options)
        return ar.DataLoader(dataset, work.pipeline(), train=True, device=scale.device, **common)

    loaders = peers | {
        "augreg": ar.DataLoader(ar.ImageFolder(root), work.pipeline(), train=True, **processes),
        "augreg, device=": on_device(),
        "augreg, device=, cache": on_device(cache=scratch / "cache"),
        "augreg, device=, decode='device'": on_device(decode="device"),
    }
    if scale.batch_size >= 64:  # fewer images say nothing about a mean
        check_same_job({name: lambda one=one: next(iter(one))[0].cpu() for name, one in loaders.items()}, 1)
    images, labels = next(iter(loaders["augreg, device="]))
    alone = [(images.contiguous(memory_format=torch.channels_last), labels)] * scale.steps
    training, sources = Training(scale.device, resnet18()), {"the model alone": alone, **loaders}
    rates = _rates(
        {name: functools.partial(training.epoch, one) for name, one in sources.items()}, count, rounds
    )
    title = f"Training ResNet-18 on {scale.device}: 500×375 JPEGs, batch {scale.batch_size}, {scale.workers} workers"
    print_rates(title, rates, peers)


def load_small_images(photos: Path, rounds: int, scale: Scale) -> None:
    work = WORKLOADS["small-basic"]
    pixels = np.resize(work.images(photos), (scale.small_images, 32, 32, 3))
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous().to(scale.device)
    labels = torch.zeros(len(images), dtype=torch.int64, device=scale.device)
    mean, std = (255 * torch.tensor(one, device=scale.device).view(3, 1, 1) for one in (work.mean, work.std))
    options = {"batch_size": 256, "shuffle": True, "device": scale.device}
    loader = ar.DataLoader(ar.ArrayDataset(images, labels), work.pipeline(), train=True, **options)

    def whole_epoch() -> Iterable[Any]:
        """Crop and flip every image at once, in plain torch."""
        order = torch.randperm(len(images), device=scale.device)
        top, left = torch.randint(9, (2, len(images), 1), device=scale.device)
        span = torch.arange(32, device=scale.device)
        flipped = torch.rand(len(images), 1, device=scale.device) < 0.5
        rows, columns = top + span, left + torch.where(flipped, 31 - span, span)
        crops = F.pad(images, (4, 4, 4, 4))[order[:, None, None], :, rows[:, :, None], columns[:, None]]
        return zip(
            ((crops.permute(0, 3, 1, 2) - mean) / std).split(256), labels[order].split(256), strict=True
        )

    def drain(batches: Any) -> None:
        for _ in batches():
            pass
        _wait(scale.device)

    sources = {"augreg": lambda: loader, "plain torch, a whole epoch at once": whole_epoch}
    check_same_job({name: lambda one=one: next(iter(one()))[0].cpu() for name, one in sources.items()})
    rates = _rates(
        {name: functools.partial(drain, one) for name, one in sources.items()}, len(images), rounds
    )
    rows = [{"loader": name, "images/s": figure(rate)} for name, rate in rates.items()]
    print_table(f"small-basic from data on {scale.device}, batch 256", rows)


def run(photos: Path, rounds: int, scale: Scale = FULL) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as name:
        train_on_photos(photos, rounds, scale, Path(name))
    load_small_images(photos, rounds, scale)


if __name__ == "__main__":
    run(SAMPLE_PHOTOS, 1, TINY)
