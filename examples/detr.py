"""Fine-tune Hugging Face's DETR. The pipeline has its processor's sizes, padding and box convention.

python examples/detr.py [DATA]
"""

import sys
from pathlib import Path

import torch
from transformers import DetrForObjectDetection, DetrImageProcessor

import augreg as ar

NAME = "facebook/detr-resnet-50"
data = sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "samples" / "blood"
dataset = ar.open_dataset(data, "train")
processor = DetrImageProcessor.from_pretrained(NAME)
pipeline = ar.presets.for_model(processor, "detr", size=256, targets=dataset.targets, seed=0)

model = DetrForObjectDetection.from_pretrained(
    NAME, num_labels=len(dataset.classes), ignore_mismatched_sizes=True
)
optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5)
for (pixels, mask), labels in ar.DataLoader(dataset, pipeline, train=True, batch_size=3, shuffle=True):
    optimizer.zero_grad()
    loss = model(pixels, mask, labels=labels).loss
    loss.backward()
    optimizer.step()
    print(f"loss {loss:.2f} on a padded batch of {tuple(pixels.shape)}")
