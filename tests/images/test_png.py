"""PNG files of every color type and depth, encoded here from known samples."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from augreg.io.images import from_pil, image_size, read_header, read_image

GRAY, COLOR, PALETTE, GRAY_ALPHA, COLOR_ALPHA = 0, 2, 3, 4, 6
CHANNELS = {GRAY: 1, COLOR: 3, PALETTE: 1, GRAY_ALPHA: 2, COLOR_ALPHA: 4}
KINDS = [
    *((GRAY, depth) for depth in (1, 2, 4, 8, 16)),
    *((PALETTE, depth) for depth in (1, 2, 4, 8)),
    *((kind, depth) for kind in (COLOR, GRAY_ALPHA, COLOR_ALPHA) for depth in (8, 16)),
]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def encode(samples, kind, depth, before=b"", after=b""):
    height, width = samples.shape[:2]
    bits = samples.reshape(height, -1, 1) >> np.arange(depth)[::-1] & 1
    rows = np.packbits(bits.reshape(height, -1).astype(np.uint8), axis=1)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND", b"")


def unit(pixels):
    return pixels / np.iinfo(pixels.dtype).max


@pytest.mark.parametrize("transparent", [False, True])
@pytest.mark.parametrize(("kind", "depth"), KINDS)
def test_every_kind_reads_as_a_viewer_shows_it(tmp_path, kind, depth, transparent):
    rng = np.random.default_rng(depth + kind)
    top = 2**depth - 1
    samples = rng.integers(0, top + 1, (9, 11, CHANNELS[kind]))
    samples[0, 0] = top // 3
    color, alpha, extra = samples / top, np.ones((9, 11, 1)), b""
    if kind == PALETTE:
        palette = rng.integers(0, 256, (top + 1, 4), np.uint8)
        color, extra = palette[samples[..., 0], :3] / 255, chunk(b"PLTE", palette[:, :3].tobytes())
        if transparent:
            alpha = palette[samples[..., 0], 3:] / 255
            extra += chunk(b"tRNS", palette[:, 3].tobytes())
    elif kind in (GRAY_ALPHA, COLOR_ALPHA):
        color, alpha = color[..., :-1], color[..., -1:]
    elif transparent:
        alpha = (samples != samples[0, 0]).any(-1, keepdims=True)
        extra = chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
    expected = np.broadcast_to(color * alpha + 1 - alpha, (9, 11, 3))
    path = tmp_path / "a.png"
    path.write_bytes(encode(samples, kind, depth, extra))

    pixels = read_image(path)
    deep_gray = depth == 16 and kind in (GRAY, GRAY_ALPHA)
    assert pixels.dtype == read_header(path).dtype == (np.uint16 if deep_gray else np.uint8)
    tolerance = 1 / 65535 if deep_gray else (2.5 if depth == 16 else 0.5) / 255
    np.testing.assert_allclose(unit(pixels), expected, atol=tolerance)
    stored = read_image(path, None)
    assert read_header(path, None) == (9, 11, stored.dtype, stored.shape[2])
    if kind == PALETTE:
        np.testing.assert_array_equal(stored, palette[samples[..., 0], : 3 + transparent], strict=True)
    else:
        np.testing.assert_array_equal(stored, samples * (255 // top if depth < 8 else 1))
    with Image.open(path) as image:
        first, again = from_pil(image), from_pil(image)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_allclose(np.broadcast_to(unit(first), expected.shape), expected, atol=2.5 / 255)


def test_only_the_exact_16_bit_color_is_transparent(tmp_path):
    samples = np.array([[[0x1000, 0x2000, 0x3000], [0x1001, 0x2000, 0x3000]]])
    key = chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
    (tmp_path / "a.png").write_bytes(encode(samples, COLOR, 16, key))
    assert read_image(tmp_path / "a.png").tolist() == [[[255, 255, 255], [0x10, 0x20, 0x30]]]


def test_orientation_stored_after_the_pixels(tmp_path):
    samples = np.arange(6).reshape(2, 3, 1)
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "a.png").write_bytes(encode(samples, GRAY, 8, after=chunk(b"eXIf", exif.tobytes()[6:])))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png", "L"), np.rot90(samples, -1))
    assert image_size(tmp_path / "a.png") == (3, 2)


@pytest.mark.parametrize("read", [read_image, image_size])
def test_a_huge_header_is_refused(tmp_path, read):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 10**6, 10**6, 8, COLOR, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0")))
    with pytest.raises(OSError, match=r"huge\.png.*limit"):
        read(tmp_path / "huge.png")
