"""torchvision's Faster R-CNN on a data set as it was exported, with SSD's recipe. Images may have any sizes.

python examples/faster_rcnn.py [DATA]
"""

import sys
from pathlib import Path

import torch
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

import augreg as ar

data = sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "samples" / "blood"
dataset = ar.open_dataset(data, "train", background=True)  # torchvision's detectors keep label 0 free
pipeline = ar.presets.detection("ssd", targets=dataset.targets, seed=0)

torch.manual_seed(0)
small = {"min_size": 96, "max_size": 128, "box_batch_size_per_image": 16}  # so that a CPU is enough
model = fasterrcnn_mobilenet_v3_large_320_fpn(
    weights_backbone=None, num_classes=len(dataset.classes), **small
)
optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)
for images, targets in ar.DataLoader(dataset, pipeline, train=True, batch_size=3, shuffle=True):
    optimizer.zero_grad()
    loss = sum(model(images, targets).values())
    loss.backward()
    optimizer.step()
    print(f"loss {loss:.2f} on images of", *(tuple(image.shape[1:]) for image in images))
