"""torchvision's and timm's transforms that change the image's type or scale, and those that only tidy boxes."""

from __future__ import annotations

from typing import Any

import torch

from augreg.conversion.context import Context
from augreg.conversion.rules import NoNativeForm, rule
from augreg.engine.spec import DTYPES
from augreg.steps import Normalize
from augreg.steps.base import Step


@rule("tv.Normalize", becomes="Normalize")
def normalize(t: Any, at: Context) -> Step:
    mean, std = (
        torch.as_tensor(values, dtype=torch.float64).flatten().tolist() for values in (t.mean, t.std)
    )
    step = Normalize(*(values[0] if len(values) == 1 else tuple(values) for values in (mean, std)))
    at.form, at.floats, at.normalized = "tensor", True, at.normalized or step.traits.normalizes
    return step


@rule("tv.ToTensor", "timm.MaybeToTensor", becomes="")
def to_tensor(t: Any, at: Context) -> list[Step]:
    """The output is always a channels-first float tensor in 0..1."""
    if at.form != "tensor":  # v2 and timm leave a tensor as it is
        at.form, at.floats, at.options["tv_tensor"] = "tensor", True, False
    return []


@rule("tv.ToImage", "tv.PILToTensor", "tv.ToPureTensor", "timm.MaybePILToTensor", becomes="")
def to_image(t: Any, at: Context) -> list[Step]:
    name = type(t).__name__
    if name == "ToPureTensor":
        at.options["tv_tensor"], at.options["pure_targets"] = False, True
    elif name == "ToImage" or at.form == "pil":
        at.form, at.options["tv_tensor"] = "tensor", name == "ToImage"
    return []


@rule("tv.ToPILImage", becomes="")
def to_pil_image(t: Any, at: Context) -> list[Step]:
    if t.mode not in (None, "RGB", "L") or at.normalized:
        raise NoNativeForm("it follows Normalize" if at.normalized else f"its mode is {t.mode!r}")
    at.form, at.floats = "pil", False
    at.options.pop("dtype", None)
    return []


@rule("tv.ToDtype", "tv.ConvertImageDtype", becomes="Normalize")
def to_dtype(t: Any, at: Context) -> list[Step]:
    """The pipeline's `dtype`. Without `scale=True`, values stay in 0..255."""
    dtype = t.dtype
    if isinstance(dtype, dict):
        by_name = {getattr(kind, "__name__", kind): value for kind, value in dtype.items()}
        others = by_name.get("others")
        dtype = by_name.get("Image", by_name.get("Tensor", others))
        at.options["target_dtypes"] = {name: by_name.get(name, others) for name in ("Mask", "BoundingBoxes")}
    scales = getattr(t, "scale", True)
    if dtype is None or at.form != "tensor" or (dtype == torch.uint8 and not at.floats):
        return []
    if dtype == torch.uint8 and scales and not at.normalized:
        at.floats = False
        return []
    if dtype not in DTYPES.values():
        raise NoNativeForm(f"augreg has no output of {dtype}")
    had_floats, at.floats, at.options["dtype"] = at.floats, True, dtype
    if scales or had_floats:
        return []
    at.normalized = True
    return [Normalize(0, 1, max_value=1)]


@rule("tv.SanitizeBoundingBoxes", becomes="")
def sanitize_boxes(t: Any, at: Context) -> list[Step]:
    """`Objects` drops the boxes that are smaller than its `min_size` or `min_area`."""
    at.options["sanitizes"] = {"min_size": t.min_size, "min_area": t.min_area}
    return []


@rule("tv.ClampBoundingBoxes", becomes="")
def clamp_boxes(t: Any, at: Context) -> list[Step]:
    """Boxes are always clipped to the image."""
    return []
