"""Files with more than 8 bits in each of several channels, which Pillow would cut to 8."""

import logging

import numpy as np
from PIL import ImageFile

from augreg.io.images import png
from augreg.io.images.bands import Bands

_JPEG_2000_SIZES, _JPEG_2000_DEPTH = b"\xff\x4f\xff\x51", 42  # a marker, and an offset from it
_AVIF_CODEC, _AVIF_FLAGS, _AVIF_DEEP, _AVIF_TWELVE = b"av1C", 6, 0x40, 0x20

# libpng logs this for every interlaced file, which it then reads correctly.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace handling" not in record.getMessage())


def read(image: ImageFile.ImageFile, data: bytes, as_stored: bool) -> Bands | None:
    """uint16 samples with 65535 as white, or None if Pillow loses nothing. `image` is `data`, opened."""
    white = _white_level(image, data, as_stored)
    if white <= 255:
        return None
    import imagecodecs  # here, so that a program without such files never loads it

    if image.format == "PNG":
        samples = imagecodecs.png_decode(png.without_metadata(data, (b"IHDR", b"IDAT")))
    elif image.format == "JPEG2000":
        samples = imagecodecs.jpeg2k_decode(data)
    elif image.format == "AVIF":
        samples = imagecodecs.avif_decode(data, index=0)
    else:
        samples = np.frombuffer(data, ">u2", 3 * image.height * image.width, image.tile[0].offset)
    samples = samples.reshape(image.height, image.width, -1)
    if white != 65535:
        samples = np.rint(samples * (65535 / white)).clip(0, 65535)
    channels = samples.shape[2]
    alpha = "" if channels % 2 else "straight"
    return Bands(samples.astype(np.uint16), 1 if channels < 3 else 3, alpha, image.info.get("transparency"))


def _white_level(image: ImageFile.ImageFile, data: bytes, as_stored: bool) -> int:
    if image.format == "PNG" and png.deep_channels(data):
        return 65535
    if image.format == "PPM" and data.startswith(b"P6") and image.tile[0].codec_name == "ppm":
        return int(image.tile[0].args[-1])  # type: ignore[index]
    if image.format == "JPEG2000" and image.mode in ("LA", "RGB", "RGBA"):
        bits = data[data.index(_JPEG_2000_SIZES) + _JPEG_2000_DEPTH] + 1
        return 2**bits - 1 if bits <= 16 else 0
    if image.format == "AVIF" and as_stored:  # AVIF holds photos, which lose nothing that matters in 8 bits
        flags = data[data.index(_AVIF_CODEC) + _AVIF_FLAGS]
        return (4095 if flags & _AVIF_TWELVE else 1023) if flags & _AVIF_DEEP else 0
    return 0
