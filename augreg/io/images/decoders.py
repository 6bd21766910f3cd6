"""Which library reads a file: simplejpeg, tifffile, imagecodecs or Pillow."""

import io
from collections.abc import Callable
from typing import IO, NamedTuple, TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from augreg.io.images import bands, deep_color, jpeg, pil, png, tiff
from augreg.io.images.bands import Bands

_HEAD = 1 << 17  # bytes; enough for a JPEG's header with the largest EXIF block
Result = TypeVar("Result")


class Layout(NamedTuple):
    """Of the pixels before they are set upright. Unless they are read as stored, `channels` is 1 or 3."""

    height: int
    width: int
    channels: int
    dtype: np.dtype


def decode(data: bytes, path: str, mode: str | None, factor: int) -> jpeg.Decoded:
    """The pixels, not yet upright, their orientation, the factor used and the full stored size."""
    if decoded := jpeg.decode(data, mode, factor):
        return decoded

    def with_pillow(image: ImageFile, file: IO[bytes]) -> np.ndarray | Bands:
        if deep := deep_color.read(image, data, mode is None):
            if image.format == "PNG" and png.has_late_metadata(file):
                image.load()
            return deep
        if mode is None:
            return pil.stored_pixels(image)
        return pil.opaque_pixels(image, png.depth(data) if image.format == "PNG" else None)

    with tiff.opened(io.BytesIO(data), data, mode is None) as opened:
        result, orientation = (
            (opened.read(), opened.orientation) if opened else _forgiving(io.BytesIO(data), with_pillow)
        )
    if isinstance(result, Bands):
        result = result.samples if mode is None else bands.shown(result, path)
    return result, orientation, 1, (result.shape[0], result.shape[1])


def layout(file: IO[bytes], as_stored: bool) -> tuple[Layout, int]:
    """What `decode` would give, and the orientation, from the header wherever that tells."""
    head = file.read(_HEAD)
    if plain := jpeg.header(head):
        return Layout(*plain[:3], np.dtype(np.uint8)), plain[3]

    def of_bands(height: int, width: int, channels: int, dtype: np.dtype, colors: int) -> Layout:
        if as_stored:
            return Layout(height, width, channels, dtype)
        return Layout(height, width, colors or 3, bands.shown_dtype(dtype, colors))

    def with_pillow(image: ImageFile, file: IO[bytes]) -> Layout:
        size = image.height, image.width
        if image.format == "PNG":
            if png.has_late_metadata(file):
                image.load()
            if channels := png.deep_channels(head):
                return of_bands(*size, channels, np.dtype(np.uint16), 1 if channels == 2 else 3)
        elif as_stored and image.format in ("PPM", "JPEG2000", "AVIF"):
            file.seek(0)
            if deep := deep_color.read(image, file.read(), as_stored):
                return Layout(*size, deep.samples.shape[2], deep.samples.dtype)
        if as_stored:
            return Layout(*size, *pil.stored_layout(image))
        return Layout(*size, 1 if Image.getmodebase(image.mode) == "L" else 3, pil.dtype_of(image))

    with tiff.opened(file, head, as_stored) as opened:
        if opened:
            pil.check_size(opened.height, opened.width)
            found = of_bands(opened.height, opened.width, opened.channels, opened.dtype, opened.colors)
            return found, opened.orientation
    return _forgiving(file, with_pillow)


def _forgiving(file: IO[bytes], read: Callable[[ImageFile, IO[bytes]], Result]) -> tuple[Result, int]:
    """Pillow gives up on a file for its metadata or its end marker, so it gets a second try without them."""
    try:
        return _with_pillow(file, read)
    except (MemoryError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise
    except Exception:
        file.seek(0)
        head = file.read(8)
        if png.is_png(head):
            return _with_pillow(io.BytesIO(png.repaired(head + file.read())), read)
        if head.startswith(b"\xff\xd8") and (repaired := jpeg.repaired(head + file.read())):
            return _with_pillow(io.BytesIO(repaired[0]), read)[0], repaired[1]
        raise


def _with_pillow(file: IO[bytes], read: Callable[[ImageFile, IO[bytes]], Result]) -> tuple[Result, int]:
    file.seek(0)
    with Image.open(file) as image:
        if image.format == "EPS":  # loading one would run it in Ghostscript
            raise UnidentifiedImageError
        pil.check_size(image.height, image.width)
        result = read(image, file)
        # Pillow sets a TIFF upright by itself.
        return result, 1 if image.format == "TIFF" else pil.orientation_of(image)
