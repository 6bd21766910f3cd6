import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from augreg.io.images import from_pil, image_size, jpeg, read_image, read_reduced


def photo(height=37, width=53):
    coarse = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F] = "a camera"
    tags[0x0112] = orientation
    return tags


def by_pillow(path, mode="RGB"):
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        return np.atleast_3d(ImageOps.exif_transpose(image).convert(mode))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_gray_keeps_its_depth(tmp_path, suffix):
    Image.fromarray(np.full((3, 4), 40000, np.uint16)).save(tmp_path / f"a.{suffix}")
    for mode, channels in (("L", 1), ("RGB", 3)):
        pixels = read_image(tmp_path / f"a.{suffix}", mode)
        assert (pixels.shape, pixels.dtype) == ((3, 4, channels), np.uint16)
        assert pixels / 65535 == pytest.approx(0.61036, abs=1e-5)


def test_big_endian_and_float_gray():
    assert from_pil(Image.frombytes("I;16B", (1, 1), struct.pack(">H", 40000))).item() == 40000
    assert from_pil(Image.new("F", (1, 1), 0.25)).item() == 0.25
    with pytest.raises(ValueError, match="32-bit"):
        from_pil(Image.new("I", (1, 1), 70000))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "gif"])
def test_black_ink_on_a_transparent_ground(tmp_path, suffix):
    ink = np.zeros((4, 4, 4), np.uint8)
    ink[1, 2, 3] = 255
    Image.fromarray(ink).save(tmp_path / f"a.{suffix}", lossless=True)
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}", "L"), 255 - ink[..., 3:])


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_a_palette_gives_its_colors(tmp_path, suffix):
    image = Image.frombytes("P", (2, 1), b"\1\0")
    image.putpalette([10, 20, 30, 200, 100, 50])
    image.save(tmp_path / f"a.{suffix}")
    assert read_image(tmp_path / f"a.{suffix}").tolist() == [[[200, 100, 50], [10, 20, 30]]]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV"])
def test_from_pil_keeps_gray_as_gray_and_color_as_color(mode):
    image = photo().convert(mode)
    expected = np.atleast_3d(image.convert("L" if mode in ("1", "L", "LA") else "RGB"))
    np.testing.assert_array_equal(from_pil(image), expected, strict=True)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_comes_out_upright(tmp_path, orientation, suffix):
    shown = np.asarray(photo())
    stored = [
        *(shown, shown[:, ::-1], shown[::-1, ::-1], shown[::-1]),
        *(shown.swapaxes(0, 1), np.rot90(shown), shown[::-1, ::-1].swapaxes(0, 1), np.rot90(shown, -1)),
    ][orientation - 1]
    path = tmp_path / f"a.{suffix}"
    options = {"jpg": {"quality": 98, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    Image.fromarray(stored).save(path, exif=exif(orientation, "<>"[orientation % 2]), **options)
    np.testing.assert_allclose(read_image(path).astype(int), shown, atol=8 if suffix == "jpg" else 0)
    assert image_size(path) == shown.shape[:2]
    with Image.open(path) as image:
        np.testing.assert_array_equal(from_pil(image), read_image(path))


@pytest.mark.parametrize(
    "metadata",
    [{"xmp": b'<x tiff:Orientation="6"/>'}, {"exif": exif(0)}, {"exif": b"Exif\0\0nonsense"}],
    ids=["xmp", "zero", "damaged"],
)
def test_odd_orientation_metadata(tmp_path, metadata):
    photo().save(tmp_path / "a.jpg", **metadata)
    size = (53, 37) if "xmp" in metadata else (37, 53)
    assert read_image(tmp_path / "a.jpg").shape[:2] == image_size(tmp_path / "a.jpg") == size


@pytest.mark.parametrize("size", [(1, 1), (37, 53), (64, 48)])
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("stored", "subsampling"), [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0)])
def test_plain_jpegs_take_the_short_way_to_pillows_pixels(tmp_path, stored, subsampling, progressive, size):
    path = tmp_path / "a.jpg"
    photo(*size).convert(stored).save(path, subsampling=subsampling, progressive=progressive)
    assert jpeg.decode(path.read_bytes(), "RGB", 1) is not None
    for mode in ("RGB", "L"):
        np.testing.assert_array_equal(read_image(path, mode), by_pillow(path, mode), strict=True)


def test_cmyk_and_misnamed_files_have_the_right_colors(tmp_path):
    red = Image.new("RGB", (8, 8), (200, 30, 60))
    red.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=100)
    red.save(tmp_path / "png.jpg", "PNG")
    red.save(tmp_path / "LOUD.JPG", quality=100)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_image(path)[4, 4].astype(int), (200, 30, 60), atol=2)


def test_stray_bytes_between_jpeg_segments_are_no_error(tmp_path):
    photo().save(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes().replace(b"\xff\xda", b"ab\xff\xda", 1))
    np.testing.assert_array_equal(read_image(tmp_path / "b.jpg"), read_image(tmp_path / "a.jpg"))


@pytest.mark.parametrize("factor", [1, 2, 4, 8])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_reduced_pixels_lie_where_the_offset_says(tmp_path, orientation, factor):
    y, x = np.mgrid[:89, :105]
    ramps = np.dstack([2 * y + 20, 2 * x + 20, y + x]).astype(np.uint8)
    Image.fromarray(ramps).save(tmp_path / "a.jpg", quality=100, subsampling=0, exif=exif(orientation))
    full = read_image(tmp_path / "a.jpg")
    pixels, used, (top, left) = read_reduced(tmp_path / "a.jpg", "RGB", factor)
    rows, columns = -(-np.array(full.shape[:2]) // factor)
    assert (used, pixels.shape) == (factor, (rows, columns, 3))
    padded = np.pad(full, ((top, factor), (left, factor), (0, 0)), "edge")[
        : rows * factor, : columns * factor
    ]
    means = padded.reshape(rows, factor, columns, factor, 3).mean((1, 3))
    assert np.abs(pixels - means).mean() < 0.6


def test_other_formats_are_not_reduced(tmp_path):
    photo().save(tmp_path / "a.png")
    pixels, factor, offset = read_reduced(tmp_path / "a.png", "RGB", 4)
    assert (pixels.shape, factor, offset) == ((37, 53, 3), 1, (0, 0))


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
@pytest.mark.parametrize("suffix", ["jpg", "progressive.jpg", "png", "tif", "webp", "bmp", "gif"])
def test_a_truncated_or_empty_file_is_an_error_that_names_it(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    photo(120, 160).save(path, progressive="progressive" in suffix)
    data = path.read_bytes()
    path.write_bytes(data[: int(kept * len(data))])
    with pytest.raises(OSError, match=r"cut\..*" + ("" if kept else "empty")):
        read_image(path)


@pytest.mark.parametrize("read", [read_image, image_size])
def test_a_huge_jpeg_header_is_refused(tmp_path, read):
    path = tmp_path / "huge.jpg"
    photo().save(path)
    path.write_bytes(path.read_bytes().replace(struct.pack(">HH", 37, 53), struct.pack(">HH", 60000, 60000)))
    with pytest.raises(OSError, match=r"huge\.jpg.*60,000×60,000.*limit"):
        read(path)


def test_wrong_arguments(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'RGB'"):
        read_image(tmp_path / "a.png", "rgb")
    with pytest.raises(FileNotFoundError, match=r"a\.png"):
        read_image(tmp_path / "a.png")
