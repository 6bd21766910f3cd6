"""Metadata never makes sound pixels unreadable, and mending a file never invents pixels."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from augreg.io.images import from_pil, image_size, read_image

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
GARBAGE = [b"nonsense", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\xff\xff\x01", b""]


def saved(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, kind, **options)
    return file.getvalue()


def by_pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def chunk(kind, body, checksum=None):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum or zlib.crc32(kind + body))


@pytest.fixture
def assert_reads(tmp_path):
    def check(data, expected):
        (tmp_path / "a").write_bytes(data)
        np.testing.assert_array_equal(read_image(tmp_path / "a"), expected)
        assert image_size(tmp_path / "a") == read_image(tmp_path / "a", None).shape[:2] == expected.shape[:2]

    return check


@pytest.mark.parametrize("garbage", GARBAGE)
@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "RGB"), ("WEBP", "RGB")]
)
def test_garbage_in_the_exif_block(assert_reads, kind, mode, garbage):
    assert_reads(saved(kind, mode, exif=b"Exif\0\0" + garbage), by_pillow(saved(kind, mode)))
    image = Image.fromarray(PIXELS)
    image.info["exif"] = b"Exif\0\0" + garbage
    np.testing.assert_array_equal(from_pil(image), PIXELS)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"iCCP", b"profile\0\0" + zlib.compress(bytes(1_500_000))),
        chunk(b"iCCP", b"profile\0\7not compressed"),
        chunk(b"zTXt", b"workflow\0\0" + zlib.compress(bytes(3_000_000))),
        chunk(b"tEXt", b"Raw profile type exif\0\nexif\n4\nnot hex"),
        chunk(b"tEXt", b"Comment\0a wrong checksum", checksum=1),
        chunk(b"pHYs", b"short"),
    ],
    ids=["large profile", "bad profile", "large text", "bad EXIF text", "bad checksum", "short chunk"],
)
def test_odd_chunks_in_a_png(assert_reads, extra, late):
    for data, expected in ((saved("PNG"), PIXELS), (saved("PNG", exif=sideways()), np.rot90(PIXELS, -1))):
        at = len(data) - 12 if late else 33
        assert_reads(data[:at] + extra + data[at:], expected)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize(
    "segment",
    [b"\xe2ICC_PROFILE\0", b"\xe2MPF\0II*\0\xff", b"\xedPhotoshop 3.0\x008BIM\x03\xed\0\0\0\0\0\1a"],
    ids=["profile", "multi-picture", "Photoshop"],
)
def test_odd_segments_in_a_jpeg(assert_reads, segment, mode):
    data = saved("JPEG", mode)
    extra = b"\xff" + segment[:1] + struct.pack(">H", len(segment) + 1) + segment[1:]
    assert_reads(data[:2] + extra + data[2:], by_pillow(data))


def test_odd_tags_in_a_tiff(assert_reads):
    file = io.BytesIO()
    tifffile.imwrite(
        file, PIXELS, description="<?xml><OME>", metadata=None, extratags=[(34664, "I", 1, 2**30)]
    )
    assert_reads(file.getvalue().replace(struct.pack("<HH", 34664, 4), struct.pack("<HH", 34665, 4)), PIXELS)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_that_lacks_only_its_end_marker(assert_reads, mode, progressive):
    data = saved("JPEG", mode, progressive=progressive, exif=sideways())
    for lacking in (1, 2):
        assert_reads(data[:-lacking], np.rot90(by_pillow(data), -1))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_cut_anywhere_else_is_an_error_or_whole(tmp_path, progressive):
    data = saved("JPEG", progressive=progressive)
    markers = [at for at in range(len(data) - 2) if data[at] == 0xFF and data[at + 1] in (0xC4, 0xDA)]
    for length in {*range(3, len(data), 23), *markers, *range(len(data) - 12, len(data))}:
        (tmp_path / "a.jpg").write_bytes(data[:length])
        try:
            pixels = read_image(tmp_path / "a.jpg")
        except OSError:
            assert length < len(data) - 2
        else:
            np.testing.assert_array_equal(pixels, by_pillow(data), err_msg=f"{length} of {len(data)} bytes")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (saved("JPEG")[:3] + bytes(50), "JPEG file that is damaged"),
    ],
    ids=["LFS", "HTML", "HEIC", "JPEG"],
)
def test_a_refusal_gives_the_true_reason(tmp_path, content, reason):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(OSError, match=reason):
        read_image(tmp_path / "a.jpg")
