"""mode=None, scientific TIFFs and deep color: files are written from known samples, and must give them back."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from augreg.io.images import from_pil, read_header, read_image, read_shrunk


def samples(dtype, channels, size=(21, 34)):
    rng = np.random.default_rng(channels)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 100, (*size, channels)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (*size, channels), dtype, endpoint=True)


def assert_reads(path, expected, mode=None):
    pixels = read_image(path, mode)
    np.testing.assert_array_equal(pixels, expected, strict=True)
    assert pixels.flags.c_contiguous and pixels.flags.writeable
    assert read_header(path, mode) == (*expected.shape[:2], expected.dtype, expected.shape[2])


def write_tiff(path, pixels, planar=False, **options):
    options.setdefault("photometric", "rgb" if pixels.shape[2] == 3 else "minisblack")
    if pixels.shape[2] == 1:
        tifffile.imwrite(path, pixels[..., 0], **options)
    else:
        stored = pixels.transpose(2, 0, 1) if planar else pixels
        tifffile.imwrite(path, stored, planarconfig="separate" if planar else "contig", **options)
    return path


LAYOUTS = {
    "plain": {},
    "planar": {"planar": True},
    "big-endian LZW strips": {"byteorder": ">", "compression": "lzw", "rowsperstrip": 4},
    "planar BigTIFF tiles": {"planar": True, "bigtiff": True, "tile": (16, 16), "compression": "zlib"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [1, 2, 3, 13])
def test_a_tiff_of_any_type_and_layout_reads_as_stored(tmp_path, channels, layout):
    for dtype in ("u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"):
        pixels = samples(dtype, channels)
        assert_reads(write_tiff(tmp_path / "a.tif", pixels, **LAYOUTS[layout]), pixels)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_16_bit_color_is_bytes_in_rgb_mode(tmp_path, layout):
    pixels = samples("u2", 3)
    assert_reads(write_tiff(tmp_path / "a.tif", pixels, **LAYOUTS[layout]), (pixels >> 8).astype("u1"), "RGB")


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"])
def test_everyday_tiffs_read_as_pillow_reads_them(tmp_path, compression):
    for mode in ("L", "RGB", "CMYK", "YCbCr" if compression == "jpeg" else "P"):
        image = Image.fromarray(samples("u1", 3)).convert(mode)
        image.save(tmp_path / "a.tif", compression=compression, tiffinfo={274: 6})
        with Image.open(io.BytesIO((tmp_path / "a.tif").read_bytes())) as image:
            expected = np.asarray(image.convert("RGB"))
        assert expected.shape == (34, 21, 3)
        assert_reads(tmp_path / "a.tif", expected, "RGB")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_white_is_the_highest_value_where_the_file_has_it_as_zero(tmp_path, dtype):
    pixels = samples(dtype, 1)
    path = write_tiff(tmp_path / "a.tif", np.iinfo(dtype).max - pixels, photometric="miniswhite")
    for mode in (None, "L"):
        assert_reads(path, pixels, mode)
    with Image.open(path) as image:
        np.testing.assert_array_equal(from_pil(image), pixels)


def test_bands_on_several_pages(tmp_path):
    path, pixels = tmp_path / "a.tif", samples("u2", 13)
    tifffile.imwrite(path, pixels)
    assert_reads(path, pixels)
    stack = np.stack([pixels, ~pixels]).transpose(0, 3, 1, 2)
    for kind in ("imagej", "ome"):
        tifffile.imwrite(path, stack, metadata={"axes": "TCYX"}, **{kind: True})
        assert_reads(path, pixels)
    tifffile.imwrite(path, stack[0])  # pages that nothing marks as bands are frames
    assert_reads(path, pixels[..., :1])


@pytest.mark.parametrize(("extra", "shown"), [("unassalpha", 175), ("assocalpha", 225), ("unspecified", 55)])
def test_a_fourth_band_is_kept_or_taken_for_what_it_is(tmp_path, extra, shown):
    pixels = np.full((2, 3, 4), (55, 55, 55, 102 if extra == "unassalpha" else 85), np.uint8)
    path = write_tiff(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=[extra])
    assert_reads(path, pixels)
    assert_reads(path, np.full((2, 3, 3), shown, np.uint8), "RGB")


@pytest.mark.parametrize("orientation", [3, 6])
def test_many_bands_come_out_upright(tmp_path, orientation):
    pixels = samples("i2", 5)
    path = write_tiff(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, orientation)])
    assert_reads(path, np.rot90(pixels, {3: 2, 6: -1}[orientation]))


@pytest.mark.parametrize(
    ("dtype", "channels", "reason"),
    [("u2", 13, "13 bands"), ("f4", 3, "float32 samples in 3 bands"), ("i2", 1, "int16 values from -")],
)
def test_what_has_no_rgb_form_is_refused_with_the_true_reason(tmp_path, dtype, channels, reason):
    with pytest.raises(OSError, match=rf"a\.tif.*{reason}.*mode=None"):
        read_image(write_tiff(tmp_path / "a.tif", samples(dtype, channels)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_truncated_tiff_is_never_filled_with_zeros(tmp_path, layout):
    path = write_tiff(tmp_path / "a.tif", samples("u2", 13), **LAYOUTS[layout])
    data = path.read_bytes()
    for length in (10, 200, len(data) // 2, len(data) - 9):
        path.write_bytes(data[:length])
        with pytest.raises(OSError, match=r"a\.tif"):
            read_image(path, None)


ENCODERS = {
    "png": imagecodecs.png_encode,
    "tif": lambda pixels: write_tiff(io.BytesIO(), pixels).getvalue(),
    "jp2": lambda pixels: imagecodecs.jpeg2k_encode(pixels, reversible=True, codecformat="jp2"),
    "ppm": lambda pixels: b"P6 34 21 65535\n" + pixels.astype(">u2").tobytes(),
}


@pytest.mark.parametrize("suffix", ENCODERS)
def test_16_bit_color_is_kept_or_its_loss_is_told(tmp_path, suffix):
    path, pixels = tmp_path / f"a.{suffix}", samples("u2", 3) % 785 + 420
    path.write_bytes(ENCODERS[suffix](pixels))
    assert_reads(path, pixels)
    with pytest.warns(
        UserWarning, match=rf"a\.{suffix}.* {len(np.unique(pixels))} levels become 4 .*mode=None"
    ):
        assert_reads(path, (pixels >> 8).astype(np.uint8), "RGB")


def test_10_bit_avif_has_the_highest_value_as_white(tmp_path):
    pixels = samples("u2", 3) >> 6
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(pixels, level=100, bitspersample=10, speed=10))
    assert_reads(tmp_path / "a.avif", np.rint(pixels * (65535 / 1023)).astype(np.uint16))


@pytest.mark.parametrize(
    ("mode", "suffix", "stored"),
    [
        *((mode, "png", mode) for mode in ("L", "LA", "RGB", "RGBA")),
        *((mode, "jpg", mode) for mode in ("L", "RGB", "CMYK")),
        *(("1", suffix, "L") for suffix in ("png", "tif", "pbm")),
        *(("P", suffix, "RGB") for suffix in ("png", "tif", "gif", "bmp")),
        ("RGBA", "webp", "RGBA"),
        ("CMYK", "tif", "CMYK"),
    ],
)
def test_ordinary_files_keep_their_bands(tmp_path, mode, suffix, stored):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(samples("u1", 4)).convert("RGBA" if "A" in mode else "RGB").convert(mode).save(path)
    with Image.open(path) as image:
        assert_reads(path, np.atleast_3d(image.convert(stored)))


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("u1", 4), ("i2", 13), ("f8", 3)])
def test_shrinking_keeps_the_bands_and_the_type(tmp_path, dtype, channels):
    pixels = samples(dtype, channels)
    path = write_tiff(tmp_path / "a.tif", pixels)
    np.testing.assert_array_equal(read_shrunk(path, None, 34), pixels)
    small = read_shrunk(path, None, 10)
    assert (small.shape, small.dtype) == ((6, 10, channels), pixels.dtype)

    def triangle(before, after):
        scale = before / after
        distances = np.arange(before) + 0.5 - (np.arange(after)[:, None] + 0.5) * scale
        weights = (1 - np.abs(distances) / scale).clip(0)
        return weights / weights.sum(1, keepdims=True)

    expected = np.einsum("ay,bx,yxc->abc", triangle(21, 6), triangle(34, 10), pixels.astype(float))
    np.testing.assert_allclose(small, expected, atol=1e-3 if dtype == "f8" else 1)


@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_a_jpeg_that_is_decoded_smaller_is_not_shifted(tmp_path, orientation, rough):
    y, x = np.mgrid[:201, :249]
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / "a.jpg"
    Image.fromarray(np.dstack([y, x, 250 - x]).astype(np.uint8)).save(
        path, quality=100, subsampling=0, exif=exif
    )
    small = read_shrunk(path, "RGB", 30, rough)
    assert small.shape[:2] == ((30, 24) if orientation > 4 else (24, 30))
    expected = Image.fromarray(read_image(path)).resize(small.shape[1::-1], Image.Resampling.BILINEAR)
    assert np.abs(small - np.asarray(expected, float))[1:-1, 1:-1].mean() < 0.6


def test_a_huge_tiff_is_refused_from_its_header(tmp_path):
    path = write_tiff(tmp_path / "a.tif", samples("u1", 13))
    for side, reason in ((20_000, "20,000×20,000.*limit"), (15_000, "13 bands.*limit")):
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages.first.tags[tag].overwrite(side)
        with pytest.raises(OSError, match=reason):
            read_image(path, None)
