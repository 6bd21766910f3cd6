"""A detection script that was written for albumentations, and the two ways to switch it.

python examples/switch_detection.py [albumentations | drop_in | convert]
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
        A.LongestMaxSize(48),
        A.PadIfNeeded(48, 48),
        A.HorizontalFlip(),
        A.Affine(scale=(0.9, 1.1), translate_percent=(-0.1, 0.1)),
        A.HueSaturationValue(),
        A.ToFloat(),
        ToTensorV2(),
    ],
    bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"], min_visibility=0.3),
)


class Squares(torch.utils.data.Dataset):
    """A bright square on noise, in images of different sizes."""

    def __init__(self, transform=None):
        self.transform = transform

    def __len__(self):
        return 64

    def __getitem__(self, index):
        rng = np.random.default_rng(index)
        image = rng.integers(0, 100, (rng.integers(40, 60), 64, 3), np.uint8)
        x, y = rng.integers(4, 44), rng.integers(4, 24)
        image[y : y + 14, x : x + 14] += 150
        boxes, labels = [[x, y, x + 14, y + 14]], [1]
        if self.transform is None:
            return image, {"boxes": boxes, "labels": labels}
        result = self.transform(image=image, bboxes=boxes, labels=labels)
        return result["image"], {
            "boxes": torch.tensor(result["bboxes"]).view(-1, 4),
            "labels": result["labels"],
        }


def collate(samples):
    images, targets = zip(*samples, strict=True)
    return torch.stack(images), targets


torch.manual_seed(0)
if way == "convert":  # the data set gives plain images and boxes, and whole batches are augmented
    loader = ar.DataLoader(Squares(), ar.convert(transform), train=True, batch_size=8, shuffle=True)
else:
    if way == "drop_in":
        transform = ar.drop_in(transform)  # the one line
    loader = torch.utils.data.DataLoader(Squares(transform), batch_size=8, shuffle=True, collate_fn=collate)

# It scores each cell of 4×4 pixels for holding the box's center.
model = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 1, 5, padding=2), nn.Flatten())
optimizer = torch.optim.Adam(model.parameters(), 0.03)
for _ in range(6):
    for images, targets in loader:
        images = images[[len(target["boxes"]) == 1 for target in targets]]
        centers = torch.cat([target["boxes"] for target in targets]).view(-1, 2, 2).mean(1)
        scores = model(images)
        optimizer.zero_grad()
        (loss := F.cross_entropy(scores, (centers // 4).long() @ torch.tensor([1, 12]))).backward()
        optimizer.step()
found = torch.stack([scores.argmax(1) % 12, scores.argmax(1) // 12], 1) * 4 + 2
print(f"loss {loss.item():.3f}, centers off by {(found - centers).norm(dim=1).mean():.1f} px")
