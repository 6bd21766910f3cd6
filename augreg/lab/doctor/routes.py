"""Train a small network from generated JPEGs, by each of the loader's routes."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from augreg import steps
from augreg.data.datasets.folder import ImageFolder
from augreg.data.loading.loader import DataLoader
from augreg.pipeline import Pipeline

MODEL_ALONE = "the model alone"
_FILES, _DISTINCT, _BATCH_SIZE, _MOST_WORKERS = 512, 16, 32, 8
_MOST_ERROR = (
    0.03  # the mean difference from a plain call. Reduced and device decoding change the pixels slightly
)


def rates(device: torch.device, seconds: float) -> Iterator[tuple[str, float | str]]:
    """Each route's settings, with its images per second or with what went wrong."""
    pipeline = Pipeline(
        [steps.RandomResizedCrop(128), steps.Flip(), steps.ColorJitter(0.3, 0.3, 0.3)], seed=0
    )
    workers = {"num_workers": min(torch.get_num_threads(), _MOST_WORKERS), "persistent_workers": True}
    threads = {"device": device.type}
    with tempfile.TemporaryDirectory() as folder:
        root, cached = _write_photos(Path(folder) / "photos"), {"cache": Path(folder) / "cache"}
        routes: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {}), ({}, workers), ({}, threads)]
        routes += [({"reduce": True}, threads), (cached, {}), (cached, threads)]
        routes += [({"decode": "device"}, threads)] * (device.type == "cuda")
        files = ImageFolder(root)
        expected = pipeline([files[n][0] for n in range(_BATCH_SIZE)], ids=range(_BATCH_SIZE), epoch=0)
        batch = expected.to(device), torch.zeros(_BATCH_SIZE, dtype=torch.int64, device=device)
        yield MODEL_ALONE, _rate(itertools.repeat(batch), device, seconds)
        for reading, loading in routes:
            name = f"ImageFolder({_shown(reading)}), DataLoader({_shown(loading)})"
            try:
                loader = DataLoader(
                    ImageFolder(root, **reading), pipeline, train=True, batch_size=_BATCH_SIZE, **loading
                )
                first, *_ = (images[: _BATCH_SIZE * (n == 0)].cpu() for n, (images, _) in enumerate(loader))
                if not (error := float((first - expected).abs().mean())) < _MOST_ERROR:
                    raise ValueError(f"its pixels differ from a plain call's by {error:.3g} on average")
                yield name, _rate(itertools.chain.from_iterable(itertools.repeat(loader)), device, seconds)
            except Exception as error:  # it belongs in the report, and the other routes may still work
                yield name, f"{type(error).__name__}: {error}"


def _shown(arguments: dict[str, Any]) -> str:
    return ", ".join(
        ["…", *(f"{key}={'DIR' if key == 'cache' else repr(value)}" for key, value in arguments.items())]
    )


def _write_photos(root: Path) -> Path:
    """Smooth shapes with some grain, which take about as long to decode as photos."""
    random = np.random.default_rng(0)
    for number in range(_FILES):
        path = root / "ab"[number % 2] / f"{number:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= _DISTINCT:
            path.write_bytes(path.with_stem(f"{number % _DISTINCT:03}").read_bytes())
            continue
        shapes = Image.fromarray(random.integers(0, 230, (9, 12, 3), np.uint8)).resize((500, 375))
        grain = random.integers(0, 12, (375, 500, 1), np.uint8)
        Image.fromarray(np.minimum(np.asarray(shapes), 243) + grain).save(path, quality=90)
    return root


def _rate(batches: Iterator[tuple[Tensor, Tensor]], device: torch.device, seconds: float) -> float:
    layers = (
        nn.Conv2d(3, 16, 8, 8),
        nn.ReLU(),
        nn.Conv2d(16, 16, 4, 4),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 2),
    )
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for count, (images, labels) in enumerate(batches):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        if not count:  # the first step warms up
            loss.item()
            start = time.perf_counter()
        elif time.perf_counter() - start > seconds:
            break
    loss.item()  # which waits for the device
    return count * _BATCH_SIZE / (time.perf_counter() - start)
