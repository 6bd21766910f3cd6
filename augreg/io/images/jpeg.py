"""The short way through plain JPEG files, which are most of what a loader reads."""

import re
import struct

import numpy as np

from augreg.io.images.pil import ORIENTATIONS, check_size

_BASELINE_OR_PROGRESSIVE = (0xC0, 0xC1, 0xC2)
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')
# Below this side, two of libjpeg's scales can round to the same size, and it may pick the other.
_SMALLEST_REDUCED = 16

Decoded = tuple[np.ndarray, int, int, tuple[int, int]]


def decode(data: bytes, mode: str | None, factor: int) -> Decoded | None:
    """The stored pixels, the orientation, the factor used and the full stored size.

    Anything unusual or damaged gives None, so that Pillow alone decides what is readable.
    """
    plain = header(data)
    if plain is None:
        return None
    import simplejpeg  # here, so that a program without JPEG files never loads it

    height, width, channels, orientation = plain
    colorspace = "GRAY" if channels == 1 and mode != "RGB" else "RGB"
    if min(height, width) < _SMALLEST_REDUCED:
        factor = 1
    try:
        pixels = simplejpeg.decode_jpeg(
            data, colorspace, min_height=-(-height // factor), min_width=-(-width // factor)
        )
    except ValueError:
        return None
    return pixels, orientation, factor, (height, width)


def header(data: bytes) -> tuple[int, int, int, int] | None:
    """The stored height and width, the channels and the orientation, if this starts a plain JPEG."""
    if not data.startswith(b"\xff\xd8"):
        return None
    frame = exif = xmp = None
    at = 2
    try:
        while True:
            lead, marker, length = struct.unpack_from(">BBH", data, at)
            if lead != 0xFF or marker == 0xFF:
                return None
            if marker == _START_OF_SCAN:
                break
            if marker in _BASELINE_OR_PROGRESSIVE:
                frame = struct.unpack_from(">BHHB", data, at + 4)
            elif marker == _APP1:
                segment = data[at + 4 : at + 2 + length]
                if segment.startswith(b"Exif\0\0"):
                    exif = exif or _exif_orientation(segment[6:])
                elif match := _XMP_ORIENTATION.search(segment):
                    xmp = int(match[1])
            at += 2 + length
    except (struct.error, KeyError):
        return None
    if frame is None or frame[0] != 8 or frame[3] not in (1, 3) or 0 in frame:
        return None
    check_size(frame[1], frame[2])
    orientation = xmp if exif is None else exif
    return frame[1], frame[2], frame[3], orientation if orientation in ORIENTATIONS else 1


def _exif_orientation(tiff: bytes) -> int | None:
    order = {b"II": "<", b"MM": ">"}[tiff[:2]]
    (start,) = struct.unpack_from(order + "I", tiff, 4)
    (count,) = struct.unpack_from(order + "H", tiff, start)
    for at in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(order + "HH", tiff, at)
        if tag == 0x0112:
            return struct.unpack_from(order + {3: "H", 4: "I"}[kind], tiff, at + 8)[0]
    return None
