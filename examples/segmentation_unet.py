"""Semantic segmentation with a small U-Net. The masks follow every crop, flip and rotation.

python examples/segmentation_unet.py [DATA] [--no-augment]

DATA has train/images, train/masks, test/images and test/masks. Left out, the images are drawn shapes.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import nn

import augreg as ar

IGNORE = 255
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", nargs="?", type=Path)
parser.add_argument("--no-augment", action="store_true")
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--width", type=int, default=16, help="channels in the first layer")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()


def shapes(count, seed):
    """A red disk and a blue square on noise."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        mask = Image.new("L", (32, 32))
        for label, draw in enumerate([ImageDraw.Draw(mask).ellipse, ImageDraw.Draw(mask).rectangle], 1):
            x, y = rng.integers(0, 18, 2).tolist()
            draw((x, y, x + 13, y + 13), label)
        colors = np.array([(90, 90, 90), (170, 60, 60), (60, 60, 170)])[np.array(mask)]
        yield (colors + rng.integers(-50, 50, colors.shape)).astype(np.uint8), mask


def block(before, after, stride=1):
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, classes, width):
        super().__init__()
        widths = [3, width, 2 * width, 4 * width]
        self.down = nn.ModuleList(nn.Sequential(block(a, b, 2), block(b, b)) for a, b in pairwise(widths))
        self.up = nn.ModuleList([block(6 * width, 2 * width), block(3 * width, width)])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, images):
        levels = [images]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        x = levels.pop()
        for layer in self.up:
            skipped = levels.pop()
            x = layer(torch.cat([F.interpolate(x, skipped.shape[2:]), skipped], 1))
        return F.interpolate(self.head(x), images.shape[2:], mode="bilinear")


if arguments.data:
    train_set, test_set = (
        ar.SegmentationFolder(arguments.data / split / "images", arguments.data / split / "masks")
        for split in ("train", "test")
    )
    classes = len(train_set.classes or ()) or 1 + max(
        int(mask[mask != IGNORE].max(initial=0)) for _, mask in train_set
    )
else:
    train_set, test_set, classes = list(shapes(48, 0)), list(shapes(16, 1)), 3

size, normalize = train_set[0][0].shape[:2], ar.Normalize(0.45, 0.25)
aspect = size[1] / size[0]
augmentation = [
    ar.RandomResizedCrop(size, scale=(0.5, 1), ratio=(aspect * 3 / 4, aspect * 4 / 3)),
    ar.Flip(),
    ar.Rotate(5),
    ar.ColorJitter(0.3, 0.3, 0.3),
]
pipeline = ar.Pipeline(
    [*([ar.Resize(size)] if arguments.no_augment else augmentation), normalize],
    eval_steps=[ar.Resize(size), normalize],
    targets=ar.Segmentation(ignore=IGNORE),
    channels_last=True,
    seed=arguments.seed,
)
loader = ar.DataLoader(train_set, pipeline, train=True, batch_size=8, shuffle=True)

torch.manual_seed(arguments.seed)
model = UNet(classes, arguments.width).to(memory_format=torch.channels_last)
optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.01)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=arguments.epochs * len(loader))
for _ in range(arguments.epochs):
    for images, masks in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(images), masks, ignore_index=IGNORE).backward()
        optimizer.step()
        schedule.step()

model.eval()
for name, dataset in (("train", train_set), ("test", test_set)):
    confusion = torch.zeros(classes * classes, dtype=torch.int64)
    for images, masks in ar.DataLoader(dataset, pipeline, train=False, batch_size=16):
        with torch.no_grad():
            pairs = classes * masks + model(images).argmax(1)
        confusion += pairs[masks != IGNORE].bincount(minlength=classes * classes)
    confusion = confusion.view(classes, classes)
    iou = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
    print(f"{name} mIoU {iou.nanmean():.3f}")
