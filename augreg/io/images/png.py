"""What Pillow leaves out of a PNG file: its bit depth, and the low bytes of 16-bit samples."""

import io
import struct
from typing import IO

import numpy as np
from PIL import Image

from augreg.io.images.pil import over_white, stored_pixels

_DEPTH_AND_COLOR_TYPE = slice(24, 26)
_GRAY_ALPHA_16, _COLOR_16 = b"\x10\x04", b"\x10\x02"


def is_deep_gray_alpha(head: bytes) -> bool:
    return head[_DEPTH_AND_COLOR_TYPE] == _GRAY_ALPHA_16


def pixels(image: Image.Image, data: bytes) -> np.ndarray:
    """Opaque pixels in stored order, where `image` was opened from `data`."""
    if is_deep_gray_alpha(data):
        return over_white(_unpacked(data, "RGBA").view(">u2").astype(np.uint16))
    if data[_DEPTH_AND_COLOR_TYPE] == _COLOR_16 and "transparency" in image.info:
        # Only the exact 16-bit color is transparent, not the others that share its high bytes.
        high = np.array(image)
        samples = high.astype(np.uint16) << 8 | _unpacked(data, "RGB;16L")
        high[(samples == image.info["transparency"]).all(-1)] = 255
        return high
    return stored_pixels(image, depth=data[_DEPTH_AND_COLOR_TYPE][0])


def has_late_metadata(file: IO[bytes]) -> bool:
    """Whether a chunk that can hold an orientation follows the pixels, where only decoding finds it."""
    file.seek(8)
    after_pixels = False
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        after_pixels |= kind == b"IDAT"
        if after_pixels and kind in (b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
            return True
        file.seek(length + 4, io.SEEK_CUR)
    return False


def _unpacked(data: bytes, rawmode: str) -> np.ndarray:
    """Decode with another layout of the same bytes per pixel."""
    with Image.open(io.BytesIO(data)) as image:
        image.tile = [tile._replace(args=rawmode) for tile in image.tile]
        return np.asarray(image)
