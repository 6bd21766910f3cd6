"""Check `presets.for_model` with real weights, which it downloads. docs/pretrained.md quotes the results."""

import random
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

import click
import numpy as np
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from bench.workloads import photo_paths
from PIL import Image

import augreg as ar
from augreg.regularize import decay_groups

MODEL = "resnet18.a1_in1k"
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


@click.group(help=__doc__)
def main() -> None:
    pass


def _processor(name: str, backend: str) -> tuple[object, Callable[[Image.Image], torch.Tensor]]:
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend=backend)
    return processor, lambda image: processor(image, return_tensors="pt").pixel_values[0]


@main.command()
@click.argument("photos", type=FOLDER)
@torch.no_grad()
def preprocessing(photos: Path) -> None:
    """Compare evaluation with each source's own, on PHOTOS as they are, rotated, and cropped to odd sizes."""
    wide = [Image.fromarray(ar.read_image(path, "RGB")) for path in photo_paths(photos)]
    tall = [image.transpose(Image.Transpose.ROTATE_90) for image in wide]
    odd = [
        image.crop((0, 0, image.width - 7 * n % 97, image.height - 11 * n % 89))
        for n, image in enumerate(wide)
    ]
    images = wide + tall + odd
    model, weights = (
        timm.create_model(MODEL, pretrained=True).eval(),
        torchvision.models.ResNet50_Weights.DEFAULT,
    )
    sources = {
        MODEL: (model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))),
        str(weights): (weights, weights.transforms()),
    }
    for name in ("facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"):
        sources |= {f"{name} ({backend})": _processor(name, backend) for backend in ("torchvision", "pil")}
    for name, (source, transform) in sources.items():
        evaluation = ar.presets.for_model(source).for_eval()
        ours, theirs = evaluation(images), torch.stack([transform(image) for image in images])
        levels = ((ours - theirs).abs() * 255 * torch.tensor(evaluation.steps[-1].std).view(-1, 1, 1)).mean(
            (1, 2, 3)
        )
        print(f"{name}: mean {levels.mean():.2f}/255, worst photo {levels.max():.2f}/255")
        if source is model:
            a, b = (torch.cat([model(part) for part in batch.split(16)]) for batch in (ours, theirs))
            changed = (a.argmax(1) != b.argmax(1)).view(3, -1).sum(1).tolist()
            largest = (a - b).abs().view(3, -1).amax(1).numpy().round(2)
            print(f"  wide, tall, odd ({len(wide)} each): logits within {largest}, answers changed {changed}")


def _through_augreg(data: Path, model: torch.nn.Module, seed: int) -> tuple[Batches, Batches]:
    train, test = ar.ImageFolder(data / "train"), ar.ImageFolder(data / "test")
    pipeline = ar.presets.for_model(model, "deit", train.classes, seed=seed)
    return (
        ar.DataLoader(train, pipeline, train=True, batch_size=16, shuffle=True, drop_last=True),
        ar.DataLoader(test, pipeline, train=False, batch_size=64),
    )


def _through_timm(data: Path, model: torch.nn.Module, seed: int) -> tuple[Batches, Batches]:
    config = timm.data.resolve_model_data_config(model)
    augment = timm.data.create_transform(
        **config, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    )
    train = torchvision.datasets.ImageFolder(data / "train", augment)
    test = torchvision.datasets.ImageFolder(data / "test", timm.data.create_transform(**config))
    mix = timm.data.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=len(train.classes))

    def collate(samples: list[tuple[torch.Tensor, int]]) -> tuple[torch.Tensor, torch.Tensor]:
        return mix(*torch.utils.data.default_collate(samples))

    return (
        torch.utils.data.DataLoader(train, 16, shuffle=True, drop_last=True, collate_fn=collate),
        torch.utils.data.DataLoader(test, 64),
    )


LOADERS = {"timm": _through_timm, "augreg": _through_augreg}


def _test_error(model: torch.nn.Module, train: Batches, test: Batches, epochs: int) -> float:
    # The frozen stages keep their batch norm statistics too.
    model.to(memory_format=torch.channels_last).requires_grad_(False).eval()
    for part in (model.layer4, model.fc):
        part.requires_grad_(True).train()
    optimizer = torch.optim.AdamW(decay_groups(model, 0.05), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs * len(train))
    for _ in range(epochs):
        for images, targets in train:
            optimizer.zero_grad()
            F.cross_entropy(model(images), targets).backward()
            optimizer.step()
            schedule.step()
    model.eval()
    with torch.no_grad():
        return torch.cat([model(images).argmax(1) != labels for images, labels in test]).float().mean().item()


@main.command()
@click.argument("data", type=FOLDER)
@click.option("--size", default=96, show_default=True, help="For training and testing.")
@click.option("--epochs", default=6, show_default=True)
@click.option("--seeds", type=click.IntRange(2), default=8, show_default=True)
@click.option("--through", type=click.Choice(list(LOADERS)), multiple=True, default=list(LOADERS))
def finetune(data: Path, size: int, epochs: int, seeds: int, through: tuple[str, ...]) -> None:
    """Fine-tune the last stage and the head with the DeiT recipe on DATA/train, and test on DATA/test."""
    classes = len(ar.ImageFolder(data / "train").classes)
    for name in through:
        errors = []
        for seed in range(seeds):
            for seeder in (random.seed, np.random.seed, torch.manual_seed):
                seeder(seed)
            overlay = {"input_size": (3, size, size)}
            model = timm.create_model(
                MODEL, pretrained=True, num_classes=classes, pretrained_cfg_overlay=overlay
            )
            errors.append(100 * _test_error(model, *LOADERS[name](data, model, seed), epochs))
            print(f"{name}, seed {seed}: {errors[-1]:.1f}%", flush=True)
        print(
            f"{name}: test error {statistics.mean(errors):.1f}% ± {statistics.stdev(errors):.1f}", flush=True
        )


if __name__ == "__main__":
    main()
