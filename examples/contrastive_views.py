"""Contrastive learning: two independent views of each image, which the encoder learns to match."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import augreg as ar

photos = [
    ar.read_image(path) for path in sorted((Path(__file__).parents[1] / "samples" / "photos").glob("*.jpg"))
]
steps = [
    ar.RandomResizedCrop(16, scale=(0.3, 1)),
    ar.Flip(),
    ar.ColorJitter(0.4, 0.4, 0.4),
    ar.Normalize(0.5, 0.25),
]
loader = ar.DataLoader(photos, ar.Pipeline(steps, seed=0), train=True, batch_size=len(photos), views=2)

torch.manual_seed(0)
encoder = nn.Sequential(
    nn.Conv2d(3, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 16)
)
optimizer = torch.optim.Adam(encoder.parameters(), 3e-3)
losses = []
for _ in range(150):
    for first, second in loader:
        similarity = F.normalize(encoder(first)) @ F.normalize(encoder(second)).T
        loss = F.cross_entropy(similarity / 0.2, torch.arange(len(first)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
print(f"loss {sum(losses[:10]) / 10:.2f} -> {sum(losses[-10:]) / 10:.2f}")
