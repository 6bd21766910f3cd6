"""The numbers that the lowered code and the kernel that runs it agree on."""

from augreg.backends.numba.spans import Span

# A warp's instruction stands for the readers that suit each sample. Those before WRITE never look at the image.
WARP, LOCATE, LOCATE_NEAREST, TRACE, TRACE_NEAREST, FIND_WINDOWS, RESIZE_ACROSS, MOSAIC = range(8)
WRITE, COPY, PICK, RESIZE_DOWN, BILINEAR, BILINEAR_PAIRED, BICUBIC = range(8, 15)
FILTERED, FILTERED_NARROW, MIX = range(15, 18)
FIRST_FILTER, FIRST_POINT, COUNT = 18, 48, 96
NORMALIZE, LAST_NOISE = FIRST_POINT, FIRST_POINT + 4

GEOMETRY, WAVES, FILL, SIZE, LINKS = range(5)  # a warp's parameters

# A format is an encoding and the number of channels that lie side by side. Routines are compiled for one each.
ENCODINGS = ("float32", "uint8", "uint16", "bfloat16", "float16")
ITEMSIZES = (4, 1, 2, 2, 2)
MOST_INTERLEAVED = 16
PLANAR_FLOATS, PLANAR_BYTES = 0, MOST_INTERLEAVED
FORMATS = len(ENCODINGS) * MOST_INTERLEAVED


def format_of(encoding: str, group: int) -> int:
    return ENCODINGS.index(encoding) * MOST_INTERLEAVED + group - 1


def span_type(pixel_format: int) -> Span:
    return Span(ENCODINGS[pixel_format // MOST_INTERLEAVED], pixel_format % MOST_INTERLEAVED + 1)
