"""What Pillow leaves out of a PNG file (its bit depth), or stumbles over (its metadata)."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH, _COLOR_TYPE = 24, 25  # offsets in the file
_CHANNELS = {2: 3, 4: 2, 6: 4}  # by color type
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_END = b"\0\0\0\0IEND\xaeB`\x82"


def is_png(head: bytes) -> bool:
    return head.startswith(_SIGNATURE)


def depth(head: bytes) -> int:
    return head[_DEPTH]


def deep_channels(head: bytes) -> int:
    """How many channels the file has, if there are several of 16 bits, which Pillow cuts to 8. Otherwise 0."""
    return _CHANNELS.get(head[_COLOR_TYPE], 0) if depth(head) == 16 else 0


def without_metadata(data: bytes, kept: tuple[bytes, ...] = _PIXEL_CHUNKS) -> bytes:
    return b"".join(
        [_SIGNATURE, *(data[a:b] for kind, a, b in _chunks(io.BytesIO(data)) if kind in kept), _END]
    )


def repaired(data: bytes) -> bytes:
    """The file with no metadata but its orientation, where that is intact."""
    bare = without_metadata(data)
    for kind, start, end in _chunks(io.BytesIO(data)):
        chunk = data[start:end]
        says_orientation = kind == b"eXIf" or (kind == b"iTXt" and b"tiff:Orientation" in chunk)
        if says_orientation and chunk[-4:] == zlib.crc32(chunk[4:-4]).to_bytes(4):
            bare = bare[:-12] + chunk + _END
    return bare


def has_late_metadata(file: IO[bytes]) -> bool:
    """Whether a chunk that can hold an orientation follows the pixels, where only decoding finds it."""
    kinds = [kind for kind, _, _ in _chunks(file)]
    late = kinds[kinds.index(b"IDAT") :] if b"IDAT" in kinds else []
    return any(kind in (b"eXIf", b"tEXt", b"zTXt", b"iTXt") for kind in late)


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """The type, start and end of each."""
    start = file.seek(len(_SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", head)
        yield kind, start, start + length + 12
        start = file.seek(start + length + 12)
