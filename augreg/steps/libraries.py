"""What is known of other libraries' transforms, without importing any library."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

_PREFIXES = {"albumentations": "A", "torchvision": "tv", "timm": "timm"}


def _named(**by_library: str) -> set[str]:
    return {f"{prefix}.{name}" for prefix, names in by_library.items() for name in names.split()}


# Those that leave every pixel where it is, besides albumentations' ImageOnlyTransforms.
_IN_PLACE = _named(
    A="""CoarseDropout ConstrainedCoarseDropout Erasing FrequencyMasking GridDropout MaskDropout Morphological NoOp
    PixelDropout TimeMasking ToTensorV2 XYMasking""",
    tv="""ColorJitter ConvertImageDtype GaussianBlur GaussianNoise Grayscale JPEG LinearTransformation Normalize
    PILToTensor RGB RandomAdjustSharpness RandomAutocontrast RandomChannelPermutation RandomEqualize RandomErasing
    RandomGrayscale RandomInvert RandomPhotometricDistort RandomPosterize RandomSolarize ToDtype ToImage ToPILImage
    ToTensor""",
    timm="RandomErasing ToNumpy ToTensor",
)
# Those that can't mirror or rotate anything. Any other is kept from guarded classes.
_UPRIGHT = _IN_PLACE | _named(
    A="""AtLeastOneBBoxRandomCrop BBoxSafeRandomCrop CenterCrop Crop CropAndPad CropNonEmptyMaskIfExists
    LongestMaxSize Pad PadIfNeeded RandomCrop RandomCropFromBorders RandomResizedCrop RandomScale RandomSizedCrop Resize
    SmallestMaxSize""",
    tv="""CenterCrop Pad RandomCrop RandomIoUCrop RandomResize RandomResizedCrop RandomShortestSize RandomZoomOut Resize
    ScaleJitter""",
    timm="CenterCropOrPad RandomCropOrPad RandomResizedCropAndInterpolation ResizeKeepRatio TrimBorder",
)
_DETERMINISTIC = _named(
    A="""AutoContrast CenterCrop Crop Equalize FromFloat InvertImg Normalize Pad PadIfNeeded Resize ToFloat ToGray ToRGB
    ToTensorV2""",
    tv="""CenterCrop ClampKeyPoints ConvertBoundingBoxFormat ConvertImageDtype Grayscale LinearTransformation Normalize
    Pad RGB Resize SanitizeKeyPoints SetClampingMode ToDtype ToPILImage""",
    timm="CenterCropOrPad ToTensor TrimBorder",
)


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


def members(transform: object) -> list[Any] | None:
    """The transforms inside a Compose or a choice of any library, or None if it is neither."""
    if name_of(transform) == "nn.Sequential":
        return list(transform)  # type: ignore[call-overload]
    inside = getattr(transform, "transforms", None)
    is_container = library_of(type(transform)) or is_albumentations(transform)
    return list(inside) if is_container and inside is not None else None


def leaves(transform: object) -> Iterator[Any]:
    if (inside := members(transform)) is None:
        yield transform
    for member in inside or ():
        yield from leaves(member)


def may_move_pixels(transform: object) -> bool:
    return not all(_is_image_only(leaf) or name_of(leaf) in _IN_PLACE for leaf in leaves(transform))


def may_reorient(transform: object) -> bool:
    """A user's own code may do anything."""
    return not all(
        library_of(type(leaf)) and (_is_image_only(leaf) or name_of(leaf) in _UPRIGHT)
        for leaf in leaves(transform)
    )


def is_preprocessing(transform: object) -> bool:
    """Whether it is known to draw nothing."""
    if getattr(transform, "p", 1) != 1 or getattr(transform, "position", None) == "random":
        return False
    if name_of(transform) in ("A.LongestMaxSize", "A.SmallestMaxSize"):
        return not isinstance(getattr(transform, "max_size", None), list | tuple)
    return name_of(transform) in _DETERMINISTIC


def _is_image_only(leaf: object) -> bool:
    return any(library_of(kind) and kind.__name__ == "ImageOnlyTransform" for kind in type(leaf).__mro__)
