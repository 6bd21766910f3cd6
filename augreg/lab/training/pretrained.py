"""Pretrained models from timm, which is an extra."""

from __future__ import annotations

import copy
import difflib
import functools
import logging
from types import ModuleType

import torch
from torch import Tensor, nn

from augreg.core.checks import suggest

PREFIX = "timm:"


class Head(nn.Sequential):
    """A linear classifier on a backbone's pooled features."""

    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__(nn.Dropout(dropout), nn.Linear(features, classes))


class HeadOnly(nn.Module):
    """A frozen backbone, which stays in eval mode, under a new head."""

    def __init__(self, backbone: nn.Module, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone.requires_grad_(False).eval(), head

    def train(self, mode: bool = True) -> HeadOnly:
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))


def classifier(name: str, classes: int, dropout: float = 0, weights: bool = True) -> nn.Module:
    """A copy of the model with a new last layer, drawn from torch's generator. No classes gives the features."""
    model = copy.deepcopy(original(name, dropout, weights))
    model.reset_classifier(classes)  # type: ignore[operator]
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # a quarter faster on a CPU


def head_only(name: str, classes: int, dropout: float = 0, weights: bool = True) -> HeadOnly:
    backbone = classifier(name, 0, weights=weights)
    width = getattr(backbone, "head_hidden_size", None) or backbone.num_features
    return HeadOnly(backbone, Head(width, classes, dropout))  # type: ignore[arg-type]


@functools.lru_cache(2)
def original(name: str, dropout: float = 0, weights: bool = True) -> nn.Module:
    """The model as published, loaded once for each process. Don't change it."""
    timm, options = _timm(name), {"drop_rate": dropout} if dropout else {}
    hub = logging.getLogger("huggingface_hub")
    level = hub.level
    hub.setLevel(logging.CRITICAL)  # it logs each retry, and the error below says what matters
    try:
        # Off the caller's generator, so that a seed draws the same whether or not this call was cached.
        with torch.random.fork_rng(devices=[]):
            return timm.create_model(name, pretrained=weights, **options)
    except Exception as error:  # each client of the hub has its own classes
        raise _explained(timm, name, error) from error
    finally:
        hub.setLevel(level)


def similar_name(name: str) -> str | None:
    """A pretrained model of timm's that `name` may have meant."""
    try:
        names = _timm(name).list_pretrained()
    except ImportError:
        return None
    known = [*names, *(one.partition(".")[0] for one in names)]
    return next(iter(difflib.get_close_matches(name.removeprefix("timm/"), known, 1, 0.85)), None)


def _timm(name: str) -> ModuleType:
    try:
        import timm
    except ImportError as error:
        raise ImportError(
            f"the model {PREFIX}{name} needs timm. Install it with: pip install timm"
        ) from error
    return timm


def _explained(timm: ModuleType, name: str, error: Exception) -> Exception:
    known = timm.list_pretrained()
    if ":" not in name and not any(name in (one, one.partition(".")[0]) for one in known):
        hint = suggest(name, known) or " timm.list_pretrained() lists the names."
        return ValueError(f"timm has no pretrained model {name!r}.{hint}")
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:120].rstrip(".")
    return OSError(
        f"can't download the weights of {name!r} ({cause}). Check the connection to huggingface.co, "
        f"or give a copy on disk as {PREFIX}local-dir:FOLDER"
    )
