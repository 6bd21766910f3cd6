"""A segmentation script that was written for albumentations, and the two ways to switch it.

python examples/switch_segmentation.py [albumentations | drop_in | convert]
"""

import sys

import albumentations as A
import numpy as np
import torch
import torch.nn.functional as F
from albumentations.pytorch import ToTensorV2
from torch import nn

import augreg as ar

way = sys.argv[1] if sys.argv[1:] else "drop_in"
transform = A.Compose(
    [
        A.Resize(32, 32),
        A.HorizontalFlip(),
        A.Affine(scale=(0.8, 1.2), rotate=(-30, 30)),
        A.GridDistortion(p=0.3),
        A.RandomBrightnessContrast(),
        A.Normalize(),
        ToTensorV2(),
    ]
)


class Disks(torch.utils.data.Dataset):
    """A red disk on noise, in images of different sizes."""

    def __init__(self, transform=None):
        self.transform = transform

    def __len__(self):
        return 64

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        y, x = np.indices(rng.integers(36, 48, 2))
        mask = (np.hypot(x - rng.uniform(10, 26), y - rng.uniform(10, 26)) < 9).astype(np.uint8)
        image = rng.integers(40, 140, (*mask.shape, 3), np.uint8)
        image[..., 0] += 100 * mask
        if self.transform is None:
            return image, mask
        result = self.transform(image=image, mask=mask)
        return result["image"], result["mask"]


torch.manual_seed(0)
if way == "convert":  # the data set gives plain images and masks, and whole batches are augmented
    pipeline = ar.convert(transform, targets=ar.Segmentation())
    loader = ar.DataLoader(Disks(), pipeline, train=True, batch_size=8, shuffle=True)
else:
    if way == "drop_in":
        transform = ar.drop_in(transform)  # the one line
    loader = torch.utils.data.DataLoader(Disks(transform), batch_size=8, shuffle=True)

model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1))
optimizer = torch.optim.Adam(model.parameters(), 0.03)
for _ in range(5):
    for images, masks in loader:
        logits = model(images)[:, 0]
        optimizer.zero_grad()
        (loss := F.binary_cross_entropy_with_logits(logits, masks.float())).backward()
        optimizer.step()
found, true = logits > 0, masks > 0
print(f"loss {loss.item():.3f}, IoU {(found & true).sum() / (found | true).sum():.2f}")
