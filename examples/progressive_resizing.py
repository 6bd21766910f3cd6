"""Progressive resizing: small, cheap images first, and the model's own size in evaluation."""

from pathlib import Path

import timm
import torch
import torch.nn.functional as F

import augreg as ar

SIZES = [64, 96, 128]  # one for each epoch

if __name__ == "__main__":
    torch.manual_seed(0)
    dataset = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "clothing")
    train_set, val_set = torch.utils.data.random_split(dataset, [0.75, 0.25])
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(dataset.classes))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)

    pipelines = [ar.presets.for_model(model, size=size, seed=0) for size in SIZES]
    loader = ar.DataLoader(
        train_set,
        pipelines[0],
        train=True,
        batch_size=17,
        shuffle=True,
        num_workers=1,
        persistent_workers=True,
    )
    for pipeline in pipelines:
        loader.pipeline = pipeline  # the workers take it up with the next epoch
        for images, labels in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
        print(f"trained at {images.shape[-1]}")

    model.eval()
    with torch.no_grad():
        for images, labels in ar.DataLoader(val_set, pipeline, train=False, batch_size=len(val_set)):
            print(f"evaluated at {images.shape[-1]}: {(model(images).argmax(1) != labels).sum()} wrong")
