"""How much of a loader's speed reaches a training loop on the CPU, where it shares the cores with the model."""

import functools
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import augreg as ar
from augreg.lab.training.models import ModelSpec
from bench.loaders import CORES, peer_loaders
from bench.measure import best_forms, interleaved
from bench.training import Training, print_rates
from bench.workloads import WORKLOADS


def run(photos: Path, rounds: int) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    work = WORKLOADS["small-full"]
    images = np.tile(work.images(photos), (8, 1, 1, 1))
    dataset = ar.ArrayDataset(images, np.zeros(len(images), int))
    peers = peer_loaders(work, images)
    makers = peers | {"augreg": functools.partial(ar.DataLoader, dataset, work.pipeline(), train=True)}
    sources = {
        f"{name}/{workers}": make(
            batch_size=128, shuffle=True, num_workers=workers, persistent_workers=workers > 0
        )
        for name, make in makers.items()
        for workers in range(CORES + 1)
    }
    ready = [next(iter(sources["augreg/0"]))] * len(sources["augreg/0"])
    training = Training("cpu", ModelSpec().build((3, 32, 32), 10))

    def epoch(batches: Iterable[Any], threads: int) -> None:
        torch.set_num_threads(threads)
        training.epoch(batches)

    # A slow loader may do best with a core to itself, and the model on the rest.
    jobs = {
        f"{name}/{threads}": functools.partial(epoch, one, threads)
        for name, one in {"the model alone": ready, **sources}.items()
        for threads in sorted({1, max(CORES // 2, 1), CORES})
    }
    for job in jobs.values():  # workers start, and kernels compile
        job()
    # Training on all cores is noisy, so the forms that could be a library's best get many more rounds.
    trial = interleaved(jobs, 2)
    best = best_forms(trial)
    jobs = {name: job for name, job in jobs.items() if trial[name] < 1.3 * best[name.split("/")[0]]}
    times = best_forms(interleaved(jobs, 3 * rounds))
    rates = {name: len(images) / seconds for name, seconds in times.items()}
    print_rates(f"Training the small CNN on {CORES} cores: small-full, batch 128", rates, peers)
