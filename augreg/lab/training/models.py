"""The `model:` section of a config, and the small networks that the commands train from scratch."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from augreg.core.checks import choice, flag, integer, number, show, suggest
from augreg.lab.training import pretrained
from augreg.regularize import Noise

Shape = tuple[int, int, int]  # channels, height, width

MAX_PARAMETERS = 100_000_000
_LARGEST_GRID = 4
_HEAD_FEATURES = 64
_PRETRAINED_KEYS = ("kind", "finetune", "dropout")


def checked_kind(name: str, kind: str) -> str:
    if kind in ("cnn", "mlp") or (kind.startswith(pretrained.PREFIX) and kind != pretrained.PREFIX):
        return kind
    hint = suggest(kind, ("cnn", "mlp"))
    if not hint and (known := pretrained.similar_name(kind)):
        hint = f" Did you mean '{pretrained.PREFIX}{known}'?"
    elif not hint:
        hint = " For any other model, give augreg.lab.study or augreg.lab.tune a function that makes it."
    raise ValueError(f"{name} must be 'cnn', 'mlp' or 'timm:NAME', not {show(kind)}.{hint}")


@dataclass(frozen=True)
class ModelSpec:
    """The `model:` section of a config. `depth` is a CNN's layers per block, or an MLP's hidden layers."""

    kind: str = "cnn"
    width: int = 16
    depth: int = 1
    batch_norm: bool = True
    dropout: float = 0.0
    input_noise: float = 0.0
    hidden_noise: float = 0.0
    multiplicative_noise: bool = False
    finetune: Literal["head", "all"] | None = None

    def __post_init__(self) -> None:
        checked_kind("kind", self.kind)
        integer("width", self.width, 1, 16_384)
        integer("depth", self.depth, 1, 32)
        flag("batch_norm", self.batch_norm)
        number("dropout", self.dropout, 0, 0.99)
        number("input_noise", self.input_noise, 0, 1000)
        number("hidden_noise", self.hidden_noise, 0, 1000)
        flag("multiplicative_noise", self.multiplicative_noise)
        if self.finetune is not None:
            choice("finetune", self.finetune, ("head", "all"))
        for name, value in asdict(self).items() if self.pretrained else ():
            if name not in _PRETRAINED_KEYS and value != getattr(ModelSpec, name):
                raise ValueError(
                    f"{name} is for the cnn and the mlp, and can't change {self.kind}. Leave it out"
                )
        if self.finetune and not self.pretrained:
            raise ValueError("finetune is for a pretrained model, such as 'kind: timm:resnet18'")

    @property
    def pretrained(self) -> bool:
        return self.kind.startswith(pretrained.PREFIX)

    @property
    def name(self) -> str:
        return self.kind.removeprefix(pretrained.PREFIX)

    def unregularized(self) -> ModelSpec:
        """The architecture alone."""
        return ModelSpec(self.kind, self.width, self.depth, self.batch_norm, finetune=self.finetune)

    def settings(self) -> dict[str, Any]:
        """What a config file needs to say."""
        if self.pretrained:
            return {key: getattr(self, key) for key in _PRETRAINED_KEYS if getattr(self, key)}
        return {key: value for key, value in asdict(self).items() if value or key == "batch_norm"}

    def describe(self) -> str:
        if self.finetune == "head":
            return f"pretrained {self.name}, with only the head trained"
        if self.pretrained:
            return f"pretrained {self.name}, with all layers fine-tuned"
        norm = f"with{'' if self.batch_norm else 'out'} batch norm"
        if self.kind == "mlp":
            return f"a {self.depth}×{self.width} MLP {norm}, trained from scratch"
        depth = f", depth {self.depth}" * (self.depth > 1)
        return f"a small CNN (width {self.width}{depth}) {norm}, trained from scratch"

    def build(self, shape: Shape, classes: int, weights: bool = True) -> nn.Module:
        """A new network, initialized from torch's generator. Without `weights`, nothing is downloaded."""
        if self.pretrained:
            make = pretrained.head_only if self.finetune == "head" else pretrained.classifier
            return make(self.name, classes, self.dropout, weights)
        network = SmallCNN if self.kind == "cnn" else MLP
        with torch.device("meta"):
            count = sum(parameter.numel() for parameter in network(shape, classes, self).parameters())
        if count > MAX_PARAMETERS:
            raise ValueError(
                f"the model would have {count:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Lower its width or depth, or Resize the images"
            )
        return network(shape, classes, self)


class _Halve(nn.MaxPool2d):
    """2×2 max pooling. Torch's own also finds each maximum's index, which evaluation has no use for."""

    def __init__(self) -> None:
        super().__init__(2, ceil_mode=True)

    def forward(self, maps: Tensor) -> Tensor:
        if self.training or maps.requires_grad or maps.shape[2] % 2 or maps.shape[3] % 2:
            return super().forward(maps)
        rows = torch.maximum(maps[:, :, ::2], maps[:, :, 1::2])
        return torch.maximum(rows[..., ::2], rows[..., 1::2])


class SmallCNN(nn.Module):
    """Blocks that each halve the image: three, or as many as reach a 4×4 grid. It accepts any image size."""

    def __init__(self, shape: Shape, classes: int, spec: ModelSpec | None = None) -> None:
        super().__init__()
        spec = spec or ModelSpec()
        channels, height, width = shape
        stride = 2 if height * width > 40 * 40 else 1
        blocks = max(3, math.ceil(math.log2(max(height, width) / stride / _LARGEST_GRID)))
        layers: list[nn.Module] = [Noise(spec.input_noise, spec.multiplicative_noise)]
        for block in range(blocks):
            filters = spec.width * 2 ** min(block, 2)
            kernel, step = (5, stride) if block == 0 else (3, 1)
            # Pooling comes straight after the convolution, so that the rest sees a quarter of the values.
            layers += [
                nn.Conv2d(channels, filters, kernel, step, padding=kernel // 2, bias=not spec.batch_norm),
                _Halve(),
                *_activation(spec, nn.BatchNorm2d(filters)),
            ]
            for _ in range(spec.depth - 1):
                layers += [
                    nn.Conv2d(filters, filters, 3, padding=1, bias=not spec.batch_norm),
                    *_activation(spec, nn.BatchNorm2d(filters)),
                ]
            channels = filters
        self.grid = (math.ceil(height / stride / 2**blocks), math.ceil(width / stride / 2**blocks))
        self.body = nn.Sequential(*layers)
        self.head = nn.Sequential(
            nn.Dropout(spec.dropout), nn.Linear(channels * math.prod(self.grid), classes)
        )
        self.body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # a third faster on a CPU

    def features(self, images: Tensor) -> Tensor:
        """The (N, F) activations that the last layer classifies."""
        maps = self.body(images)
        if maps.shape[2:] != self.grid:
            maps = nn.functional.adaptive_avg_pool2d(maps, self.grid)
        return maps.flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        # Unscaled, a head on many features takes such long steps that the loss leaps about.
        return self.head(features) * min(1, _HEAD_FEATURES / features.shape[1]) ** 0.5


class MLP(nn.Sequential):
    """Fully connected layers of equal width, with dropout after each."""

    def __init__(self, shape: Shape, classes: int, spec: ModelSpec) -> None:
        layers: list[nn.Module] = [nn.Flatten(), Noise(spec.input_noise, spec.multiplicative_noise)]
        inputs = math.prod(shape)
        for _ in range(spec.depth):
            layers += [
                nn.Linear(inputs, spec.width, bias=not spec.batch_norm),
                *_activation(spec, nn.BatchNorm1d(spec.width)),
                nn.Dropout(spec.dropout),
            ]
            inputs = spec.width
        super().__init__(*layers, nn.Linear(inputs, classes))


def _activation(spec: ModelSpec, normalization: nn.Module) -> list[nn.Module]:
    """Noise is there even when silent, so that arms with and without it number their layers alike."""
    rest = [nn.ReLU(inplace=True), Noise(spec.hidden_noise, spec.multiplicative_noise)]
    return [normalization, *rest] if spec.batch_norm else rest
