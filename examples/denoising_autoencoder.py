"""A denoising autoencoder: noise on the input, and the clean image as the target.

python examples/denoising_autoencoder.py --out denoised.png
"""

import argparse
from importlib.resources import files

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

import augreg as ar

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--out", default="denoised.png")
parser.add_argument("--epochs", type=int, default=15)
arguments = parser.parse_args()

torch.manual_seed(0)
with np.load(files("augreg") / "data/digits/digits.npz") as digits:
    train_set = ar.ArrayDataset(digits["x_train"], digits["y_train"])
    val_set = ar.ArrayDataset(digits["x_val"], digits["y_val"])
# The loader's steps change input and target alike, so the corruption is a second pipeline.
augment = ar.Pipeline([ar.Shift(2), ar.Rotate(10)], seed=0)
corrupt = ar.Pipeline([ar.GaussianNoise(0.5, clip=True)], seed=0)
model = nn.Sequential(
    *(nn.Conv2d(1, 16, 4, stride=2, padding=1), nn.ReLU()),
    *(nn.Conv2d(16, 32, 4, stride=2, padding=1), nn.ReLU()),
    *(nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1), nn.ReLU()),
    nn.ConvTranspose2d(16, 1, 4, stride=2, padding=1),
)
optimizer = torch.optim.Adam(model.parameters(), 5e-3)

loader = ar.DataLoader(train_set, augment, train=True, batch_size=32, shuffle=True)
for _ in range(arguments.epochs):
    for clean, _ in loader:
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(corrupt(clean)), clean).backward()
        optimizer.step()

clean, _ = next(iter(ar.DataLoader(val_set, augment, train=False, batch_size=1000)))
noisy = corrupt(clean)
with torch.no_grad():
    denoised = model(noisy).sigmoid()
print(f"mean squared error: {F.mse_loss(noisy, clean):.4f} noisy, {F.mse_loss(denoised, clean):.4f} denoised")

grid = torch.cat([torch.cat(list(images[::83, 0]), dim=1) for images in (clean, noisy, denoised)])
picture = Image.fromarray((grid * 255).byte().numpy())
picture.resize((picture.width * 2, picture.height * 2), Image.Resampling.NEAREST).save(arguments.out)
print(f"wrote {arguments.out}: clean, noisy and denoised rows")
