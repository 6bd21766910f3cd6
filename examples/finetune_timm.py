"""Fine-tune a pretrained timm model with the DeiT recipe. The weights download on the first run."""

from pathlib import Path

import timm
import torch
import torch.nn.functional as F

import augreg as ar
from augreg.regularize import decay_groups

EPOCHS = 6

torch.manual_seed(0)
dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "clothing")
train_set, val_set = torch.utils.data.random_split(dataset, [0.75, 0.25])

model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(dataset.classes))
pipeline = ar.presets.for_model(model, recipe="deit", classes=dataset.classes)
train = ar.DataLoader(train_set, pipeline, train=True, batch_size=16, shuffle=True, drop_last=True)
val = ar.DataLoader(val_set, pipeline, train=False, batch_size=64)

optimizer = torch.optim.AdamW(decay_groups(model, 0.05))
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=EPOCHS * len(train))
for epoch in range(EPOCHS):
    model.train()
    for images, targets in train:  # the targets are mixed and smoothed already
        optimizer.zero_grad()
        F.cross_entropy(model(images), targets).backward()
        optimizer.step()
        schedule.step()
    model.eval()
    with torch.no_grad():
        wrong = sum((model(images).argmax(1) != labels).sum().item() for images, labels in val)
    print(f"epoch {epoch}: {wrong} of {len(val_set)} wrong")
