"""The fast path for plain JPEG files, which are most of what a loader reads, and the repair of sound ones."""

import contextlib
import re
import struct

import numpy as np

from augreg.io.images.pil import ORIENTATIONS, check_size

_BASELINE_OR_PROGRESSIVE = (0xC0, 0xC1, 0xC2)
_PROGRESSIVE, _APP1, _START_OF_SCAN = 0xC2, 0xE1, 0xDA
_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # not APP0 and APP14, which name the color space
_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEGMENT_HEAD = struct.Struct(">BBH")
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
    try:
        frame, orientation = _frame_and_orientation(data)
    except (ValueError, struct.error):
        return None
    if frame is None or frame[0] != 8 or frame[3] not in (1, 3) or 0 in frame:
        return None
    check_size(frame[1], frame[2])
    return frame[1], frame[2], frame[3], orientation


def repaired(data: bytes) -> tuple[bytes, int] | None:
    """The file with an end marker and no metadata, and its orientation, if all its pixels are there."""
    import simplejpeg

    try:
        frame, orientation = _frame_and_orientation(data)
        segments = _segments(data)
        scans = data[segments[-1][1] :]
        kept = (data[start:end] for marker, start, end in segments[:-1] if marker not in _METADATA)
        bare = b"".join([_START, *kept, scans, _END])
        if frame is None or (
            any(s[0] == _PROGRESSIVE for s in segments) and not _has_every_scan(scans, frame[3])
        ):
            return None
        check_size(frame[1], frame[2])
        simplejpeg.decode_jpeg(bare, "CMYK" if frame[3] == 4 else "GRAY")  # Pillow would fill a gap with gray
    except (ValueError, struct.error, IndexError):
        return None
    return bare, orientation


def _segments(data: bytes) -> list[tuple[int, int, int]]:
    """The marker, start and end of each segment, up to the first scan's header."""
    if not data.startswith(_START):
        raise ValueError("not a JPEG file")
    segments = []
    at, marker = 2, 0
    while marker != _START_OF_SCAN:
        lead, marker, length = _SEGMENT_HEAD.unpack_from(data, at)
        if lead != 0xFF or marker == 0xFF:
            raise ValueError("stray bytes between segments")
        segments.append((marker, at, at := at + 2 + length))
    return segments


def _frame_and_orientation(data: bytes) -> tuple[tuple[int, ...] | None, int]:
    """The frame is (bits, height, width, channels)."""
    frame = exif = xmp = None
    for marker, start, end in _segments(data):
        if marker in _BASELINE_OR_PROGRESSIVE:
            frame = struct.unpack_from(">BHHB", data, start + 4)
        elif marker == _APP1:
            segment = data[start + 4 : end]
            if segment.startswith(b"Exif\0\0"):
                with contextlib.suppress(struct.error, KeyError):  # garbage says nothing about the pixels
                    exif = exif or _exif_orientation(segment[6:])
            elif match := _XMP_ORIENTATION.search(segment):
                xmp = int(match[1])
    orientation = xmp if exif is None else exif
    return frame, orientation if orientation in ORIENTATIONS else 1


def _has_every_scan(scans: bytes, channels: int) -> bool:
    """A progressive file that is cut between two scans decodes without complaint, but blurred."""
    finished = set()
    for match in re.finditer(b"\xff\xda", scans):
        count = scans[match.start() + 4]
        fields = scans[match.start() + 5 : match.start() + 8 + 2 * count]
        first, last, bits = fields[-3:]
        if bits & 0x0F == 0:  # the scan brings the lowest bit of its coefficients
            finished |= {(channel, at) for channel in fields[:-3:2] for at in range(first, last + 1)}
    return len(finished) == 64 * channels


def _exif_orientation(tiff: bytes) -> int | None:
    order = {b"II": "<", b"MM": ">"}[tiff[:2]]
    (start,) = struct.unpack_from(order + "I", tiff, 4)
    (count,) = struct.unpack_from(order + "H", tiff, start)
    for at in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(order + "HH", tiff, at)
        if tag == 0x0112:
            return struct.unpack_from(order + {3: "H", 4: "I"}[kind], tiff, at + 8)[0]
    return None
