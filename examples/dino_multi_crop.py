"""DINO's multi-crop: a student learns to predict, from every view, what its teacher sees in the two global views."""

import copy
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import augreg as ar

torch.manual_seed(0)
dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "clothing")
views = ar.presets.dino(size=48, local_size=24, local_views=4)  # DINO's own are 224, 96 and 8
loader = ar.DataLoader(dataset, views, train=True, batch_size=30, shuffle=True)

student = nn.Sequential(
    nn.Conv2d(3, 32, 8, 8), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 64)
)
teacher, center = copy.deepcopy(student).requires_grad_(False), torch.zeros(64)
optimizer = torch.optim.AdamW(student.parameters(), 1e-3)
for crops, _ in loader:
    taught = [teacher(crop) for crop in crops[:2]]
    losses = [
        F.cross_entropy(logits / 0.1, ((target - center) / 0.04).softmax(1))
        for view, logits in enumerate(map(student, crops))
        for other, target in enumerate(taught)
        if other != view
    ]
    optimizer.zero_grad()
    (loss := torch.stack(losses).mean()).backward()
    optimizer.step()
    center.lerp_(torch.cat(taught).mean(0), 0.1)
    for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
        slow.lerp_(fast.detach(), 0.004)
    print(f"sides {[crop.shape[-1] for crop in crops]}, loss {loss.item():.2f}")
