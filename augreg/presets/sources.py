"""Read a pretrained model's preprocessing from timm, torchvision or Hugging Face, without importing any of them."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from augreg.backends.batching import Batching
from augreg.core.checks import show
from augreg.ops.stages import INTERPOLATIONS
from augreg.steps import CenterCrop, Normalize, Resize
from augreg.steps.arguments import ends
from augreg.steps.detection import DetrResize
from augreg.steps.resizing import ResizeKeepRatio, SharpResize

IMAGENET = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

_PILLOW_FILTERS = dict(enumerate(("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")))
# Image processors with code of their own that has been read. Any other is taken only if it has no such code.
_KNOWN_PROCESSORS = """
    Beit Bit Blip ChineseCLIP CLIP ConvNext DeiT EfficientNet Levit MobileNetV1 MobileNetV2 PoolFormer Pvt Segformer
    Siglip ViT
""".split()  # noqa: SIM905
_DETECTORS = ("ConditionalDetr", "DeformableDetr", "Detr", "RTDetr")
_PIXEL_METHODS = re.compile(r"__call__|_?(pre)?process.*|resize|center_crop|rescale.*|normalize|pad")
_BY_HAND = "Write its steps yourself: ar.Pipeline(steps, eval_steps=…, interpolation=…)"


class Preprocessing(NamedTuple):
    resize: Resize | None
    crop: CenterCrop | None
    normalize: Normalize | None
    interpolation: str
    fill: float | tuple[float, ...] | None = None  # set if the crop may have to pad
    batching: Batching | None = None  # set for DETR and its relatives
    reduces_labels: bool = False


def preprocessing_of(source: Any) -> Preprocessing:
    own = _read(source)
    if own.fill is None and own.crop and (not own.resize or np.greater(own.crop.size, own.resize.size).any()):
        sharp = SharpResize(own.resize.size) if own.resize and type(own.resize) is Resize else own.resize
        return own._replace(resize=sharp, fill=0.0)
    return own


def _read(source: Any) -> Preprocessing:
    while isinstance(source, nn.Module) and not hasattr(source, "pretrained_cfg"):
        # DataParallel and averaged models hold the model as `module`. A compiled model forwards attributes.
        if not isinstance(inner := getattr(source, "module", None), nn.Module):
            break
        source = inner
    source = getattr(source, "image_processor", source)  # a processor for text and images
    if isinstance(source, enum.Enum) and hasattr(source, "transforms"):
        return _from_torchvision(source.transforms(), str(source))
    if type(source).__module__ == "torchvision.transforms._presets":
        return _from_torchvision(source, "this transform")
    if isinstance(getattr(source, "data_config", None), Mapping):  # Hugging Face's wrapper of timm
        return _from_timm(source.data_config, None)
    if isinstance(getattr(source, "pretrained_cfg", None), Mapping):
        return _from_timm(source.pretrained_cfg, source)
    if not isinstance(source, type) and any(hasattr(source, name) for name in ("do_resize", "image_mean")):
        return _from_hugging_face(source)
    raise TypeError(_unknown(source))


def _unknown(source: Any) -> str:
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    given, advice = show(source), ""
    if isinstance(source, type):
        given = f"the class {source.__name__}"
        advice = (
            f"Pick one, such as {source.__name__}.DEFAULT"
            if issubclass(source, enum.Enum)
            else "Pass an instance"
        )
    elif isinstance(source, str):
        advice = "Load it first, with timm.create_model(name) or AutoImageProcessor.from_pretrained(name)"
    elif isinstance(source, nn.Module):
        given = f"a {type(source).__name__}, which does not say how it was trained"
        if "torchvision" in libraries:
            advice = "Pass the weights that you loaded, such as ResNet18_Weights.DEFAULT"
        elif "transformers" in libraries:
            advice = "Pass AutoImageProcessor.from_pretrained(name)"
        else:
            advice = "If it holds a timm model, pass that"
    return (
        "the source must be a timm model, a torchvision weights enum or a Hugging Face image processor, "
        f"not {given}. {advice}"
    ).rstrip()


def _interpolation(value: Any, owner: str) -> str:
    name = _PILLOW_FILTERS.get(value, value) if isinstance(value, int) else getattr(value, "value", value)
    name = str(name).removesuffix("-exact")
    if name not in INTERPOLATIONS:
        raise ValueError(
            f"{owner} resizes with {name!r}, and augreg has only {', '.join(INTERPOLATIONS)}. {_BY_HAND}"
        )
    return name


def _from_timm(config: Mapping[str, Any], model: Any) -> Preprocessing:
    """What `create_transform(**resolve_model_data_config(model))` does."""
    channels, *size = config.get("input_size") or (3, 224, 224)
    # The config describes the weights. A model made with img_size= or in_chans= needs other input than they did.
    channels = getattr(model, "in_chans", 1 if _takes_gray(model) else channels)
    traits = getattr(model, "_traits", {})  # older releases of timm have none
    fixed = config.get("fixed_input_size") and not getattr(model, "dynamic_img_size", False)
    if traits.get("fixed_input_size", fixed):
        size = (
            traits.get("img_size") or getattr(getattr(model, "patch_embed", None), "img_size", None) or size
        )
    mean, std = (
        values if len(values) in (1, channels) else (sum(values) / len(values),) * channels
        for values in (tuple(config.get(name) or getattr(IMAGENET, name)) for name in ("mean", "std"))
    )

    height, width = size
    scaled = math.floor(height / (fraction := config.get("crop_pct") or 0.875)), math.floor(width / fraction)
    mode = config.get("crop_mode") or "center"
    if mode not in ("center", "squash", "border"):
        raise ValueError(
            f"the model's crop_mode is {mode!r}, and augreg knows center, squash and border. {_BY_HAND}"
        )
    if mode == "squash":
        resize = Resize(scaled)
    elif mode == "center" and height == width:
        resize = Resize(scaled[0])
    else:
        resize = ResizeKeepRatio(scaled, inside=mode == "border")
    normalize = Normalize(mean, std)
    return Preprocessing(
        resize,
        CenterCrop((height, width)),
        normalize,
        _interpolation(config.get("interpolation") or "bicubic", "the model"),
        mean_color(normalize) if mode == "border" else None,
    )


def _takes_gray(model: Any) -> bool:
    """Older releases of timm keep no `in_chans`, so the first convolution has to tell.

    Only a count of 1 can be trusted: TResNet's first convolution takes 48 channels, rearranged from 3.
    """
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return next((layer.in_channels == 1 for layer in layers if isinstance(layer, nn.Conv2d)), False)


def mean_color(normalize: Normalize) -> tuple[float, ...]:
    """What timm pads with: the mean, rounded to 8 bits."""
    return tuple(min(max(round(255 * mean), 0), 255) / 255 for mean, _ in normalize.per_channel())


def _from_torchvision(transform: Any, name: str) -> Preprocessing:
    task = type(transform).__name__
    if task == "ObjectDetection":  # these models resize and normalize for themselves
        return Preprocessing(None, None, None, "bilinear")
    if task not in ("ImageClassification", "SemanticSegmentation"):
        raise ValueError(f"{name} is for {task}, whose preprocessing augreg can't match. {_BY_HAND}")
    resize = Resize(transform.resize_size[0]) if transform.resize_size else None
    crop = CenterCrop(transform.crop_size[0]) if task == "ImageClassification" else None
    interpolation = _interpolation(transform.interpolation, name)
    return Preprocessing(resize, crop, Normalize(transform.mean, transform.std), interpolation)


def _from_hugging_face(processor: Any) -> Preprocessing:
    name, family = type(processor).__name__, _family(processor)
    if family in _DETECTORS:
        return _from_detr(processor, name)
    if getattr(processor, "do_pad", False):
        raise ValueError(f"{name} has do_pad=True, which augreg can't match. {_BY_HAND}")
    uses_torch = getattr(processor, "backend", None) == "torchvision" or name.endswith("Fast")
    rounding = "trunc" if uses_torch else "floor"
    resize = crop = None
    if getattr(processor, "do_center_crop", False) and family != "Segformer":
        crop = CenterCrop(_size(processor, "crop_size"), rounding)
    if getattr(processor, "do_resize", False):
        size, fraction = _size(processor, "size"), getattr(processor, "crop_pct", None)
        if family == "ConvNext" and isinstance(size, int):
            if crop:
                raise ValueError(
                    f"{name} with do_center_crop=True crops twice, which augreg can't match. {_BY_HAND}"
                )
            crop = CenterCrop(size, rounding) if size < 384 else None
            size = int(size / (fraction or 0.875)) if crop else (size, size)
        elif family == "Levit" and isinstance(size, int):
            size = int(256 / 224 * size)
        elif family == "PoolFormer" and fraction:
            height, width = (int(side / fraction) for side in np.broadcast_to(size, 2))
            size = height if height == width else (height, width)
        resize = Resize(size)
    resample = getattr(processor, "resample", None)
    interpolation = "bilinear" if resample is None or not resize else _interpolation(resample, name)
    reduces = bool(getattr(processor, "do_reduce_labels", False))
    return Preprocessing(resize, crop, _normalize(processor, family), interpolation, reduces_labels=reduces)


def _from_detr(processor: Any, name: str) -> Preprocessing:
    sides = {key: value for key, value in dict(processor.size).items() if value is not None}
    resize: Resize | None
    if not processor.do_resize:
        resize = None
    elif sides.keys() == {"shortest_edge", "longest_edge"}:
        resize = DetrResize(sides["shortest_edge"], max_size=sides["longest_edge"])
    elif sides.keys() == {"max_height", "max_width"}:
        resize = Resize((sides["max_height"], sides["max_width"]), fit="inside", rounding="floor")
    else:
        resize = Resize(_size(processor, "size"))
    batching = Batching("pad" if processor.do_pad else "stack")
    if processor.do_pad and getattr(processor, "pad_size", None):
        height, width = ends(_size(processor, "pad_size"))
        if height != width:
            raise ValueError(f"{name} pads to {height}×{width}, and augreg matches only a square. {_BY_HAND}")
        batching = Batching("pad", height)
    interpolation = _interpolation(processor.resample, name)
    return Preprocessing(resize, None, _normalize(processor, None), interpolation, batching=batching)


def _family(processor: Any) -> str | None:
    """Which of the known processors this is, or None for one that only sets the base class's options."""
    for kind in type(processor).__mro__:
        if not kind.__module__.startswith("transformers.") or kind.__module__.startswith(
            "transformers.models."
        ):
            family = re.sub("(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", kind.__name__)
            if kind.__module__.startswith("transformers.") and family in (*_KNOWN_PROCESSORS, *_DETECTORS):
                return family
            if own := [name for name in vars(kind) if _PIXEL_METHODS.fullmatch(name)]:
                raise ValueError(
                    f"{kind.__name__} has its own {own[0]}(), which augreg can't match. {_BY_HAND}"
                )
    return None


def _size(processor: Any, attribute: str) -> int | tuple[int, int]:
    given = getattr(processor, attribute, None) or {}
    sides = {key: value for key, value in dict(given).items() if value is not None}
    if sides.keys() == {"height", "width"}:
        return sides["height"], sides["width"]
    if sides.keys() == {"shortest_edge"}:
        return int(sides["shortest_edge"])
    raise ValueError(
        f"{type(processor).__name__} has {attribute}={sides}, and augreg matches only height and width, or "
        f"shortest_edge alone. {_BY_HAND}"
    )


def _normalize(processor: Any, family: str | None) -> Normalize | None:
    """All that the processor does to 8-bit values, as one step on values in 0..1."""
    mean, std = np.zeros(1), np.ones(1)
    if getattr(processor, "do_normalize", False):
        mean, std = np.atleast_1d(processor.image_mean), np.atleast_1d(processor.image_std)
    rescales = getattr(processor, "do_rescale", False)
    if family == "EfficientNet":
        mean = mean + bool(rescales and processor.rescale_offset)
        std = std * np.array(processor.image_std) if processor.include_top else std
    white = round(255 * processor.rescale_factor, 12) if rescales else 255
    if not mean.any() and (std == white).all():
        return None
    return Normalize(tuple(mean / white), tuple(std / white))
