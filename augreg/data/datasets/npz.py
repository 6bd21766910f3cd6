"""Reading a data set from an .npz file, however its arrays were saved."""

import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from augreg.core import limits
from augreg.data.datasets.npz_labels import class_indexes

MAX_BYTES = 8 << 30  # of all the arrays, unpacked
_SPLITS = ("train", "val", "test")
_AXES = {"x": "x|images?|imgs?|data|inputs?", "y": "y|labels?|targets?"}
_SPLIT_WORDS = {"train": "train|training", "val": "val|valid|validation|dev", "test": "test|testing"}
_MAX_CHANNELS = 4
_ROUNDING = 1e-3  # how far past 0..1 the arithmetic of a resize or a color conversion may stray


def read_npz(path: Path) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], list[str]]:
    """(N, H, W, C) images and int64 labels for each of "train", "val" and "test" present, and the classes."""
    members: dict[str, str] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive.namelist())
            arrays = _read_arrays(archive, members)
        splits = [split for split in _SPLITS if len(arrays.get(f"x_{split}", ()))]
        if "train" not in splits:
            raise ValueError("x_train has no images")
        images = _same_scale({f"x_{s}": _channels_last(f"x_{s}", arrays[f"x_{s}"]) for s in splits})
        labels, classes = class_indexes({f"y_{s}": arrays[f"y_{s}"] for s in splits}, arrays.get("classes"))
        for split in splits:
            x, y = images[f"x_{split}"], labels[f"y_{split}"]
            if len(x) != len(y):
                raise ValueError(f"x_{split} has {len(x):,} images, but y_{split} has {len(y):,} labels")
            if x.shape[3] != images["x_train"].shape[3]:
                raise ValueError(
                    f"x_{split} has {x.shape[3]} channels, but x_train has {images['x_train'].shape[3]}"
                )
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise OSError(f"{path} is damaged or not an .npz file ({error}). Save it with np.savez") from error
    except MemoryError as error:
        raise ValueError(f"{path} does not fit in memory. Use a folder of image files instead") from error
    except ValueError as error:
        own = {key: name.removesuffix(".npy") for key, name in members.items()}
        message = re.sub(r"\b[xy]_(train|val|test)\b", lambda key: own.get(key[0], key[0]), str(error))
        raise ValueError(f"{path}: {message}") from error
    return {split: (images[f"x_{split}"], labels[f"y_{split}"]) for split in splits}, classes


def _members(names: list[str]) -> dict[str, str]:
    """Which file in the archive is x_train, y_train and so on."""
    found = {name.removesuffix(".npy"): name for name in names}
    members: dict[str, str] = {}
    has_splits = any(_standard_key(key) not in (None, "x", "y", "classes") for key in found)
    standard = {key.lower() for key in found}
    for key, name in found.items():
        role = _standard_key(key)
        if role in ("x", "y"):
            role = None if has_splits else f"{role}_train"
        if role is None or (role != key.lower() and role in standard):
            continue
        if role in members and role != key.lower():
            raise ValueError(
                f"{members[role].removesuffix('.npy')} and {key} could both be {role}. Rename one"
            )
        members[role] = name
    for split in _SPLITS:
        missing = [key for key in (f"x_{split}", f"y_{split}") if key not in members]
        alone = members.get(f"x_{split}") or members.get(f"y_{split}") or ""
        if len(missing) == 1 and split != "train" and not re.fullmatch(rf"(?i)[xy]_{split}(\.npy)?", alone):
            warnings.warn(f"there is no {missing[0]} to go with {alone}, so it is left out", stacklevel=3)
            members = {key: name for key, name in members.items() if name != alone}
        elif len(missing) == 1 or (missing and split == "train"):
            raise ValueError(
                f"there is no {' or '.join(missing)} among its arrays ({', '.join(list(found)[:12])}). "
                "Save it as np.savez(path, x_train=images, y_train=labels)"
            )
    return members


def _standard_key(key: str) -> str | None:
    """x_train for train_images or trainX, and plain x for images."""
    word = re.sub(r"[ _-]", "", key.lower())
    if word == "classes":
        return "classes"
    for axis, axis_words in _AXES.items():
        if re.fullmatch(axis_words, word):
            return axis
        for split, words in _SPLIT_WORDS.items():
            if re.fullmatch(f"({axis_words})({words})|({words})({axis_words})", word):
                return f"{axis}_{split}"
    return None


def _read_arrays(archive: zipfile.ZipFile, members: dict[str, str]) -> dict[str, np.ndarray]:
    total = sum(_declared_bytes(archive, key, name) for key, name in members.items())
    if total > MAX_BYTES:
        raise ValueError(
            f"its arrays unpack to {total / 2**30:,.1f} GiB, over the limit of {MAX_BYTES >> 30} GiB. "
            "Use a folder of image files instead"
        )
    arrays = {}
    for key, name in members.items():
        with archive.open(name) as file:
            arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def _declared_bytes(archive: zipfile.ZipFile, key: str, name: str) -> int:
    with archive.open(name) as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
    if dtype.hasobject:
        fix = "Use a folder for images of mixed sizes" if key[0] == "x" else f"Save {key}.astype(str)"
        raise ValueError(f"{key} holds pickled Python objects, which are unsafe to load. {fix}")
    if not shape:
        raise ValueError(f"{key} is a single value, where a list is needed")
    if key[0] == "x" and math.prod(shape[1:]) > _MAX_CHANNELS * limits.MAX_IMAGE_PIXELS:
        raise ValueError(
            f"{key} has shape {shape}, over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels each"
        )
    return math.prod(shape) * max(dtype.itemsize, 1)


def _channels_last(key: str, images: np.ndarray) -> np.ndarray:
    shape = images.shape
    if images.ndim not in (3, 4) or 0 in shape:
        raise ValueError(
            f"{key} has shape {shape}. Reshape it to (N, height, width) or (N, height, width, C)"
        )
    if images.ndim == 3:
        return images[..., None]
    first, last = shape[1] <= _MAX_CHANNELS, shape[3] <= _MAX_CHANNELS
    if first and last:  # a tiny image; gray and RGB are the only likely readings
        first, last = shape[1] in (1, 3), shape[3] in (1, 3)
    if first == last:
        raise ValueError(
            f"{key} has shape {shape}, so it is unclear which axis holds the channels. Exactly one of "
            f"the second and the last must be 1 to {_MAX_CHANNELS} long"
        )
    return images.transpose(0, 2, 3, 1) if first else images


def _same_scale(splits: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Bytes wherever the values are bytes in disguise, so that every way of saving gives one result."""
    for key, images in splits.items():
        if images.dtype.kind not in "buif":
            raise ValueError(f"{key} holds {images.dtype} values, not pixels. Save it as uint8")
    whites = {key: _white_level(key, images) for key, images in splits.items()}
    # One dark split must not be read on another scale than its brighter siblings of the same type.
    return {
        key: _scaled(images, max(whites[other] for other in splits if splits[other].dtype == images.dtype))
        for key, images in splits.items()
    }


def _white_level(key: str, images: np.ndarray) -> int:
    low, high = float(images.min()), float(images.max())
    if not math.isfinite(low + high):
        raise ValueError(f"{key} holds NaN or infinite values. Remove or replace them")
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 1
    if low >= 0 and high <= 255 and (high > 127 or _whole(images, 1)):
        return 255
    if images.dtype.kind == "u" and images.itemsize == 2:
        return 65535
    raise ValueError(
        f"{key} holds {images.dtype} values from {low:g} to {high:g}, so black and white are unknown. "
        "Save it before normalizing, as 0..255 or as floats in 0..1"
    )


def _scaled(images: np.ndarray, white: int) -> np.ndarray:
    if white == 65535:
        return np.ascontiguousarray(images, np.uint16)
    if white == 255 and images.dtype.kind != "f":
        return np.ascontiguousarray(images, np.uint8)
    as_bytes = _whole(images, 255 / white)
    scaled = np.empty(images.shape, np.uint8 if as_bytes else np.float32)
    for source, target in zip(_chunks(images), _chunks(scaled), strict=True):
        unit = (source.astype(np.float32) / white).clip(0, 1)
        target[...] = np.rint(unit * 255) if as_bytes else unit
    return scaled


def _whole(images: np.ndarray, factor: float) -> bool:
    if images.dtype.kind != "f":
        return True
    tolerance = 0.07 if images.itemsize == 2 else 1e-3  # float16 holds k/255 only this closely
    values = (chunk.astype(np.float32) * factor for chunk in _chunks(images))
    return all(np.abs(chunk - np.rint(chunk)).max() <= tolerance for chunk in values)


def _chunks(images: np.ndarray) -> Iterator[np.ndarray]:
    """A few million values at a time, to keep temporaries small."""
    step = max(1, (1 << 22) // images[0].size)
    return (images[start : start + step] for start in range(0, len(images), step))
