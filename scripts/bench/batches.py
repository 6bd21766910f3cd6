"""Batches that are already in memory: on one CPU thread, and on a GPU."""

import functools
from pathlib import Path

import torch

from bench import peers
from bench.measure import best_forms, check_same_job, figure, interleaved, print_table
from bench.workloads import WORKLOADS, Workload

LIBRARIES = ("albumentations", "torchvision", "kornia")


def _forms(work: Workload, on_gpu: bool) -> dict[str, peers.Run]:
    forms = {"augreg": work.pipeline(), "torchvision/tensors": peers.torchvision_tensors(work)}
    if not on_gpu:
        forms["torchvision/pillow"] = peers.torchvision_pillow(work)
    if work.kind != "trivial":  # kornia's draws one operation per batch, and albumentations has none
        forms |= {f"kornia/{mode}": peers.kornia(work, mode) for mode in ("slice", "resample")}
        if not on_gpu:
            forms |= {"albumentations": peers.albumentations(work), "OpenCV loop": peers.opencv(work)}
    return forms


def on_cpu(photos: Path, rounds: int) -> dict[str, dict[str, float]]:
    results, rows = {}, []
    for name, work in WORKLOADS.items():
        images = work.images(photos)
        jobs = {form: functools.partial(run, images) for form, run in _forms(work, on_gpu=False).items()}
        check_same_job(jobs)
        jobs["floor"] = functools.partial(peers.floor(work), images)
        times = {
            who: 1e6 * value / len(images) for who, value in best_forms(interleaved(jobs, rounds)).items()
        }
        results[name] = times
        row = {"workload": name} | {who: figure(value) for who, value in times.items()}
        row["× fastest library"] = figure(
            min(times[who] for who in LIBRARIES if who in times) / times["augreg"]
        )
        rows.append(
            row
            | ({"× OpenCV": figure(times["OpenCV loop"] / times["augreg"])} if "OpenCV loop" in times else {})
        )
    print_table("In memory, one thread: µs per image, planning included", rows)
    return results


def on_gpu(photos: Path, rounds: int) -> None:
    def finished(run: peers.Run, images: torch.Tensor) -> torch.Tensor:
        out = run(images)
        torch.cuda.synchronize()
        return out

    rows = []
    for name, work in WORKLOADS.items():
        images = torch.from_numpy(work.images(photos)).permute(0, 3, 1, 2).contiguous().cuda()
        jobs = {
            form: functools.partial(finished, run, images) for form, run in _forms(work, on_gpu=True).items()
        }
        check_same_job(jobs)
        times = best_forms(interleaved(jobs, rounds))
        row = {"workload": name} | {who: figure(1e6 * value) for who, value in times.items()}
        rows.append(
            row
            | {f"× {who}": figure(value / times["augreg"]) for who, value in times.items() if who != "augreg"}
        )
    print_table(f"On {torch.cuda.get_device_name()}: µs per batch, planning included", rows)
