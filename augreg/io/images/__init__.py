"""Image files and PIL images to channels-last pixels."""

import io
import os
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from augreg.core import checks
from augreg.io.images import jpeg, pil, png
from augreg.io.images.pil import from_pil as from_pil

MODES = ("RGB", "L")
FilePath = str | os.PathLike[str]
_HEAD = 1 << 17  # bytes; enough for a JPEG's header with the largest EXIF block
_SMALL_FILE = 1 << 26  # bytes; a larger file shows its header before it is read into memory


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


def read_image(path: FilePath, mode: str = "RGB") -> np.ndarray:
    """Read a file as a viewer would show it: (H, W, 3) for mode "RGB", (H, W, 1) for "L".

    The image is upright by EXIF, with transparency over white. The type is uint8, except that 16-bit
    gray is uint16 and float gray is float32. Gamma and ICC profiles are ignored. A file that can't
    be read is an OSError that names it.
    """
    if mode not in MODES:
        checks.choice("mode", mode, MODES)
    return read_reduced(path, mode, 1).pixels


def read_reduced(path: FilePath, mode: str | None, factor: int) -> Reduced:
    """Read at 1/factor of the size (1, 2, 4 or 8) if the file is a plain JPEG, otherwise in full.

    With mode None, gray stays gray and color stays color.
    """
    if factor not in (1, 2, 4, 8):
        raise ValueError(f"factor must be 1, 2, 4 or 8, not {factor!r}")
    with open(os.fspath(path), "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slow to build)
        if os.fstat(file.fileno()).st_size > _SMALL_FILE:
            read_header(path)
        data = file.read()
    try:
        decoded = jpeg.decode(data, mode, factor)
        pixels, orientation, factor, (height, width) = decoded or _decode_with_pillow(data)
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged input
        raise _unreadable(path, error) from error
    pixels = pil.to_mode(pil.upright(pixels, orientation), mode)
    transpose, rows, columns = pil.ORIENTATIONS[orientation]
    if transpose:
        height, width = width, height
    return Reduced(pixels, factor, (rows * (-height % factor), columns * (-width % factor)))


def image_size(path: FilePath) -> tuple[int, int]:
    """The upright (height, width), from the file's header."""
    return read_header(path)[:2]


def read_header(path: FilePath) -> Header:
    """The upright size and the type of the pixels that `read_image` would give."""
    with Path(path).open("rb") as file:
        try:
            return _header(file)
        except Exception as error:
            raise _unreadable(path, error) from error


def _header(file: IO[bytes]) -> Header:
    head = file.read(_HEAD)
    if plain := jpeg.header(head):
        height, width, _, orientation = plain
        return _turned(height, width, np.dtype(np.uint8), orientation)
    with _open(file) as image:
        height, width, dtype = image.height, image.width, pil.dtype_of(image)
        if image.format == "TIFF":  # Pillow has already turned its size
            return Header(height, width, dtype)
        if image.format == "PNG":
            dtype = np.dtype(np.uint16) if png.is_deep_gray_alpha(head) else dtype
            # The PNG class's own getexif() decodes every image, in case metadata follows it.
            exif = image.getexif() if png.has_late_metadata(file) else Image.Image.getexif(image)
        else:
            exif = image.getexif()
        return _turned(height, width, dtype, pil.orientation_of(exif))


def _turned(height: int, width: int, dtype: np.dtype, orientation: int) -> Header:
    return Header(width, height, dtype) if pil.ORIENTATIONS[orientation][0] else Header(height, width, dtype)


def _decode_with_pillow(data: bytes) -> jpeg.Decoded:
    with _open(io.BytesIO(data)) as image:
        pixels = png.pixels(image, data) if image.format == "PNG" else pil.stored_pixels(image)
        return pixels, pil.orientation_of(image.getexif()), 1, (image.height, image.width)


def _open(file: IO[bytes]) -> Image.Image:
    image = Image.open(file)
    if image.format == "EPS":  # loading one would run it in Ghostscript
        raise UnidentifiedImageError
    pil.check_size(image.height, image.width)
    return image


def _unreadable(path: FilePath, error: Exception) -> OSError:
    name = os.fspath(path)
    if isinstance(error, UnidentifiedImageError):
        if Path(name).stat().st_size == 0:
            cause = "the file is empty"
        elif name.lower().endswith((".heic", ".heif")):
            cause = "HEIC is not supported. Convert it to JPEG or PNG"
        else:
            cause = "it is damaged, or not a JPEG, PNG, TIFF, WebP, BMP, GIF or PPM image"
    elif isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        cause = f"it is too large, so shrink it or cut it into tiles. {error}"
    elif isinstance(error, MemoryError):
        cause = "there is not enough memory to decode it"
    else:
        cause = str(error) or type(error).__name__
    return OSError(f"can't read {name}: {cause}")
