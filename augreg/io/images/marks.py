"""The mark in the metadata of every picture that a command draws, by which it is never taken for data."""

import os

from PIL import ExifTags, Image

from augreg.io.files import PathLike, atomic_write

MARK = "A picture drawn by augreg"
_SEARCHED = 256  # bytes at each end of the file; WebP has its metadata last


def save_marked(picture: Image.Image, path: PathLike) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = MARK
    with atomic_write(path) as partial:
        picture.save(partial, quality=92, exif=exif)


def is_marked(path: PathLike) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slow to build)
            ends = file.read(_SEARCHED)
            if ends.startswith(b"RIFF"):
                file.seek(-_SEARCHED, os.SEEK_END)
                ends = file.read()
    except OSError:
        return False
    return MARK.encode() in ends
