"""Samples as a file stores them, where Pillow would lose some, and how they become gray or RGB."""

import os
import warnings
from typing import NamedTuple

import numpy as np

from augreg.io.images.pil import check_16_bit_range, over_white

_FEW_LEVELS = 64
_SAMPLED_PIXELS = 1 << 16
_first_lossy: dict[tuple[str, str], str] = {}


class DepthWarning(UserWarning):
    """Eight bits keep too little of an image."""


class Bands(NamedTuple):
    """(H, W, C) samples, not yet upright. White is the highest value."""

    samples: np.ndarray
    colors: int  # how many of the first bands are gray (1) or RGB (3); 0 if the file does not say
    alpha: str = ""  # what the next band is: "straight", "premultiplied", or no alpha
    key: tuple[int, ...] | None = None  # the color that is transparent


def shown_dtype(stored: np.dtype, colors: int) -> np.dtype:
    if stored.kind == "f":
        return np.dtype(np.float32)
    return np.dtype(np.uint8 if colors == 3 or stored == np.uint8 else np.uint16)


def shown(bands: Bands, path: str) -> np.ndarray:
    """Opaque gray or RGB pixels."""
    samples, colors, alpha, key = bands
    if not colors:
        raise ValueError(f"it has {samples.shape[2]} bands that are not gray or RGB. Read it with mode=None")
    samples = samples[..., : colors + bool(alpha)]
    if samples.dtype not in (np.uint8, np.uint16):
        if samples.shape[2] > 1:
            raise ValueError(
                f"it holds {samples.dtype} samples in {samples.shape[2]} bands, so its white level is unknown. "
                "Read it with mode=None"
            )
        if samples.dtype.kind != "f":
            check_16_bit_range(samples, str(samples.dtype))
        return samples.astype(shown_dtype(samples.dtype, colors))
    if key is not None:
        samples = np.where((samples == key).all(-1, keepdims=True), np.iinfo(samples.dtype).max, samples)
    if colors == 3 and samples.dtype == np.uint16:
        _warn_of_lost_levels(bands.samples[..., :3], path)
        samples = (samples >> 8).astype(np.uint8)
    if alpha == "premultiplied":
        opacity = samples[..., -1:]
        return np.minimum(samples[..., :-1], opacity) + (np.iinfo(samples.dtype).max - opacity)
    return over_white(samples) if alpha else np.ascontiguousarray(samples)


def _warn_of_lost_levels(samples: np.ndarray, path: str) -> None:
    """A photo that spans the 16-bit range loses nothing that matters. A 12-bit sensor's output does."""
    step = max(1, int((samples.shape[0] * samples.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    used = np.bincount(samples[::step, ::step].ravel(), minlength=1 << 16) > 0
    before, after = int(used.sum()), int(used.reshape(256, 256).any(1).sum())
    if after <= _FEW_LEVELS and before >= 2 * after:
        # One text for a folder's files of one type, so that Python shows it once and not for every file.
        message = _first_lossy.setdefault(
            (os.path.dirname(path), os.path.splitext(path)[1]),  # noqa: PTH120, PTH122
            f"{path} has 16-bit color with little of its range in use, so {before:,} levels become {after} in "
            "8 bits. Read such files with mode=None to keep them as uint16, or rescale them",
        )
        warnings.warn(message, DepthWarning, stacklevel=2)
