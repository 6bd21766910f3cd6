"""Tell which library a transform comes from, without importing any."""

from __future__ import annotations

import inspect

_PREFIXES = {"albumentations": "A", "torchvision": "tv", "timm": "timm"}


def library_of(kind: type) -> str | None:
    """The prefix of the library that defines this very class. A user's subclass has none."""
    return _PREFIXES.get(kind.__module__.partition(".")[0])


def name_of(transform: object) -> str:
    """Such as "A.Blur" or "tv.Resize", and the bare name for a user's own class or function."""
    kind = type(transform)
    if prefix := library_of(kind):
        return f"{prefix}.{kind.__name__}"
    if kind.__module__.startswith("torch.nn."):
        return f"nn.{kind.__name__}"
    return transform.__name__ if inspect.isroutine(transform) else kind.__name__


def is_v2(transform: object) -> bool:
    return any(kind.__module__.startswith("torchvision.transforms.v2") for kind in type(transform).__mro__)


def is_albumentations(transform: object) -> bool:
    return any(library_of(kind) == "A" for kind in type(transform).__mro__)
