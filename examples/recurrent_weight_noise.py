"""Weight noise on an LSTM that reads a digit row by row.

python examples/recurrent_weight_noise.py --seed 0
"""

import argparse
from importlib.resources import files

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import augreg as ar
from augreg.regularize import weight_noise

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--epochs", type=int, default=40)
arguments = parser.parse_args()


class RowReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(28, 64, batch_first=True)
        self.head = nn.Linear(64, 10)

    def forward(self, images):
        states, _ = self.lstm(images[:, 0])
        return self.head(states[:, -1])


with np.load(files("augreg") / "data/digits/digits.npz") as digits:
    train_set = ar.ArrayDataset(digits["x_train"], digits["y_train"])
    val_set = ar.ArrayDataset(digits["x_val"], digits["y_val"])
pipeline = ar.Pipeline([ar.Normalize(0.13, 0.31)], seed=arguments.seed)
for std in (0.0, 0.1):
    torch.manual_seed(arguments.seed)
    model = RowReader()
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.epochs)
    loader = ar.DataLoader(train_set, pipeline, train=True, batch_size=50, shuffle=True)
    for _ in range(arguments.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            with weight_noise(model, std):
                F.cross_entropy(model(images), labels).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()  # outside the block, so that it updates the clean weights
        schedule.step()

    images, labels = next(iter(ar.DataLoader(val_set, pipeline, train=False, batch_size=1000)))
    with torch.no_grad():
        error = (model(images).argmax(1) != labels).float().mean()
    print(f"weight noise {std}: validation error {error:.1%}")
