"""A torchvision data set, through augreg's loader and through `transform=`."""

from pathlib import Path

import torch
from torchvision.datasets import ImageFolder

import augreg as ar

LETTERS = Path(__file__).parents[1] / "samples" / "letters"

# torchvision's own loader ignores EXIF orientation and turns transparency black.
dataset = ImageFolder(LETTERS, loader=ar.read_image)
steps = [ar.RandomResizedCrop(28, scale=(0.8, 1)), ar.Flip()]
pipeline = ar.Pipeline(steps, classes=dataset.classes, guard=ar.Guard.glyphs())
images, labels = next(iter(ar.DataLoader(dataset, pipeline, train=True, batch_size=8, shuffle=True)))
print("ar.DataLoader:", tuple(images.shape))

# A transform never sees the label, so it can't be guarded, and every split of this data set is augmented.
dataset = ImageFolder(LETTERS, loader=ar.read_image, transform=ar.Pipeline(steps[:1]))
images, labels = next(iter(torch.utils.data.DataLoader(dataset, batch_size=8, shuffle=True)))
print("transform=:", tuple(images.shape))
