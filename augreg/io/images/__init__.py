"""Image files and PIL images to channels-last pixels."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from augreg.core import checks
from augreg.io.images import decoders, pil, volumes
from augreg.io.images.bands import DepthWarning
from augreg.io.images.pil import from_pil as from_pil
from augreg.io.images.shrink import resized
from augreg.io.images.shrink import shrunk_size as shrunk_size

MODES = ("RGB", "L")
GRAY_OR_RGB = "gray or RGB"  # a mode for augreg's own use: as a viewer shows the file, but gray stays gray
FilePath = str | os.PathLike[str]
_SMALL_FILE = 1 << 26  # bytes; a larger file shows its header before it is read into memory
_SIGNATURES = {
    b"\xff\xd8\xff": "JPEG",
    b"\x89PNG": "PNG",
    b"GIF8": "GIF",
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "TIFF"),
}


class Reduced(NamedTuple):
    """Upright pixels at 1/factor of the full size, each side rounded up.

    With pixel corners at whole numbers, the full image's point (y, x) lies here at
    ((y + offset[0]) / factor, (x + offset[1]) / factor). The offset is zero unless an EXIF flip has
    moved the partial last block to the top or the left.
    """

    pixels: np.ndarray
    factor: int
    offset: tuple[int, int]


class Header(NamedTuple):
    height: int
    width: int
    dtype: np.dtype
    channels: int


def read_image(path: FilePath, mode: str | None = "RGB") -> np.ndarray:
    """Read a file as an upright (H, W, C) array. A file that can't be read is an OSError that names it.

    Args:
        path: The file, in any common format. Gamma and ICC profiles are ignored.
        mode: "RGB" and "L" give three channels or one, as a viewer would show the file, with transparency over white.
            The type is uint8, except that 16-bit gray is uint16 and float gray is float32. None gives all the bands
            in their stored type, with a palette expanded and white as the highest value.

    Examples:
        >>> ar.read_image("samples/letters/b/00.png", "L").shape
        (32, 32, 1)
    """
    return read_reduced(path, check_mode(mode), 1).pixels


def check_mode(mode: str | None) -> str | None:
    if mode is None or (isinstance(mode, str) and mode in MODES):
        return mode
    raise ValueError(
        f"mode must be one of 'RGB', 'L' or None, not {checks.show(mode)}.{checks.suggest(mode, MODES)}"
    )


def read_reduced(path: FilePath, mode: str | None, factor: int) -> Reduced:
    """Read at 1/factor of the size (1, 2, 4 or 8) if the file is a plain JPEG, otherwise in full."""
    if factor not in (1, 2, 4, 8):
        raise ValueError(f"factor must be 1, 2, 4 or 8, not {factor!r}")
    name = os.fspath(path)
    with open(name, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slow to build)
        if os.fstat(file.fileno()).st_size > _SMALL_FILE:
            read_header(path, mode)
        data = file.read()
    try:
        pixels, orientation, factor, (height, width) = decoders.decode(data, name, mode, factor)
    except DepthWarning:  # where the caller has made warnings errors
        raise
    except Exception as error:  # the decoders raise a dozen types on damaged input
        raise _unreadable(path, error) from error
    pixels = pil.to_mode(pil.upright(pixels, orientation), mode)
    transpose, rows, columns = pil.ORIENTATIONS[orientation]
    if transpose:
        height, width = width, height
    return Reduced(pixels, factor, (rows * (-height % factor), columns * (-width % factor)))


def read_shrunk(path: FilePath, mode: str | None, max_side: int | None, rough: bool = False) -> np.ndarray:
    """Read with no side over `max_side`.

    A JPEG is decoded at the smallest scale that is twice the final size or more, or with `rough`, once.
    """
    if max_side is None:
        return read_reduced(path, mode, 1).pixels
    height, width = image_size(path)
    spare = max(height, width) / max_side / (1 if rough else 2)
    pixels, factor, (top, left) = read_reduced(path, mode, next((f for f in (8, 4, 2) if f <= spare), 1))
    if factor == 1:
        height, width = pixels.shape[:2]
    size = shrunk_size(height, width, max_side)
    if size == (height, width):
        return pixels
    return resized(
        pixels, *size, (left / factor, top / factor, (left + width) / factor, (top + height) / factor)
    )


def image_size(path: FilePath) -> tuple[int, int]:
    """The upright (height, width), from the file's header."""
    return read_header(path)[:2]


def read_header(path: FilePath, mode: str | None = "RGB") -> Header:
    """The upright size, the type and the number of channels that `read_image` would give."""
    return _header_and_orientation(path, mode)[0]


def exif_orientation(path: FilePath) -> int:
    """The one that `read_image` undoes, from 1 to 8."""
    return _header_and_orientation(path, "RGB")[1]


def _header_and_orientation(path: FilePath, mode: str | None) -> tuple[Header, int]:
    with Path(path).open("rb") as file:
        try:
            (height, width, channels, dtype), orientation = decoders.layout(file, mode is None)
        except Exception as error:
            raise _unreadable(path, error) from error
    if pil.ORIENTATIONS[orientation][0]:
        height, width = width, height
    return Header(height, width, dtype, {"RGB": 3, "L": 1}.get(mode or "", channels)), orientation


def _unreadable(path: FilePath, error: Exception) -> OSError:
    name = os.fspath(path)
    if isinstance(error, UnidentifiedImageError):
        with Path(name).open("rb") as file:
            cause = _not_an_image(name, file.read(volumes.HEAD))
    elif isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        cause = f"it is too large, so shrink it or cut it into tiles. {error}"
    elif isinstance(error, MemoryError):
        cause = "there is not enough memory to decode it"
    else:
        cause = str(error) or type(error).__name__
    return OSError(f"can't read {name}: {cause}")


def _not_an_image(name: str, head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the image. Run 'git lfs pull'"
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page, not an image. Download it again"
    if volume := volumes.kind_of(name, head):
        return f"it is a {volume} file. {volumes.NOT_SUPPORTED}"
    if head[4:11] in (b"ftyphei", b"ftyphev", b"ftypmif") or name.lower().endswith((".heic", ".heif")):
        return "HEIC is not supported. Convert it to JPEG or PNG"
    if kind := next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), None):
        return f"it is a {kind} file that is damaged, or of a kind that is not supported"
    return "it is damaged, or not a JPEG, PNG, TIFF, WebP, BMP, GIF or PPM image"
