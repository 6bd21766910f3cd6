"""Gray, RGB and multi-band TIFF files, through tifffile. Pillow refuses or misreads many of them."""

import contextlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from augreg.core import limits
from augreg.io.images.bands import Bands
from augreg.io.images.pil import ORIENTATIONS, check_size

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5
_UNCOMPRESSED, _OLD_JPEG = 1, 6
_ORIENTATION_TAG = 274
_MOST_RGB_BANDS = 6  # with more, the first three are unlikely to be red, green and blue
_MOST_UNMARKED_BANDS = 16


class Tiff:
    """The file's first image. `height`, `width` and `channels` are as stored."""

    def __init__(self, file: Any, as_stored: bool) -> None:
        self._size = file.filehandle.size
        self._page = page = file.pages.first
        self.height, self.width, self.channels = page.imagelength, page.imagewidth, page.samplesperpixel
        self.dtype = np.dtype(page.dtype)
        self.orientation = 1
        with contextlib.suppress(Exception):  # garbage metadata says nothing about the pixels
            orientation = page.tags.valueof(_ORIENTATION_TAG)
            self.orientation = int(orientation) if orientation in ORIENTATIONS else 1

        self.colors = 3 if page.photometric == _RGB else 1
        extra = (page.extrasamples or (2,))[0] if self.channels > self.colors else 0
        self._alpha = {1: "premultiplied", 2: "straight"}.get(extra, "")
        if page.photometric == _CMYK or self.channels > (
            _MOST_RGB_BANDS if self.colors == 3 else 1 + bool(self._alpha)
        ):
            self.colors = 0

        self._series, self._axes = None, ""
        with contextlib.suppress(Exception):
            has_axes = page.is_shaped or page.is_imagej or page.is_ome
            if self.channels == 1 and has_axes and (axes := _band_axes(file.series[0], as_stored)):
                self._series, self._axes, self.colors = file.series[0], axes, 0
                self.height, self.width, self.channels = (
                    self._series.shape[axes.index(axis)] for axis in "YXC"
                )

    def read(self) -> Bands:
        page = self._page
        check_size(self.height, self.width)
        if self.height * self.width * self.channels * page.imagedepth > limits.MAX_IMAGE_VALUES:
            raise ValueError(
                f"its {self.channels} bands are over the limit of {limits.MAX_IMAGE_VALUES:,} values. "
                "Cut it into tiles"
            )
        if self._series is None:
            self._check_whole(page)
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (plane, H, W, sample)
            samples = planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0)
        else:
            samples = self._pages_as_bands()
        samples = np.ascontiguousarray(samples, self.dtype)
        if page.photometric == _WHITE_IS_ZERO:
            gray = samples[..., :1] if self._alpha else samples
            white = {"u": 2**page.bitspersample - 1, "i": -1}.get(self.dtype.kind, 1)
            np.subtract(white, gray, out=gray)
        return Bands(samples, self.colors, self._alpha)

    def _pages_as_bands(self) -> np.ndarray:
        series: Any = self._series
        # Of a stack over time or depth, only the first image's pages are read.
        numbers = np.arange(np.prod(series.shape[:-2])).reshape(series.shape[:-2])
        numbers = numbers[tuple(slice(None) if axis in "YXC" else 0 for axis in self._axes[:-2])]
        pages = [series[number] for number in numbers.tolist()]
        for page in pages:
            self._check_whole(page)
        stack = np.stack([page.asarray(maxworkers=1) for page in pages])
        order = [axis for axis in self._axes if axis in "YXC"]
        return stack.transpose([order.index(axis) for axis in "YXC"])

    def _check_whole(self, page: Any) -> None:
        """tifffile fills what is missing with zeros."""
        ends = [start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=False)]
        cut = self._page.compression != _UNCOMPRESSED and max(ends, default=0) > self._size
        if cut or not any(page.dataoffsets) or (len(ends) > 1 and len(ends) < np.prod(self._page.chunked)):
            raise ValueError("the file is truncated")


@contextlib.contextmanager
def opened(file: IO[bytes], head: bytes, as_stored: bool) -> Iterator[Tiff | None]:
    """None for what is left to Pillow: other formats, palettes, YCbCr and samples of under 8 bits."""
    with contextlib.ExitStack() as stack:
        image = None
        if head.startswith(_SIGNATURES):
            import tifffile  # here, so that a program without TIFF files never loads it

            file.seek(0)
            with contextlib.suppress(Exception):  # Pillow may do better, or else names the fault
                tiff = stack.enter_context(tifffile.TiffFile(file, _multifile=False))
                page = tiff.pages.first
                ours = (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, *((_CMYK,) if as_stored else ()))
                has_codec = page.compression in tifffile.TIFF.DECOMPRESSORS and page.compression != _OLD_JPEG
                if page.photometric in ours and page.bitspersample >= 8 and has_codec:
                    image = Tiff(tiff, as_stored) if page.dtype and 0 not in page.shape else None
        yield image


def _band_axes(series: Any, as_stored: bool) -> str:
    """The series' axes, with C for the bands, if the file keeps one image's bands on several pages."""
    if series.kind == "shaped" and series.axes == "QYX":
        # tifffile.imwrite stores a channels-last array in this way unless it is told otherwise.
        *sides, last = series.shape
        return "YXC" if last < min(sides) and last <= _MOST_UNMARKED_BANDS else ""
    return series.axes if as_stored and "C" in series.axes and series.axes.endswith("YX") else ""
