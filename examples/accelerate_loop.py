"""Accelerate: `prepare` takes an ar.DataLoader. It also runs under `torchrun --nproc-per-node 2`."""

import time
from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import Accelerator

import augreg as ar

dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "letters", mode="L")
pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15), ar.GaussianNoise(0.05)], seed=0)
loader = ar.DataLoader(dataset, pipeline, train=True, batch_size=4, shuffle=True)

accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(16 * 16, 4)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01), loader)
seen = []
for _ in range(3):
    for images, labels in loader:
        optimizer.zero_grad()
        accelerator.backward(F.cross_entropy(model(images.flatten(1)), labels))
        optimizer.step()
        seen += accelerator.gather(images.double().sum((1, 2, 3))).tolist()
accelerator.print(f"{len(set(seen))} different images, checksum {sum(sorted(seen)):.4f}")
# torch's Gloo threads free the last tensors a moment later, and abort the process if Python is already exiting.
time.sleep(0.5)
accelerator.end_training()
