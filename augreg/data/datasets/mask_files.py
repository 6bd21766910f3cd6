"""From a mask's file to class indexes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from augreg.core.checks import integer, is_number, show
from augreg.data.datasets import frames
from augreg.data.datasets.cache import PixelCache
from augreg.io.images import Header, pil, shrunk_size
from augreg.steps.arguments import several

MaskMapping = Mapping[int | tuple[int, int, int], int]
VOC_VOID = 0xE0E0C0  # the color that VOC's palette gives 255


def is_lossy(path: str) -> bool:
    return path.lower().endswith((".jpg", ".jpeg"))


def read_stored(path: str, as_colors: bool = False, max_side: int | None = None) -> np.ndarray:
    """(H, W, bands), upright. A palette image gives its indexes, unless it is read `as_colors`."""
    try:
        with Image.open(path) as image:
            if image.format == "EPS":  # loading one would run it in Ghostscript
                raise ValueError("it is no image")
            pil.check_size(image.height, image.width)
            pixels = pil.upright(_bands(image, as_colors), pil.orientation_of(image))
    except Exception as error:  # Pillow raises a dozen types on damaged input
        raise OSError(f"can't read the mask {path}: {error}") from error
    return frames.shrunk_mask(pixels, shrunk_size(pixels.shape[0], pixels.shape[1], max_side))


def _bands(image: Image.Image, as_colors: bool) -> np.ndarray:
    pixels = np.atleast_3d(np.array(image.convert("RGB") if as_colors else image))
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels  # Pillow stores True as 255


class MaskCache(PixelCache):
    """Holds what `read_stored` gives. Its `mode` is "colors" or "indexes"."""

    def _decode(self, path: str) -> np.ndarray:
        return np.ascontiguousarray(read_stored(path, self.mode == "colors", self.max_side))

    def _header(self, path: str) -> Header:
        try:
            with Image.open(Path(path)) as image:
                pil.check_size(image.height, image.width)
                size = frames.turned((image.height, image.width), pil.orientation_of(image))
                sample = _bands(Image.new(image.mode, (1, 1)), self.mode == "colors")
        except Exception as error:
            raise OSError(path) from error
        return Header(*size, sample.dtype, sample.shape[2])


def packed(colors: np.ndarray) -> np.ndarray:
    """Each RGB color as one number."""
    return colors[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def plain_values(stored: np.ndarray, path: str, opaque: int) -> np.ndarray:
    """(H, W) from a mask that holds no colors. Where only its alpha band has a shape, that gets the value `opaque`."""
    if stored.dtype.kind == "f":
        raise ValueError(f"the mask {path} holds floats, and class indexes are integers")
    if (
        stored.shape[2] in (2, 4)
        and stored[..., -1].min() < 128
        and (stored[..., :-1] == stored[0, 0, :-1]).all()
    ):
        return (stored[..., -1] >= 128) * np.uint8(opaque)
    if stored.shape[2] >= 3 and not is_gray(stored, tolerance=32 * is_lossy(path)):
        raise ValueError(
            f"the mask {path} holds colors, not class indexes. Give mapping={{(red, green, blue): index, …}}"
        )
    return np.ascontiguousarray(stored[..., 0])


def is_gray(stored: np.ndarray, tolerance: int = 0) -> bool:
    return all(np.abs(stored[..., at].astype(np.int16) - stored[..., 0]).max() <= tolerance for at in (1, 2))


def mapped(values: np.ndarray, mapping: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The classes, with other values unchanged, and where the values were in `mapping`."""
    stored, indexes = np.array(sorted(mapping.items())).T
    places = stored.searchsorted(values).clip(max=len(stored) - 1)
    known = stored[places] == values
    return np.where(known, indexes[places], values), known


def nearest(values: np.ndarray, allowed: list[int], are_colors: bool) -> np.ndarray:
    """Undoes a JPEG's noise."""
    present, inverse = np.unique(values, return_inverse=True)
    shifts = [16, 8, 0] if are_colors else [0]
    ours, theirs = ((np.array(some, np.int32)[:, None] >> shifts) & 255 for some in (present, allowed))
    distances = np.stack([((ours - one) ** 2).sum(1) for one in theirs])
    return np.array(allowed)[distances.argmin(0)][inverse].reshape(values.shape)


def checked_mapping(mapping: MaskMapping) -> tuple[dict[int, int], bool]:
    """With each color as one number, and whether the keys are colors."""
    if not isinstance(mapping, Mapping) or len(kinds := {is_number(key) for key in mapping}) > 1:
        raise TypeError(f"mapping must have only values or only RGB colors as its keys, not {show(mapping)}")
    checked = {}
    for key, index in mapping.items():
        color = () if is_number(key) else several("a color in mapping", key, 0, 255, integer)
        if not is_number(key) and len(color) != 3:
            raise ValueError(f"a color in mapping must be (red, green, blue), not {show(key)}")
        stored = int.from_bytes(color) if color else integer("a value in mapping", key)
        checked[stored] = integer("a class in mapping", index)
    return checked, kinds == {False}


def distinct(mask: np.ndarray) -> list[int]:
    """Masks are mostly long runs of one class, and only each run's first pixel need be sorted."""
    flat = mask.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist()
