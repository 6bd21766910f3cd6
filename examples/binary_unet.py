"""A tiny U-Net with a sigmoid, on masks of 0 and 255. A rotation's corners become background."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import augreg as ar


def spot(rng):
    """A faint disk on noise, and its mask."""
    mask = np.hypot(*(np.indices((48, 64)) - rng.integers(10, 38, (2, 1, 1)))) < 7
    return (rng.integers(0, 160, mask.shape) + 90 * mask).astype(np.uint8), np.uint8(255) * mask


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.inner = nn.Sequential(nn.Conv2d(8, 8, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(8, 8, 2, 2))
        self.head = nn.Conv2d(16, 1, 1)

    def forward(self, images):
        maps = self.first(images)
        return self.head(torch.cat([maps, self.inner(maps)], 1))


torch.manual_seed(0)
rng, model = np.random.default_rng(0), UNet()
train_set, test_set = ([spot(rng) for _ in range(count)] for count in (512, 32))
steps = [ar.Rotate(30), ar.RandomCrop(32, foreground=0.7), ar.Flip()]
pipeline = ar.Pipeline(steps, eval_steps=[], targets=ar.BinaryMasks(), seed=0)

optimizer = torch.optim.AdamW(model.parameters(), 0.02)
for images, masks in ar.DataLoader(train_set, pipeline, train=True, batch_size=8, shuffle=True):
    optimizer.zero_grad()
    F.binary_cross_entropy_with_logits(model(images), masks).backward()
    optimizer.step()

photos, masks = zip(*test_set, strict=True)
found, truth = ar.tta(model, pipeline, list(photos))[:, 0] > 0.5, torch.from_numpy(np.stack(masks)) > 0
print(f"test Dice {2 * (found & truth).sum() / (found.sum() + truth.sum()):.2f}")
