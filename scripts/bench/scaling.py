"""What the tables of throughput don't show: threads, single images, batch size, memory and start-up."""

import functools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import augreg as ar
from bench import peers
from bench.measure import interleaved, print_table
from bench.workloads import WORKLOADS

_FIRST_CALL = """
import time, numpy, augreg as ar
pipeline = ar.Pipeline([ar.Rotate(15), ar.ColorJitter(0.4, 0.4, 0.4), ar.GaussianNoise(0.05)])
start = time.perf_counter()
pipeline(numpy.zeros((4, 32, 32, 3), numpy.uint8))
print(time.perf_counter() - start)
"""


def _on_threads(threads: int, pipeline: ar.Pipeline, images: np.ndarray) -> torch.Tensor:
    torch.set_num_threads(threads)
    return pipeline(images, ids=np.arange(len(images)), epoch=0)


def _threads(name: str, photos: Path, rounds: int) -> str:
    pipeline, images = WORKLOADS[name].pipeline(), WORKLOADS[name].images(photos)
    jobs = {str(count): functools.partial(_on_threads, count, pipeline, images) for count in (2, 1)}
    if not torch.equal(jobs["1"](), jobs["2"]()):
        raise SystemExit("two threads gave other bytes than one")
    # Two cores of a virtual machine may be halves of one. Two separate batches at once show what they can give.
    with ThreadPoolExecutor(2) as pool:
        jobs["apart"] = lambda: list(pool.map(lambda _: len(jobs["1"]()), range(16)))
        times = interleaved(jobs, 3 * rounds, burst=0.1)
    return f"{times['1'] / times['2']:.2f}×, and {16 * times['1'] / times['apart']:.2f}× for separate batches"


def _single(name: str, photos: Path, rounds: int) -> str:
    work = WORKLOADS[name]
    pipeline, compose, images = work.pipeline(), peers.albumentations_compose(work), work.images(photos)
    jobs = {
        "ours": lambda: [pipeline(image) for image in images],
        "theirs": lambda: [torch.from_numpy(compose(image=x)["image"].transpose(2, 0, 1)) for x in images],
    }
    ours, theirs = (1e6 * seconds / len(images) for seconds in interleaved(jobs, rounds).values())
    return f"{ours:.0f} µs, and albumentations {theirs:.0f}"


def _tenfold(name: str, photos: Path, rounds: int) -> str:
    pipeline, images = WORKLOADS[name].pipeline(), WORKLOADS[name].images(photos)
    many = np.tile(images, (10, 1, 1, 1))
    # Long turns, because the first call at a new size pays the system for fresh memory.
    times = interleaved({"one": lambda: pipeline(images), "ten": lambda: pipeline(many)}, rounds, burst=0.8)
    return f"{times['ten'] / times['one']:.1f}×"


def _memory(name: str, photos: Path, rounds: int) -> str:
    """The kernels allocate nothing, so all memory is NumPy's, which tracemalloc sees."""
    pipeline, images = WORKLOADS[name].pipeline(), WORKLOADS[name].images(photos)
    held = pipeline(images)  # or its memory would be used again, and not counted
    tracemalloc.start()
    pipeline(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / held.nbytes:.2f}×"


def run(photos: Path, rounds: int) -> None:
    results = {
        f"{what}, {name}": measure(name, photos, rounds)
        for what, measure, names in (
            ("speed from a second thread", _threads, ("photo-basic", "photo-full")),
            ("one image a call", _single, ("small-basic", "small-full")),
            ("time for ten times the batch", _tenfold, ("small-full", "photo-full")),
            ("peak memory over the output's size", _memory, ("small-full", "photo-full")),
        )
        for name in names
    }
    with tempfile.TemporaryDirectory() as cache:
        for what in ("first call, compiling", "first call in a new process, from the cache"):
            seconds = subprocess.check_output(
                [sys.executable, "-c", _FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            results[what] = f"{float(seconds):.1f} s"
    print_table(
        "Scaling and start-up", [{"measure": what, "result": value} for what, value in results.items()]
    )
