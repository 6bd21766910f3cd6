"""Video clips whose label says which way something moves. A mirrored "moves left" is "moves right"."""

import numpy as np
import torch

import augreg as ar

CLASSES = ["moves left", "moves right", "stays"]


def clip(label):
    """(frames, height, width, channels), with a bright square."""
    frames = np.zeros((4, 32, 32, 1), np.uint8)
    for time, frame in enumerate(frames):
        left = 13 + [-2, 2, 0][label] * time
        frame[12:20, left : left + 6] = 255
    return frames, label


def seen_label(clips):
    centers = (clips.sum((2, 3)) * torch.arange(clips.shape[4])).sum(2) / clips.sum((2, 3, 4))
    travel = centers[:, -1] - centers[:, 0]
    return torch.where(travel.abs() < 1, 2, (travel > 0).long())


dataset, table = [clip(n % 3) for n in range(60)], {"moves left": {"hflip": "moves right"}}
guards = {"no guard": None, "guard": ar.Guard(table), "guard that relabels": ar.Guard(table, relabel=True)}
for name, guard in guards.items():
    steps = [ar.RandomResizedCrop(24, scale=(0.8, 1)), ar.Flip(), ar.ColorJitter(0.3)]
    pipeline = ar.Pipeline(steps, classes=CLASSES, guard=guard, clips=True, seed=0)
    ((clips, labels),) = ar.DataLoader(dataset, pipeline, train=True, batch_size=len(dataset))
    print(f"{name}: {(seen_label(clips) != labels).sum()} of {len(labels)} labels are wrong")
