"""torchvision's and timm's policies, their ready-made preprocessing, and mixing."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import torch

from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.conversion.torchvision.geometry import warped
from augreg.steps import AugMix, AutoAugment, CutMix, MixUp, OneOf, RandAugment, Resample, TrivialAugment
from augreg.steps.base import Step
from augreg.steps.libraries import name_of

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_TIMM_SETS = {"": "_RAND_TRANSFORMS", "-inc1": "_RAND_INCREASING_TRANSFORMS", "-t3a": "_RAND_3A"}
_TIMM_SETS |= {"-t3aw": "_RAND_WEIGHTED_3A", "-tweights": "_RAND_WEIGHTED_0"}


@rule("tv.RandAugment", becomes="RandAugment")
def rand_augment(t: Any, at: Context) -> list[Step]:
    """With `bins=31`, and the nearest interpolation."""
    return (
        [warped(RandAugment(t.num_ops, t.magnitude, bins=t.num_magnitude_bins), t, at)] if t.num_ops else []
    )


@rule("tv.TrivialAugmentWide", becomes="TrivialAugment")
def trivial_augment(t: Any, at: Context) -> Step:
    """With `bins=31`, and the nearest interpolation."""
    return warped(TrivialAugment(bins=t.num_magnitude_bins), t, at)


@rule("tv.AutoAugment", becomes="AutoAugment")
def auto_augment(t: Any, at: Context) -> Step:
    return warped(AutoAugment(t.policy.value), t, at)


@rule("tv.AugMix", becomes="AugMix")
def aug_mix(t: Any, at: Context) -> Step:
    depth = t.chain_depth if t.chain_depth > 0 else None
    # It works on tensors even if it is given a PIL image.
    return warped(AugMix(t.severity, t.mixture_width, depth, t.alpha, t.all_ops), t, at, border="constant")


@rule("timm.RandAugment", becomes="RandAugment")
def timm_rand_augment(t: Any, at: Context) -> Step:
    """`RandAugment.from_timm(config)`, with the mean color as the fill. Its `m9` is out of 10, not 30."""
    first, module = t.ops[0], import_module(type(t).__module__)
    settings = {(op.prob, op.magnitude, op.magnitude_std, op.magnitude_max, repr(op.kwargs)) for op in t.ops}
    operations = dict(zip((op.name for op in t.ops), _weights(t.choice_weights, len(t.ops)), strict=True))
    known = (
        key for key, name in _TIMM_SETS.items() if operations == _with_weights(getattr(module, name, ()))
    )
    if (
        (key := next(known, None)) is None
        or len(settings) > 1
        or first.hparams.get("translate_pct", 0.45) != 0.45
    ):
        raise NoNativeForm("it has operations or settings of its own")
    config = f"rand-m{first.magnitude:g}-n{t.num_layers}-p{first.prob:g}-mstd{min(first.magnitude_std, 101):g}{key}"
    step = RandAugment.from_timm(config + (f"-mmax{first.magnitude_max}" if first.magnitude_max else ""))
    fill, filters = tuple(value / 255 for value in first.kwargs["fillcolor"]), first.kwargs["resample"]
    choices = [
        Resample(
            (step,),
            interpolation=_PILLOW_FILTERS.get(int(one), str(one)),
            antialias=False,
            border="sharp",
            fill=fill,
        )
        for one in (filters if isinstance(filters, tuple | list) else [filters])
    ]
    return OneOf(tuple(choices)) if len(choices) > 1 else choices[0]


def _weights(given: Any, count: int) -> list[float | None]:
    return [None] * count if given is None else [round(weight / sum(given), 9) for weight in given]


def _with_weights(names: Any) -> dict[str, float | None]:
    weights = _weights(list(names.values()) if isinstance(names, dict) else None, len(names))
    return dict(zip(names, weights, strict=True))


@rule(
    "tv.ImageClassification",
    "tv.SemanticSegmentation",
    "tv.ObjectDetection",
    becomes="Resize, CenterCrop, Normalize",
)
def weights_transforms(t: Any, at: Context) -> list[Step]:
    """What `weights.transforms()` returns. See also `presets.for_model`."""
    v1, members = import_module("torchvision.transforms"), []
    if getattr(t, "resize_size", None):
        members.append(v1.Resize(t.resize_size, t.interpolation, antialias=t.antialias))
    if hasattr(t, "crop_size"):
        members.append(v1.CenterCrop(t.crop_size))
    members += [v1.ToTensor(), v1.ConvertImageDtype(torch.float32)]
    steps = at.sequence(members + ([v1.Normalize(t.mean, t.std)] if hasattr(t, "mean") else []))
    at.options["tv_tensor"] = False
    return steps


@rule("tv.MixUp", "tv.CutMix", becomes="MixUp, CutMix")
def mixing(t: Any, at: Context) -> Step:
    """`alpha` is 1 by default, and `MixUp`'s is 0.2. augreg draws a weight and a partner for each sample."""
    at.options["classes"] = t.num_classes
    return (MixUp if name_of(t) == "tv.MixUp" else CutMix)(t.alpha)
