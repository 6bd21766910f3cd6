"""DistributedDataParallel. Run it with `torchrun --nproc-per-node 2 distributed.py`."""

import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.utils.data import DistributedSampler

import augreg as ar

dist.init_process_group("gloo")
dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "letters", mode="L")
# With one seed on all ranks, each sample gets the bytes that it would get in a single process.
pipeline = ar.Pipeline([ar.Resize((16, 16)), ar.Rotate(15), ar.GaussianNoise(0.05)], seed=0)
loader = ar.DataLoader(dataset, pipeline, train=True, batch_size=4, sampler=DistributedSampler(dataset))

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16 * 16, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
own = []
if dist.get_rank() == 0:
    print("a batch:", tuple(next(iter(loader))[0].shape))
for epoch in range(3):
    loader.set_epoch(epoch)  # it reaches the sampler, and undoes rank 0's look at a batch
    for images, labels in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(images.flatten(1)), labels).backward()
        optimizer.step()
        own += images.double().sum((1, 2, 3)).tolist()

by_rank: list[list[float]] = [[] for _ in range(dist.get_world_size())]
dist.all_gather_object(by_rank, own)
if dist.get_rank() == 0:
    seen = [value for values in by_rank for value in values]
    print(f"{len(set(seen))} different images, checksum {sum(sorted(seen)):.4f}")
# torch's Gloo threads free the last tensors a moment later, and abort the process if Python is already exiting.
time.sleep(0.5)
dist.destroy_process_group()
